//! `infer` and `study`, as a user runs them.

#[path = "../common/mod.rs"]
mod common;
mod infer;
mod memory_wall;
mod pim;

use serde_json::Value;

/// The JSON answer of a command line whose words have no spaces.
#[track_caller]
fn answer(line: &str) -> Value {
    common::json(&line.split_whitespace().collect::<Vec<_>>())
}

#[track_caller]
fn refusal(line: &str) -> String {
    common::refusal(&line.split_whitespace().collect::<Vec<_>>())
}

#[track_caller]
fn number(answer: &Value, pointer: &str) -> f64 {
    answer.pointer(pointer).and_then(Value::as_f64).unwrap_or_else(|| panic!("no number at {pointer}"))
}

/// The page that a command writes with `--html`.
#[track_caller]
fn page(args: &[&str]) -> String {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("page.html");
    common::text(&[args, &["--html", path.to_str().unwrap()]].concat());
    std::fs::read_to_string(path).unwrap()
}
