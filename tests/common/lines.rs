//! Running command lines whose words have no spaces, and reading their answers.

// Each test program uses its own part of this module.
#![allow(dead_code)]

use serde_json::Value;

use crate::common;

pub fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

#[track_caller]
pub fn answer(line: &str) -> Value {
    common::json(&words(line))
}

#[track_caller]
pub fn refusal(line: &str) -> String {
    common::refusal(&words(line))
}

/// The command must be refused in words that hold `expected`, and with a fix.
#[track_caller]
pub fn assert_refused(line: &str, expected: &str) {
    let message = refusal(line);
    assert!(message.contains(expected) && message.contains("fix:"), "{line}: {message}");
}

#[track_caller]
pub fn number(answer: &Value, pointer: &str) -> f64 {
    answer.pointer(pointer).and_then(Value::as_f64).unwrap_or_else(|| panic!("no number at {pointer}"))
}

#[track_caller]
pub fn assert_close(actual: f64, expected: f64) {
    assert!((actual / expected - 1.0).abs() < 1e-9, "{actual} is not {expected}");
}

/// The page that a command writes with `--html`.
#[track_caller]
pub fn page(args: &[&str]) -> String {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("page.html");
    common::text(&[args, &["--html", path.to_str().unwrap()]].concat());
    std::fs::read_to_string(path).unwrap()
}
