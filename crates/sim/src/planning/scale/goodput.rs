//! The time that checkpoints and failures take from a run.

use flopcast_core::units::HOUR_S;

/// GPUs fail independently at a constant rate, and any failure sends the job back to its last checkpoint.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Failures {
    /// GPU-hours between interruptions, whatever their cause.
    pub gpu_mtbf_hours: f64,
    /// How long a checkpoint stalls training.
    pub checkpoint_s: f64,
    /// From a failure until training runs again.
    pub restart_s: f64,
}

impl Default for Failures {
    /// Llama 3's training had 419 unexpected interruptions in 54 days on 16,384 GPUs.
    fn default() -> Self {
        Self { gpu_mtbf_hours: 50_000.0, checkpoint_s: 30.0, restart_s: 600.0 }
    }
}

impl Failures {
    /// The share of wall time that yields kept steps, by Daly's expected time of one interval.
    pub fn goodput(&self, gpus: u64, interval_s: f64) -> f64 {
        let mtbf_s = self.mtbf_s(gpus);
        let expected_s =
            mtbf_s * (self.restart_s / mtbf_s).exp() * ((interval_s + self.checkpoint_s) / mtbf_s).exp_m1();
        interval_s / expected_s
    }

    /// The training time between checkpoints that gives the most goodput, in whole steps.
    pub fn best_interval_s(&self, gpus: u64, step_s: f64) -> f64 {
        // With x the interval over the MTBF, the optimum has x + ln(1 - x) + checkpoint / MTBF = 0.
        let mtbf_s = self.mtbf_s(gpus);
        let (mut low, mut high) = (0.0, 1.0_f64);
        for _ in 0..100 {
            let x: f64 = (low + high) / 2.0;
            if x + (-x).ln_1p() + self.checkpoint_s / mtbf_s > 0.0 { low = x } else { high = x }
        }
        let fewer_s = (low * mtbf_s / step_s).floor().max(1.0) * step_s;
        let more_s = fewer_s + step_s;
        if self.goodput(gpus, more_s) > self.goodput(gpus, fewer_s) { more_s } else { fewer_s }
    }

    fn mtbf_s(&self, gpus: u64) -> f64 {
        self.gpu_mtbf_hours * HOUR_S / gpus as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rare_failures_give_youngs_interval_and_loss() {
        let failures = Failures { gpu_mtbf_hours: 1e6, checkpoint_s: 10.0, restart_s: 0.0 };
        let mtbf_s = 3.6e7_f64;
        let interval_s = failures.best_interval_s(100, 1.0);
        assert!((interval_s / (2.0 * 10.0 * mtbf_s).sqrt() - 1.0).abs() < 1e-3);
        let loss = 1.0 - failures.goodput(100, interval_s);
        assert!((loss / (2.0 * 10.0 / mtbf_s).sqrt() - 1.0).abs() < 1e-3);
    }

    #[test]
    fn no_whole_number_of_steps_beats_the_best_interval() {
        let failures = Failures::default();
        for (gpus, step_s) in [(1024, 7.0), (16_384, 30.0), (500_000, 11.0), (500_000, 900.0)] {
            let best = failures.goodput(gpus, failures.best_interval_s(gpus, step_s));
            assert!((1..2000).all(|steps| failures.goodput(gpus, f64::from(steps) * step_s) <= best));
        }
    }
}
