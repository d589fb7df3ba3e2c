//! Robust statistics for timings.

/// The middle value, or NaN for none.
pub fn median(values: &[f64]) -> f64 {
    match values {
        [] => f64::NAN,
        [one] => *one,
        _ => {
            let mut values = values.to_vec();
            let count = values.len();
            let (below, &mut upper, _) = values.select_nth_unstable_by(count / 2, f64::total_cmp);
            if count % 2 == 1 {
                upper
            } else {
                below.iter().copied().fold(f64::MIN, f64::max).midpoint(upper)
            }
        }
    }
}
