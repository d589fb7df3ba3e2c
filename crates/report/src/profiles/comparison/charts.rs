//! The plot of a comparison.

use flopcast_core::units::MICROSECOND;

use super::{ComparisonReport, Row};
use crate::html::{Axis, Chart, Colour, Plot, Point, Series};
use crate::text::format;

impl ComparisonReport<'_> {
    pub(super) fn charts(&self) -> Vec<(String, Chart)> {
        let point = |row: &Row| {
            Point::new(row.base_time_us * MICROSECOND, row.ratio).tip(format!(
                "{}\n{}",
                row.kernel,
                row.summary()
            ))
        };
        let groups = [
            ("unchanged", &self.unchanged, Colour::Grey),
            ("too noisy to tell", &self.noisy, Colour::Orange),
            ("faster", &self.improvements, Colour::Green),
            ("slower", &self.regressions, Colour::Red),
        ];
        let axes =
            Plot::new(Axis::seconds("base time").log(), Axis::new("new over base", format::ratio).log());
        let plot = (groups.into_iter().filter(|(_, rows, _)| !rows.is_empty()))
            .fold(axes, |plot, (name, rows, colour)| {
                plot.with(Series::scatter(name, rows.iter().map(point)).colour(colour))
            })
            .level("threshold", 1.0 + self.threshold);
        vec![("Each kernel's change against its time; higher is slower".into(), plot.into())]
    }
}
