//! What more of each resource buys, and sweeps.

use flopcast_sim::planning::what_if::{Gain, MORE, Resource, Sweep, WhatIf};

use super::search::gib;
use crate::text::{Table, Tone, blocks, format, heading};

/// Empty when nothing was asked.
pub fn text(what_if: &WhatIf) -> String {
    blocks(tables(what_if).into_iter().flat_map(|(title, table)| [heading(&title), table.to_string()]))
}

/// Each table with its title.
pub fn tables(what_if: &WhatIf) -> Vec<(String, Table)> {
    let title = format!("What {:.0}% more of each resource buys", 100.0 * MORE);
    let resources = (!what_if.resources.is_empty()).then(|| (title, resources_table(&what_if.resources)));
    let sweeps = what_if.sweeps.iter().map(|sweep| (format!("Sweep of {}", sweep.key), sweep_table(sweep)));
    resources.into_iter().chain(sweeps).collect()
}

fn resources_table(gains: &[Gain]) -> Table {
    let mut table = Table::new().text(["resource"]).figures(["step", "throughput"]).text([""]);
    for gain in gains {
        let name = match gain.resource {
            Resource::Compute => "matrix FLOP/s",
            Resource::MemoryBandwidth => "memory bandwidth",
            Resource::MemoryCapacity => "memory capacity",
            Resource::ScaleUpLinks => "scale-up links",
            Resource::Network => "network",
        };
        let how = gain.layout.as_ref().map(|layout| format!("with {layout}")).unwrap_or_default();
        table.row([name.to_owned(), format::duration(gain.step_time_s), format::change(gain.gain), how]);
    }
    table
}

fn sweep_table(sweep: &Sweep) -> Table {
    let mut table = Table::new()
        .text(["value"])
        .figures(["step", "tokens/s/GPU", "change", "MFU", "memory"])
        .text(["fits", "layout"]);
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
        table.toned_row(if point.fits { Tone::Plain } else { Tone::Bad }, cells);
    }
    table
}
