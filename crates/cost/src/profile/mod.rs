//! Measured times: indexed once, then read through a system's model.

mod faults;
mod lookup;
mod neighbours;
mod shape;

use std::collections::hash_map::Entry;
use std::sync::{Arc, OnceLock};

use flopcast_core::{Kernel, Timing};
use rustc_hash::FxHashMap;

pub(crate) use lookup::Profile;
use neighbours::Tree;
use shape::Family;

/// The timings of one kind of GPU. Built once, and cheap to clone.
#[derive(Debug, Clone, Default)]
pub struct Timings {
    index: Arc<Index>,
    overlap_cost: Option<f64>,
}

#[derive(Debug, Default)]
struct Index {
    timings: Vec<Timing>,
    /// The preferred timing of each kernel.
    exact: FxHashMap<Kernel, usize>,
    /// The series of each family, the preferred one first.
    families: FxHashMap<Family, std::ops::Range<usize>>,
    series: Vec<Series>,
}

/// The timings of one family and preference.
#[derive(Debug)]
struct Series {
    members: Vec<usize>,
    /// Built when first searched.
    tree: OnceLock<Tree>,
}

impl Timings {
    /// Of several timings of a kernel the lowest preference wins, and of equals the first.
    /// Invalid kernels and times that are not positive are left out.
    pub fn new(mut timings: Vec<Timing>) -> Self {
        timings.retain(|timing| {
            timing.time_s.is_normal() && timing.time_s > 0.0 && timing.kernel.validate().is_ok()
        });
        let mut exact = FxHashMap::with_capacity_and_hasher(timings.len(), Default::default());
        for (index, timing) in timings.iter().enumerate() {
            match exact.entry(timing.kernel) {
                Entry::Vacant(slot) => drop(slot.insert(index)),
                Entry::Occupied(mut slot) if timing.preference < timings[*slot.get()].preference => {
                    slot.insert(index);
                }
                Entry::Occupied(_) => {}
            }
        }
        let mut groups: FxHashMap<(Family, u32), Vec<usize>> = FxHashMap::default();
        for (index, timing) in
            timings.iter().enumerate().filter(|(index, timing)| exact[&timing.kernel] == *index)
        {
            groups.entry((Family::of(&timing.kernel), timing.preference)).or_default().push(index);
        }
        let mut groups: Vec<_> = groups.into_iter().collect();
        groups.sort_unstable_by_key(|(key, _)| *key);
        let mut index = Index { timings, exact, ..Index::default() };
        for ((family, _), members) in groups {
            let position = index.series.len();
            index.families.entry(family).or_insert(position..position).end += 1;
            index.series.push(Series { members, tree: OnceLock::new() });
        }
        Self { index: Arc::new(index), overlap_cost: None }
    }

    /// With the measured share of its speed that a GEMM loses beside a collective.
    #[must_use]
    pub fn with_overlap_cost(self, overlap_cost: Option<f64>) -> Self {
        Self { overlap_cost, ..self }
    }

    pub fn is_empty(&self) -> bool {
        self.index.timings.is_empty()
    }
}

impl Index {
    fn tree(&self, series: usize) -> &Tree {
        let Series { members, tree } = &self.series[series];
        let point = |&member: &usize| (shape::position(&self.timings[member].kernel), member);
        tree.get_or_init(|| Tree::new(members.iter().map(point).collect()))
    }
}
