//! Noise between runs, where there are repeats to learn it from.
//!
//! Two or three runs say little about one kernel's noise, but a suite of them says much. Each kernel's variance
//! is drawn towards the suite's as far as the kernels resemble each other (Smyth's moderated t, 2004).

use statrs::function::gamma::digamma;

/// No machine repeats better than 0.2%; runs that seem to are copies or rounded.
const LEAST_VARIANCE: f64 = 0.002 * 0.002;
/// The most degrees of freedom that the suite may lend to a kernel.
const MOST_LENT: usize = 50;

/// A variance of log times, pooled over groups of repeats.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Variance {
    squares: f64,
    pub freedom: f64,
}

impl Variance {
    /// Adds repeats of one quantity.
    pub fn add(&mut self, times: &[f64]) {
        let mean = times.iter().map(|time| time.ln()).sum::<f64>() / times.len() as f64;
        self.squares += times.iter().map(|time| (time.ln() - mean).powi(2)).sum::<f64>();
        self.freedom += times.len().saturating_sub(1) as f64;
    }

    pub fn value(&self) -> f64 {
        (self.squares / self.freedom).max(LEAST_VARIANCE)
    }
}

/// What a suite says about the variance of any of its kernels.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Prior(Variance);

impl Prior {
    /// Fits by the moments of the log variances.
    pub fn fit(variances: impl Iterator<Item = Variance>) -> Self {
        let variances: Vec<Variance> = variances.filter(|variance| variance.freedom > 0.0).collect();
        let count = variances.len() as f64;
        if variances.len() < 2 {
            return Self(Variance::default());
        }
        let bias = |freedom: f64| digamma(freedom / 2.0) - (freedom / 2.0).ln();
        let logs: Vec<f64> = variances.iter().map(|each| each.value().ln() - bias(each.freedom)).collect();
        let mean = logs.iter().sum::<f64>() / count;
        let observed = logs.iter().map(|log| (log - mean).powi(2)).sum::<f64>() / (count - 1.0);
        let by_chance = variances.iter().map(|each| trigamma(each.freedom / 2.0)).sum::<f64>() / count;
        let alike =
            (1..=MOST_LENT).take_while(|&lent| trigamma(lent as f64 / 2.0) >= observed - by_chance).count();
        let freedom = (alike.max(1) as f64).min(count - 1.0);
        Self(Variance { squares: freedom * (mean + bias(freedom)).exp(), freedom })
    }

    pub fn moderate(&self, own: Variance) -> Variance {
        Variance { squares: own.squares + self.0.squares, freedom: own.freedom + self.0.freedom }
    }
}

fn trigamma(x: f64) -> f64 {
    const STEP: f64 = 1e-4;
    (digamma(x + STEP) - digamma(x - STEP)) / (2.0 * STEP)
}
