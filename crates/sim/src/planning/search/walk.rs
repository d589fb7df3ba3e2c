//! Branch and bound over a space, in rounds of shapes that run on all cores.
//!
//! Each shape of a round starts from the standings of the rounds before, so neither the answer nor the count
//! of layouts evaluated depends on the number of cores.

use flopcast_model::Plan;
use flopcast_model::job::Schedule;
use flopcast_model::lowering::Shard;
use rayon::prelude::*;

use super::space::{Candidate, Depth, Shape, Space};
use super::standings::{Scored, Standings};
use crate::planning::Projector;
use crate::training::{Blocks, Step};

/// Rounds start small, since the first ones settle the bounds that prune the rest.
const ROUND_SIZES: (usize, usize) = (2, 128);

#[derive(Clone, Copy)]
pub struct Walk<'a> {
    pub space: &'a Space,
    pub projector: Projector<'a>,
    /// The most that a layout may reserve.
    pub limit_bytes: f64,
}

/// A shape's splits with their least times, the most promising first.
pub struct Prospect {
    shape: Shape,
    pub splits: Vec<(f64, usize)>,
}

/// Evaluates the layouts of one shape, lowering each of its few shards once.
pub struct Evaluator<'a> {
    walk: Walk<'a>,
    lowered: Vec<(Shard, Blocks)>,
    /// The least memory of a pipeline depth and sharding.
    memory_floors: Vec<((u64, Candidate), f64)>,
    pub evaluated: u64,
}

impl<'a> Walk<'a> {
    /// Gives the standings, and the count of layouts evaluated.
    pub fn run(self, mut standings: Standings) -> (Standings, u64) {
        let mut prospects: Vec<Prospect> =
            self.space.shapes().into_par_iter().filter_map(|shape| self.prospect(shape)).collect();
        prospects.sort_by(|a, b| a.splits[0].0.total_cmp(&b.splits[0].0));
        let (mut rest, mut size, mut evaluated) = (prospects.as_slice(), ROUND_SIZES.0, 0);
        while rest.first().is_some_and(|next| standings.wants(None, next.splits[0].0, 0.0)) {
            let round;
            (round, rest) = rest.split_at(size.min(rest.len()));
            let results: Vec<_> =
                round.par_iter().map(|prospect| self.explore(prospect, standings.clone())).collect();
            for (found, count) in results {
                found.best.into_iter().chain(found.front).for_each(|scored| standings.add(scored));
                evaluated += count;
            }
            size = (size + size / 2).min(ROUND_SIZES.1);
        }
        (standings, evaluated)
    }

    pub fn evaluator(self) -> Evaluator<'a> {
        Evaluator { walk: self, lowered: Vec::new(), memory_floors: Vec::new(), evaluated: 0 }
    }

    pub fn prospect(self, shape: Shape) -> Option<Prospect> {
        let space = self.space;
        // The first candidate has the fastest shard: nothing is recomputed, and weights stay whole.
        let plan = space.plan(&space.shardings(shape, space.splits_of(shape).next()?).next()?).ok()?;
        let Projector { costs, calibration } = self.projector;
        let floor = Blocks::time_floor(&plan, costs, calibration);
        let least_s = |index: usize| {
            let split = &space.splits[index];
            let overlap_ep = space.job.parallel.overlap_ep.unwrap_or(split.schedule == Schedule::Dualpipe);
            let micro_batches = plan.micro_batches() * split.pp / plan.layout.pp;
            (floor.time_s((split.schedule, split.pp, &split.chunk_layers), micro_batches, overlap_ep), index)
        };
        let mut splits: Vec<(f64, usize)> = space.splits_of(shape).map(least_s).collect();
        splits.sort_by(|a, b| a.0.total_cmp(&b.0));
        Some(Prospect { shape, splits })
    }

    fn explore(self, prospect: &Prospect, mut standings: Standings) -> (Standings, u64) {
        let mut evaluator = self.evaluator();
        for &(least_s, split) in &prospect.splits {
            if !standings.wants(None, least_s, 0.0) {
                break;
            }
            for candidate in self.space.shardings(prospect.shape, split) {
                let least_bytes = evaluator.memory_floor_bytes(candidate);
                let family = self.space.family(&candidate);
                if least_bytes <= self.limit_bytes && standings.wants(Some(family), least_s, least_bytes) {
                    evaluator.deepen(candidate, least_bytes, &mut standings);
                }
            }
        }
        (standings, evaluator.evaluated)
    }
}

