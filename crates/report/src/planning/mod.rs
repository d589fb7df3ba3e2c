//! Reports on searches, scaling curves, studies and what-ifs.

pub mod html;
pub mod scale;
pub mod search;
pub mod study;
pub mod what_if;

use crate::text::format;

fn origin(measured_share: f64) -> String {
    if measured_share > 0.0 {
        format!(
            "Up to {} of kernel time rests on a profile; the rest is modelled.",
            format::percent(measured_share)
        )
    } else {
        "All kernel times are modelled.".to_owned()
    }
}
