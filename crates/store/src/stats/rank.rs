//! The Mann-Whitney rank test, and the interval on a ratio that goes with it.
//!
//! statrs's exact test returns the wrong tail unless the first sample is the larger, so it is not used.

use std::f64::consts::SQRT_2;

use rustc_hash::FxHashMap;
use statrs::function::erf::erfc;

use super::ALPHA;

/// Up to this size on both sides, and without ties, the test is exact.
const MAX_EXACT: usize = 20;
/// The interval takes every pair of samples, so longer samples are thinned to this many for it.
const MAX_FOR_INTERVAL: usize = 64;
/// The standard normal's quantile for `ALPHA`, on two sides.
const CRITICAL_Z: f64 = 1.959_964;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct RankTest {
    /// Two-sided.
    pub p_value: f64,
    /// The Hodges-Lehmann interval on new over base. Samples too few to reach significance have none.
    pub ratio_interval: Option<[f64; 2]>,
}

/// Keeps the exact distributions, which the kernels of a suite share.
#[derive(Default)]
pub struct RankTester {
    cumulative: FxHashMap<(usize, usize), Vec<f64>>,
}

impl RankTester {
    /// Tests two non-empty samples of positive times.
    pub fn test(&mut self, base: &[f64], new: &[f64]) -> RankTest {
        RankTest { p_value: self.p_value(base, new), ratio_interval: self.interval(&thin(base), &thin(new)) }
    }

    fn p_value(&mut self, base: &[f64], new: &[f64]) -> f64 {
        let (u, ties) = statistic(base, new);
        let (pairs, total) = ((base.len() * new.len()) as f64, (base.len() + new.len()) as f64);
        let u = u.min(pairs - u);
        if ties == 0.0 && base.len().max(new.len()) <= MAX_EXACT {
            return (2.0 * self.exact(base.len(), new.len())[u as usize]).min(1.0);
        }
        let variance = pairs / 12.0 * (total + 1.0 - ties / (total * (total - 1.0)));
        // With every value equal, the quotient is minus infinity and the result 1.
        erfc((pairs / 2.0 - u - 0.5) / variance.max(0.0).sqrt() / SQRT_2).min(1.0)
    }

    fn interval(&mut self, base: &[f64], new: &[f64]) -> Option<[f64; 2]> {
        let pairs = base.len() * new.len();
        // The number of values of U that lie in one tail of the rejection region.
        let rejected = if base.len().max(new.len()) <= MAX_EXACT {
            self.exact(base.len(), new.len()).partition_point(|&chance| chance <= ALPHA / 2.0)
        } else {
            let deviation = (pairs as f64 * (base.len() + new.len() + 1) as f64 / 12.0).sqrt();
            (pairs as f64 / 2.0 - CRITICAL_Z * deviation + 0.5) as usize
        };
        let outside = rejected.checked_sub(1)?;
        let mut ratios: Vec<f64> = base.iter().flat_map(|old| new.iter().map(move |new| new / old)).collect();
        Some(
            [outside, pairs - 1 - outside].map(|rank| *ratios.select_nth_unstable_by(rank, f64::total_cmp).1),
        )
    }

    /// P(U <= u) for each u, from the coefficients of the Gaussian binomial.
    fn exact(&mut self, m: usize, n: usize) -> &[f64] {
        self.cumulative.entry((m, n)).or_insert_with(|| {
            let mut ways = vec![0_i64; m * n + 1];
            ways[0] = 1;
            for step in 1..=m {
                (n + step..=m * n).rev().for_each(|u| ways[u] -= ways[u - n - step]);
                (step..=m * n).for_each(|u| ways[u] += ways[u - step]);
            }
            let total: i64 = ways.iter().sum();
            let accumulate = |sum: &mut i64, count: &i64| {
                *sum += count;
                Some(*sum as f64 / total as f64)
            };
            ways.iter().scan(0, accumulate).collect()
        })
    }
}

/// U of the first sample, and the sum of t³ - t over each group of t equal values.
fn statistic(base: &[f64], new: &[f64]) -> (f64, f64) {
    let marked = |values: &[f64], is_base| values.iter().map(|&value| (value, is_base)).collect::<Vec<_>>();
    let mut all = [marked(base, true), marked(new, false)].concat();
    all.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let (mut u, mut ties, mut new_below) = (0.0, 0.0, 0.0);
    for equal in all.chunk_by(|a, b| a.0 == b.0) {
        let (size, of_base) =
            (equal.len() as f64, equal.iter().filter(|(_, is_base)| *is_base).count() as f64);
        u += of_base * (new_below + (size - of_base) / 2.0);
        ties += size.powi(3) - size;
        new_below += size - of_base;
    }
    (u, ties)
}

fn thin(samples: &[f64]) -> Vec<f64> {
    let count = samples.len().min(MAX_FOR_INTERVAL);
    (0..count).map(|index| samples[index * samples.len() / count]).collect()
}
