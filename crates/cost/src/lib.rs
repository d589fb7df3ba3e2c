//! Internal to flopcast, with no stable API: kernel and network models, and profile look-up.

mod costs;
mod profile;
pub mod systems;

pub use costs::{Bound, Costs, Explanation};
pub use profile::Timings;
