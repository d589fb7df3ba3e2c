//! Reports on one training job.

pub mod memory;
pub mod summary;
