//! Lines and scattered points on two axes.

use std::collections::HashMap;

use flopcast_core::Origin;

use super::scale::Scale;
use super::series::Style;
use super::shape::{Geometry, Shape, Symbol, shortened, text_width};
use super::{Axis, Chart, Colour, Key, Point, Series};
use crate::text::format;

const MOST_SERIES: usize = 24;
const MOST_POINTS: usize = 1200;
const TOP: f64 = 28.0;
const BOTTOM: f64 = TOP + 260.0;
const MARGIN: f64 = 0.05;

/// A dashed line whose ends depend on the range that the data needs.
#[derive(Debug, Clone, Copy)]
enum Rule {
    Level(f64),
    Upright(f64),
    Diagonal,
    Roof { peak: f64, slope: f64 },
}

#[derive(Debug, Clone)]
pub struct Plot {
    x: Axis,
    y: Axis,
    series: Vec<Series>,
    rules: Vec<(String, Rule)>,
}

impl Plot {
    pub fn new(x: Axis, y: Axis) -> Self {
        Self { x, y, series: Vec::new(), rules: Vec::new() }
    }

    /// Later series are drawn over earlier ones. Points with no place on the axes are left out.
    #[must_use]
    pub fn with(mut self, mut series: Series) -> Self {
        series.points.retain(|point| self.x.holds(point.x) && self.y.holds(point.y));
        for point in &mut series.points {
            point.band = point.band.filter(|&(low, high)| self.y.holds(low) && self.y.holds(high));
        }
        let uncoloured = self.series.iter().filter(|series| series.style != Style::Guide).count();
        series.colour.get_or_insert(Colour::nth(uncoloured));
        self.series.push(series);
        self
    }

    /// A horizontal line.
    #[must_use]
    pub fn level(self, name: impl ToString, y: f64) -> Self {
        let holds = self.y.holds(y);
        self.with_rule(name, holds.then_some(Rule::Level(y)))
    }

    /// A vertical line.
    #[must_use]
    pub fn upright(self, name: impl ToString, x: f64) -> Self {
        let holds = self.x.holds(x);
        self.with_rule(name, holds.then_some(Rule::Upright(x)))
    }

    /// The line y = x. Both axes then span the same range, and should be of the same kind.
    #[must_use]
    pub fn diagonal(self, name: impl ToString) -> Self {
        self.with_rule(name, Some(Rule::Diagonal))
    }

    /// The line y = min(peak, bandwidth × x), for two log axes.
    #[must_use]
    pub fn roofline(self, name: impl ToString, peak: f64, bandwidth: f64) -> Self {
        let holds = self.y.holds(peak) && self.x.holds(peak / bandwidth);
        self.with_rule(name, holds.then_some(Rule::Roof { peak, slope: bandwidth }))
    }

    fn with_rule(mut self, name: impl ToString, rule: Option<Rule>) -> Self {
        self.rules.extend(rule.map(|rule| (name.to_string(), rule)));
        self
    }

    fn frame(&self, series: &[&Series]) -> Frame<'_> {
        let points = || series.iter().flat_map(|series| &series.points);
        let mut xs: Vec<f64> = points().map(|point| point.x).collect();
        let bands = points().filter_map(|point| point.band).flat_map(<[f64; 2]>::from);
        let mut ys: Vec<f64> = points().map(|point| point.y).chain(bands).collect();
        for (_, rule) in &self.rules {
            match *rule {
                Rule::Level(y) => ys.push(y),
                Rule::Upright(x) => xs.push(x),
                Rule::Roof { peak, slope } => {
                    // Enough of the slope to be recognised, even if no point is near it.
                    xs.extend([peak / slope / 8.0, peak / slope]);
                    ys.extend([peak / 8.0, peak]);
                }
                Rule::Diagonal => {
                    xs.append(&mut ys);
                    ys.clone_from(&xs);
                }
            }
        }
        Frame { x: Scale::covering(&self.x, xs, MARGIN), y: Scale::covering(&self.y, ys, MARGIN) }
    }
}

