//! The answer of `study`.

use flopcast_sim::planning::ScalePoint;
use flopcast_sim::planning::study::{Comparison, Figure, StudyResult};

use super::search::gib;
use crate::text::{Table, blocks, format, heading, note, warnings};

pub fn text(result: &StudyResult) -> String {
    let mut parts = vec![heading(&result.title)];
    let tables = [
        ("", comparisons_table(result)),
        ("Under other assumptions", alternatives_table(result)),
        ("Projected points", points_table(result)),
    ];
    for (title, table) in tables.into_iter().filter(|(_, table)| !table.is_empty()) {
        parts.extend((!title.is_empty()).then(|| heading(title)));
        parts.push(table.to_string());
    }
    let points = result.curves.iter().flat_map(|curve| &curve.points);
    let origin = super::origin(points.map(|point| point.measured_share).fold(0.0, f64::max));
    parts.extend(result.notes.iter().chain([&origin]).map(|text| note(text)));
    parts.push(warnings(&result.warnings));
    blocks(parts)
}

fn comparisons_table(result: &StudyResult) -> Table {
    let mut table = Table::new().text(["curve"]).figures(["GPUs"]).text(["figure"]).figures([
        "published",
        "projected",
        "off by",
    ]);
    for row in &result.comparisons {
        let [published, projected] = [row.published, row.projected].map(|value| show(row.figure, value));
        table.row([
            row.curve.clone(),
            format::count(row.gpus),
            label(row),
            published,
            projected,
            gap(row, row.projected),
        ]);
    }
    table
}

fn alternatives_table(result: &StudyResult) -> Table {
    let mut table = Table::new().text(["curve", "figure", "assumption"]).figures(["projected", "off by"]);
    for row in &result.comparisons {
        for other in &row.alternatives {
            let projected = show(row.figure, other.projected);
            table.row([
                row.curve.clone(),
                label(row),
                other.name.clone(),
                projected,
                gap(row, other.projected),
            ]);
        }
    }
    table
}

fn points_table(result: &StudyResult) -> Table {
    let mut table = Table::new()
        .text(["curve"])
        .figures(["GPUs", "batch", "step", "memory"])
        .text(["limited by", "layout"]);
    let cells = |name: &str, point: &ScalePoint| {
        [
            name.to_owned(),
            format::count(point.gpus),
            format::count(point.global_batch_size),
            format::duration(point.step_time_s),
            gib(point.peak_reserved_gib),
            point.limit.clone(),
            point.layout.to_string(),
        ]
    };
    for curve in &result.curves {
        curve.points.iter().for_each(|point| table.row(cells(&curve.name, point)));
    }
    table
}

fn label(row: &Comparison) -> String {
    match (row.figure, &row.against) {
        (_, Some(base)) => format!("perf/$ over {} at {}", base.curve, format::count(base.gpus)),
        (Figure::PerformancePerDollar, _) => "perf/$".to_owned(),
        (Figure::StepTime, _) => "step time".to_owned(),
        (Figure::TokensPerGpu, _) => "tokens/s/GPU".to_owned(),
        (Figure::ScalingEfficiency, _) => "throughput scaling".to_owned(),
        (Figure::ConvergenceEfficiency, _) => "convergence scaling".to_owned(),
        (figure, _) => figure.as_str().to_uppercase(),
    }
}

fn show(figure: Figure, value: f64) -> String {
    match figure {
        Figure::StepTime => format::duration(value),
        Figure::TokensPerGpu => format::number(value),
        Figure::PerformancePerDollar => format::ratio(value),
        _ => format::percent(value),
    }
}

/// Shares differ by points, and other figures by percent.
fn gap(row: &Comparison, projected: f64) -> String {
    match row.figure {
        Figure::StepTime | Figure::TokensPerGpu | Figure::PerformancePerDollar => {
            format::change(projected / row.published - 1.0)
        }
        _ => format::change(projected - row.published).replace('%', " points"),
    }
}
