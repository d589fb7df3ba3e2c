//! The PyTorch worker, on real PyTorch for the CPU. `scripts/checks/bench` installs it and runs these.

use std::process::Command;

use serde_json::{Value, json};

use crate::common::repository;
use crate::machine::{FLOPCAST, Machine, answer, fixture, list, wait_for};

const ATTENTION: &str = "attention:dtype=bf16,heads=4,kv_heads=2,head_dim=32,causal";

pub fn python() -> String {
    std::env::var("FLOPCAST_TEST_PYTHON").unwrap()
}

/// The command of a Python that poses as ROCm's and has stand-ins for `packages`.
fn posing(packages: &str) -> String {
    format!("{} {} {packages}", python(), fixture("stand_ins.py"))
}

fn bench(machine: &Machine, python: &str, flags: &str, kernels: &[String]) -> Command {
    let mut command = machine.command(&format!("bench --json --out p.json {flags}"));
    command.args(["--python", python]).args(kernels.iter().flat_map(|kernel| ["--kernel", kernel]));
    command
}

fn grouped() -> [String; 3] {
    ["TN", "NN", "NT"].map(|layout| format!("grouped_gemm:dtype=bf16,batch=3,m=32,n=48,k=64,layout={layout}"))
}

fn count(bench: &Value, library: &str) -> usize {
    list(bench, "results").iter().filter(|row| row["method"]["library"] == library).count()
}

#[test]
#[ignore = "needs PyTorch"]
fn sdpa_and_grouped_gemm_run_and_a_window_is_not_faked() {
    let machine = Machine::new();
    let shapes = ["seq=96", "seq=96,pass=bwd", "seq=1,kv_seq=96", "seq=96,window=16"]
        .map(|shape| format!("{ATTENTION},{shape}"));
    let result = answer(
        &bench(&machine, &python(), "--backend cpu", &[&shapes[..], &grouped()].concat()).output().unwrap(),
    );
    assert_eq!(
        (count(&result, "sdpa"), count(&result, "torch"), count(&result, "gemm")),
        (3, 3, 3),
        "{result}"
    );
    assert_eq!(result["skipped"][0]["reason"], "sdpa: no sliding window");
    let profile = machine.profile("p.json");
    assert!(profile["runs"][0]["libraries"]["torch"].is_string());
    assert!(profile["measurements"].to_string().contains("ScaledDotProductFlashAttention"));
}

#[test]
#[ignore = "needs PyTorch"]
fn each_flash_package_gets_its_own_conventions() {
    let shapes = ["seq=48,window=5,pass=bwd", "seq=8,kv_seq=48,v_head_dim=16"]
        .map(|shape| format!("{ATTENTION},{shape}"));
    let (python, flags) =
        (posing("transformer_engine,aiter,flash_attn"), "--backend cpu --library te --library flash-attn");
    let result = answer(
        &bench(&Machine::new(), &python, flags, &[&shapes[..], &grouped()].concat()).output().unwrap(),
    );
    assert_eq!((count(&result, "transformer_engine"), count(&result, "flash_attn")), (5, 2), "{result}");

    let result =
        answer(&bench(&Machine::with_gpus(1), &posing("aiter,flash_attn"), "", &shapes).output().unwrap());
    assert_eq!((count(&result, "aiter"), &result["failures"]), (2, &json!([])), "{result}");
}

#[test]
#[ignore = "needs PyTorch"]
fn a_wrong_mask_and_a_pytorch_for_another_device_are_refused() {
    let kernels = [format!("{ATTENTION},seq=48")];
    let cases = [
        (Machine::with_gpus(1).with("STAND_IN_FAULT", "no-mask"), posing("aiter"), "aiter: wrong result"),
        (Machine::with_gpus(1), python(), "sees no rocm GPU"),
    ];
    for (machine, python, words) in cases {
        let output = bench(&machine, &python, "", &kernels).output().unwrap();
        assert!(
            output.status.code() == Some(3) && String::from_utf8_lossy(&output.stderr).contains(words),
            "{output:?}"
        );
    }
}

#[test]
#[ignore = "needs PyTorch"]
fn a_hung_python_ends_when_flopcast_is_killed() {
    let machine = Machine::new().with("STAND_IN_FAULT", "hang");
    let child = bench(&machine, &posing("flash_attn"), "--backend cpu", &[format!("{ATTENTION},seq=48")])
        .spawn()
        .unwrap();
    wait_for("the worker to hang", || machine.path("hung").exists());
    assert!(machine.processes() > 1);
    machine.end(child, "KILL");
}

#[test]
#[ignore = "needs PyTorch"]
fn an_older_sdpa_gets_repeated_key_heads_and_its_clocks_are_read() {
    let machine = Machine::with_gpus(1).with("STAND_IN_FAULT", "no-gqa");
    let kernels = [format!("{ATTENTION},seq=48,pass=bwd")];
    answer(&bench(&machine, &posing("nothing"), "", &kernels).output().unwrap());
    let measurement = &machine.profile("p.json")["measurements"][0];
    assert_eq!(measurement["method"]["variant"], "key heads repeated");
    assert_eq!(measurement["telemetry"]["clock_mhz"], 1500.0);
}

/// A debug build on a shared machine holds no target for time, but memory does not depend on either.
#[test]
#[ignore = "needs PyTorch"]
fn the_hardware_check_runs_from_end_to_end_on_the_cpu() {
    let machine = Machine::new();
    let mut check = machine.program(python());
    check.arg(repository().join("scripts/gpu-check")).args(["--flopcast", FLOPCAST]);
    let output = check.args("--backend cpu --size toy --out results".split(' ')).output().unwrap();
    assert!(matches!(output.status.code(), Some(0 | 1)), "{output:?}");
    let comparisons = machine.profile("results/comparison.json");
    let [kernels @ .., step, memory] = &comparisons.as_array().unwrap()[..] else { panic!("{comparisons}") };
    assert_eq!((kernels.len(), &step["what"]), (11, &json!("step time")));
    assert_eq!(
        (&memory["what"], &memory["met"]),
        (&json!("peak allocated memory"), &json!(true)),
        "{memory}"
    );
}
