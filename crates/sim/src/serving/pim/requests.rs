//! The requests of one decode step: their lengths, and the channel that holds each one's KV cache.

use std::cmp::Reverse;
use std::f64::consts::TAU;

/// Mean lifetimes that a refilling batch runs before it is looked at, and admissions in each.
const WARM_UP_LIFETIMES: u32 = 5;
const ROUNDS_PER_LIFETIME: u32 = 8;

#[derive(Debug, Clone, PartialEq)]
pub enum Lengths {
    /// These contexts, admitted together.
    Given(Vec<u64>),
    /// A batch in its steady state, where a new request takes the place of each that ends.
    Refilling { batch: u64, traffic: Traffic, seed: u64 },
}

/// Log-normal prompt and output lengths.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Traffic {
    pub mean_input: f64,
    pub mean_output: f64,
    /// Standard deviation over mean.
    pub variation: f64,
    pub max_context: u64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Request {
    pub context: u64,
    pub channel: usize,
}

/// Gives new requests a channel, which they keep: a KV cache never moves.
pub struct Placer<'a> {
    channels: usize,
    /// The cost of a context, to balance by; without one, channels take turns.
    load: Option<&'a dyn Fn(u64) -> f64>,
    turn: usize,
}

impl<'a> Placer<'a> {
    pub fn new(channels: usize, load: Option<&'a dyn Fn(u64) -> f64>) -> Self {
        Self { channels, load, turn: 0 }
    }

    /// Places the requests at the ascending indexes `new`.
    fn admit(&mut self, requests: &mut [Request], mut new: Vec<usize>) {
        let Some(load) = self.load else {
            for index in new {
                requests[index].channel = self.turn;
                self.turn = (self.turn + 1) % self.channels;
            }
            return;
        };
        let mut loads = vec![0.0; self.channels];
        for (_, old) in requests.iter().enumerate().filter(|(index, _)| new.binary_search(index).is_err()) {
            loads[old.channel] += load(old.context);
        }
        new.sort_by_key(|&index| Reverse(requests[index].context));
        for index in new {
            let lightest = (0..self.channels).min_by(|&a, &b| loads[a].total_cmp(&loads[b])).unwrap_or(0);
            loads[lightest] += load(requests[index].context);
            requests[index].channel = lightest;
        }
    }
}

impl Lengths {
    /// The requests in their channels. Their contexts don't depend on the placer.
    pub fn place(&self, mut placer: Placer) -> Vec<Request> {
        match self {
            Self::Given(contexts) => {
                let mut requests: Vec<_> =
                    contexts.iter().map(|&context| Request { context, channel: 0 }).collect();
                placer.admit(&mut requests, (0..contexts.len()).collect());
                requests
            }
            Self::Refilling { batch, traffic, seed } => traffic.steady_state(*batch as usize, *seed, placer),
        }
    }
}

/// A place in the batch, and the request in it. Times count decode steps.
struct Slot {
    input: f64,
    start: f64,
    end: f64,
}

impl Traffic {
    fn steady_state(&self, batch: usize, seed: u64, mut placer: Placer) -> Vec<Request> {
        let mut random = Random(seed);
        // Staggered, or requests of one length would all end together for ever.
        let first = |index| -self.mean_output * index as f64 / batch as f64;
        let mut slots: Vec<Slot> = (0..batch).map(|index| self.arrive(first(index), &mut random)).collect();
        let mut requests = vec![Request::default(); batch];
        for round in 0..=WARM_UP_LIFETIMES * ROUNDS_PER_LIFETIME {
            let now = self.mean_output * f64::from(round) / f64::from(ROUNDS_PER_LIFETIME);
            let mut new = Vec::new();
            for (index, slot) in slots.iter_mut().enumerate() {
                if round == 0 || slot.end <= now {
                    new.push(index);
                }
                while slot.end <= now {
                    *slot = self.arrive(slot.end, &mut random);
                }
                let context = (slot.input + now - slot.start).round() as u64;
                requests[index].context = context.clamp(1, self.max_context);
            }
            placer.admit(&mut requests, new);
        }
        requests
    }

    fn arrive(&self, start: f64, random: &mut Random) -> Slot {
        let sigma = self.variation.powi(2).ln_1p().sqrt();
        let mut draw = |mean: f64| mean * (sigma * random.normal() - sigma * sigma / 2.0).exp();
        Slot { input: draw(self.mean_input), start, end: start + draw(self.mean_output) }
    }
}

/// Halves the requests of each channel, longest first, and evens out the odd ones.
pub fn halves(requests: &[Request]) -> [Vec<Request>; 2] {
    let mut sorted = requests.to_vec();
    sorted.sort_by_key(|request| (request.channel, Reverse(request.context)));
    [0, 1].map(|half| sorted.iter().copied().skip(half).step_by(2).collect())
}

/// SplitMix64, so that a seed gives the same batch in every release.
struct Random(u64);

impl Random {
    /// Above 0, up to 1.
    fn uniform(&mut self) -> f64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        (((mixed ^ (mixed >> 31)) >> 11) + 1) as f64 / (1u64 << 53) as f64
    }

    fn normal(&mut self) -> f64 {
        (-2.0 * self.uniform().ln()).sqrt() * (TAU * self.uniform()).cos()
    }
}

#[cfg(test)]
mod tests {
    use super::super::sweep::Dataset;
    use super::*;

    fn sample(dataset: Dataset, load: Option<&dyn Fn(u64) -> f64>) -> Vec<Request> {
        Lengths::Refilling { batch: 8192, traffic: dataset.traffic(), seed: 1 }.place(Placer::new(32, load))
    }

    #[test]
    fn steady_states_have_the_contexts_of_the_published_traces() {
        for (dataset, published) in [(Dataset::Sharegpt, 305.0), (Dataset::Alpaca, 67.0)] {
            let mean =
                sample(dataset, None).iter().map(|request| request.context as f64).sum::<f64>() / 8192.0;
            assert!((mean / published - 1.0).abs() < 0.06, "{dataset}: {mean}");
        }
    }

    #[test]
    fn placement_leaves_the_lengths_alone() {
        let contexts = |load| sample(Dataset::Sharegpt, load).into_iter().map(|request| request.context);
        assert!(contexts(None).eq(contexts(Some(&|context| context as f64))));
    }

    #[test]
    fn balancing_places_the_longest_first() {
        let placed = Lengths::Given(vec![1, 2, 3, 6]).place(Placer::new(2, Some(&|context| context as f64)));
        assert_eq!(placed.iter().map(|request| request.channel).collect::<Vec<_>>(), [1, 1, 1, 0]);
    }
}
