//! Which kernels changed between two profiles, and whether that is real.

mod differences;
mod judge;
mod matching;

use flopcast_core::{InputError, keyword_enum};

use crate::stats::{Spread, median};
use crate::{FailedKernel, Profile, Series};
pub use differences::Difference;

keyword_enum! {
    pub enum Verdict {
        Slower = "slower",
        Faster = "faster",
        Unchanged = "unchanged",
        /// Too noisy to tell.
        Noisy = "noisy",
    }
}

keyword_enum! {
    /// Where the noise that a change is judged against comes from.
    pub enum Basis {
        /// Repeats of the kernel in separate runs.
        Runs = "runs",
        /// The spread of the whole suite, for want of repeats.
        Suite = "suite",
    }
}

/// One kernel in both profiles.
#[derive(Debug, Clone)]
pub struct Change<'a> {
    pub base: Series<'a>,
    pub new: Series<'a>,
    pub base_us: f64,
    pub new_us: f64,
    /// The 95% interval on the ratio: the rank test's, widened to the noise between runs.
    pub ratio_interval: [f64; 2],
    /// Against the noise between runs, and adjusted for the number of kernels.
    pub q_value: f64,
    /// The rank test's, where there are enough samples for it to decide anything.
    pub rank_p_value: Option<f64>,
    pub basis: Basis,
    pub verdict: Verdict,
}

impl Change<'_> {
    /// New time over base time.
    pub fn ratio(&self) -> f64 {
        self.new_us / self.base_us
    }
}

#[derive(Debug, Clone)]
pub struct Comparison<'a> {
    pub base: &'a Profile,
    pub new: &'a Profile,
    /// The least change in time that counts, as a fraction.
    pub threshold: f64,
    /// The largest slowdown first.
    pub changes: Vec<Change<'a>>,
    pub added: Vec<Series<'a>>,
    pub missing: Vec<Series<'a>>,
    /// Kernels that ran in the base and fail now.
    pub failed: Vec<&'a FailedKernel>,
    /// What differs besides the times.
    pub differences: Vec<Difference>,
    /// The noise of the kernels that have no repeats, if there are any such.
    pub spread: Option<Spread>,
}

impl<'a> Comparison<'a> {
    /// Compares two profiles. Repeats among the other runs of `earlier` add to what is known of the noise.
    pub fn new(
        base: &'a Profile,
        new: &'a Profile,
        earlier: &Profile,
        threshold: f64,
    ) -> Result<Self, InputError> {
        base.check_comparable(new)?;
        let matching::Matched { pairs, added, missing, failed } = matching::pair_up(base, new);
        if pairs.is_empty() && failed.is_empty() {
            let fix = "benchmark the same job or suite for both; `flopcast profile show` lists what each has";
            return Err(InputError::new("compare", "the two profiles have no kernel in common", fix));
        }
        let (mut changes, spread) = judge::judge(pairs, earlier, threshold);
        let differences = differences::between(&changes);
        changes.sort_by(|a, b| b.ratio().total_cmp(&a.ratio()));
        Ok(Self { base, new, threshold, changes, added, missing, failed, differences, spread })
    }

    pub fn with_verdict(&self, verdict: Verdict) -> impl DoubleEndedIterator<Item = &Change<'a>> {
        self.changes.iter().filter(move |change| change.verdict == verdict)
    }

    pub fn median_ratio(&self) -> f64 {
        median(&self.changes.iter().map(Change::ratio).collect::<Vec<_>>())
    }

    /// The two profiles cut to the kernels that both have, so that projecting each shows changes in time alone.
    pub fn shared_profiles(&self) -> [Profile; 2] {
        let cut = |profile: &Profile, side: for<'c> fn(&'c Change<'a>) -> &'c Series<'a>| Profile {
            system: profile.system.clone(),
            gpu: profile.gpu.clone(),
            runs: profile.runs.clone(),
            measurements: (self.changes.iter().flat_map(|change| &side(change).measurements))
                .map(|&measurement| measurement.clone())
                .collect(),
            failures: Vec::new(),
        };
        [cut(self.base, |change| &change.base), cut(self.new, |change| &change.new)]
    }
}
