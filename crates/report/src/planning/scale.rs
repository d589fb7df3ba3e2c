//! The answer of `scale`.

use flopcast_sim::planning::{ScalePoint, ScaleResult};

use super::search::gib;
use crate::text::{Table, Tone, blocks, format, heading, note, verdict, warnings};

pub fn text(result: &ScaleResult) -> String {
    let (tone, sentence) = summary(result);
    let mut parts = vec![verdict(tone, &sentence), speed_table(result).to_string()];
    parts.extend([heading("Utilisation"), utilisation_table(result).to_string()]);
    let run = run_table(result);
    if !run.is_empty() {
        parts.extend([heading("Time and cost"), run.to_string()]);
    }
    parts.extend([note(&method(result)), warnings(&result.warnings)]);
    blocks(parts)
}

pub fn summary(result: &ScaleResult) -> (Tone, String) {
    let describe = |curve: &[ScalePoint]| {
        let (first, last) = (&curve[0], &curve[curve.len() - 1]);
        format!(
            "{} from {} to {} × {}",
            format::percent(last.scaling_efficiency),
            format::count(first.gpus),
            format::count(last.gpus),
            last.system
        )
    };
    let curves: Vec<String> = result.curves().map(describe).collect();
    let sentence =
        format!("The {} scaling efficiency of {} is {}.", result.scaling, result.model, curves.join("; "));
    match result.points.iter().filter(|point| !point.fits).count() {
        0 => (Tone::Good, sentence),
        misfits => {
            (Tone::Warning, format!("{sentence} Memory runs out at {}.", format::counted(misfits, "point")))
        }
    }
}

pub fn method(result: &ScaleResult) -> String {
    let layouts = if result.searched { "searched anew at each size" } else { "the same at each size" };
    let measured = result.points.iter().map(|point| point.measured_share).fold(0.0, f64::max);
    format!("The layout is {layouts}. {}", super::origin(measured))
}

pub fn speed_table(result: &ScaleResult) -> Table {
    let converges = result.points.iter().any(|point| point.convergence_scaling_efficiency.is_some());
    let columns = start(result)
        .figures(["batch", "step", "tokens/s/GPU", "efficiency"])
        .figures(converges.then_some("with convergence"))
        .text(["limited by"]);
    fill(columns, result, |point| {
        let mut cells = vec![
            format::count(point.global_batch_size),
            format::duration(point.step_time_s),
            format::number(point.tokens_per_s_per_gpu),
            format::percent(point.scaling_efficiency),
        ];
        cells.extend(point.convergence_scaling_efficiency.map(format::percent));
        cells.push(format!("{} ({})", point.limit, format::percent(point.limit_share)));
        cells
    })
}

pub fn utilisation_table(result: &ScaleResult) -> Table {
    fill(start(result).figures(["MFU", "HFU", "EMFU", "MBU", "memory"]).text(["layout"]), result, |point| {
        let shares = [point.mfu, point.hfu, point.emfu, point.mbu].map(format::percent);
        shares.into_iter().chain([gib(point.peak_reserved_gib), point.layout.to_string()]).collect()
    })
}

/// Empty without a token budget or a price.
pub fn run_table(result: &ScaleResult) -> Table {
    let budgeted = result.points.iter().any(|point| point.run.is_some());
    let priced = result.points.iter().any(|point| point.tokens_per_usd.is_some());
    if !budgeted && !priced {
        return Table::new();
    }
    let columns = start(result)
        .figures(
            ["tokens", "days", "GPU-hours", "energy", "goodput", "checkpoint every"]
                .iter()
                .filter(|_| budgeted),
        )
        .figures((budgeted && priced).then_some("cost"))
        .figures(["tokens/$", "perf/$"].iter().filter(|_| priced));
    fill(columns, result, |point| {
        let mut cells = Vec::new();
        if let Some(run) = point.run {
            cells.extend([
                format::compact(run.tokens),
                format::number(run.days),
                format::compact(run.gpu_hours),
                format::si(run.energy_mwh * 1e6, "Wh"),
                format::percent(run.goodput),
                format::optional(run.checkpoint_interval_s, format::duration),
            ]);
            cells.extend(priced.then(|| format::optional(run.cost_usd, format::usd)));
        }
        if priced {
            cells.push(format::optional(point.tokens_per_usd, format::compact));
            cells.push(format::optional(point.performance_per_dollar, format::ratio));
        }
        cells
    })
}

fn compares_systems(result: &ScaleResult) -> bool {
    result.curves().count() > 1
}

/// The columns that say which point a row is.
fn start(result: &ScaleResult) -> Table {
    Table::new().text(compares_systems(result).then_some("system")).figures(["GPUs"])
}

fn fill(mut table: Table, result: &ScaleResult, cells: impl Fn(&ScalePoint) -> Vec<String>) -> Table {
    let named = compares_systems(result);
    for point in &result.points {
        let place = named.then(|| point.system.clone()).into_iter().chain([format::count(point.gpus)]);
        table.toned_row(if point.fits { Tone::Plain } else { Tone::Bad }, place.chain(cells(point)));
    }
    table
}
