//! The palette, as classes of `chart.css`, which has a light and a dark shade of each.

use std::fmt;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Colour {
    Blue,
    Orange,
    Teal,
    Purple,
    Yellow,
    Pink,
    Sky,
    Brown,
    Olive,
    Indigo,
    /// For what is idle, unchanged or in the background.
    Grey,
    /// For what is good.
    Green,
    /// For what is bad.
    Red,
    /// The colour of text.
    Ink,
}

impl Colour {
    /// The colour of the series at `index`, among those that carry no meaning.
    pub fn nth(index: usize) -> Self {
        use Colour::*;
        let cycle = [Blue, Orange, Teal, Purple, Yellow, Pink, Sky, Brown, Olive, Indigo];
        cycle[index % cycle.len()]
    }
}

impl fmt::Display for Colour {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}