struct Frame<'a> {
    x: Scale<'a>,
    y: Scale<'a>,
}

impl Frame<'_> {
    fn place(&self, x: f64, y: f64) -> (f64, f64) {
        (self.x.percent(x), BOTTOM - (BOTTOM - TOP) * self.y.share(y))
    }

    /// Draws the vertical axis, and returns the width of its labels.
    fn draw_side(&self, shapes: &mut Vec<Shape>) -> u32 {
        let (mut width, mut last) = (12, f64::MAX);
        for tick in self.y.ticks() {
            let (label, (_, y)) = (self.y.axis.tick_label(tick), self.place(self.x.low, tick));
            shapes.push(Shape::line("grid", (0.0, y), (100.0, y)));
            if last - y >= 14.0 {
                shapes.push(Shape::text("end", (0.0, y + 4.0), -8, &label));
                (width, last) = (width.max(text_width(&label)), y);
            }
        }
        shapes.push(Shape::text("name", (0.0, 12.0), -(width as i32) - 8, &self.y.axis.title));
        width + 8
    }

    fn draw_rule(&self, name: &str, rule: Rule, shapes: &mut Vec<Shape>) {
        let (x, y) = (&self.x, &self.y);
        let corners = match rule {
            Rule::Level(level) => vec![(x.low, level), (x.high, level)],
            Rule::Upright(at) => vec![(at, y.low), (at, y.high)],
            Rule::Diagonal => [x.low.max(y.low), x.high.min(y.high)].map(|end| (end, end)).to_vec(),
            Rule::Roof { peak, slope } => {
                let start = x.low.max(y.low / slope);
                vec![(start, start * slope), (peak / slope, peak), (x.high, peak)]
            }
        };
        let points: Vec<(f64, f64)> = corners.into_iter().map(|(x, y)| self.place(x, y)).collect();
        if let Some(&(x, y)) = points.last() {
            shapes.push(Shape::text(if x > 50.0 { "end value" } else { "value" }, (x, y - 6.0), 0, name));
        }
        shapes.push(Shape::new("guide", Geometry::Path { points }));
    }

    /// At most about `most` points: one to a cell of an ever coarser grid, so that outliers stay.
    fn thinned<'p>(&self, points: &'p [Point], most: usize) -> Vec<&'p Point> {
        let mut kept: Vec<&Point> = points.iter().collect();
        let mut cells = 256.0;
        while kept.len() > most && cells >= 1.0 {
            let mut chosen = HashMap::new();
            let weight = |point: &Point| (!point.label.is_empty(), point.size);
            for (index, point) in kept.iter().enumerate() {
                let cell = [self.x.share(point.x), self.y.share(point.y)].map(|share| (share * cells) as u32);
                let best: &mut usize = chosen.entry((cell, point.symbol())).or_insert(index);
                if weight(point) > weight(kept[*best]) {
                    *best = index;
                }
            }
            let mut indices: Vec<usize> = chosen.into_values().collect();
            indices.sort_unstable();
            kept = indices.into_iter().map(|index| kept[index]).collect();
            cells /= 1.5;
        }
        kept
    }

    fn draw_series(&self, series: &Series, points: &[&Point], shapes: &mut Vec<Shape>) {
        let colour = series.colour.unwrap_or(Colour::Blue);
        let path = |class, points| Shape::new(class, Geometry::Path { points }).coloured(colour);
        let along = || points.iter().map(|point| self.place(point.x, point.y)).collect();
        let bands: Vec<_> = points
            .iter()
            .filter_map(|point| point.band.map(|(low, high)| [low, high].map(|y| self.place(point.x, y))))
            .collect();
        if series.style == Style::Guide {
            return shapes.push(path("guide", along()));
        }
        if series.style == Style::Line && bands.len() > 1 {
            shapes.push(path(
                "band",
                bands.iter().map(|ends| ends[0]).chain(bands.iter().rev().map(|ends| ends[1])).collect(),
            ));
        } else {
            shapes
                .extend(bands.iter().map(|&[low, high]| Shape::line("whisker", low, high).coloured(colour)));
        }
        if series.style == Style::Line {
            shapes.push(path("curve", along()));
        }
        // Many marks on a line would hide it.
        let shrink = if series.style == Style::Line && points.len() > 40 { 0.5 } else { 1.0 };
        for point in points {
            let (x, y) = self.place(point.x, point.y);
            let mark = Geometry::Mark { x, y, symbol: point.symbol(), scale: point.size * shrink };
            shapes
                .push(Shape::new("mark", mark).coloured(colour).with_tip([self.tip(series, point).as_str()]));
            if !point.label.is_empty() {
                let (class, side) = if x > 60.0 { ("end value", -1) } else { ("value", 1) };
                shapes.push(Shape::text(
                    class,
                    (x, y - 4.0 - 4.0 * point.size),
                    side * 5,
                    &shortened(&point.label, 32),
                ));
            }
        }
    }

    fn tip(&self, series: &Series, point: &Point) -> String {
        let (x, y) = (self.x.axis, self.y.axis);
        let band = point
            .band
            .map(|(low, high)| format!(" ({} to {})", y.show(low), y.show(high)))
            .unwrap_or_default();
        let origin = point.origin.map(|origin| origin.to_string()).unwrap_or_default();
        format!(
            "{}\n{}\n{}\n{}{band}\n{origin}",
            point.tip,
            series.name,
            x.describe(point.x),
            y.describe(point.y)
        )
    }
}

