//! Cutting a track into level stretches, and testing the steps between them.

use serde::Serialize;

use super::Track;
use crate::stats::{self, ALPHA, Spread, median, median_error};

/// From this many steps on, a track's own scatter is worth knowing.
const FEWEST_OWN_STEPS: usize = 6;
/// A median of this many releases is out of a lone outlier's reach.
const STEADY: usize = 3;
/// More steps than this add nothing to what is known of the noise.
const MOST_STEPS: usize = 20_000;

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Shift {
    /// The index of the first release at the new level.
    pub release: usize,
    /// The levels on either side, as medians over their releases.
    pub before: f64,
    pub after: f64,
}

impl Shift {
    pub fn ratio(&self) -> f64 {
        self.after / self.before
    }
}

/// Fills in the shifts of all `tracks`, controlling false discoveries over all their steps, and gives the noise.
pub fn find(mut tracks: Vec<&mut Track>, threshold: f64) -> Spread {
    let limit = threshold.ln_1p();
    let logs: Vec<Vec<f64>> = tracks.iter().map(|track| track.logs().map(|(_, log)| log).collect()).collect();
    let tests: usize = logs.iter().map(|logs| logs.len().saturating_sub(1)).sum();
    let sampled = logs.iter().step_by(tests.div_ceil(MOST_STEPS).max(1)).flat_map(|logs| steps(logs));
    let spread = Spread::of(&sampled.collect::<Vec<_>>(), limit);
    let (mut candidates, mut p_values) = (Vec::new(), Vec::new());
    for (index, logs) in logs.iter().enumerate() {
        let own_error = own_error(logs).max(tracks[index].step_error());
        let starts = stretches(logs, own_error.max(spread.deviation), limit);
        for bounds in starts.windows(3) {
            let sides = [&logs[bounds[0]..bounds[1]], &logs[bounds[1]..bounds[2]]];
            candidates.push((index, [bounds[0], bounds[1], bounds[2]]));
            p_values.push(p_value(sides, &spread, own_error));
        }
    }
    let q_values = stats::adjust_for_false_discoveries(&p_values, tests);
    for ((index, bounds), _) in candidates.into_iter().zip(q_values).filter(|&(_, q_value)| q_value <= ALPHA)
    {
        let shift = shift_within(tracks[index], bounds);
        if shift.ratio().ln().abs() > limit {
            tracks[index].shifts.push(shift);
        }
    }
    spread
}

/// The step between two stretches, whose bounds count only the releases that have a figure.
fn shift_within(track: &Track, [start, middle, end]: [usize; 3]) -> Shift {
    let figures = track.values.iter().enumerate().filter_map(|(release, value)| Some((release, (*value)?)));
    let (releases, values): (Vec<usize>, Vec<f64>) = figures.unzip();
    Shift {
        release: releases[middle],
        before: median(&values[start..middle]),
        after: median(&values[middle..end]),
    }
}

fn steps(logs: &[f64]) -> impl Iterator<Item = f64> {
    logs.windows(2).map(|pair| pair[1] - pair[0])
}

/// The deviation of the track's own steps, shrunk by its uncertainty so that chance alone does not raise it.
fn own_error(logs: &[f64]) -> f64 {
    let steps: Vec<f64> = steps(logs).collect();
    if steps.len() < FEWEST_OWN_STEPS {
        return 0.0;
    }
    stats::robust_deviation(&steps) / (1.0 + 1.0 / (steps.len() as f64).sqrt())
}

fn p_value(sides: [&[f64]; 2], spread: &Spread, own_error: f64) -> f64 {
    let log_ratio = median(sides[1]) - median(sides[0]);
    let is_steady = sides.iter().all(|side| side.len() >= STEADY);
    let (scale, freedom) = if is_steady { spread.bulk() } else { spread.tail(log_ratio) };
    // A step has the noise of two releases.
    let of_release = scale.max(own_error) / std::f64::consts::SQRT_2;
    let error = of_release * median_error(sides[0].len()).hypot(median_error(sides[1].len()));
    stats::two_sided_p(log_ratio / error, freedom)
}

/// The start of each stretch and the end of the last: the cuts with the least squared error, at a price for each.
fn stretches(logs: &[f64], step_error: f64, limit: f64) -> Vec<usize> {
    let (least, most) =
        logs.iter().fold((f64::MAX, f64::MIN), |(least, most), &log| (least.min(log), most.max(log)));
    if most - least <= limit {
        return vec![0, logs.len()];
    }
    let price = step_error * step_error / 2.0 * (4.0 + 3.0 * (logs.len() as f64).ln());
    let shares: Vec<f64> = (1..=logs.len()).map(|count| 1.0 / count as f64).collect();
    let mut sums = vec![0.0];
    logs.iter().for_each(|log| sums.push(sums[sums.len() - 1] + log - least));
    // For each end, the least cost up to there and the start of its last stretch. The sum of squares is the same
    // for every way of cutting, so only what the means take off it is counted.
    let mut best = vec![(0.0, 0)];
    for end in 1..=logs.len() {
        let cost = |start: usize| {
            best[start].0 + price - (sums[end] - sums[start]).powi(2) * shares[end - start - 1]
        };
        let cheaper = |a: (f64, usize), b: (f64, usize)| if b.0 < a.0 { b } else { a };
        best.push((0..end).map(|start| (cost(start), start)).fold((f64::MAX, 0), cheaper));
    }
    let mut starts: Vec<usize> =
        std::iter::successors(Some(logs.len()), |&end| (end > 0).then(|| best[end].1)).collect();
    starts.reverse();
    starts
}
