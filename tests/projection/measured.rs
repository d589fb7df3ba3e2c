//! Projections that rest on a profile.

use crate::common::{json, refusal, repository, truth};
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

#[test]
fn a_gemm_timed_beside_a_collective_sets_the_cost_of_overlap() {
    let folder = tempfile::tempdir().unwrap();
    let exposed_s = |beside_us: f64| {
        let timed = |condition: &str, time_us: f64| {
            serde_json::json!({
                "kernel": { "kind": "gemm", "dtype": "fp32", "m": 1024, "n": 1024, "k": 1024, "batch": 1, "layout": "TN" },
                "method": { "library": "hipblaslt", "load": "sustained", "condition": condition },
                "run": "first", "samples_us": [time_us],
            })
        };
        let fixture = std::fs::read(repository().join("tests/fixtures/profiles/version-1.json")).unwrap();
        let mut profile: serde_json::Value = serde_json::from_slice(&fixture).unwrap();
        profile["measurements"] = vec![timed("alone", 30.0), timed("beside_collective", beside_us)].into();
        let path = folder.path().join("node.json");
        std::fs::write(&path, profile.to_string()).unwrap();
        let job =
            "project --model llama3.1-8b --system mi300x --gpus 8 --seq-length 8192 --tp 1 --sharding fsdp";
        let args: Vec<&str> = job.split(' ').chain(["--profile", path.to_str().unwrap()]).collect();
        number(&json(&args)["breakdown_s"]["dp"])
    };
    // The GEMM loses none, a quarter and half of its speed, and exposed time is all but linear in that.
    let [free, quarter, half] = [30.0, 40.0, 60.0].map(exposed_s);
    assert!(
        free < quarter && ((half - free) / (quarter - free) - 2.0).abs() < 0.05,
        "{free} {quarter} {half}"
    );
}
