//! Other tools' files and logs.

use serde_json::json;
use tempfile::tempdir;

use crate::{arguments, assert_has, assert_warns, common, fixture, fixture_text, job, tables, write};

#[test]
fn a_launch_script_is_followed_to_its_command() {
    let found = job(&fixture("launch.sh"), "--system mi300x");
    let expected = json!({
        "model": {"num_layers": 14, "num_query_groups": 4, "num_dense_layers": 2, "add_bias_linear": false, "hidden_dropout": 0.1},
        "training": {"global_batch_size": 128, "recompute": "full", "recompute_num_layers": 1, "precision": "bf16"},
        "parallel": {"tp": 2, "pp": 4, "vpp": 2, "ep": 2, "stage_layers": [3, 4, 4, 3], "sharding": "zero1",
                     "overlap_dp": false, "moe_dispatcher": "allgather"},
        "cluster": {"gpus": 32},
    });
    assert_has(&found, &expected);
    assert_warns(&found, "fp8_param_gather");
}

#[test]
fn a_script_is_never_run() {
    let folder = tempdir().unwrap();
    let mark = folder.path().join("mark").display().to_string();
    let script = format!("touch {mark}\nX=$(touch {mark})\n{}", fixture_text("launch.sh"));
    assert_eq!(job(&write(&folder, "run.sh", script), "")["model"]["num_layers"], 14);
    assert!(!std::fs::exists(mark).unwrap());
}

#[test]
fn bare_arguments_take_megatrons_defaults() {
    let folder = tempdir().unwrap();
    let flags = "--num-layers 30\n--hidden-size 64\n--num-attention-heads 8\n--num-query-groups 2\n--vocab-size 99\n\
                 --pipeline-model-parallel-size 4\n--decoder-first-pipeline-num-layers 6\n--tensor-model-paralel-size 2\n";
    let found = job(&write(&folder, "arguments", flags), "");
    let expected = json!({
        "model": {"num_query_groups": 8, "ffn_hidden_size": 256, "normalization": "layernorm"},
        "training": {"precision": "fp32"},
        "parallel": {"tp": 1, "stage_layers": [6, 8, 8, 8]},
        "missing": ["cluster.system", "cluster.gpus"],
    });
    assert_has(&found, &expected);
    assert_warns(&found, "did you mean `--tensor-model-parallel-size`?");
}

#[test]
fn an_unknown_model_type_falls_back_on_its_class() {
    let attention = 64 * (128 + 64 + 64) + 128 * 64 + 2 * 32 + 2 * 64;
    let (ends, dense, expert, router) = (2 * 100 * 64 + 64, 3 * 64 * 128, 3 * 64 * 16, 4 * 64);
    let shared = ends + 2 * attention + dense + router;
    assert_eq!(
        job(&fixture("config.json"), "")["parameters"],
        json!({"total": shared + 4 * expert, "active": shared + 2 * expert})
    );
}

#[test]
fn torchtitan_takes_its_batch_and_shards_from_the_gpus() {
    let expected = json!({
        "training": {"micro_batch_size": 2, "global_batch_size": 128, "precision": "fp8", "recompute_layer_ids": [7, 15, 23, 31]},
        "parallel": {"pp": 2, "vpp": 2, "sharding": "fsdp", "shard_size": 8},
    });
    assert_has(&job(&fixture("torchtitan.toml"), "--system mi300x --gpus 32"), &expected);
    assert_eq!(job(&fixture("torchtitan.toml"), "")["parallel"]["chunk_layers"], json!([8, 9, 8, 7]));
}

#[test]
fn deepspeed_goes_on_top_of_a_model() {
    let found = job(&fixture("deepspeed.json"), "--model llama2-7b --system mi300x --gpus 16");
    let expected = json!({"training": {"global_batch_size": 128, "optimizer_offload": true, "parameter_offload": null},
                          "parallel": {"sharding": "fsdp"}});
    assert_has(&found, &expected);
    assert_warns(&found, "`bf16.enabled` is auto");
    assert!(!job(&fixture("deepspeed.json"), "--precision fp16")["warnings"].to_string().contains("auto"));
}

#[test]
fn a_log_gives_the_job_and_its_steady_step() {
    let expected = json!({
        "model": {"num_query_groups": 16, "vocab_size": 32000},
        "training": {"stack_date": "2025-04"},
        "cluster": {"gpus": 8},
        "measured": {"peak_allocated_gib": 13.0, "peak_reserved_gib": 14.0, "step_time_s": 0.7},
    });
    assert_has(&job(&fixture("megatron.log"), ""), &expected);
}

#[test]
fn prefixes_and_colours_change_nothing() {
    let folder = tempdir().unwrap();
    let clean = job(&fixture("megatron.log"), "");
    for prefix in [
        "\x1b[32m[default0]:\x1b[0m",
        " 12: ",
        "node-3: [rank7]: ",
        "[20250401 10:00:00][rank-0/8][INFO ] [--utils.py:1] : ",
    ] {
        let text: String =
            fixture_text("megatron.log").lines().map(|line| format!("{prefix}{line}\n")).collect();
        let found = job(&write(&folder, "log", text), "");
        assert_eq!((tables(&found), &found["measured"]), (tables(&clean), &clean["measured"]), "{prefix}");
    }
}

#[test]
fn of_two_runs_in_a_log_the_last_counts() {
    let folder = tempdir().unwrap();
    let first = fixture_text("megatron.log");
    let second =
        first.replace(". 24", ". 12").replace("(ms): 700", "(ms): 350").replace("(ms): 699", "(ms): 349");
    let found = job(&write(&folder, "log", first + &second), "");
    assert_has(&found, &json!({"model": {"num_layers": 12}, "log": {"timed_steps": 7}}));
    assert_warns(&found, "last one");
}

#[test]
fn a_torchtitan_log_gives_even_an_unknown_flavor() {
    let found = job(&fixture("torchtitan.log"), "");
    let expected = json!({"parameters": {"total": 6_163_712}, "parallel": {"tp": 2}, "cluster": {"system": "mi300x", "gpus": 8}});
    assert_has(&found, &expected);
    assert!((found["measured"]["step_time_s"].as_f64().unwrap() - 0.1).abs() < 1e-9);
}

#[test]
fn a_log_is_its_own_anchor() {
    let log = fixture("megatron.log");
    assert!(common::refusal(&["project", &log]).contains("add --system NAME\n"));
    let step_time = |flags| common::json(&arguments("project", &log, flags))["step_time_s"].as_f64().unwrap();
    assert!((step_time("--system a100-80gb") / 0.7 - 1.0).abs() < 0.02);
    let upscaled = step_time("--system a100-80gb --gpus 1024 --global-batch-size 8192");
    assert!((0.7..1.0).contains(&upscaled), "{upscaled}");
}

#[test]
fn a_log_may_come_through_a_pipe() {
    let output = common::flopcast()
        .args(["job", "/dev/stdin"])
        .write_stdin(fixture_text("megatron.log"))
        .assert()
        .success();
    assert!(String::from_utf8_lossy(&output.get_output().stdout).contains("700 ms"));
}
