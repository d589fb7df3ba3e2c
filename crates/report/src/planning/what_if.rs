//! What more of each resource buys, and sweeps.

use flopcast_sim::planning::what_if::{Gain, MORE, Resource, Sweep, WhatIf};

use super::search::gib;
use crate::html::{Axis, Bars, Page};
use crate::text::{Table, Tone, blocks, format, heading, note};

const GAINS_NOTE: &str = "Each gain is modelled, with all else as it is. Under the same power cap, more matrix \
                          units run at a lower clock.";

/// Empty when nothing was asked.
pub fn text(what_if: &WhatIf) -> String {
    let mut parts = Vec::new();
    if !what_if.resources.is_empty() {
        parts.extend([
            heading(&gains_title()),
            gains_table(&what_if.resources).to_string(),
            note(GAINS_NOTE),
        ]);
    }
    for sweep in &what_if.sweeps {
        parts.extend([heading(&sweep_title(sweep)), sweep_table(sweep).to_string()]);
    }
    blocks(parts)
}

pub(crate) fn add_sections(page: &mut Page, what_if: &WhatIf) {
    if !what_if.resources.is_empty() {
        let mut bars = Bars::stacked(Axis::percent(""), ["gain"]);
        what_if.resources.iter().for_each(|gain| {
            bars.row(resource_name(gain.resource), [gain.gain.max(0.0)]);
        });
        page.section(gains_title()).chart("Gain in throughput", bars);
        page.table(&gains_table(&what_if.resources)).note(GAINS_NOTE);
    }
    for sweep in &what_if.sweeps {
        let mut bars = Bars::stacked(Axis::number(""), ["fits", "does not fit"]);
        for point in &sweep.points {
            let rate = point.tokens_per_s_per_gpu;
            bars.row(&point.value, if point.fits { [rate, 0.0] } else { [0.0, rate] });
        }
        page.section(sweep_title(sweep)).chart("Tokens/s per GPU", bars).table(&sweep_table(sweep));
    }
}

fn gains_title() -> String {
    format!("What {:.0}% more of each resource buys", 100.0 * MORE)
}

fn sweep_title(sweep: &Sweep) -> String {
    format!("Sweep of {}", sweep.key)
}

fn resource_name(resource: Resource) -> &'static str {
    match resource {
        Resource::Compute => "matrix FLOP/s",
        Resource::MemoryBandwidth => "memory bandwidth",
        Resource::MemoryCapacity => "memory capacity",
        Resource::ScaleUpLinks => "scale-up links",
        Resource::Network => "network",
    }
}

fn gains_table(gains: &[Gain]) -> Table {
    let changes_layout = gains.iter().any(|gain| gain.layout.is_some());
    let mut table = Table::new()
        .text(["resource"])
        .figures(["step", "throughput"])
        .text(changes_layout.then_some("with"));
    for gain in gains {
        let name = resource_name(gain.resource).to_owned();
        let cells = [name, format::duration(gain.step_time_s), format::change(gain.gain)];
        table.row(cells.into_iter().chain(gain.layout.as_ref().map(ToString::to_string)));
    }
    table
}

fn sweep_table(sweep: &Sweep) -> Table {
    let has_profile = sweep.points.iter().any(|point| point.measured_share > 0.0);
    let mut table = Table::new()
        .text(["value"])
        .figures(["step", "tokens/s/GPU", "change", "MFU", "memory"])
        .text(["fits", "layout"])
        .figures(has_profile.then_some("from a profile"));
    for point in &sweep.points {
        let cells = [
            point.value.clone(),
            format::duration(point.step_time_s),
            format::number(point.tokens_per_s_per_gpu),
            format::change(point.gain),
            format::percent(point.mfu),
            gib(point.peak_reserved_gib),
            if point.fits { "yes" } else { "no" }.to_owned(),
            point.layout.to_string(),
        ];
        let measured = has_profile.then(|| format::percent(point.measured_share));
        table.toned_row(if point.fits { Tone::Plain } else { Tone::Bad }, cells.into_iter().chain(measured));
    }
    table
}