fn legend(series: &[&Series]) -> Vec<Key> {
    let named = series.iter().filter(|one| series.len() > 1 && !one.name.is_empty());
    let keys =
        named.map(|series| Key::new(&series.name, series.colour.unwrap_or(Colour::Blue), series.symbol()));
    let drawn = |origin: &Origin| {
        series.iter().flat_map(|series| &series.points).any(|point| point.origin == Some(*origin))
    };
    let origins = [Origin::Measured, Origin::Interpolated, Origin::Modelled].into_iter().filter(drawn);
    keys.chain(origins.map(|origin| Key::new(&origin.to_string(), Colour::Ink, Symbol::from(origin))))
        .collect()
}

impl From<Plot> for Chart {
    fn from(plot: Plot) -> Self {
        let series: Vec<&Series> =
            plot.series.iter().filter(|series| !series.points.is_empty()).take(MOST_SERIES).collect();
        if series.iter().all(|series| series.style == Style::Guide) {
            return Self::default();
        }
        let frame = plot.frame(&series);
        let mut shapes = Vec::new();
        let left = frame.draw_side(&mut shapes);
        let height = frame.x.draw_across(TOP, BOTTOM, &mut shapes);
        for (name, rule) in &plot.rules {
            frame.draw_rule(name, *rule, &mut shapes);
        }
        let all: usize = plot.series.iter().map(|series| series.points.len()).sum();
        let most = if all > MOST_POINTS { MOST_POINTS / series.len() } else { all };
        let mut drawn = 0;
        for series in &series {
            let points = frame.thinned(&series.points, most);
            frame.draw_series(series, &points, &mut shapes);
            drawn += points.len();
        }
        // Labels go over the marks, whose order the stable sort keeps.
        shapes.sort_by_key(|shape| matches!(shape.geometry, Geometry::Text { .. }));
        let mut remark = String::new();
        if drawn < all {
            let cut = plot.series.iter().filter(|series| !series.points.is_empty()).count() > MOST_SERIES;
            let why = if cut {
                format!("only the first {MOST_SERIES} series are shown")
            } else {
                "the rest lie close to them".into()
            };
            remark = format!("{} of {} points are drawn; {why}.", format::count(drawn), format::count(all));
        }
        let right = frame.x.overhang();
        Self { height, left: left.max(right), right, legend: legend(&series), remark, shapes }
    }
}