/// What one layout shows of those that differ from it only in how many layers they recompute.
#[derive(Clone, Copy)]
struct Probe {
    layers: u64,
    /// None that recomputes more is faster.
    least_s: f64,
    /// None that recomputes fewer needs less memory.
    least_bytes: f64,
}

impl Evaluator<'_> {
    /// Nothing if the layout is not a valid plan.
    pub fn with_step<T>(&mut self, candidate: &Candidate, read: impl FnOnce(&Step) -> T) -> Option<T> {
        let plan = self.walk.space.plan(candidate).ok()?;
        let Projector { costs, calibration } = self.walk.projector;
        Some(read(&Step::new(&plan, self.blocks(&plan), costs, calibration)))
    }

    fn blocks(&mut self, plan: &Plan) -> &Blocks {
        let (shard, Projector { costs, calibration }) = (plan.shard(), self.walk.projector);
        let index = self.lowered.iter().position(|(known, _)| *known == shard).unwrap_or_else(|| {
            self.lowered.push((shard, Blocks::new(plan, costs, calibration)));
            self.lowered.len() - 1
        });
        &self.lowered[index].1
    }

    pub fn memory_floor_bytes(&mut self, candidate: Candidate) -> f64 {
        let key = (
            self.walk.space.splits[candidate.split].pp,
            Candidate { split: 0, depth: Depth::Stated, ..candidate },
        );
        if let Some(&(_, bytes)) = self.memory_floors.iter().find(|(known, _)| *known == key) {
            return bytes;
        }
        let bytes = match self.walk.space.plan(&candidate) {
            // Weights are the same in all of a shape's shards.
            Ok(plan) if !self.lowered.is_empty() => self.lowered[0].1.memory_floor_bytes(&plan),
            Ok(plan) => self.blocks(&plan).memory_floor_bytes(&plan),
            Err(_) => return f64::INFINITY,
        };
        self.memory_floors.push((key, bytes));
        bytes
    }

    /// Tries every amount of recomputation that could matter. `least_bytes` holds for all of them.
    fn deepen(&mut self, base: Candidate, least_bytes: f64, standings: &mut Standings) {
        let at = |depth| Candidate { depth, ..base };
        if self.probe(base, Some(least_bytes), standings).is_none() || base.depth == Depth::Stated {
            return;
        }
        self.probe(at(Depth::Selective), Some(least_bytes), standings);
        let most = self.walk.space.splits[base.split].most_layers;
        let Some(low) = self.probe(at(Depth::Layers(1)), Some(least_bytes), standings).filter(|_| most > 1)
        else {
            return;
        };
        if let Some(high) = self.probe(at(Depth::Layers(most)), None, standings) {
            self.bisect(base, low, high, standings);
        }
    }

    /// Tries the counts of layers between two, unless one's time with the other's memory would not matter.
    fn bisect(&mut self, base: Candidate, low: Probe, high: Probe, standings: &mut Standings) {
        let matters = high.least_bytes <= self.walk.limit_bytes
            && standings.wants(Some(self.walk.space.family(&base)), low.least_s, high.least_bytes);
        let layers = low.layers.midpoint(high.layers);
        if !matters || layers == low.layers {
            return;
        }
        if let Some(middle) = self.probe(Candidate { depth: Depth::Layers(layers), ..base }, None, standings)
        {
            self.bisect(base, low, middle, standings);
            self.bisect(base, middle, high, standings);
        }
    }

    /// Evaluates a layout, and enters it if it fits. Given `least_bytes`, it first rules out one too slow for that.
    fn probe(
        &mut self,
        candidate: Candidate,
        least_bytes: Option<f64>,
        standings: &mut Standings,
    ) -> Option<Probe> {
        let (family, limit_bytes) = (self.walk.space.family(&candidate), self.walk.limit_bytes);
        let probe = self.with_step(&candidate, |step| {
            let least_s = step.time_floor_s();
            if least_bytes.is_some_and(|bytes| !standings.wants(Some(family), least_s, bytes)) {
                return None;
            }
            let memory = step.memory_summary();
            let bytes = memory.reserved_bytes;
            if memory.fits() && bytes <= limit_bytes && standings.wants(Some(family), least_s, bytes) {
                standings.add(Scored { candidate, family, time_s: step.time_s(), bytes });
            }
            let layers = if let Depth::Layers(layers) = candidate.depth { layers } else { 0 };
            Some(Probe { layers, least_s, least_bytes: bytes - step.deferral_bytes() })
        })??;
        self.evaluated += 1;
        Some(probe)
    }
}
