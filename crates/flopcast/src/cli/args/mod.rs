//! Flags that several commands share.

pub mod anchors;
pub mod job;
pub mod profiles;
