//! Projections that rest on a profile.

use crate::common::{json, refusal, truth};
use crate::number;

#[test]
fn measuring_a_job_on_the_cpu_leaves_none_of_its_compute_modelled() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("host.json");
    let path = path.to_str().unwrap();
    let small = ["--seq-length", "16", "--set", "model.vocab_size=256", "--set", "model.num_layers=1"];
    let job = [&["project", "examples/tiny-cpu.toml"], &small[..]].concat();
    let measured = json(&[&job[..], &["--measure", "--backend", "cpu", "--out", path]].concat());
    let again = json(&[&job[..], &["--profile", path]].concat());
    assert_eq!(again["step_time_s"], measured["step_time_s"]);
    for kernel in again["kernels"].as_array().unwrap() {
        assert_eq!(kernel["origin"], "measured", "{kernel}");
    }
    assert!(refusal(&["project", "examples/llama-70b.toml", "--profile", path]).contains("mi300x"));
}

#[test]
fn real_timings_and_configs_project_1024_gpus() {
    let (Some(kernels), Some(configs)) = (truth("kernels"), truth("inputs/hf")) else { return };
    let folder = tempfile::tempdir().unwrap();
    let profile = folder.path().join("mi300x.json").display().to_string();
    let tables = ["gemm", "attention", "collectives"]
        .map(|name| kernels.join(name).with_extension("csv").display().to_string());
    json(&["profile", "import", &tables[0], &tables[1], &tables[2], "--system", "mi300x", "--out", &profile]);

    let models = [
        ("llama3.1-70b", ["--tp", "8", "--pp", "4"], 70_553_706_496u64),
        ("mixtral-8x7b", ["--ep", "8", "--pp", "2"], 46_702_792_704),
        ("deepseek-v3", ["--ep", "64", "--pp", "16"], 671_026_404_352),
    ];
    for (name, layout, parameters) in models {
        let config = configs.join(format!("{name}.json")).display().to_string();
        let job =
            ["project", "--model", &config, "--system", "mi300x", "--gpus", "1024", "--sharding", "zero1"];
        let batch = ["--seq-length", "4096", "--global-batch-size", "4096", "--profile", &profile];
        let answer = json(&[&job[..], &layout, &batch].concat());
        assert_eq!(answer["parameters"]["total"], parameters);
        assert!(number(&answer["measured_share"]) > 0.1, "{name}: {}", answer["measured_share"]);
    }
}
