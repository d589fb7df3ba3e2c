//! Comparing a device's results with the host's.

use std::fmt::Display;

use crate::{GpuError, Result};

/// The worst error so far, as a share of its tolerance.
#[derive(Default)]
pub struct Comparison {
    pub worst: f64,
}

impl Comparison {
    pub fn value(&mut self, place: impl Display, got: f64, expected: f64, tolerance: f64) -> Result<()> {
        let error = (got - expected).abs();
        // Written so that NaN on either side fails.
        if error <= tolerance {
            self.worst = self.worst.max(error / tolerance);
            return Ok(());
        }
        Err(GpuError::WrongResult(format!("{place} is {got:e}, not {expected:e} within {tolerance:.1e}")))
    }
}

/// Up to `count` indices below `extent`: the first, the last, and others off any power-of-two grid.
pub fn samples(extent: u64, count: u64) -> Vec<u64> {
    const GOLDEN: f64 = 0.618_033_988_749_895;
    if extent <= count {
        return (0..extent).collect();
    }
    let scattered = (0..count - 1).map(|i| ((i as f64 * GOLDEN).fract() * extent as f64) as u64);
    scattered.chain([extent - 1]).collect()
}

/// Refuses an operand that was never filled, against which any product would look right.
pub fn require_variety(values: &[f64]) -> Result<()> {
    match values {
        [first, rest @ ..] if rest.len() >= 16 && rest.iter().all(|value| value == first) => {
            Err(GpuError::WrongResult(format!("the random fill left a run of {first}")))
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn not_a_number_never_passes() {
        let mut comparison = Comparison::default();
        assert!(comparison.value("x", f64::NAN, 1.0, 1.0).is_err());
        assert!(comparison.value("x", 1.0, f64::NAN, 1.0).is_err());
        comparison.value("x", 0.0, 0.0, 0.0).unwrap();
        comparison.value("x", 1.5, 1.0, 2.0).unwrap();
        assert_eq!(comparison.worst, 0.25);
    }

    #[test]
    fn samples_reach_both_ends() {
        assert_eq!(samples(3, 4), [0, 1, 2]);
        assert_eq!(samples(1000, 4), [0, 618, 236, 999]);
    }
}
