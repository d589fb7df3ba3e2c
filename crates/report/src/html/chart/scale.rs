//! An axis fitted to its data: where values fall, and where the ticks go.

use super::axis::{Axis, Quantity};
use super::shape::{Shape, text_width};
use super::spread;

/// Pixels across the drawing on a wide screen and on a phone, for spacing labels.
const WIDE: f64 = 600.0;
const NARROW: f64 = 220.0;

pub(super) struct Scale<'a> {
    pub axis: &'a Axis,
    pub low: f64,
    pub high: f64,
}

impl<'a> Scale<'a> {
    /// Covers `values`, with `margin` (a share of their span) to spare at each open end.
    pub fn covering(axis: &'a Axis, values: impl IntoIterator<Item = f64>, margin: f64) -> Self {
        if let Quantity::Categories(names) = &axis.quantity {
            return Self { axis, low: -0.5, high: names.len().max(1) as f64 - 0.5 };
        }
        let values =
            values.into_iter().chain(axis.from_zero.then_some(0.0)).filter(|&value| axis.holds(value));
        let (low, high) = values
            .fold(None, |range: Option<(f64, f64)>, value| {
                Some(range.map_or((value, value), |(low, high)| (low.min(value), high.max(value))))
            })
            .unwrap_or((1.0, 1.0));
        if axis.log {
            let room = (high / low).powf(margin).max((1.15 * low / high).sqrt());
            return Self { axis, low: low / room, high: high * room };
        }
        // Ticks closer than this would all read the same in three digits.
        let least_span = 0.06 * low.abs().max(high.abs());
        let room = ((high - low) * margin).max((least_span - (high - low)) / 2.0);
        let low = if low >= 0.0 { (low - room).max(0.0) } else { low - room };
        Self { axis, low, high: if high + room - low > 1e-100 { high + room } else { low + 1.0 } }
    }

    /// From 0 at the low end to 1 at the high end.
    pub fn share(&self, value: f64) -> f64 {
        let value = value.clamp(self.low, self.high);
        if self.axis.log {
            (value / self.low).ln() / (self.high / self.low).ln()
        } else {
            (value - self.low) / (self.high - self.low)
        }
    }

    pub fn percent(&self, value: f64) -> f64 {
        100.0 * self.share(value)
    }

    pub fn ticks(&self) -> Vec<f64> {
        let mut ticks = match &self.axis.quantity {
            Quantity::Categories(names) => (0..names.len()).map(|index| index as f64).collect(),
            _ if !self.axis.ticks.is_empty() => self.axis.ticks.clone(),
            _ if self.axis.log && self.high / self.low > 8.0 => self.log_ticks(),
            _ => self.even_ticks(),
        };
        ticks.retain(|tick| (self.low..=self.high).contains(tick));
        ticks.sort_by(f64::total_cmp);
        ticks.dedup();
        spread(&ticks, 24).copied().collect()
    }

    fn even_ticks(&self) -> Vec<f64> {
        let unit = match self.axis.quantity {
            Quantity::Decimal(unit) => unit,
            Quantity::Seconds if self.high > 345_600.0 => 86_400.0,
            Quantity::Seconds if self.high > 14_400.0 => 3600.0,
            Quantity::Seconds if self.high > 600.0 => 60.0,
            Quantity::Bytes => 1024f64.powf((self.high.log2() / 10.0).floor().max(0.0)),
            _ => 1.0,
        };
        let rough = (self.high - self.low) / unit / 7.0;
        let decade = 10f64.powf(rough.log10().floor());
        let step = unit
            * decade
            * [1.0, 2.0, 5.0].into_iter().find(|factor| factor * decade >= rough).unwrap_or(10.0);
        let first = (self.low / step).ceil();
        (0..=8).map(|index| (first + f64::from(index)) * step).collect()
    }

