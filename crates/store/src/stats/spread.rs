//! Noise between two runs, learnt from how a whole suite moved between them.
//!
//! Some of those moves are real, so everything here rests on one fact: noise goes both ways alike.

use statrs::distribution::{Continuous, ContinuousCDF};

use super::{NORMAL_QUARTILE, median, student};

/// With fewer quiet kernels than this, the noise is assumed.
const FEWEST_KERNELS: usize = 8;
const ASSUMED_DEVIATION: f64 = 0.02;
const LEAST_DEVIATION: f64 = 0.005;
/// Degrees of freedom of the heavy tails that are tried. Real suites have a few moves of six deviations.
const HEAVY_TAILS: [f64; 3] = [4.0, 6.0, 10.0];
/// The gain in log likelihood that it takes to leave the normal distribution.
const EVIDENCE: f64 = 3.0;
/// A move of this many deviations is a change under any tail, and tells nothing of the noise.
const BEYOND_NOISE: f64 = 10.0;

/// The distribution of an unchanged kernel's log ratio.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Spread {
    /// The standard deviation of the bulk.
    pub deviation: f64,
    /// The suite was too small, and `deviation` is a typical figure.
    pub is_assumed: bool,
    /// Student's t for the bulk, then for the faster and the slower tail, each as scale and freedom.
    bulk: (f64, f64),
    tails: [(f64, f64); 2],
}

impl Spread {
    /// Learns from the suite's `log_ratios`. `threshold` is the log ratio from which a move matters.
    pub fn of(log_ratios: &[f64], threshold: f64) -> Self {
        let quiet = without_one_sided_moves(log_ratios, threshold.max(ASSUMED_DEVIATION));
        if quiet.len() < FEWEST_KERNELS {
            let bulk = (ASSUMED_DEVIATION, 1000.0);
            return Self { deviation: ASSUMED_DEVIATION, is_assumed: true, bulk, tails: [bulk; 2] };
        }
        let centre = median(&quiet);
        let moves: Vec<f64> = quiet.iter().map(|ratio| ratio - centre).collect();
        let rough = rough_deviation(&moves);
        let deviation = refined_deviation(&moves, rough);
        // A trimmed deviation is as sure as a plain one from about 0.7 as many values.
        let bulk = (deviation, (0.7 * moves.len() as f64).min(1000.0));
        // Each tail is judged by the opposite one, which the changes being tested cannot have fattened.
        let tails = [1.0, -1.0].map(|side| {
            let opposite = moves
                .iter()
                .map(|step| step * side)
                .filter(|&step| 0.0 < step && step < BEYOND_NOISE * rough);
            heavier_tail(&opposite.collect::<Vec<_>>(), rough, bulk)
        });
        Self { deviation, is_assumed: false, bulk, tails }
    }

    /// The scale and freedom of Student's t for a single move in the direction of `log_ratio`.
    pub fn tail(&self, log_ratio: f64) -> (f64, f64) {
        self.tails[usize::from(log_ratio > 0.0)]
    }

    /// Likewise for a median of several moves, which outliers do not reach.
    pub fn bulk(&self) -> (f64, f64) {
        self.bulk
    }
}

/// Drops the large moves in one direction that the other direction does not match.
fn without_one_sided_moves(log_ratios: &[f64], threshold: f64) -> Vec<f64> {
    let mut sorted = log_ratios.to_vec();
    sorted.sort_unstable_by(f64::total_cmp);
    let faster = sorted.partition_point(|&ratio| ratio < -threshold);
    let slower = sorted.len() - sorted.partition_point(|&ratio| ratio <= threshold);
    let excess =
        |own: usize, other: usize| own.saturating_sub(other + (4.0 * (other as f64).sqrt()) as usize);
    sorted[excess(faster, slower)..sorted.len() - excess(slower, faster)].to_vec()
}

/// From the median move, leaving out the large ones where the quietest quarter shows that most are real.
fn rough_deviation(moves: &[f64]) -> f64 {
    const NORMAL_FIVE_EIGHTHS: f64 = 0.318_639;
    let mut sizes: Vec<f64> = moves.iter().map(|step| step.abs()).collect();
    let by_median = median(&sizes) / NORMAL_QUARTILE;
    let by_quarter = *sizes.select_nth_unstable_by(moves.len() / 4, f64::total_cmp).1 / NORMAL_FIVE_EIGHTHS;
    // Chance alone seldom sets the two this far apart.
    let ceiling = 5.0 * by_quarter.max(LEAST_DEVIATION);
    if by_median > ceiling {
        sizes.retain(|&size| size <= ceiling);
    }
    (median(&sizes) / NORMAL_QUARTILE).max(LEAST_DEVIATION)
}

/// The root mean square within three deviations, which varies less from suite to suite than a median.
fn refined_deviation(moves: &[f64], rough: f64) -> f64 {
    const SHARE_WITHIN_THREE: f64 = 0.9866;
    (0..3).fold(rough, |deviation, _| {
        let within = || moves.iter().filter(|step| step.abs() <= 3.0 * deviation);
        let mean_square = within().map(|step| step * step).sum::<f64>() / within().count() as f64;
        (mean_square.sqrt() / SHARE_WITHIN_THREE).max(LEAST_DEVIATION)
    })
}

/// The t distribution that fits `moves` best, if it clearly beats `bulk`.
fn heavier_tail(moves: &[f64], rough: f64, bulk: (f64, f64)) -> (f64, f64) {
    let likelihood = |(scale, freedom): (f64, f64)| {
        let distribution = student(freedom);
        moves.iter().map(|step| distribution.ln_pdf(step / scale) - scale.ln()).sum::<f64>()
    };
    let same_quartile =
        |freedom: f64| (rough * NORMAL_QUARTILE / student(freedom).inverse_cdf(0.75), freedom);
    let candidates = HEAVY_TAILS.into_iter().filter(|&freedom| freedom < bulk.1).map(same_quartile);
    let best = candidates.map(|tail| (tail, likelihood(tail))).max_by(|a, b| a.1.total_cmp(&b.1));
    best.filter(|&(_, fit)| fit > likelihood(bulk) + EVIDENCE).map_or(bulk, |(tail, _)| tail)
}
