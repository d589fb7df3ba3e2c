//! One job across GPU generations.

use flopcast_sim::serving::wall::{Generation, MemoryWall};

use super::tables;
use crate::html::{Axis, Bars, Page, terms};
use crate::text::format::{self, counted, duration, number, percent, ratio};
use crate::text::{Table, Tone, blocks, note, paragraph, warnings};

pub fn to_text(wall: &MemoryWall) -> String {
    blocks([
        note(&describe(wall)),
        paragraph(&summary(wall)),
        table(wall).to_string(),
        note(&basis(wall)),
        warnings(&wall.warnings),
    ])
}

pub fn to_html(wall: &MemoryWall) -> String {
    let mut page = Page::new("The memory wall");
    page.subtitle(describe(wall)).verdict(Tone::Plain, summary(wall));
    page.section("Compute outgrows memory").warnings(&wall.warnings);
    let ridge = by_year(wall, Axis::number("FLOP/byte"), |each| each.roofline.ridge_flops_per_byte);
    page.chart("The ridge point: FLOPs that each byte must feed to keep the GPU busy", ridge);
    page.chart(
        "The share of the peak that decoding uses",
        by_year(wall, Axis::percent("MFU"), |each| each.decode_mfu),
    );
    page.section("Each generation").table(&table(wall)).note(basis(wall));
    page.terms(&[terms::SERVING, terms::UTILISATION]).to_html()
}

fn summary(wall: &MemoryWall) -> String {
    let [first, .., last] = &wall.generations[..] else { return String::new() };
    format!(
        "From {} to {} the ridge point goes from {} to {} FLOP/byte, and decoding from {} to {} of the peak.",
        first.year,
        last.year,
        number(first.roofline.ridge_flops_per_byte),
        number(last.roofline.ridge_flops_per_byte),
        percent(first.decode_mfu),
        percent(last.decode_mfu),
    )
}

fn by_year(wall: &MemoryWall, axis: Axis, value: fn(&Generation) -> f64) -> Bars {
    let mut bars = Bars::stacked(axis, ["shipped", "carried forward"]);
    for each in &wall.generations {
        let values = if each.extrapolated { [0.0, value(each)] } else { [value(each), 0.0] };
        bars.row(format!("{}, {}", each.year, each.system), values);
    }
    bars
}

fn table(wall: &MemoryWall) -> Table {
    let columns = ["year", "peak", "memory", "ridge", "first token", "per token", "decode MFU"];
    let mut table = Table::new().text(["system"]).figures(columns).text(["decode bound"]);
    for each in &wall.generations {
        let cells = [
            each.system.clone(),
            each.year.to_string(),
            format::flop_rate(each.roofline.peak_flops_per_s),
            format::bandwidth(each.roofline.memory_bytes_per_s),
            number(each.roofline.ridge_flops_per_byte),
            duration(each.ttft_s),
            duration(each.tpot_s),
            percent(each.decode_mfu),
            format!("{}{}", each.decode_bound, if each.fits { "" } else { "; does not fit" }),
        ];
        table.toned_row(if each.extrapolated { Tone::Faint } else { Tone::Plain }, cells);
    }
    table
}

fn describe(wall: &MemoryWall) -> String {
    let job = &wall.job;
    format!("{} on {}: {}", tables::model_name(job), counted(job.cluster.gpus, "GPU"), tables::workload(job))
}

fn basis(wall: &MemoryWall) -> String {
    let growth = wall.growth_in_two_years;
    let [flops, bandwidth, links, capacity] =
        [growth.flops, growth.memory_bandwidth, growth.link_bandwidth, growth.memory_capacity].map(ratio);
    format!(
        "All times are modelled. Every two years after the last preset, compute grows {flops}, memory bandwidth \
         {bandwidth}, links {links} and capacity {capacity}."
    )
}
