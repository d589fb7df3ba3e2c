//! Sharing the time that is left among the measurements that are left.

use std::time::Instant;

use crate::Backend;
use crate::plan::Planned;
use crate::sampling::Pace;

/// Launches that any measurement makes: the library's first, the check, a warm-up and three samples.
const FEWEST_LAUNCHES: f64 = 6.0;
/// Kept back for the last measurement's overrun.
const RESERVE: f64 = 0.05;

pub struct Budget {
    backend: Backend,
    started: Instant,
    total_s: f64,
    /// Time spent on recent measurements besides timing: allocating, compiling, checking, writing.
    overhead_s: f64,
}

impl Budget {
    pub fn new(backend: Backend, started: Instant, total_s: Option<f64>) -> Self {
        Self { backend, started, total_s: total_s.unwrap_or(f64::INFINITY), overhead_s: 0.0 }
    }

    /// How long `tasks` take with no budget, not counting overhead.
    pub fn estimate_s(backend: Backend, tasks: &[Planned]) -> f64 {
        let Pace { warm_up_s, least_s, .. } = Pace::new(backend, f64::INFINITY);
        tasks.iter().map(|planned| (warm_up_s + least_s).max(FEWEST_LAUNCHES * planned.modelled_s)).sum()
    }

    fn left_s(&self) -> f64 {
        self.total_s * (1.0 - RESERVE) - self.started.elapsed().as_secs_f64()
    }

    /// Whether `copies` measurements of `planned` would fit if there were no others.
    pub fn could_hold(&self, planned: &Planned, copies: usize) -> bool {
        copies as f64 * FEWEST_LAUNCHES * planned.modelled_s <= self.total_s
    }

    /// The pace for `copies` measurements of `planned`, the first of `tasks_left`, if there is time for them.
    pub fn pace(&self, planned: &Planned, copies: usize, tasks_left: usize) -> Option<Pace> {
        let left_s = self.left_s() / copies as f64;
        let allowance_s = left_s / tasks_left as f64 - self.overhead_s;
        (FEWEST_LAUNCHES * planned.modelled_s < left_s).then(|| Pace::new(self.backend, allowance_s))
    }

    pub fn note_overhead(&mut self, overhead_s: f64) {
        // A worker's start or a compilation happens once, and must not starve all that follows.
        const USUAL_MOST_S: f64 = 1.0;
        self.overhead_s += 0.25 * (overhead_s.clamp(0.0, USUAL_MOST_S) - self.overhead_s);
    }
}
