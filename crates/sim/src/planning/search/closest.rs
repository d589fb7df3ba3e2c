//! What to say when nothing fits.

use std::sync::Arc;

use rayon::prelude::*;

use super::space::{Candidate, Shape, Space};
use super::walk::Walk;

/// The cluster is doubled at most this often.
const MAX_DOUBLINGS: u32 = 16;

impl Walk<'_> {
    /// The layout that reserves least, among those with the smallest micro-batch.
    pub fn leanest(self) -> (Option<Candidate>, u64) {
        let results: Vec<_> =
            self.lean_shapes().into_par_iter().map(|shape| self.leanest_of(shape, f64::INFINITY)).collect();
        let evaluated = results.iter().map(|(_, count)| count).sum();
        let leanest =
            results.into_iter().filter_map(|(found, _)| found).reduce(|a, b| if b < a { b } else { a });
        (leanest.map(|(_, candidate)| candidate), evaluated)
    }

    /// The first doubling of the cluster on which a layout fits, at the same global batch.
    pub fn gpus_needed(self) -> Option<u64> {
        let mut job = self.space.job.clone();
        for _ in 0..MAX_DOUBLINGS {
            job.cluster.gpus *= 2;
            job.cluster.apply((*self.space.system).clone()).ok()?;
            let space = Space::new(job.clone(), Arc::clone(&self.space.system)).ok()?;
            let walk = Walk { space: &space, ..self };
            if walk
                .lean_shapes()
                .into_par_iter()
                .any(|shape| walk.leanest_of(shape, self.limit_bytes).0.is_some())
            {
                return Some(job.cluster.gpus);
            }
        }
        None
    }

    /// A larger micro-batch never needs less memory.
    fn lean_shapes(self) -> Vec<Shape> {
        let mut shapes = self.space.shapes();
        shapes.sort_by_key(|shape| (Shape { micro_batch_size: 0, ..*shape }, shape.micro_batch_size));
        shapes.dedup_by_key(|shape| Shape { micro_batch_size: 0, ..*shape });
        shapes
    }

    /// The shape's leanest layout under `most_bytes`. A finite `most_bytes` also demands that it fits.
    fn leanest_of(self, shape: Shape, most_bytes: f64) -> (Option<(f64, Candidate)>, u64) {
        let (mut evaluator, mut evaluated) = (self.evaluator(), 0);
        let mut leanest: Option<(f64, Candidate)> = None;
        // Deep pipelines and full sharding come first, as they bound the others best.
        let candidates: Vec<_> =
            self.space.splits_of(shape).flat_map(|split| self.space.shardings(shape, split)).collect();
        for candidate in candidates.into_iter().rev() {
            let bound = leanest.map_or(most_bytes, |(bytes, _)| bytes);
            if evaluator.memory_floor_bytes(candidate) >= bound {
                continue;
            }
            let depth = self.space.depths(candidate.split).last().unwrap_or(candidate.depth);
            let candidate = Candidate { depth, ..candidate };
            let Some(memory) = evaluator.with_step(&candidate, |step| step.memory_summary()) else {
                continue;
            };
            evaluated += 1;
            if memory.reserved_bytes <= bound && (most_bytes.is_infinite() || memory.fits()) {
                leanest = Some((memory.reserved_bytes, candidate));
            }
        }
        (leanest, evaluated)
    }
}
