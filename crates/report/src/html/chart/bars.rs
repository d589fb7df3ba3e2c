//! Horizontal bars, stacked or side by side.

use super::scale::Scale;
use super::shape::{Geometry, Shape, Symbol, shortened, text_width};
use super::{Axis, Chart, Colour, Key};
use crate::text::format;

const MOST_ROWS: usize = 128;
/// Labels up to this many pixels stand beside their bars, and longer ones above them.
const WIDEST_SIDE_LABEL: u32 = 120;
/// Pixels from one line of text to the next.
const LINE: f64 = 16.0;

#[derive(Debug, Clone)]
struct Row {
    label: String,
    values: Vec<f64>,
    colour: Option<Colour>,
}

/// One row for each label, with one value for each series.
#[derive(Debug, Clone)]
pub struct Bars {
    axis: Axis,
    stacked: bool,
    series: Vec<(String, Colour)>,
    rows: Vec<Row>,
    limit: Option<(String, f64)>,
}

impl Bars {
    /// The values of a row are parts of one bar. Those below zero are left out.
    pub fn stacked(axis: Axis, series: impl IntoIterator<Item = impl ToString>) -> Self {
        Self { stacked: true, ..Self::grouped(axis, series) }
    }

    /// Each value of a row has its own bar, which may run left from zero.
    pub fn grouped(axis: Axis, series: impl IntoIterator<Item = impl ToString>) -> Self {
        let series =
            series.into_iter().enumerate().map(|(index, name)| (name.to_string(), Colour::nth(index)));
        Self { axis, stacked: false, series: series.collect(), rows: Vec::new(), limit: None }
    }

    /// Colours for the series, in their order.
    #[must_use]
    pub fn colours(mut self, colours: impl IntoIterator<Item = Colour>) -> Self {
        self.series.iter_mut().zip(colours).for_each(|(series, colour)| series.1 = colour);
        self
    }

    /// A dashed line across all rows, such as a capacity.
    #[must_use]
    pub fn limit(self, name: impl ToString, value: f64) -> Self {
        Self { limit: self.axis.holds(value).then(|| (name.to_string(), value)), ..self }
    }

    pub fn row(&mut self, label: impl ToString, values: impl IntoIterator<Item = f64>) {
        let drawn = |value: f64| self.axis.holds(value) && !(self.stacked && value <= 0.0);
        let values = values
            .into_iter()
            .take(self.series.len())
            .map(|value| if drawn(value) { value } else { f64::NAN });
        self.rows.push(Row { label: label.to_string(), values: values.collect(), colour: None });
    }

    /// A row with a colour of its own, for charts of one series.
    pub fn coloured_row(&mut self, colour: Colour, label: impl ToString, value: f64) {
        self.row(label, [value]);
        if let Some(row) = self.rows.last_mut() {
            row.colour = Some(colour);
        }
    }

    /// The series, start and end of each bar in `row`.
    fn segments(&self, row: &Row) -> Vec<(usize, f64, f64)> {
        let mut end = 0.0;
        let values = row.values.iter().enumerate().filter(|(_, value)| !value.is_nan());
        values
            .map(|(series, value)| {
                let start = if self.stacked { end } else { 0.0 };
                end = start + value;
                (series, start, end)
            })
            .collect()
    }

    /// Every row, or else the longest of each run of neighbours, so that the worst is never hidden.
    fn kept_rows(&self) -> Vec<&Row> {
        let length = |row: &Row| self.segments(row).iter().map(|(_, _, end)| end.abs()).fold(0.0, f64::max);
        let runs = self.rows.chunks(self.rows.len().div_ceil(MOST_ROWS).max(1));
        runs.filter_map(|run| run.iter().max_by(|a, b| length(a).total_cmp(&length(b)))).collect()
    }

