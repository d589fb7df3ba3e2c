//! The page of `infer --html`.

use flopcast_core::units::GIB;
use flopcast_sim::serving::{CurvePoint, Limit, PhaseProjection, ServingProjection};

use super::{pim, tables};
use crate::html::{Axis, Bars, Card, Page, Plot, Point, Series, terms};
use crate::text::format::{self, count, duration, number, percent};

pub fn to_html(projection: &ServingProjection) -> String {
    let (tone, sentence) = tables::verdict(projection);
    let mut page = Page::new(format!("Serving {}", tables::model_name(&projection.job)));
    page.subtitle(tables::describe(&projection.job)).verdict(tone, sentence);
    page.point_to_warnings(projection.warnings.len());
    page.card(Card::new("Time to first token", duration(projection.ttft_s)).detail("for the whole batch"))
        .card(
            Card::new("Time per output token", duration(projection.tpot_s))
                .detail(format!("MBU {}", percent(projection.mbu))),
        )
        .card(
            Card::new("Output tokens/s", number(projection.tokens_per_s))
                .detail(format!("MFU {}", percent(projection.mfu))),
        )
        .card(Card::new("Largest batch", count(projection.max_batch_size)).detail("that fits").tone(tone));

    page.section("Latency and throughput")
        .chart("Throughput against the time for each token, by batch", curve(projection))
        .table(&tables::curve(projection));
    page.section("What limits each phase").chart("Each phase's time, by its limit", limits(projection));
    page.table(&tables::phases(projection));
    page.section("The memory wall")
        .paragraph("An operator left of the ridge waits for memory, however fast the matrix units are.")
        .chart("Operators with matrix products, on the roofline of one GPU", roofline(projection));
    if projection.pim.is_some() {
        page.note("Work done inside the memory never crosses its pins, so it can lie above the roof.");
    }
    page.section("Memory of the fullest GPU").chart("What each tier holds", memory(projection));
    page.table(&tables::memory(projection));
    if let Some(simulated) = &projection.pim {
        pim::add_timelines(&mut page, simulated);
    }
    page.section("Energy for each output token")
        .note("Unvalidated: no measurement has been set against this model.");
    page.table(&tables::energy(projection));
    page.section("How far to trust it").paragraph(tables::basis(projection)).warnings(&projection.warnings);
    for (title, phase) in
        [("Operators of prefill", &projection.prefill), ("Operators of a decode step", &projection.decode)]
    {
        page.folded_section(title).table(&tables::operators(phase, usize::MAX));
    }
    page.folded_section("The job").code(&toml::to_string(&projection.job).unwrap_or_default());
    page.terms(&[terms::SERVING, terms::UTILISATION]).to_html()
}

fn curve(projection: &ServingProjection) -> Plot {
    let own = projection.job.serving.as_ref().and_then(|serving| serving.batch_size);
    let point = |point: &CurvePoint| {
        let tip = format!("batch {}\nfirst token {}", count(point.batch_size), duration(point.ttft_s));
        let mark = Point::new(point.tpot_s, point.tokens_per_s).tip(tip);
        if Some(point.batch_size) == own { mark.label("this job").size(1.5) } else { mark }
    };
    let those = |fits| projection.curve.iter().filter(move |point| point.fits == fits).map(point);
    Plot::new(Axis::seconds("time per output token").log(), Axis::number("output tokens/s"))
        .with(Series::line("batches that fit", those(true)))
        .with(Series::scatter("does not fit", those(false)))
}

fn limits(projection: &ServingProjection) -> Bars {
    let mut bars = Bars::stacked(Axis::percent(""), Limit::ALL.iter().map(|&limit| tables::limit(limit)));
    for (name, phase) in [("prefill", &projection.prefill), ("decode", &projection.decode)] {
        bars.row(name, phase.breakdown_s.parts().map(|(_, time_s)| time_s / phase.time_s));
    }
    bars
}

fn roofline(projection: &ServingProjection) -> Plot {
    let series = |name, phase: &PhaseProjection| {
        let points =
            phase.operators.iter().filter(|operator| operator.flops_per_s > 0.0).filter_map(|operator| {
                let tip =
                    format!("{}\n{} of the phase", operator.name, percent(operator.time_s / phase.time_s));
                Some(
                    Point::new(operator.flops_per_byte?, operator.flops_per_s)
                        .origin(operator.origin)
                        .tip(tip),
                )
            });
        Series::scatter(name, points)
    };
    let peaks = projection.roofline;
    Plot::new(Axis::number("FLOP/byte").log(), Axis::new("achieved", format::flop_rate).log())
        .with(series("prefill", &projection.prefill))
        .with(series("decode", &projection.decode))
        .roofline("roofline", peaks.peak_flops_per_s, peaks.memory_bytes_per_s)
}

fn memory(projection: &ServingProjection) -> Bars {
    let memory = &projection.memory;
    let parts = ["weights", "KV cache", "activations"];
    let mut bars = Bars::stacked(Axis::gib(""), parts).limit("usable on the GPU", memory.usable_gib * GIB);
    for (index, tier) in memory.tiers.iter().enumerate() {
        let activations = if index == 0 { memory.activations_gib } else { 0.0 };
        bars.row(&tier.name, [tier.weights_gib, tier.kv_cache_gib, activations].map(|gib| gib * GIB));
    }
    bars
}
