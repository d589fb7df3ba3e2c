use serde_json::json;

use crate::common::{json, refusal};
use crate::number;

const JOB: &str = "examples/llama-70b.toml";
const SMALL: [&str; 4] = ["--gpus", "32", "--global-batch-size", "64"];

#[test]
fn an_anchor_returns_its_own_time_and_carries_to_a_larger_job() {
    let small = json(&[&["project", JOB], &SMALL[..]].concat());
    let measured_s = 1.2 * number(&small["step_time_s"]);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.json").display().to_string();
    std::fs::write(
        &path,
        json!({ "job": small["job"], "measured": { "step_time_s": measured_s } }).to_string(),
    )
    .unwrap();

    let step_s = |args: &[&str]| number(&json(&[&["project"], args].concat())["step_time_s"]);
    assert!((step_s(&[&[JOB, "--anchor", &path], &SMALL[..]].concat()) / measured_s - 1.0).abs() < 1e-9);
    assert!((step_s(&[&path]) / measured_s - 1.0).abs() < 1e-9);
    let slowdown = step_s(&[JOB, "--anchor", &path]) / step_s(&[JOB]);
    assert!((1.17..1.23).contains(&slowdown), "{slowdown}");
    assert!(refusal(&["project", JOB, "--system", "h200", "--anchor", &path]).contains("it ran on mi300x"));
}
