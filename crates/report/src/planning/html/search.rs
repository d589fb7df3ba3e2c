//! The page of `search`: the best layouts, and the trade between time and memory.

use flopcast_core::units::GIB;
use flopcast_sim::planning::{FoundLayout, LayoutSummary, SearchResult};

use crate::html::{Axis, Bars, Card, Colour, Page, Plot, Point, Series};
use crate::planning::search::{advice, gib, layouts_table, method, summary, trade_off_table};
use crate::text::{Tone, format};

/// `launch` is the best layout's launch settings, with their heading.
pub fn search_page(result: &SearchResult, launch: Option<(&str, &str)>) -> String {
    let mut page =
        Page::new(format!("{} on {} × {}", result.model, format::count(result.gpus), result.system));
    let (tone, sentence) = summary(result);
    page.subtitle("The search for the fastest layout that fits").verdict(tone, sentence);
    if let Some(best) = result.layouts.first() {
        add_cards(&mut page, result, best);
    }
    page.section("Warnings").warnings(&result.warnings);
    if let Some(closest) = &result.closest {
        let mut bars = Bars::stacked(Axis::gib(""), ["reserved"]).limit("usable", usable_bytes(result));
        bars.coloured_row(Colour::Red, &closest.found.layout, closest.found.peak_reserved_gib * GIB);
        page.section("What comes closest")
            .paragraph(advice(closest))
            .chart("Peak memory of the fullest GPU", bars);
    } else {
        page.section("Time against memory")
            .chart("Lower is faster, and further left is safer", trade_off(result));
        page.table(&trade_off_table(result)).section("The fastest layouts").table(&layouts_table(result));
    }
    if let Some((title, settings)) = launch {
        page.section(title).code(settings);
    }
    page.section("Method").paragraph(method(result)).to_html()
}

fn add_cards(page: &mut Page, result: &SearchResult, best: &FoundLayout) {
    let runner_up =
        result.layouts.get(1).map(|next| format::change(next.step_time_s / best.step_time_s - 1.0));
    let step = Card::new("Step time", format::duration(best.step_time_s));
    page.card(step.detail(runner_up.map(|slower| format!("the next best: {slower}")).unwrap_or_default()))
        .card(Card::new("Throughput", format::number(best.tokens_per_s_per_gpu)).detail("tokens/s per GPU"))
        .card(Card::new("MFU", format::percent(best.mfu)).detail("of peak FLOP/s"))
        .card(
            Card::new("Peak memory", gib(best.peak_reserved_gib))
                .detail(format!("of {}", gib(result.capacity_gib)))
                .tone(Tone::Good),
        )
        .card(Card::new("Evaluated", format::count(result.evaluated)).detail("layouts"));
}

fn usable_bytes(result: &SearchResult) -> f64 {
    result.capacity_gib * (1.0 - result.margin) * GIB
}

fn trade_off(result: &SearchResult) -> Plot {
    let point =
        |layout: &LayoutSummary, gib: f64, step_time_s: f64| Point::new(gib * GIB, step_time_s).tip(layout);
    let found = |found: &FoundLayout| point(&found.layout, found.peak_reserved_gib, found.step_time_s);
    let frontier =
        result.trade_off.iter().map(|trade| point(&trade.layout, trade.peak_reserved_gib, trade.step_time_s));
    let best = result.layouts.first().map(|best| found(best).size(1.6));
    // The leanest layouts can be many times slower, which would flatten the ones worth choosing.
    Plot::new(Axis::gib("peak memory").fitted(), Axis::seconds("step time").log())
        .upright("usable", usable_bytes(result))
        .with(Series::scatter("runners-up", result.layouts.iter().skip(1).map(found)).colour(Colour::Grey))
        .with(Series::line("fastest for its memory", frontier).colour(Colour::Blue))
        .with(Series::scatter("best", best).colour(Colour::Green))
}
