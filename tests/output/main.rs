//! What the commands write besides their answers: pages, traces, completions and the man page.

#[path = "../common/mod.rs"]
mod common;
mod shell;
