//! What an axis measures, and how its values read.

use flopcast_core::units::GIB;

use crate::text::format;

/// Decides which values count as round.
#[derive(Debug, Clone)]
pub(super) enum Quantity {
    /// Round in multiples of this unit.
    Decimal(f64),
    Seconds,
    Bytes,
    /// Names at 0, 1, 2 and so on.
    Categories(Vec<String>),
}

/// Linear and starting from zero, unless told otherwise.
#[derive(Debug, Clone)]
pub struct Axis {
    pub(super) title: String,
    pub(super) quantity: Quantity,
    pub(super) log: bool,
    pub(super) from_zero: bool,
    pub(super) ticks: Vec<f64>,
    format: fn(f64) -> String,
}

impl Axis {
    /// An axis whose values read as `format` writes them.
    pub fn new(title: impl ToString, format: fn(f64) -> String) -> Self {
        let quantity = Quantity::Decimal(1.0);
        Self { title: title.to_string(), quantity, log: false, from_zero: true, ticks: Vec::new(), format }
    }

    pub fn number(title: impl ToString) -> Self {
        Self::new(title, |value| {
            if value.fract() == 0.0 && value.abs() < 1e15 {
                format::fixed(value, 0)
            } else {
                format::number(value)
            }
        })
    }

    /// Takes fractions.
    pub fn percent(title: impl ToString) -> Self {
        Self::new(title, format::percent)
    }

    pub fn seconds(title: impl ToString) -> Self {
        Self { quantity: Quantity::Seconds, ..Self::new(title, format::duration) }
    }

    pub fn bytes(title: impl ToString) -> Self {
        Self { quantity: Quantity::Bytes, ..Self::new(title, format::bytes) }
    }

    /// Takes bytes, and shows them in GiB.
    pub fn gib(title: impl ToString) -> Self {
        Self { quantity: Quantity::Decimal(GIB), ..Self::new(title, format::gib) }
    }

    /// Names in order, such as releases. A point's coordinate is the index of its name.
    pub fn categories(title: impl ToString, names: impl IntoIterator<Item = impl ToString>) -> Self {
        let names = names.into_iter().map(|name| name.to_string()).collect();
        Self { quantity: Quantity::Categories(names), ..Self::number(title) }
    }

    /// Values of zero or less are then left out.
    #[must_use]
    pub fn log(self) -> Self {
        Self { log: true, from_zero: false, ..self }
    }

    /// Spans the data alone, without reaching down to zero.
    #[must_use]
    pub fn fitted(self) -> Self {
        Self { from_zero: false, ..self }
    }

    /// Marks these values, such as GPU counts, in place of round ones.
    #[must_use]
    pub fn ticks(self, ticks: impl IntoIterator<Item = f64>) -> Self {
        Self { ticks: ticks.into_iter().collect(), ..self }
    }

    /// Whether `value` has a place on the axis. The bound keeps spans and margins finite.
    pub(super) fn holds(&self, value: f64) -> bool {
        value.abs() < 1e100 && (!self.log || value > 1e-100)
    }

    pub(super) fn show(&self, value: f64) -> String {
        match &self.quantity {
            Quantity::Categories(names) => names.get(value.round() as usize).cloned().unwrap_or_default(),
            _ => (self.format)(value),
        }
    }

    /// A line of a tip: `step time: 13.7 s`.
    pub(super) fn describe(&self, value: f64) -> String {
        if self.title.is_empty() { self.show(value) } else { format!("{}: {}", self.title, self.show(value)) }
    }

    /// As [`Self::show`], less the zeros that end a round figure: `20 s` for `20.0 s`.
    pub(super) fn tick_label(&self, value: f64) -> String {
        let text = self.show(value);
        match text.split_once('.') {
            _ if matches!(self.quantity, Quantity::Categories(_)) => super::shape::shortened(&text, 16),
            Some((whole, rest)) => {
                let (decimals, unit) =
                    rest.split_at(rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len()));
                let decimals = decimals.trim_end_matches('0');
                format!("{whole}{}{decimals}{unit}", if decimals.is_empty() { "" } else { "." })
            }
            None => text,
        }
    }
}
