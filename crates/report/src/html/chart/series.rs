//! The data of a plot.

use flopcast_core::Origin;

use super::Colour;
use super::shape::Symbol;

#[derive(Debug, Clone)]
pub struct Point {
    pub(super) x: f64,
    pub(super) y: f64,
    pub(super) band: Option<(f64, f64)>,
    pub(super) origin: Option<Origin>,
    pub(super) size: f64,
    pub(super) tip: String,
    pub(super) label: String,
}

impl Point {
    pub fn new(x: f64, y: f64) -> Self {
        Self { x, y, band: None, origin: None, size: 1.0, tip: String::new(), label: String::new() }
    }

    /// The range around `y`: a shaded band along a line, and a whisker on a lone point.
    #[must_use]
    pub fn band(self, low: f64, high: f64) -> Self {
        Self { band: Some((low, high)), ..self }
    }

    /// Draws a dot if measured, a diamond if interpolated and a ring if modelled.
    #[must_use]
    pub fn origin(self, origin: Origin) -> Self {
        Self { origin: Some(origin), ..self }
    }

    /// The mark's width, as a multiple of the usual one from 0.5 to 3.
    #[must_use]
    pub fn size(self, size: f64) -> Self {
        Self { size: if size.is_nan() { 1.0 } else { size.clamp(0.5, 3.0) }, ..self }
    }

    /// Lines shown on hover, above the series' name and the coordinates.
    #[must_use]
    pub fn tip(self, text: impl ToString) -> Self {
        Self { tip: text.to_string(), ..self }
    }

    /// A word or two written by the mark. Labelled points are the last to be thinned out.
    #[must_use]
    pub fn label(self, text: impl ToString) -> Self {
        Self { label: text.to_string(), ..self }
    }

    pub(super) fn symbol(&self) -> Symbol {
        self.origin.map_or(Symbol::Dot, Symbol::from)
    }
}

impl From<(f64, f64)> for Point {
    fn from((x, y): (f64, f64)) -> Self {
        Self::new(x, y)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Style {
    Line,
    Scatter,
    Guide,
}

#[derive(Debug, Clone)]
pub struct Series {
    pub(super) name: String,
    pub(super) style: Style,
    pub(super) colour: Option<Colour>,
    pub(super) points: Vec<Point>,
}

impl Series {
    /// Marks joined in the order given.
    pub fn line(name: impl ToString, points: impl IntoIterator<Item = impl Into<Point>>) -> Self {
        let points = points.into_iter().map(Into::into).collect();
        Self { name: name.to_string(), style: Style::Line, colour: None, points }
    }

    pub fn scatter(name: impl ToString, points: impl IntoIterator<Item = impl Into<Point>>) -> Self {
        Self { style: Style::Scatter, ..Self::line(name, points) }
    }

    /// A dashed line without marks, such as ideal scaling.
    pub fn guide(name: impl ToString, points: impl IntoIterator<Item = impl Into<Point>>) -> Self {
        Self { style: Style::Guide, colour: Some(Colour::Ink), ..Self::line(name, points) }
    }

    #[must_use]
    pub fn colour(self, colour: Colour) -> Self {
        Self { colour: Some(colour), ..self }
    }

    pub(super) fn symbol(&self) -> Symbol {
        match self.style {
            Style::Line => Symbol::Stroke,
            Style::Scatter => Symbol::Square,
            Style::Guide => Symbol::Dashes,
        }
    }
}
