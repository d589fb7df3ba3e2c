//! Self-contained HTML pages and their charts.
//!
//! All markup is in `templates/`, which escapes every string that it is given. A page asks for
//! nothing from the network, and stays small however much it is handed: charts thin their marks and
//! tables cut their rows, each saying so.

mod chart;
mod page;

pub use chart::{Axis, Bars, Chart, Colour, Plot, Point, Series, Span, Timeline};
pub use page::{Card, Page};

/// Templates write to a string and call nothing that fails.
fn render(template: &impl askama::Template) -> String {
    template.render().expect("a template cannot fail")
}