    fn draw_row(&self, row: &Row, scale: &Scale, top: f64, height: f64, shapes: &mut Vec<Shape>) {
        let segments = self.segments(row);
        let total = segments.last().map_or(0.0, |&(_, _, end)| end);
        for (index, &(series, start, end)) in segments.iter().enumerate() {
            let (name, colour) = &self.series[series];
            let y = if self.stacked { top } else { top + series as f64 * height };
            let [left, right] = [start.min(end), start.max(end)].map(|value| scale.percent(value));
            let mut tip = format!("{name}: {}", self.axis.show(end - start));
            if self.stacked && segments.len() > 1 {
                tip += &format!("\n{} of {}", format::percent((end - start) / total), self.axis.show(total));
            }
            let bar = Geometry::Rect { x: left, y, width: right - left, height: height - 1.0 };
            shapes.push(
                Shape::new("", bar)
                    .coloured(row.colour.unwrap_or(*colour))
                    .with_tip([row.label.as_str(), &tip]),
            );
            if height >= 12.0 && (!self.stacked || index + 1 == segments.len()) {
                shapes.push(Shape::text("value", (right, y + height / 2.0 + 4.0), 5, &self.axis.show(end)));
            }
        }
    }

    fn legend(&self) -> Vec<Key> {
        let has_bars = |series: usize| {
            self.rows.iter().any(|row| row.values.get(series).is_some_and(|value| !value.is_nan()))
        };
        let shown =
            self.series.iter().enumerate().filter(|&(series, _)| self.series.len() > 1 && has_bars(series));
        shown.map(|(_, (name, colour))| Key::new(name, *colour, Symbol::Square)).collect()
    }
}

impl From<Bars> for Chart {
    fn from(bars: Bars) -> Self {
        let rows = bars.kept_rows();
        let ends: Vec<f64> = rows.iter().flat_map(|row| bars.segments(row)).map(|(_, _, end)| end).collect();
        let Some(widest_value) = ends.iter().map(|&end| text_width(&bars.axis.show(end))).max() else {
            return Self::default();
        };
        let scale = Scale::covering(
            &bars.axis,
            ends.into_iter().chain(bars.limit.as_ref().map(|limit| limit.1)),
            0.02,
        );
        let widest_label = rows.iter().map(|row| text_width(&row.label)).max().unwrap_or(0);
        let beside = widest_label <= WIDEST_SIDE_LABEL;
        let lanes = if bars.stacked { 1.0 } else { bars.series.len() as f64 };
        let height =
            (360.0 / (rows.len() as f64 * lanes)).clamp(if beside { 4.0 } else { 13.0 }, 20.0).floor();
        let gap = if height < 12.0 { 0.0 } else { (height / 3.0).floor() };
        let pitch = height * lanes + gap + if beside { 0.0 } else { LINE };
        let top = if bars.limit.is_some() { LINE + 4.0 } else { 0.0 };
        let bottom = top + gap + pitch * rows.len() as f64;

        let mut shapes = Vec::new();
        let full_height = scale.draw_across(top, bottom, &mut shapes);
        if let Some((name, value)) = &bars.limit {
            let x = scale.percent(*value);
            let class = if x > 50.0 { "end name" } else { "name" };
            shapes.push(Shape::text(class, (x, 11.0), 0, &format!("{name} {}", bars.axis.show(*value))));
        }
        for (index, row) in rows.iter().enumerate() {
            let y = top + gap + pitch * index as f64;
            bars.draw_row(row, &scale, if beside { y } else { y + LINE }, height, &mut shapes);
            if !beside {
                for (class, most) in [("value wide", 90), ("value narrow", 42)] {
                    shapes.push(Shape::text(class, (0.0, y + 11.0), 0, &shortened(&row.label, most)));
                }
            } else if index % (LINE / pitch).ceil() as usize == 0 {
                shapes.push(Shape::text("end label", (0.0, y + height * lanes / 2.0 + 4.0), -8, &row.label));
            }
        }
        if let Some((_, value)) = bars.limit {
            let x = scale.percent(value);
            shapes.push(Shape::line("guide", (x, top - 4.0), (x, bottom)));
        }
        let remark = if rows.len() < bars.rows.len() {
            format!(
                "Of {} rows, the longest among each run of neighbours is drawn.",
                format::count(bars.rows.len())
            )
        } else {
            String::new()
        };
        let left = if beside { (widest_label + 8).max(20) } else { 20 };
        Self { height: full_height, left, right: widest_value + 4, legend: bars.legend(), remark, shapes }
    }
}
