//! Picking numbers and dates out of a line.

use flopcast_model::job::StackDate;

/// The number that `text` starts with, after blanks. Commas between thousands are skipped.
pub fn leading_number(text: &str) -> Option<f64> {
    let text = text.trim_start();
    let mut digits =
        &text[..text.find(|c: char| !c.is_ascii_digit() && c != '.' && c != ',').unwrap_or(text.len())];
    digits = digits.trim_end_matches(['.', ',']);
    let number: f64 = match digits.split_once(',') {
        None => digits.parse().ok()?,
        Some((_, rest)) if rest.split(['.', ',']).next()?.len() == 3 => {
            digits.replace(',', "").parse().ok()?
        }
        Some(_) => return None,
    };
    number.is_finite().then_some(number)
}

/// As `str::split_once`, whose set-up would cost more than the search itself on every line of a log.
pub fn around<'a>(text: &'a str, mark: &str) -> Option<(&'a str, &'a str)> {
    let start = memchr::memmem::find(text.as_bytes(), mark.as_bytes())?;
    Some((&text[..start], &text[start + mark.len()..]))
}

pub fn number_after(text: &str, label: &str) -> Option<f64> {
    leading_number(around(text, label)?.1)
}

pub fn count_after(text: &str, label: &str) -> Option<u64> {
    number_after(text, label).map(|number| number as u64)
}

/// The month of the first date like `2025-06-25` or `[20250625 `.
pub fn month_in(text: &str) -> Option<StackDate> {
    text.match_indices("20").find_map(|(start, _)| {
        let date = text.get(start..start + 9)?.as_bytes();
        let month = match date {
            [_, _, _, _, b'-', tens, ones, b'-', _] => [*tens, *ones],
            [_, _, _, _, tens, ones, _, _, b' '] if text[..start].ends_with('[') => [*tens, *ones],
            _ => return None,
        };
        format!("{}-{}", str::from_utf8(&date[..4]).ok()?, str::from_utf8(&month).ok()?).parse().ok()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_end_where_their_digits_do() {
        for (text, number) in [
            (" 5,092  tflops", 5092.0),
            ("13372.8/13364.7", 13372.8),
            ("8, global", 8.0),
            ("49.66GiB", 49.66),
        ] {
            assert_eq!(leading_number(text), Some(number), "{text}");
        }
        assert_eq!((leading_number("nan"), leading_number("1552,8")), (None, None));
    }

    #[test]
    fn dates_have_two_forms() {
        assert_eq!(month_in("[20251202 09:12:08]"), Some(StackDate::new(2025, 12)));
        assert_eq!(month_in("rank 2048 [2023-08-15 06:31]"), Some(StackDate::new(2023, 8)));
        assert_eq!(month_in("consumed samples: 20241100 |"), None);
    }
}
