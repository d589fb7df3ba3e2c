//! Warm-up, sample size and when to stop.

use std::time::Instant;

use flopcast_core::Load;
use flopcast_store::stats::median;

use crate::protocol::Sample;
use crate::{Backend, Fault};

const WANTED_SAMPLES: usize = 10;
/// Enough for a median when each launch is very long.
const FEWEST_SAMPLES: usize = 3;
const MOST_SAMPLES: usize = 200;
/// The standard error of the median at which sampling stops, as a share of the median.
const TARGET_ERROR: f64 = 0.005;
/// How far the medians of the two halves may differ once clocks have settled.
const TARGET_DRIFT: f64 = 0.01;

/// One sample from each device of the measurement.
pub type Round = Vec<Sample>;

/// Seconds of load for one measurement.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Pace {
    pub warm_up_s: f64,
    pub least_s: f64,
    pub most_s: f64,
    /// The load after which a power cap has lowered the clocks.
    pub settling_s: f64,
}

impl Pace {
    /// With time to spare, a GPU gets AMD's recipe: a second for each shape, a quarter of it warm-up.
    pub fn new(backend: Backend, allowance_s: f64) -> Self {
        let (usual_s, settling_s) = if backend == Backend::Cpu { (0.15, 0.0) } else { (1.0, 0.5) };
        let allowance_s = allowance_s.clamp(usual_s / 20.0, 2.0 * usual_s);
        let planned_s = allowance_s.min(usual_s);
        Self {
            warm_up_s: 0.25 * planned_s,
            least_s: 0.75 * planned_s,
            most_s: allowance_s - 0.25 * planned_s,
            settling_s,
        }
    }

    /// The pace of a run's first measurement, which also brings an idle GPU up to temperature.
    #[must_use]
    pub fn after_idling(self) -> Self {
        const COLD_FACTOR: f64 = 12.0;
        if self.settling_s > 0.0 { Self { warm_up_s: COLD_FACTOR * self.warm_up_s, ..self } } else { self }
    }
}

#[derive(Debug)]
pub struct Samples {
    pub rounds: Vec<Round>,
    pub load: Load,
    pub converged: bool,
    /// Rounds dropped because a device was too hot.
    pub overheated: usize,
    pub spent_s: f64,
}

/// The slowest device sets a round's time.
pub fn slowest(round: &Round) -> f64 {
    round.iter().map(|sample| sample.time_s).fold(0.0, f64::max)
}

/// Samples through `time`, which is given the launches in a sample and the number of samples.
pub fn sample(
    pace: Pace,
    max_launches: u64,
    mut time: impl FnMut(u64, u64) -> Result<Vec<Round>, Fault>,
) -> Result<Samples, Fault> {
    let sample_s = pace.least_s / WANTED_SAMPLES as f64;
    // The host's clock runs ahead where launching is slower than the kernel, and the device's on a fake.
    let spent_since = |start: Instant, device_s: f64| start.elapsed().as_secs_f64().max(device_s);
    let (mut launches, mut launch_s, mut warm_s) = (1, 0.0, 0.0);
    for _ in 0..MOST_SAMPLES {
        let start = Instant::now();
        launch_s = slowest(&time(launches, 1)?[0]);
        warm_s += spent_since(start, launches as f64 * launch_s);
        launches = ((sample_s / launch_s).ceil() as u64).clamp(1, max_launches.max(1));
        if warm_s >= pace.warm_up_s {
            break;
        }
    }
    let affordable = (pace.most_s / (launches as f64 * launch_s)) as usize;
    let start = Instant::now();
    let mut rounds = time(launches, affordable.clamp(FEWEST_SAMPLES, WANTED_SAMPLES) as u64)?;
    loop {
        let times: Vec<f64> = rounds.iter().map(slowest).collect();
        let spent_s = spent_since(start, launches as f64 * times.iter().sum::<f64>());
        let converged = has_converged(&times);
        if (converged && spent_s >= 0.9 * pace.least_s)
            || spent_s >= pace.most_s
            || rounds.len() >= MOST_SAMPLES
        {
            let spent_s = warm_s + spent_s;
            let load = if spent_s >= pace.settling_s { Load::Sustained } else { Load::Burst };
            let overheated = drop_overheated(&mut rounds);
            return Ok(Samples { rounds, load, converged, overheated, spent_s });
        }
        rounds.extend(time(launches, rounds.len().div_ceil(3) as u64)?);
    }
}

