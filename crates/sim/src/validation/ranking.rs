//! Agreement between two orders.

/// Kendall's rank correlation over the pairs within each group of (measured, projected) times.
///
/// Pairs measured within `noise` of each other have no order to get right, and are left out.
pub(super) fn rank_correlation<'a>(
    groups: impl IntoIterator<Item = &'a [(f64, f64)]>,
    noise: f64,
) -> Option<(f64, usize)> {
    let (mut agreement, mut pairs) = (0.0, 0);
    for times in groups {
        for (index, a) in times.iter().enumerate() {
            for b in times[..index].iter().filter(|b| (a.0 / b.0).ln().abs() > noise) {
                agreement += f64::from(a.0.total_cmp(&b.0) as i8 * a.1.total_cmp(&b.1) as i8);
                pairs += 1;
            }
        }
    }
    (pairs > 0).then(|| (agreement / pairs as f64, pairs))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_agreeing_less_disagreeing_pairs() {
        let one_swap = [(1.0, 1.0), (2.0, 3.0), (3.0, 2.0)];
        let tied = [(1.0, 5.0), (1.001, 4.0)];
        assert_eq!(rank_correlation([&one_swap[..], &tied[..]], 0.01), Some((1.0 / 3.0, 3)));
        assert_eq!(rank_correlation([&tied[..]], 0.01), None);
    }
}
