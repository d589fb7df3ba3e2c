//! Reports on one training job.

mod activity;
pub mod html;
pub mod memory;
pub mod summary;
pub mod trace;
