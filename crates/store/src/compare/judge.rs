//! The verdict on each pair. Size and significance are separate, and a change needs both.

use rustc_hash::FxHashMap;

use super::{Basis, Change, Verdict};
use crate::stats::{self, ALPHA, Prior, RankTest, RankTester, Spread, Variance, median, median_error};
use crate::{Profile, Series};

/// What one pair's own figures say, before the suite is consulted.
struct Evidence {
    times_us: [f64; 2],
    runs: [usize; 2],
    between_runs: Variance,
    /// The variance of the log ratio that the scatter of samples accounts for.
    within_runs: f64,
    rank: RankTest,
}

impl Evidence {
    fn gather(pair: &[Series; 2], earlier: &[Vec<f64>], tester: &mut RankTester) -> Self {
        let runs = pair.each_ref().map(Series::run_times_us);
        let samples = pair.each_ref().map(Series::samples_us);
        let mut between_runs = Variance::default();
        runs.iter().chain(earlier).for_each(|times| between_runs.add(times));
        // Runs are independent and samples are not, so runs are ranked wherever there are enough of them.
        let rank = Some(tester.test(&runs[0], &runs[1])).filter(|rank| rank.ratio_interval.is_some());
        let scatter = |samples: &Vec<f64>| {
            stats::robust_deviation(samples) / median(samples) * median_error(samples.len())
        };
        Self {
            times_us: runs.each_ref().map(|times| median(times)),
            runs: runs.each_ref().map(Vec::len),
            between_runs,
            within_runs: samples.iter().map(|samples| scatter(samples).powi(2)).sum(),
            rank: rank.unwrap_or_else(|| tester.test(&samples[0], &samples[1])),
        }
    }

    fn log_ratio(&self) -> f64 {
        (self.times_us[1] / self.times_us[0]).ln()
    }

    fn basis(&self) -> Basis {
        if self.between_runs.freedom > 0.0 { Basis::Runs } else { Basis::Suite }
    }
}

/// What the suite says about the noise of any of its kernels.
struct Noise {
    prior: Prior,
    spread: Spread,
    typical_within_runs: f64,
}

impl Noise {
    fn learn(evidence: &[Evidence], threshold: f64) -> Self {
        let each = |figure: fn(&Evidence) -> f64| evidence.iter().map(figure).collect::<Vec<_>>();
        Self {
            prior: Prior::fit(evidence.iter().map(|each| each.between_runs)),
            spread: Spread::of(&each(Evidence::log_ratio), threshold.ln_1p()),
            typical_within_runs: median(&each(|each| each.within_runs)),
        }
    }

    /// The standard error of the log ratio, and the degrees of freedom of its t distribution.
    fn of(&self, evidence: &Evidence) -> (f64, f64) {
        let (variance, freedom) = match evidence.basis() {
            Basis::Runs => {
                let of_run = self.prior.moderate(evidence.between_runs);
                (
                    evidence.runs.iter().map(|&runs| of_run.value() * median_error(runs).powi(2)).sum(),
                    of_run.freedom,
                )
            }
            Basis::Suite => {
                // The spread holds the typical kernel's scatter already. Up to twice that is chance.
                let (scale, freedom) = self.spread.tail(evidence.log_ratio());
                (scale * scale + (evidence.within_runs - 2.0 * self.typical_within_runs).max(0.0), freedom)
            }
        };
        (variance.max(evidence.within_runs).sqrt(), freedom)
    }
}

pub fn judge<'a>(
    pairs: Vec<[Series<'a>; 2]>,
    earlier: &Profile,
    threshold: f64,
) -> (Vec<Change<'a>>, Option<Spread>) {
    let mut repeats: FxHashMap<_, Vec<Vec<f64>>> = FxHashMap::default();
    for series in earlier.series() {
        repeats.entry((series.kernel(), series.method())).or_default().push(series.run_times_us());
    }
    let mut tester = RankTester::default();
    let gather = |pair: &[Series<'a>; 2]| {
        let earlier = repeats.get(&(pair[0].kernel(), pair[0].method())).map_or(&[][..], Vec::as_slice);
        Evidence::gather(pair, earlier, &mut tester)
    };
    let evidence: Vec<Evidence> = pairs.iter().map(gather).collect();
    let noise = Noise::learn(&evidence, threshold);
    let errors: Vec<(f64, f64)> = evidence.iter().map(|each| noise.of(each)).collect();
    let p_value = |(each, &(error, freedom)): (&Evidence, &(f64, f64))| {
        stats::two_sided_p(each.log_ratio() / error, freedom)
    };
    let p_values: Vec<f64> = evidence.iter().zip(&errors).map(p_value).collect();
    let q_values = stats::adjust_for_false_discoveries(&p_values, p_values.len());
    let mut critical: FxHashMap<u64, f64> = FxHashMap::default();
    let change = |(index, pair): (usize, [Series<'a>; 2])| {
        let (error, freedom) = errors[index];
        let margin = error * *critical.entry(freedom.to_bits()).or_insert_with(|| stats::critical_t(freedom));
        decide(pair, &evidence[index], margin, q_values[index], threshold)
    };
    let changes = pairs.into_iter().enumerate().map(change).collect();
    (changes, evidence.iter().any(|each| each.basis() == Basis::Suite).then_some(noise.spread))
}

/// `margin` is half of the interval that the noise between runs puts on the log ratio.
fn decide<'a>(
    [base, new]: [Series<'a>; 2],
    evidence: &Evidence,
    margin: f64,
    q_value: f64,
    threshold: f64,
) -> Change<'a> {
    // Beyond this the interval says nothing, and its ends could overflow.
    const WIDEST: f64 = 20.0;
    let log_ratio = evidence.log_ratio();
    let [low, high] = [-1.0, 1.0].map(|side| (log_ratio + side * margin.min(WIDEST)).exp());
    let by_rank = evidence.rank.ratio_interval;
    let ratio_interval = by_rank.map_or([low, high], |[least, most]| [low.min(least), high.max(most)]);
    let rank_p_value = by_rank.map(|_| evidence.rank.p_value);
    let is_real = q_value <= ALPHA && rank_p_value.is_none_or(|p_value| p_value <= ALPHA);
    let limit = threshold.ln_1p();
    let could_hide_a_change = (ratio_interval[1] / ratio_interval[0]).ln() > 2.0 * limit;
    let verdict = match log_ratio.abs() > limit {
        true if is_real && log_ratio > 0.0 => Verdict::Slower,
        true if is_real => Verdict::Faster,
        false if !could_hide_a_change => Verdict::Unchanged,
        _ => Verdict::Noisy,
    };
    let [base_us, new_us] = evidence.times_us;
    Change {
        base,
        new,
        base_us,
        new_us,
        ratio_interval,
        q_value,
        rank_p_value,
        basis: evidence.basis(),
        verdict,
    }
}
