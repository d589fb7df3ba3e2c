//! Scaling curves, and what a whole run takes.

mod convergence;
mod goodput;
mod result;

pub use convergence::Convergence;
pub use goodput::Failures;
pub use result::{RunTotals, ScalePoint, ScaleResult, Scaling};
