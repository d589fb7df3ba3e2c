//! Projections at ten times their usual size and past each limit, with memory and processor time capped.

#[path = "../common/mod.rs"]
mod common;

use std::process::{Command, Output};

use serde_json::Value;

const MEMORY_CAP_KIB: u64 = 1 << 20;
/// Far above what any of these needs, so that only a growth beyond the job's own reaches it.
const PROCESSOR_CAP_S: u64 = 60;

fn capped(arguments: &str) -> Output {
    let script = format!("ulimit -d {MEMORY_CAP_KIB} -t {PROCESSOR_CAP_S} && exec \"$0\" {arguments} --json");
    let mut shell = Command::new("bash");
    shell.args(["-c", &script, env!("CARGO_BIN_EXE_flopcast")]).current_dir(common::repository());
    shell.output().unwrap()
}

fn answer(arguments: &str) -> Value {
    let output = capped(arguments);
    assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn very_large_jobs_project() {
    for flags in [
        "--gpus 100000 --global-batch-size 200000",
        "--gpus 16777216 --global-batch-size 16777216",
        "--set model.num_layers=1000 --pp 50 --vpp 4 --gpus 4000 --global-batch-size 1000",
        "--set model.num_layers=10000",
        "--seq-length 1048576 --cp 32",
        "--gpus 32 --global-batch-size 16000000",
        "--model deepseek-v3 --set model.num_experts=65536 --ep 32 --vpp 1",
    ] {
        let projection = answer(&format!("project examples/llama-70b.toml {flags}"));
        let mfu = projection["mfu"].as_f64().unwrap();
        assert!(0.0 < mfu && mfu < 1.0, "{flags}: {mfu}");
        let memory = answer(&format!("memory examples/llama-70b.toml {flags}"));
        assert_eq!(memory["peak_reserved_gib"], projection["memory"]["peak_reserved_gib"], "{flags}");
    }
}

#[test]
fn very_large_kernels_stay_under_the_peak() {
    let time_s = |arguments| answer(arguments)["time_us"].as_f64().unwrap() / 1e6;
    let gemm_s = time_s("kernel gemm --system mi300x --dtype bf16 --m 1000000 --n 1000000 --k 1000000");
    assert!((3e14..1.3e15).contains(&(2e18 / gemm_s)), "{gemm_s}");
    let attention_s = time_s(
        "kernel attention --system mi300x --dtype bf16 --pass fwd --batch 1 --seq 10000000 --heads 1 --kv-heads 1 \
         --head-dim 128",
    );
    assert!((2e14..1.3e15).contains(&(4e14 * 128.0 / attention_s)), "{attention_s}");
    let sum_s =
        time_s("kernel collective --system mi300x --op all_reduce --gpus 100000 --bytes 1000000000000");
    assert!((1e11..4e11).contains(&(2e12 / sum_s)), "{sum_s}");
}

#[test]
fn one_past_each_limit_is_refused_by_name() {
    for (key, limit) in [
        ("model.num_layers", 10_000u64),
        ("model.mtp_num_layers", 16),
        ("model.hidden_size", 1 << 20),
        ("model.ffn_hidden_size", 1 << 22),
        ("model.num_attention_heads", 1 << 14),
        ("model.kv_channels", 1 << 14),
        ("model.vocab_size", 1 << 24),
        ("model.num_experts", 1 << 16),
        ("model.moe_router_topk", 256),
        ("training.seq_length", 1 << 26),
        ("training.micro_batch_size", (1 << 30) / 8192),
        ("training.global_batch_size", 32 << 24),
        ("cluster.gpus", 1 << 24),
        ("parallel.tp", 1 << 16),
        ("parallel.cp", 1 << 16),
        ("parallel.pp", 1024),
        ("parallel.vpp", 128),
    ] {
        let output = capped(&format!("project examples/llama-70b.toml --set {key}={}", limit + 1));
        let message = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(2), "{key}: {message}");
        assert!(message.contains(key) && message.contains(&format!("limit of {limit}")), "{key}: {message}");
    }
}
