//! Headings, sentences and bars.

use std::borrow::Cow;

use unicode_width::UnicodeWidthStr;

use super::terminal::{Terminal, Tone};

/// `text` on one line, with every character that could steer a terminal shown as its escape.
pub fn clean(text: &str) -> Cow<'_, str> {
    // Besides the controls: line separators, and the marks that reorder the text around them.
    let steers = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(steers) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if steers(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    Cow::Owned(shown)
}

/// Joins the parts of an answer with blank lines, leaving out the empty ones.
pub fn blocks(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

pub fn heading(text: &str) -> String {
    verdict(Tone::Strong, text)
}

/// The sentence that answers the user's question.
pub fn verdict(tone: Tone, text: &str) -> String {
    let terminal = Terminal::current();
    terminal.paint(tone, &hang("", &clean(text), terminal.width))
}

pub fn paragraph(text: &str) -> String {
    verdict(Tone::Plain, text)
}

/// Small print under a table.
pub fn note(text: &str) -> String {
    verdict(Tone::Faint, text)
}

/// One `warning:` line for each; empty when there are none.
pub fn warnings(texts: impl IntoIterator<Item = impl ToString>) -> String {
    let terminal = Terminal::current();
    let line =
        |text: String| terminal.paint(Tone::Warning, &hang("warning: ", &clean(&text), terminal.width));
    texts.into_iter().map(|text| line(text.to_string())).collect::<Vec<_>>().join("\n")
}

/// A bar that is `width` cells long when `fraction` is 1, to an eighth of a cell.
pub fn bar(fraction: f64, width: usize) -> String {
    const EIGHTHS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];
    let eighths = (fraction.clamp(0.0, 1.0) * (width * 8) as f64).round() as usize;
    "█".repeat(eighths / 8) + EIGHTHS[eighths % 8]
}

/// Wraps `text` after `prefix`, with later lines under the first. Words stay whole, so that a path
/// can be copied.
pub(super) fn hang(prefix: &str, text: &str, width: Option<usize>) -> String {
    let indent = prefix.width();
    let Some(width) = width.filter(|&width| indent + text.width() > width) else {
        return format!("{prefix}{text}");
    };
    let mut wrapped = prefix.to_owned();
    let mut column = indent;
    for word in text.split_whitespace() {
        if column > indent && column + 1 + word.width() > width {
            wrapped.push('\n');
            wrapped.push_str(&" ".repeat(indent));
            column = indent;
        } else if column > indent {
            wrapped.push(' ');
            column += 1;
        }
        wrapped.push_str(word);
        column += word.width();
    }
    wrapped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_shown_not_obeyed() {
        assert_eq!(clean("a\x1b[2J\r\nb\u{9b}\u{202e}é"), r"a\u{1b}[2J\r\nb\u{9b}\u{202e}é");
    }

    #[test]
    fn wrapped_lines_hang_under_the_first() {
        assert_eq!(hang("note: ", "one two three four", Some(16)), "note: one two\n      three four");
        assert_eq!(hang("", "see /a/very/long/path", Some(8)), "see\n/a/very/long/path");
    }

    #[test]
    fn bars_stay_within_their_width() {
        assert_eq!(bar(0.625, 4), "██▌");
        assert_eq!(bar(7.0, 2), "██");
        assert_eq!(bar(-1.0, 2), "");
        assert_eq!(bar(f64::NAN, 2), "");
    }
}
