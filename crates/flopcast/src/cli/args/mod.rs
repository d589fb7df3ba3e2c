//! Flags that several commands share.

pub mod job;
pub mod profiles;
