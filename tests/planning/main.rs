//! `search`, `scale`, `project`'s what-if flags and the case studies, as a planner runs them.

#[path = "../common/mod.rs"]
mod common;
#[path = "../common/lines.rs"]
mod lines;
mod scale;
mod search;
mod studies;
mod what_if;

use std::path::Path;

use lines::{answer, assert_close, number, page, refusal};

/// Small enough to search at once in a debug build, and short of memory without a good layout.
const JOB: &str = "tests/fixtures/planning/job.toml";

/// Imports one MI300X timing: `JOB`'s widest GEMM without tensor parallelism, at an invented 100 TFLOP/s.
fn slow_profile(folder: &Path) -> String {
    let [table, profile] = ["gemm.csv", "slow.json"].map(|name| folder.join(name).display().to_string());
    std::fs::write(&table, "dtype,layout,m,n,k,time_us\nbf16,TN,1024,28672,4096,2405\n").unwrap();
    answer(&format!("profile import {table} --system mi300x --order row-major --out {profile}"));
    profile
}
