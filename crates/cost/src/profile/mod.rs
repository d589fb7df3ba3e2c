//! Measured times, indexed for look-up.

use std::sync::Arc;

use flopcast_core::{Kernel, Timing};
use rustc_hash::FxHashMap;

/// The timings of one kind of GPU. Built once, and cheap to clone.
#[derive(Debug, Clone, Default)]
pub struct Timings(Arc<FxHashMap<Kernel, Timing>>);

impl Timings {
    pub fn new(mut timings: Vec<Timing>) -> Self {
        timings.sort_by_key(|timing| std::cmp::Reverse(timing.preference));
        Self(Arc::new(timings.into_iter().map(|timing| (timing.kernel, timing)).collect()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn get(&self, kernel: &Kernel) -> Option<&Timing> {
        self.0.get(kernel)
    }
}
