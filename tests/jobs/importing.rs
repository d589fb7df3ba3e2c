//! Other tools' files.

use serde_json::json;
use tempfile::tempdir;

use crate::{assert_has, assert_warns, fixture, fixture_text, job, tables, write};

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
fn a_pasted_script_reads_as_the_clean_one() {
    let folder = tempdir().unwrap();
    let pasted = format!("```bash\n{}```\n", fixture_text("launch.sh").replace(' ', "\u{a0}"));
    assert_eq!(tables(&job(&write(&folder, "run.sh", pasted), "")), tables(&job(&fixture("launch.sh"), "")));
}

#[test]
fn megatron_deepspeeds_own_arguments_are_read_or_named() {
    let folder = tempdir().unwrap();
    let flags = "--deepspeed --num-layers 8 --hidden-size 64 --num-attention-heads 8 --num-experts 4 4 8 8 \
                 --pipeline-model-parallel-size 2 --enable-zbh1-pipeline --no-gradient-accumulation-fusion";
    let found = job(&write(&folder, "arguments", flags), "");
    assert_has(&found, &json!({"model": {"num_experts": 8}, "parallel": {"schedule": "zb1p"}}));
    assert_warns(&found, "num_experts by layer");
    assert_has(&found, &json!({"training": {"fused_grad_accumulation": false}}));
}

#[test]
fn a_multimodal_model_counts_as_its_text_model() {
    let folder = tempdir().unwrap();
    let text = json!({"model_type": "qwen3_vl_text", "hidden_size": 2560, "intermediate_size": 9728,
                      "num_hidden_layers": 36, "num_key_value_heads": 8, "tie_word_embeddings": true});
    let config = json!({"model_type": "qwen3_vl", "text_config": text, "vision_config": {"depth": 24}});
    let found = job(&write(&folder, "config.json", config.to_string()), "");
    assert_eq!(found["parameters"], job("", "--model qwen3-4b")["parameters"]);
    assert_warns(&found, "vision_config");
}

#[test]
fn a_script_that_builds_its_command_and_reads_its_own_log_is_a_script() {
    let script = r#"#!/bin/bash
# iteration 2/ 10 | elapsed time per iteration (ms): 500.0 |
CARDS=`python3 -c "import torch; print(torch.cuda.device_count())"`
for WORD in "$@"; do export "$(echo $WORD | cut -f1 -d=)"="${WORD:${#KEY}+1}"; done
DEPTH="${DEPTH:-4}"
TOKENS="${TOKENS:-"$DATA/tokenizer_llama3"}"
if ! [ -d "$TOKENS" ]; then mkdir -p $TOKENS; fi
MODEL="
    --num-layers $DEPTH --hidden-size 64 \
    --num-attention-heads $(( ${DEPTH} * 2 )) --tokenizer-model ${TOKENS} \
"
if [ "$DEPTH" -eq 4 ];then MODEL="$MODEL --bf16 --fp8-format=hybrid"; fi
COMMAND="torchrun --nproc_per_node $CARDS --nnodes 1 pretrain_gpt.py $MODEL"
COMMAND="$COMMAND |& tee $LOG"
eval $COMMAND
grep -Eo 'elapsed time per iteration (ms): [^|]*' $LOG > times.txt
"#;
    let folder = tempdir().unwrap();
    let expected = json!({
        "format": "Megatron-LM arguments",
        "model": {"num_layers": 4, "num_attention_heads": 8, "vocab_size": 128_256},
        "training": {"precision": "fp8"},
        "missing": ["cluster.system", "cluster.gpus"],
    });
    assert_has(&job(&write(&folder, "run.sh", script), ""), &expected);
}
