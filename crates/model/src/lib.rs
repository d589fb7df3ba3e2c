//! Internal to flopcast, with no stable API: jobs, layouts, operators and lowering.

pub mod job;

pub use job::{Architecture, Job};
