use std::collections::BTreeMap;

use serde_json::Value;

use crate::answer_and_file;

const JOB: &str =
    "project --system mi300x --gpus 16 --seq-length 512 --global-batch-size 32 --set model.num_layers=8";

/// The answer, and the slices of the trace.
fn traced(flags: &str) -> (Value, Vec<Value>) {
    let (answer, trace) = answer_and_file(&format!("{JOB} {flags}"), "--trace");
    let trace: Value = serde_json::from_str(&trace).unwrap();
    (
        answer,
        trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == "X").cloned().collect(),
    )
}

fn span_ns(slice: &Value) -> (i64, i64) {
    let [start, length] = ["ts", "dur"].map(|key| (slice[key].as_f64().unwrap() * 1e3).round() as i64);
    (start, start + length)
}

fn assert_nested(slices: &[Value]) {
    let mut open_ends: BTreeMap<u64, Vec<i64>> = BTreeMap::new();
    let mut sorted: Vec<&Value> = slices.iter().collect();
    sorted.sort_by_key(|slice| span_ns(slice).0);
    for slice in sorted {
        let (start, end) = span_ns(slice);
        let ends = open_ends.entry(slice["tid"].as_u64().unwrap()).or_default();
        ends.retain(|&open| open > start);
        assert!(start >= 0 && ends.len() < 2 && ends.iter().all(|&open| end <= open), "{slice}");
        ends.push(end);
    }
}

#[test]
fn every_schedule_nests_and_runs_every_forward_pass() {
    let schedules = [
        ("gpipe", 4),
        ("1f1b", 4),
        ("interleaved --vpp 2", 8),
        ("zb1p", 4),
        ("zb2p", 4),
        ("zbv", 8),
        ("zbv-half", 8),
        ("zbv-min", 8),
        ("dualpipe", 4),
    ];
    for (schedule, stages) in schedules {
        let (answer, slices) =
            traced(&format!("--model tiny --tp 2 --pp 4 --sharding zero1 --schedule {schedule}"));
        assert_nested(&slices);
        let count = |name: &str| slices.iter().filter(|slice| slice["name"] == name).count() as u64;
        assert_eq!(count("forward"), stages * answer["micro_batches"].as_u64().unwrap(), "{schedule}");
        assert_eq!(count("optimizer"), 4, "{schedule}");
    }
}

#[test]
fn the_trace_lasts_a_step_and_holds_the_projections_kernels() {
    for flags in [
        "--model tiny --tp 2 --cp 2 --pp 2 --recompute full --set parallel.sequence_parallel=true --set parallel.overlap_tp=true",
        "--model tiny --pp 1 --sharding fsdp",
        "--model tiny-moe --ep 4 --pp 2 --set parallel.overlap_ep=true",
    ] {
        let (answer, slices) = traced(flags);
        assert_nested(&slices);
        let length_s = slices.iter().map(|slice| span_ns(slice).1).max().unwrap() as f64 / 1e9;
        assert!((length_s / answer["step_time_s"].as_f64().unwrap() - 1.0).abs() < 1e-6, "{flags}");

        let calls = |entries: &[Value], is_gemm: fn(&Value) -> bool, calls: &str| -> f64 {
            entries
                .iter()
                .filter(|entry| is_gemm(entry))
                .map(|entry| entry.pointer(calls).unwrap().as_f64().unwrap())
                .sum()
        };
        let traced = calls(
            &slices,
            |slice| slice["args"]["kernel"].as_str().is_some_and(|kernel| kernel.starts_with("gemm")),
            "/args/calls",
        );
        let on_a_gpu =
            calls(answer["kernels"].as_array().unwrap(), |entry| entry["kind"] == "gemm", "/calls");
        assert!(traced > 0.0);
        assert_eq!(traced, on_a_gpu * answer["job"]["parallel"]["pp"].as_f64().unwrap(), "{flags}");
    }
}
