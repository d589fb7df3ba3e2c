//! Scaling curves, and what a whole run takes.

mod budget;
mod convergence;
mod curve;
mod goodput;
mod result;

pub use budget::{Budget, MAX_PRICE_USD};
pub use convergence::{Convergence, MAX_TOKENS};
pub use curve::{compare_costs, plans, points};
pub use goodput::Failures;
pub use result::{Bottleneck, RunTotals, ScalePoint, ScaleResult, Scaling};

/// The most sizes in one curve.
pub const MAX_POINTS: u64 = 256;
