//! The few things that every chart is drawn from.

use flopcast_core::Origin;
use unicode_width::UnicodeWidthChar;

use super::Colour;
use crate::text::clean;

/// `x` and `width` are in percent of the chart's width; all else is in pixels.
#[derive(Debug, Clone)]
pub(super) enum Geometry {
    Rect { x: f64, y: f64, width: f64, height: f64 },
    Line { from: (f64, f64), to: (f64, f64) },
    Path { points: Vec<(f64, f64)> },
    Mark { x: f64, y: f64, symbol: Symbol, scale: f64 },
    Text { x: f64, y: f64, shift: i32, text: String },
}

#[derive(Debug, Clone)]
pub(super) struct Shape {
    pub geometry: Geometry,
    pub class: String,
    /// Shown on hover; its first line is the heading.
    pub tip: String,
}

impl Shape {
    pub fn new(class: &str, geometry: Geometry) -> Self {
        Self { geometry, class: class.to_owned(), tip: String::new() }
    }

    pub fn line(class: &str, from: (f64, f64), to: (f64, f64)) -> Self {
        Self::new(class, Geometry::Line { from, to })
    }

    /// Text whose baseline starts `shift` pixels to the right of `(x, y)`.
    pub fn text(class: &str, (x, y): (f64, f64), shift: i32, text: &str) -> Self {
        Self::new(class, Geometry::Text { x, y, shift, text: clean(text).into_owned() })
    }

    pub fn coloured(mut self, colour: Colour) -> Self {
        self.class = format!("{} {colour}", self.class).trim_start().to_owned();
        self
    }

    pub fn with_tip<'a>(mut self, lines: impl IntoIterator<Item = &'a str>) -> Self {
        let lines = lines.into_iter().flat_map(str::lines).filter(|line| !line.is_empty());
        self.tip = lines.map(|line| shortened(&clean(line), 200)).collect::<Vec<_>>().join("\n");
        self
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(in crate::html) enum Symbol {
    Square,
    Dot,
    Diamond,
    Ring,
    Stroke,
    Dashes,
}

impl Symbol {
    /// An outline around the point (0, 0). A ring is two circles, wound in opposite ways.
    pub fn path(self) -> &'static str {
        match self {
            Self::Square => "M-5-5h10v10h-10z",
            Self::Dot => "M-4 0a4 4 0 108 0a4 4 0 10-8 0",
            Self::Diamond => "M0-5l5 5-5 5-5-5z",
            Self::Ring => "M-4 0a4 4 0 108 0a4 4 0 10-8 0M-2.6 0a2.6 2.6 0 115.2 0a2.6 2.6 0 11-5.2 0",
            Self::Stroke => "M-7-1.5h14v3h-14z",
            Self::Dashes => "M-7-1h5v2h-5zM2-1h5v2h-5z",
        }
    }
}

impl From<Origin> for Symbol {
    fn from(origin: Origin) -> Self {
        match origin {
            Origin::Measured => Self::Dot,
            Origin::Interpolated => Self::Diamond,
            Origin::Modelled => Self::Ring,
        }
    }
}

/// A generous guess at the pixels that a label takes, since the reader's font is unknown.
pub(super) fn text_width(text: &str) -> u32 {
    let width = |c: char| match c {
        ' ' | '.' | ',' | 'i' | 'l' | '/' | '-' | 'r' | 't' | 'f' => 5,
        '%' | 'm' | 'w' | 'M' | 'W' | '+' => 12,
        _ => 8 * c.width().unwrap_or(1) as u32,
    };
    text.chars().map(width).sum()
}

pub(super) fn shortened(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// A coordinate with no more digits than can be seen.
pub(super) fn rounded(value: &f64) -> f64 {
    (value * 100.0).round() / 100.0
}