fn has_converged(times: &[f64]) -> bool {
    // For normal noise, the median's standard error is this many median deviations over root n.
    const ERROR_PER_DEVIATION: f64 = 1.2533 * 1.4826;
    let middle = median(times);
    let deviation = median(&times.iter().map(|time| (time - middle).abs()).collect::<Vec<_>>());
    let error = ERROR_PER_DEVIATION * deviation / (times.len() as f64).sqrt();
    let (early, late) = times.split_at(times.len() / 2);
    error <= TARGET_ERROR * middle && (median(early) - median(late)).abs() <= TARGET_DRIFT * middle
}

pub fn is_overheated(round: &Round) -> bool {
    round
        .iter()
        .filter_map(|sample| sample.reading.as_ref())
        .any(|reading| reading.thermal_throttled == Some(true))
}

/// The power cap is the normal state of a large kernel, but heat is an event, unless it never lets up.
fn drop_overheated(rounds: &mut Vec<Round>) -> usize {
    let overheated = rounds.iter().filter(|round| is_overheated(round)).count();
    if rounds.len() - overheated < FEWEST_SAMPLES {
        return 0;
    }
    rounds.retain(|round| !is_overheated(round));
    overheated
}

#[cfg(test)]
mod tests {
    use flopcast_gpu::Reading;

    use super::*;

    /// Samples a device whose launch time is a function of its load so far and of the sample's number.
    fn run(allowance_s: f64, device: impl Fn(f64, u32) -> Sample) -> Samples {
        let (mut loaded_s, mut number) = (0.0, 0);
        let time = |launches: u64, samples| {
            let take = |_| {
                let sample = device(loaded_s, number);
                (loaded_s, number) = (loaded_s + launches as f64 * sample.time_s, number + 1);
                vec![sample]
            };
            Ok((0..samples).map(take).collect())
        };
        sample(Pace::new(Backend::Rocm, allowance_s), 2048, time).unwrap()
    }

    #[test]
    fn a_steady_kernel_stops_at_ten_samples_taken_after_the_clocks_fell() {
        let samples = run(9.0, |loaded_s, _| Sample::of(if loaded_s < 0.2 { 1e-3 } else { 1.5e-3 }));
        assert_eq!(samples.rounds.iter().map(slowest).collect::<Vec<_>>(), [1.5e-3; 10]);
        assert_eq!((samples.converged, samples.load), (true, Load::Sustained));
    }

    #[test]
    fn noise_and_drift_prolong_sampling_up_to_the_allowance() {
        let noisy = run(9.0, |_, number| Sample::of(1e-3 + 1e-4 * f64::from(number % 5)));
        let drifting = run(9.0, |loaded_s, _| Sample::of(1e-3 * (1.0 + 0.03 * loaded_s)));
        for samples in [noisy, drifting] {
            assert!(!samples.converged && (2.0..2.7).contains(&samples.spent_s), "{samples:?}");
        }
    }

    #[test]
    fn a_short_allowance_is_recorded_as_a_burst_and_a_long_kernel_gets_three_samples() {
        assert_eq!(run(0.1, |_, _| Sample::of(1e-4)).load, Load::Burst);
        assert_eq!(run(1.0, |_, _| Sample::of(5.0)).rounds.len(), 3);
    }

    #[test]
    fn only_thermal_throttling_discards_samples() {
        let throttled =
            |hot| Reading { power_throttled: Some(true), thermal_throttled: Some(hot), ..Reading::default() };
        let samples =
            run(9.0, |_, number| Sample { reading: Some(throttled(number % 5 == 0)), ..Sample::of(1e-3) });
        assert_eq!((samples.rounds.len(), samples.overheated), (8, 2));
    }
}
