//! Blocks of labelled values.

use std::fmt;

use unicode_width::UnicodeWidthStr;

use super::prose::{clean, hang};
use super::terminal::Terminal;

/// Labels on the left, values lined up beside them. An HTML page shows the same block.
#[derive(Debug, Clone, Default)]
pub struct Pairs {
    pub(crate) pairs: Vec<(String, String)>,
}

impl Pairs {
    pub fn new() -> Self {
        Self::default()
    }

    #[must_use]
    pub fn with(mut self, label: impl ToString, value: impl ToString) -> Self {
        self.push(label, value);
        self
    }

    /// Adds the pair only if there is a value.
    #[must_use]
    pub fn with_some(self, label: impl ToString, value: Option<impl ToString>) -> Self {
        match value {
            Some(value) => self.with(label, value),
            None => self,
        }
    }

    pub fn push(&mut self, label: impl ToString, value: impl ToString) {
        self.pairs.push((clean(&label.to_string()).into_owned(), clean(&value.to_string()).into_owned()));
    }

    pub(super) fn render(&self, width: Option<usize>) -> String {
        let indent = self.pairs.iter().map(|(label, _)| label.width() + 2).max().unwrap_or(0);
        let line = |(label, value): &(String, String)| {
            let longest_word = value.split(' ').map(UnicodeWidthStr::width).max().unwrap_or(0);
            let cramped = width.is_some_and(|width| indent > width * 3 / 5 || indent + longest_word > width);
            let line = if cramped {
                format!("{}\n{}", hang("", label, width), hang("  ", value, width))
            } else {
                hang(&format!("{label}{}", " ".repeat(indent - label.width())), value, width)
            };
            line.trim_end().to_owned()
        };
        self.pairs.iter().map(line).collect::<Vec<_>>().join("\n")
    }
}

impl<L: ToString, V: ToString> FromIterator<(L, V)> for Pairs {
    fn from_iter<I: IntoIterator<Item = (L, V)>>(pairs: I) -> Self {
        pairs.into_iter().fold(Self::new(), |all, (label, value)| all.with(label, value))
    }
}

impl fmt::Display for Pairs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(Terminal::current().width))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_line_up_or_drop_below_their_labels() {
        let pairs = Pairs::new().with("tokens a second", "1,200 a GPU").with("MFU", "41%");
        assert_eq!(pairs.render(None), "tokens a second  1,200 a GPU\nMFU              41%");
        assert_eq!(pairs.render(Some(20)), "tokens a second\n  1,200 a GPU\nMFU\n  41%");
    }
}
