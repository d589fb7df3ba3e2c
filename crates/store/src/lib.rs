//! Internal to flopcast, with no stable API: profiles and regression statistics.

mod file;
mod folder;
mod profile;
pub mod stats;
mod writer;

pub use file::{read, update};
pub use folder::{DEFAULT_STORE, Store};
pub use profile::{
    Check, Condition, FORMAT_VERSION, FailedKernel, Measurement, Method, Profile, Run, Selection, Series,
    Telemetry,
};
pub use writer::Writer;
