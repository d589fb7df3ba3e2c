//! Internal to flopcast, with no stable API: readers of job files, logs and benchmark output.

pub mod job;
pub mod logs;
pub mod text;
pub mod timings;
