//! `flopcast kernel`, as a user runs it.

#[path = "../common/mod.rs"]
mod common;

use serde_json::Value;

const GEMM: &str = "kernel gemm --system mi300x --dtype bf16 --m 8192 --n 8192 --k 8192";

fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

fn time_us(answer: &Value) -> f64 {
    answer["time_us"].as_f64().unwrap()
}

#[test]
fn each_kind_is_modelled_without_a_profile() {
    for (line, bound) in [
        (GEMM, "compute"),
        (
            "kernel attention --system h200 --seq 1 --kv-seq 65536 --heads 64 --kv-heads 8 --head-dim 128",
            "memory",
        ),
        ("kernel stream --system mi355x --op rms_norm --pass bwd --rows 8192 --cols 8192", "memory"),
        ("kernel collective --system frontier --op all_reduce --gpus 64 --bytes 1073741824", "network"),
    ] {
        let answer = common::json(&words(line));
        assert_eq!((&answer["origin"], &answer["bound"]), (&"modelled".into(), &bound.into()), "{line}");
        assert!((50.0..50_000.0).contains(&time_us(&answer)), "{answer}");
        assert!(common::text(&words(line)).contains("(modelled, burst)"));
    }
}

#[test]
fn bad_shapes_name_their_flag() {
    for (line, expected) in [
        ("kernel gemm --system mi300x --m 0 --n 8 --k 8", "--m: is 0"),
        ("kernel gemm --system mi300x --m -4 --n 8 --k 8", "--m"),
        ("kernel gemm --system a100-80gb --dtype fp8 --m 8 --n 8 --k 8", "--dtype: a100-80gb has no fp8"),
        ("kernel gemm --system mi335x --m 8 --n 8 --k 8", "--system: unknown system `mi335x`"),
        (
            "kernel attention --system h200 --seq 8 --heads 12 --kv-heads 8 --head-dim 64",
            "--kv-heads: 8 does not",
        ),
        ("kernel collective --system h200 --op all_reduce --gpus 0 --bytes 8", "--gpus: is 0"),
        (
            "kernel collective --system h200 --op all_reduce --gpus 32 --gpus-per-node 16 --bytes 8",
            "--gpus-per-node",
        ),
    ] {
        let message = common::refusal(&words(line));
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn an_imported_timing_is_taken_lent_and_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).to_str().unwrap().to_owned();
    let (table, profile, future) = (path("gemm.csv"), path("profile.json"), path("future.toml"));
    let rows = "source,system,dtype,m,n,k,batch,layout,time_us\nmine,mi300x,bf16,8192,8192,8192,1,TN,2000\n";
    std::fs::write(&table, rows).unwrap();
    std::fs::write(
        &future,
        "extends = \"mi300x\"\nname = \"future\"\n[gpu]\ncompute_units = 608\npower_w = 1500\n",
    )
    .unwrap();
    common::text(&["profile", "import", &table, "--system", "mi300x", "--out", &profile]);
    let on = |system, m| {
        ["kernel", "gemm", "--system", system, "--m", m, "--n", "8192", "--k", "8192", "--profile", &profile]
    };

    let measured = common::json(&on("mi300x", "8192"));
    assert_eq!((time_us(&measured), &measured["origin"]), (2000.0, &"measured".into()));
    for answer in [common::json(&on("mi300x", "4096")), common::json(&on(&future, "8192"))] {
        assert_eq!(answer["origin"], "interpolated");
        assert!((950.0..1100.0).contains(&time_us(&answer)), "{answer}");
    }
    assert!(common::refusal(&on("h200", "8192")).contains("was measured on mi300x"));
}
