//! `infer` and `study`, as a user runs them.

#[path = "../common/mod.rs"]
mod common;
mod infer;
#[path = "../common/lines.rs"]
mod lines;
mod memory_wall;
mod pim;

use lines::{answer, number, page, refusal};
