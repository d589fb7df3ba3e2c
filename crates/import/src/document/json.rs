//! JSON, and what Python and DeepSpeed accept as JSON: `Infinity`, `NaN`, comments and trailing commas.

use super::Parsed;
use super::tree::Tree;

pub fn parse(text: &str) -> Parsed {
    let tree: Tree = serde_json::from_str(text)
        .or_else(|_| serde_json::from_str(&standardize(text)))
        .map_err(|error| error.to_string())?;
    Ok((tree.value, tree.repeated_key))
}

/// Keeps every line where it is, so that errors point at the user's text.
fn standardize(mut text: &str) -> String {
    let mut standard = String::with_capacity(text.len());
    let mut open_comma = None;
    while let Some(first) = text.chars().next() {
        let (token, rest) = text.split_at(token_length(text, first));
        text = rest;
        if first == '#' || (first == '/' && token.len() > 1) {
            standard.extend(token.matches('\n'));
            continue;
        }
        if !first.is_whitespace() {
            if let (Some(comma), '}' | ']') = (open_comma, first) {
                standard.replace_range(comma..=comma, " ");
            }
            open_comma = (first == ',').then_some(standard.len());
        }
        if NON_FINITE.contains(&token) {
            standard.extend(["\"", token, "\""]);
        } else {
            standard.push_str(token);
        }
    }
    standard
}

const NON_FINITE: [&str; 3] = ["NaN", "Infinity", "-Infinity"];

fn token_length(text: &str, first: char) -> usize {
    if first == '"' {
        let mut escaped = true;
        let closes = |c: char| {
            let closes = c == '"' && !escaped;
            escaped = c == '\\' && !escaped;
            closes
        };
        text.find(closes).map_or(text.len(), |end| end + 1)
    } else if first == '#' || text.starts_with("//") {
        text.find('\n').unwrap_or(text.len())
    } else if let Some(comment) = text.strip_prefix("/*") {
        comment.find("*/").map_or(text.len(), |end| end + 4)
    } else {
        NON_FINITE.iter().find(|word| text.starts_with(**word)).map_or(first.len_utf8(), |word| word.len())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn extensions_are_read_outside_strings_only() {
        let text = "{ // note\n \"a\": [0.0, Infinity,], /* b */ \"c\": \"NaN // \\\",]\", # end\n}";
        assert_eq!(super::parse(text).unwrap().0, json!({"a": [0.0, "Infinity"], "c": "NaN // \",]"}));
        assert!(super::parse("{\n// note\n\"a\" 1}").unwrap_err().contains("line 3"));
    }
}
