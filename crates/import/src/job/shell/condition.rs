//! The conditions of `if` and `case`. `None` is one that only running could decide.

use flopcast_core::InputError;

use super::expand::Variables;
use super::{UNKNOWN, without_gaps};

pub fn both(left: Option<bool>, right: Option<bool>) -> Option<bool> {
    if left == Some(false) || right == Some(false) { Some(false) } else { left.and(right) }
}

pub fn either(left: Option<bool>, right: Option<bool>) -> Option<bool> {
    not(both(not(left), not(right)))
}

pub fn not(value: Option<bool>) -> Option<bool> {
    value.map(|value| !value)
}

/// The outcome of a command that is a test.
pub fn outcome(words: &[&str], variables: &mut Variables<'_>) -> Result<Option<bool>, InputError> {
    let negations = words.iter().take_while(|word| **word == "!").count();
    let outcome = match &words[negations..] {
        ["[" | "[[", test @ .., "]" | "]]"] | ["test", test @ ..] => {
            let operands: Vec<String> =
                test.iter().map(|word| variables.expand(word)).collect::<Result<_, _>>()?;
            let alternatives = operands.split(|word| word == "||" || word == "-o");
            let all = |tests: &[String]| {
                tests.split(|word| word == "&&" || word == "-a").map(simple).fold(Some(true), both)
            };
            alternatives.map(all).fold(Some(false), either)
        }
        [word] => match word.strip_prefix("((").and_then(|rest| rest.strip_suffix("))")) {
            Some(formula) => comparison(formula, variables)?,
            None => variables.expand(word)?.parse().ok(),
        },
        _ => None,
    };
    Ok(if negations % 2 == 1 { not(outcome) } else { outcome })
}

fn comparison(formula: &str, variables: &mut Variables<'_>) -> Result<Option<bool>, InputError> {
    const SIGNS: [(&str, &str); 6] =
        [("==", "-eq"), ("!=", "-ne"), (">=", "-ge"), ("<=", "-le"), (">", "-gt"), ("<", "-lt")];
    let sides = SIGNS
        .iter()
        .find_map(|(sign, test)| formula.split_once(sign).map(|(left, right)| (left, *test, right)));
    let (left, test, right) = sides.unwrap_or((formula, "-ne", "0"));
    Ok(simple(&[variables.arithmetic(left)?, test.to_owned(), variables.arithmetic(right)?]))
}

fn simple(words: &[String]) -> Option<bool> {
    if words.iter().any(|word| word.contains(UNKNOWN)) {
        return None;
    }
    let negations = words.iter().take_while(|word| *word == "!").count();
    let words: Vec<String> = words[negations..].iter().map(|word| without_gaps(word)).collect();
    let outcome = match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [text] | ["-n", text] => !text.is_empty(),
        ["-z", text] => text.is_empty(),
        [text, "=" | "==", pattern] => matches_pattern(text, pattern),
        [text, "!=", pattern] => !matches_pattern(text, pattern),
        [left, test, right] => {
            // A shell takes a comparison of something that is no number as false.
            let order =
                left.parse::<i64>().ok().zip(right.parse().ok()).map(|(left, right)| left.cmp(&right));
            let holds = match test {
                "-eq" => std::cmp::Ordering::is_eq,
                "-ne" => std::cmp::Ordering::is_ne,
                "-gt" => std::cmp::Ordering::is_gt,
                "-ge" => std::cmp::Ordering::is_ge,
                "-lt" => std::cmp::Ordering::is_lt,
                "-le" => std::cmp::Ordering::is_le,
                _ => return None,
            };
            order.is_some_and(holds)
        }
        _ => return None,
    };
    Some(outcome != (negations % 2 == 1))
}

/// A glob in which only `*` is special.
pub fn matches_pattern(text: &str, pattern: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return text == pattern };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = text.strip_prefix(start).and_then(|text| text.strip_suffix(end));
    inner
        .and_then(|inner| middle.split('*').try_fold(inner, |rest, part| Some(rest.split_once(part)?.1)))
        .is_some()
}
