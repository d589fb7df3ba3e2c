//! The order of release labels.

use std::cmp::Ordering;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Part<'a> {
    /// `rc`, `alpha` or `beta`, which come before the release itself.
    Preview(&'a str),
    End,
    Number(u128),
    Word(&'a str),
}

/// Compares numbers as numbers, so that 7.2.3 precedes 7.14, and ignores a leading word such as `rocm-`.
pub fn release_order(a: &str, b: &str) -> Ordering {
    parts(a).cmp(&parts(b)).then_with(|| a.cmp(b))
}

fn parts(label: &str) -> Vec<Part<'_>> {
    let mut rest = label.find(|letter: char| letter.is_ascii_digit()).map_or(label, |start| &label[start..]);
    let mut parts = Vec::new();
    while let Some(first) = rest.chars().next() {
        let class = |letter: char| (letter.is_ascii_digit(), letter.is_alphabetic());
        let (part, after) =
            rest.split_at(rest.find(|next| class(next) != class(first)).unwrap_or(rest.len()));
        rest = after;
        match part.parse() {
            Ok(number) => parts.push(Part::Number(number)),
            _ if ["alpha", "beta", "rc"].contains(&part) => parts.push(Part::Preview(part)),
            _ if first.is_alphanumeric() => parts.push(Part::Word(part)),
            _ => {}
        }
    }
    parts.push(Part::End);
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_sort_as_people_read_them() {
        let ordered = ["6.4", "rocm-6.4.2", "7.0.0-rc1", "7.0.0-rc2", "7.0.0", "7.2.3", "7.14", "nightly"];
        let mut labels = ordered;
        labels.reverse();
        labels.sort_by(|a, b| release_order(a, b));
        assert_eq!(labels, ordered);
    }
}
