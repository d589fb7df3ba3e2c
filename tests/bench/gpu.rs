//! What a user does on a node, on the fake one.

use serde_json::{Value, json};

use crate::fake_gpu;
use crate::machine::{BIG_JOB, Machine, gemms, list};

fn origins<'a>(projection: &'a Value, kind: &str) -> Vec<&'a str> {
    let kernels = list(projection, "kernels").iter().filter(|kernel| kernel["kind"] == kind);
    let mut origins: Vec<&str> = kernels.map(|kernel| kernel["origin"].as_str().unwrap()).collect();
    origins.sort_unstable();
    origins.dedup();
    origins
}

#[test]
fn a_node_measures_a_job_names_its_slowest_gpu_and_prices_overlap() {
    let machine = Machine::with_gpus(8).with("FAKE_GPU_SLOW_DEVICE", 5).with("NCCL_MIN_NCHANNELS", 112);
    let bench = machine.json(&format!("bench {BIG_JOB} --out p.json"));
    assert_eq!(
        (&bench["system"], &bench["devices"], &bench["failures"]),
        (&json!("mi300x"), &json!([8]), &json!([]))
    );
    assert_eq!((list(&bench, "stragglers").len(), list(&bench, "overlap").len()), (3, 3));
    assert_eq!(bench["stragglers"][0]["device_index"], 5);
    assert!(bench["warnings"].to_string().contains("GPU 5 is"), "{}", bench["warnings"]);

    let profile = machine.profile("p.json");
    let settings = &profile["runs"][0]["settings"];
    assert_eq!(
        (&settings["NCCL_MIN_NCHANNELS"], &settings["HSA_NO_SCRATCH_RECLAIM"]),
        (&json!("112"), &json!("1"))
    );
    let first = &profile["measurements"][0];
    assert_eq!(first["method"], json!({ "library": "hipblaslt", "load": "sustained" }));
    assert!(first["telemetry"]["clock_mhz"].is_number());

    let projection = machine.json(&format!("project {BIG_JOB} --profile p.json"));
    assert_eq!(
        (origins(&projection, "gemm"), origins(&projection, "stream")),
        (vec!["measured"], vec!["measured"])
    );
    assert_eq!(origins(&projection, "attention"), ["modelled"], "nothing stands in for flash attention");
    assert!(origins(&projection, "collective").contains(&"measured"));
}

#[test]
fn one_gpu_measures_the_sharded_shapes_and_says_what_it_could_not() {
    let machine = Machine::with_gpus(1);
    let plan = machine.json(&format!("bench {BIG_JOB} --dry-run"));
    let shares: Vec<f64> = list(&plan, "tasks").iter().map(|task| task["share"].as_f64().unwrap()).collect();
    assert!(shares.is_sorted_by(|a, b| a >= b) && plan["estimated_s"].as_f64().unwrap() <= 120.0);
    assert!(
        list(&plan, "tasks").iter().any(|task| task["kernel"]["n"] == 1280),
        "queries, keys and values at TP 8"
    );
    assert!(list(&plan, "skipped").iter().any(|skipped| skipped["reason"] == "needs more GPUs"));
    assert_eq!(machine.files(), [""; 0]);
}

#[test]
fn two_gpus_measure_a_larger_groups_collectives_on_two() {
    let plan = Machine::with_gpus(8).json(&format!("bench {BIG_JOB} --dry-run --devices 2"));
    assert!(
        list(&plan, "tasks")
            .iter()
            .any(|task| task["kernel"]["gpus"] == 2 && task["stands_for"]["gpus"] == 8)
    );
}

#[test]
fn the_collectives_suite_covers_groups_of_two_four_and_eight() {
    let bench = Machine::with_gpus(8).json("bench --suite collectives");
    assert_eq!(bench["failures"], json!([]));
    for gpus in [2, 4, 8] {
        assert!(
            list(&bench, "results")
                .iter()
                .any(|row| row["kernel"]["gpus"] == gpus && row["method"]["library"] == "rccl")
        );
    }
}

#[test]
fn libraries_and_the_best_of_n_stay_apart() {
    let line = format!("bench --library hipblaslt --library rocblas --best-of 4 {}", gemms("bf16", [2048]));
    let bench = Machine::with_gpus(1).json(&line);
    let methods: Vec<_> = list(&bench, "results")
        .iter()
        .map(|row| json!([row["method"]["library"], row["method"]["selection"]]))
        .collect();
    assert_eq!(
        methods,
        [json!(["hipblaslt", null]), json!(["rocblas", null]), json!(["hipblaslt", "tuned"])]
    );
}

#[test]
fn two_installs_take_turns_and_their_profiles_compare() {
    let (machine, rocm) = (Machine::with_gpus(1), fake_gpu::install("rocm"));
    let paths = format!("--rocm-path {0} --rocm-path {0} --release old --release new", rocm.display());
    let output = machine
        .command(&format!("bench -v {paths} --runs 2 {}", gemms("bf16", [1024, 2048])))
        .output()
        .unwrap();
    let log = String::from_utf8(output.stderr).unwrap();
    let turns: Vec<&str> = log.split_whitespace().filter(|word| ["old:", "new:"].contains(word)).collect();
    assert_eq!(turns.concat(), "old:new:new:old:new:old:old:new:");
    assert_eq!(machine.json("compare old new")["matched"], 2);
}

#[test]
fn cuda_is_the_same_harness() {
    let machine =
        Machine::new().with("CUDA_PATH", fake_gpu::install("cuda").display()).with("FAKE_GPU_DEVICES", 2);
    let bench = machine.json("bench --suite quick --backend cuda");
    assert_eq!((&bench["system"], &bench["failures"]), (&json!("h100-sxm"), &json!([])));
    assert!(["cublaslt", "nccl"].iter().all(|library| bench["results"].to_string().contains(library)));
}

#[test]
fn doctor_reports_the_node_and_checks_each_call() {
    let machine = Machine::with_gpus(2).with("HIP_LAUNCH_BLOCKING", 1).with("FAKE_GPU_BUSY", 80);
    let doctor = machine.json("doctor --backend rocm --self-test");
    let rocm = &doctor["backends"][0];
    assert_eq!(
        (list(rocm, "devices").len(), list(rocm, "links").len(), &rocm["system"]),
        (2, 1, &json!("mi300x"))
    );
    assert!(
        ["HIP_LAUNCH_BLOCKING=1", "GPU 1 is busy"]
            .iter()
            .all(|words| rocm["warnings"].to_string().contains(words))
    );
    for library in ["hipblaslt", "rocblas", "rccl", "flopcast"] {
        assert!(list(rocm, "self_test").iter().any(|trial| trial["detail"] == library), "{library}");
    }
}
