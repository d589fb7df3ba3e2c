//! The whole path on the CPU, and bad input.

use crate::machine::{Machine, answer, fixture, gemms, list};

#[test]
fn benchmarking_a_job_leaves_none_of_it_modelled() {
    let (machine, job) = (Machine::new(), fixture("tiny.toml"));
    let job = format!("{job} --set model.num_layers=1 --set model.vocab_size=256 --set model.hidden_size=64");
    let bench = machine.json(&format!("bench {job} --backend cpu --out p.json"));
    assert_eq!((&bench["profile"], list(&bench, "failures")), (&"p.json".into(), &[][..]));
    assert_eq!(bench["measurements"], list(&machine.json("profile show p.json"), "measurements").len());
    let projection = machine.json(&format!("project {job} --profile p.json"));
    assert!(projection["measured_share"].as_f64().unwrap() > 0.999_999);
    let kernels = list(&projection, "kernels");
    assert!(kernels.iter().any(|kernel| kernel["kind"] == "collective"));
    assert!(kernels.iter().all(|kernel| kernel["origin"] == "measured"), "{kernels:?}");
}

#[test]
fn a_profile_holds_raw_samples_the_check_and_the_conversion() {
    let machine = Machine::new();
    let bench = machine.json(&format!("bench --backend cpu --runs 2 --release mine {}", gemms("bf16", [48])));
    let path = bench["profile"].as_str().unwrap();
    assert!(path.starts_with("flopcast-store/host/mine/"), "{path}");
    let profile = machine.profile(path);
    assert_eq!((list(&profile, "runs").len(), list(&profile, "measurements").len()), (2, 2));
    let measurement = &profile["measurements"][0];
    assert!(list(measurement, "samples_us").len() >= 3);
    assert_eq!(measurement["method"]["variant"], "converted through fp32");
    assert!((1e-5..2e-2).contains(&measurement["check"]["relative_error"].as_f64().unwrap()));
}

#[test]
fn eight_writers_of_one_profile_lose_nothing() {
    let machine = Machine::new();
    let start = |size| {
        machine
            .command(&format!("bench --backend cpu --out p.json --json {}", gemms("fp32", [size])))
            .spawn()
            .unwrap()
    };
    for writer in (8..16).map(start).collect::<Vec<_>>() {
        answer(&writer.wait_with_output().unwrap());
    }
    assert_eq!(list(&machine.profile("p.json"), "measurements").len(), 8);
}

#[test]
fn a_kernel_too_large_for_the_budget_or_the_memory_costs_only_itself() {
    let machine = Machine::new();
    let timed = machine.json(&format!("bench --backend cpu --budget 1m {}", gemms("fp32", [16, 65_536])));
    assert_eq!(timed["measurements"], 1);
    assert_eq!(timed["skipped"][0]["reason"], "it alone would take longer than the budget");
    let unlimited = machine.json(&format!("bench --backend cpu {}", gemms("fp32", [16, 1 << 24])));
    assert!(unlimited["failures"][0]["reason"].as_str().unwrap().contains("GiB of memory"));
}

#[test]
fn a_damaged_profile_is_left_untouched() {
    let machine = Machine::new();
    std::fs::write(machine.path("p.json"), "{ \"format\": ").unwrap();
    assert!(machine.complaint("bench --backend cpu --out p.json", 2).contains("p.json"));
    assert_eq!(std::fs::read_to_string(machine.path("p.json")).unwrap(), "{ \"format\": ");
}

#[test]
fn bad_flags_are_refused_by_name() {
    let machine = Machine::new();
    let cases = [
        ("--suite qick", "did you mean `quick`?"),
        ("--backend rcom", "did you mean `rocm`?"),
        ("--budget -5", "--budget"),
        ("--budget nan", "--budget"),
        ("--devices 0", "--devices"),
        ("--backend cpu --rocm-path x", "--rocm-path"),
        ("--rocm-path x --rocm-path y --out one.json", "--out"),
        ("--backend cpu --library rocblas", "--library"),
        ("--backend cpu --python '", "--python"),
        ("--model tiny --suite gemm", "--suite"),
        ("--kernel gemm:dtype=bf16,m=0,n=1,k=1", "m: is 0"),
        ("--system tpu-v6e", "no back end measures tpu-v6e"),
    ];
    for (flags, words) in cases {
        let complaint = machine.complaint(&format!("bench {flags}"), 2);
        assert!(complaint.contains(words), "{flags}: {complaint}");
    }
    assert_eq!(machine.files(), [""; 0]);
}

#[test]
fn the_self_test_passes_on_the_cpu() {
    let doctor = Machine::new().json("doctor --backend cpu --self-test");
    let trials = list(&doctor["backends"][0], "self_test");
    assert!(trials.len() > 50 && trials.iter().all(|trial| trial["verdict"] == "passed"), "{trials:?}");
}
