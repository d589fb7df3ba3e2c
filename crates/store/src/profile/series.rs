//! Repeats of one measurement, gathered across runs.

use flopcast_core::Kernel;
use rustc_hash::FxHashMap;

use super::{Measurement, Method, Profile, Run};
use crate::stats::median;

/// The measurements of one kernel by one method on one setup: the only ones that may be pooled.
#[derive(Debug, Clone)]
pub struct Series<'a> {
    /// The newest of the runs.
    pub run: &'a Run,
    /// Oldest first, and never empty.
    pub measurements: Vec<&'a Measurement>,
}

impl<'a> Series<'a> {
    pub fn newest(&self) -> &'a Measurement {
        self.measurements[self.measurements.len() - 1]
    }

    pub fn kernel(&self) -> &'a Kernel {
        &self.newest().kernel
    }

    pub fn method(&self) -> &'a Method {
        &self.newest().method
    }

    /// The median of each run.
    pub fn run_times_us(&self) -> Vec<f64> {
        let of_run = |taken: &[&Measurement]| match taken {
            [one] => one.time_us(),
            _ => median(&taken.iter().map(|measurement| measurement.time_us()).collect::<Vec<_>>()),
        };
        self.measurements.chunk_by(|a, b| a.run == b.run).map(of_run).collect()
    }

    /// The median of the runs' medians, so that a long run does not outvote the others.
    pub fn time_us(&self) -> f64 {
        median(&self.run_times_us())
    }

    pub fn samples_us(&self) -> Vec<f64> {
        self.measurements.iter().flat_map(|measurement| &measurement.samples_us).copied().collect()
    }

    /// Why the time cannot be right, if that holds for every measurement of it.
    pub fn suspect(&self) -> Option<&'a str> {
        let all = self.measurements.iter().all(|measurement| measurement.suspect.is_some());
        self.newest().suspect.as_deref().filter(|_| all)
    }
}

impl Profile {
    /// Every series, by kernel, then method, then age with the newest setup last.
    pub fn series(&self) -> Vec<Series<'_>> {
        let mut runs: Vec<&Run> = self.runs.iter().collect();
        runs.sort_by_cached_key(|run| (run.timestamp(), &run.id));
        // A setup is known by the position of its newest run.
        let setups: FxHashMap<_, usize> = runs.iter().map(|run| run.setup()).zip(0..).collect();
        let places: FxHashMap<&str, _> = runs
            .iter()
            .enumerate()
            .map(|(age, run)| (run.id.as_str(), (setups[&run.setup()], age)))
            .collect();
        let mut placed: Vec<_> = (self.measurements.iter())
            .filter_map(|measurement| Some((measurement, *places.get(measurement.run.as_str())?)))
            .collect();
        placed.sort_by_key(|&(measurement, place)| (&measurement.kernel, &measurement.method, place));
        placed
            .chunk_by(|(a, at), (b, bt)| at.0 == bt.0 && a.kernel == b.kernel && a.method == b.method)
            .map(|group| Series {
                run: runs[group[group.len() - 1].1.1],
                measurements: group.iter().map(|&(measurement, _)| measurement).collect(),
            })
            .collect()
    }

    /// A sentence for each way in which timings of one kernel conflict, and so are not pooled.
    pub fn kept_apart(&self) -> Vec<String> {
        let series = self.series();
        let any_device = |series: &Series| series.method().on_any_device();
        let count = |conflict: &dyn Fn(&Series, &Series) -> bool| {
            let kernels = series.chunk_by(|a, b| a.kernel() == b.kernel());
            kernels.filter(|of_kernel| of_kernel.windows(2).any(|pair| conflict(&pair[0], &pair[1]))).count()
        };
        let conflicts = [
            (
                count(&|a, b| any_device(a) != any_device(b)),
                "different libraries or methods; a projection takes the one nearest to training",
            ),
            (
                count(&|a, b| a.method() == b.method()),
                "different releases, versions or settings; projections and comparisons take the newest",
            ),
        ];
        let sentence = |(kernels, cause): (usize, &str)| match kernels {
            0 => None,
            1 => Some(format!("1 kernel has timings that stay apart, by {cause}")),
            _ => Some(format!("{kernels} kernels have timings that stay apart, by {cause}")),
        };
        conflicts.into_iter().filter_map(sentence).collect()
    }

    /// One series for each kernel and method: that of the newest setup.
    pub fn newest_series(&self) -> Vec<Series<'_>> {
        let mut series = self.series();
        series.reverse();
        series.dedup_by(|a, b| a.kernel() == b.kernel() && a.method() == b.method());
        series.reverse();
        series
    }
}
