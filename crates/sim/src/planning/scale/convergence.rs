//! How many more tokens a larger batch needs to reach the same loss.

use flopcast_core::{InputError, check_count, check_positive};

const MAX_BATCH: u64 = 1 << 40;
pub const MAX_TOKENS: f64 = 1e21;

/// Batches are counted in sequences, like `global_batch_size`.
#[derive(Debug, Clone, PartialEq)]
pub enum Convergence {
    /// Tokens grow as 1 + batch / critical batch (McCandlish et al.).
    CriticalBatch(f64),
    /// Batches with their tokens to converge, by rising batch.
    Points(Vec<(u64, f64)>),
}

impl Convergence {
    pub fn from_critical_batch(key: &str, batch: f64) -> Result<Self, InputError> {
        check_positive(key, batch, MAX_BATCH as f64).map(Self::CriticalBatch)
    }

    pub fn from_points(key: &str, mut points: Vec<(u64, f64)>) -> Result<Self, InputError> {
        for &(batch, tokens) in &points {
            check_count(key, batch, MAX_BATCH)?;
            check_positive(key, tokens, MAX_TOKENS)?;
        }
        points.sort_by_key(|&(batch, _)| batch);
        if let Some(pair) = points.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            return Err(InputError::new(
                key,
                format!("batch {} is given twice", pair[0].0),
                "keep one of them",
            ));
        }
        if points.len() < 2 {
            return Err(InputError::new(
                key,
                "needs at least two batch sizes",
                "add the tokens of another batch",
            ));
        }
        Ok(Self::Points(points))
    }

    /// Tokens to converge: real counts from points, and otherwise in proportion.
    ///
    /// Points are joined by straight lines, as the critical-batch model is one. Past the last point the line
    /// goes on but never falls; before the first it is level.
    pub fn tokens(&self, batch: u64) -> f64 {
        match self {
            Self::CriticalBatch(critical) => 1.0 + batch as f64 / critical,
            Self::Points(points) => {
                let upper = points.partition_point(|&(known, _)| known < batch).clamp(1, points.len() - 1);
                let [(from, start), (to, end)] = [points[upper - 1], points[upper]];
                let line = start + (end - start) * batch.saturating_sub(from) as f64 / (to - from) as f64;
                if batch > to { line.max(end) } else { line }
            }
        }
    }

    /// Whether `batch` lies outside the given points.
    pub fn extrapolates(&self, batch: u64) -> bool {
        matches!(self, Self::Points(points) if batch < points[0].0 || batch > points[points.len() - 1].0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_critical_batch_needs_twice_the_fewest_tokens() {
        assert_eq!(Convergence::CriticalBatch(512.0).tokens(512), 2.0);
    }

    #[test]
    fn points_are_joined_by_lines() {
        let points = Convergence::from_points("k", vec![(400, 20.0), (100, 10.0), (200, 12.0)]).unwrap();
        assert_eq!(
            [50, 100, 150, 200, 400, 500].map(|batch| points.tokens(batch)),
            [10.0, 10.0, 11.0, 12.0, 20.0, 24.0]
        );
        let falling = Convergence::from_points("k", vec![(1, 10.0), (2, 9.0)]).unwrap();
        assert_eq!(falling.tokens(100), 9.0);
    }

    #[test]
    fn too_few_or_repeated_points_are_refused() {
        assert!(Convergence::from_points("k", vec![(1, 1.0)]).is_err());
        assert!(Convergence::from_points("k", vec![(1, 1.0), (1, 2.0)]).is_err());
    }
}
