//! `project`, `memory` and `validate`, from the command line.

#[path = "../common/mod.rs"]
mod common;

mod accuracy;
mod anchors;
mod measured;
mod refusals;
mod step;

fn number(value: &serde_json::Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}