    fn log_ticks(&self) -> Vec<f64> {
        let (base, unit) = match self.axis.quantity {
            Quantity::Bytes => (2f64, 1.0),
            Quantity::Decimal(unit) => (10.0, unit),
            _ => (10.0, 1.0),
        };
        let [first, last] = [self.low, self.high].map(|end| (end / unit).log(base).floor() as i32);
        let factors: &[f64] =
            if base > 2.0 && self.high / self.low < 300.0 { &[1.0, 2.0, 5.0] } else { &[1.0] };
        let powers = (first..=last).filter(|power| power % ((last - first) / 8 + 1) == 0);
        powers.flat_map(|power| factors.iter().map(move |factor| factor * base.powi(power) * unit)).collect()
    }

    /// The pixels that labels along the bottom need beyond each end, on a phone.
    pub fn overhang(&self) -> u32 {
        let beyond = |tick: f64| {
            let to_edge = self.share(tick).min(1.0 - self.share(tick)) * NARROW;
            (text_width(&self.axis.tick_label(tick)) / 2).saturating_sub(to_edge as u32)
        };
        self.ticks().into_iter().map(beyond).fold(20, u32::max)
    }

    /// Draws the axis along the bottom of a drawing, and returns the height down to its last line.
    pub fn draw_across(&self, top: f64, bottom: f64, shapes: &mut Vec<Shape>) -> u32 {
        let ticks = self.ticks();
        let labels: Vec<String> = ticks.iter().map(|&tick| self.axis.tick_label(tick)).collect();
        let room = f64::from(labels.iter().map(|label| text_width(label)).max().unwrap_or(0) + 4);
        let (mut last_wide, mut last_narrow) = (f64::MIN, f64::MIN);
        for (&tick, label) in ticks.iter().zip(&labels) {
            let share = self.share(tick);
            shapes.push(Shape::line("grid", (100.0 * share, top), (100.0 * share, bottom)));
            if (share - last_wide) * WIDE < room {
                continue;
            }
            last_wide = share;
            let on_phones = (share - last_narrow) * NARROW >= room;
            if on_phones {
                last_narrow = share;
            }
            let class = if on_phones { "middle" } else { "middle wide" };
            shapes.push(Shape::text(class, (100.0 * share, bottom + 17.0), 0, label));
        }
        shapes.push(Shape::line("axis", (0.0, bottom), (100.0, bottom)));
        if self.axis.title.is_empty() {
            return bottom as u32 + 24;
        }
        shapes.push(Shape::text("middle name", (50.0, bottom + 37.0), 0, &self.axis.title));
        bottom as u32 + 44
    }
}

#[cfg(test)]
mod tests {
    use flopcast_core::units::{GIB, KIB};

    use super::*;

    fn labels(axis: Axis, values: [f64; 2]) -> String {
        let ticks = Scale::covering(&axis, values, 0.04).ticks();
        ticks.iter().map(|&tick| axis.tick_label(tick)).collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn ticks_are_round_in_the_unit_shown() {
        assert_eq!(labels(Axis::gib(""), [GIB, 192.0 * GIB]), "0 GiB, 50 GiB, 100 GiB, 150 GiB");
        assert_eq!(labels(Axis::seconds(""), [0.1, 1.6]), "0 s, 500 ms, 1 s, 1.5 s");
        assert_eq!(labels(Axis::percent("").fitted(), [0.84, 1.0]), "85%, 90%, 95%, 100%");
        assert_eq!(labels(Axis::number("").log(), [0.9, 2000.0]), "1, 10, 100, 1,000");
        assert_eq!(labels(Axis::bytes("").log(), [KIB, 16.0 * KIB]), "1 KiB, 2 KiB, 4 KiB, 8 KiB, 16 KiB");
    }

    #[test]
    fn equal_values_still_get_distinct_ticks() {
        assert_eq!(labels(Axis::number("").fitted(), [10.0, 10.0]), "9.7, 9.8, 9.9, 10, 10.1, 10.2, 10.3");
    }
}
