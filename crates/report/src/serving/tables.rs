//! The tables and sentences that the terminal and the page share.

use flopcast_core::units::GIB;
use flopcast_model::Job;
use flopcast_sim::serving::{Limit, PhaseProjection, ServingProjection};

use crate::text::format::{self, count, counted, duration, number, percent};
use crate::text::{Pairs, Table, Tone};

/// One line on a resolved job.
pub fn describe(job: &Job) -> String {
    let (parallel, cluster) = (&job.parallel, &job.cluster);
    let sizes = [("TP", parallel.tp), ("PP", parallel.pp), ("EP", parallel.ep)];
    let split = |(name, size): (&str, Option<u64>)| {
        size.filter(|&size| size > 1).map(|size| format!(", {name} {size}"))
    };
    let layout: String = sizes.into_iter().filter_map(split).collect();
    format!("{} on {} × {}{layout}: {}", model_name(job), count(cluster.gpus), cluster.system, workload(job))
}

pub fn model_name(job: &Job) -> &str {
    if job.model.name.is_empty() { "the model" } else { &job.model.name }
}

pub fn workload(job: &Job) -> String {
    let serving = job.serving.clone().unwrap_or_default();
    format!(
        "{} of {} in and {} out, {} weights, {} KV cache, {}",
        counted(serving.batch_size.unwrap_or(0), "request"),
        counted(serving.input_tokens.unwrap_or(0), "token"),
        format::optional(serving.output_tokens, count),
        format::optional(serving.precision, |dtype| dtype.to_string()),
        format::optional(serving.kv_dtype, |dtype| dtype.to_string()),
        serving.engine.unwrap_or_default(),
    )
}

pub fn verdict(projection: &ServingProjection) -> (Tone, String) {
    let bounds = format!(
        "Prefill is bound by {}, and decode by {}.",
        limit(projection.prefill.bound),
        limit(projection.decode.bound)
    );
    match (projection.fits, projection.max_batch_size) {
        (true, _) => {
            (Tone::Good, format!("The batch fits, and takes {}. {bounds}", duration(projection.latency_s)))
        }
        (false, 0) => {
            let fix = "use more GPUs with tp or pp, 8-bit formats, shorter requests or a memory tier";
            (Tone::Bad, format!("Not even one request fits: {fix}."))
        }
        (false, most) => {
            (Tone::Bad, format!("The batch does not fit; one of {} does. {bounds}", count(most)))
        }
    }
}

pub fn limit(limit: Limit) -> &'static str {
    match limit {
        Limit::Launch => "launch overhead",
        other => other.as_str(),
    }
}

pub fn summary(projection: &ServingProjection) -> Pairs {
    let (all, each) = (number(projection.tokens_per_s), number(projection.tokens_per_s_per_gpu));
    Pairs::new()
        .with("time to first token", duration(projection.ttft_s))
        .with("time per output token", duration(projection.tpot_s))
        .with("latency", duration(projection.latency_s))
        .with("output tokens/s", format!("{all} ({each} a GPU)"))
        .with("MFU", percent(projection.mfu))
        .with("MBU in decode", percent(projection.mbu))
        .with("largest batch", count(projection.max_batch_size))
        .with("ridge point", format!("{} FLOP/byte", number(projection.roofline.ridge_flops_per_byte)))
}

pub fn memory(projection: &ServingProjection) -> Table {
    let memory = &projection.memory;
    let mut table =
        Table::new().text(["tier"]).figures(["weights", "KV cache", "activations", "total", "usable"]);
    for (index, tier) in memory.tiers.iter().enumerate() {
        let (activations, usable) =
            if index == 0 { (memory.activations_gib, memory.usable_gib) } else { (0.0, tier.capacity_gib) };
        let total = tier.weights_gib + tier.kv_cache_gib + activations;
        let sizes = [tier.weights_gib, tier.kv_cache_gib, activations, total, usable]
            .map(|gib| format::gib(gib * GIB));
        table.row([tier.name.clone()].into_iter().chain(sizes));
    }
    table
}

pub fn phases(projection: &ServingProjection) -> Table {
    let mut table =
        Table::new().text(["phase"]).figures(["time"]).figures(Limit::WORDS).figures(["MFU", "MBU"]);
    for (name, phase) in [("prefill", &projection.prefill), ("decode step", &projection.decode)] {
        let shares = phase.breakdown_s.parts().map(|(_, time_s)| time_s / phase.time_s);
        let shares = shares.into_iter().chain([phase.mfu, phase.mbu]).map(percent);
        table.row([name.to_owned(), duration(phase.time_s)].into_iter().chain(shares));
    }
    table
}

/// The `most` slowest operators, and the host.
pub fn operators(phase: &PhaseProjection, most: usize) -> Table {
    let mut table = Table::new()
        .text(["operator"])
        .figures(["time", "share", "FLOP/byte", "ridge"])
        .text(["bound", "origin"]);
    let mut operators: Vec<_> = phase.operators.iter().collect();
    operators.sort_by(|a, b| b.time_s.total_cmp(&a.time_s));
    let timed = |name: &str, time_s: f64| [name.to_owned(), duration(time_s), percent(time_s / phase.time_s)];
    for operator in operators.iter().take(most) {
        let intensity = operator.flops_per_byte.filter(|&intensity| intensity > 0.0);
        let roofline = [intensity, intensity.and(Some(operator.ridge_flops_per_byte))]
            .map(|value| format::optional(value, number));
        let known = [operator.bound.to_string(), operator.origin.to_string()];
        table.row(timed(&operator.name, operator.time_s).into_iter().chain(roofline).chain(known));
    }
    if let Some(rest) = operators.get(most..).filter(|rest| !rest.is_empty()) {
        let time_s = rest.iter().map(|operator| operator.time_s).sum();
        table.toned_row(Tone::Faint, timed(&format!("{} more", rest.len()), time_s));
    }
    if phase.host_s > 0.0 {
        let known = [format::MISSING, format::MISSING, "launch", "modelled"].map(str::to_owned);
        table.row(timed("engine, on the host", phase.host_s).into_iter().chain(known));
    }
    table
}

pub fn curve(projection: &ServingProjection) -> Table {
    let own = projection.job.serving.as_ref().and_then(|serving| serving.batch_size);
    let mut table = Table::new()
        .figures(["batch", "first token", "per token", "latency", "tokens/s"])
        .text(["decode bound", ""]);
    for point in &projection.curve {
        let is_own = Some(point.batch_size) == own;
        let remark = match (is_own, point.fits) {
            (_, false) => "does not fit",
            (true, _) => "this job",
            _ if point.batch_size == projection.max_batch_size => "largest",
            _ => "",
        };
        let [ttft, tpot, latency] = [point.ttft_s, point.tpot_s, point.latency_s].map(duration);
        let cells = [
            count(point.batch_size),
            ttft,
            tpot,
            latency,
            number(point.tokens_per_s),
            point.decode_bound.to_string(),
            remark.to_owned(),
        ];
        table.toned_row(if is_own { Tone::Strong } else { Tone::Plain }, cells);
    }
    table
}

pub fn energy(projection: &ServingProjection) -> Table {
    let energy = &projection.energy;
    let mut table = Table::new().text(["part"]).figures(["energy", "share"]);
    for (name, part) in energy.per_token_breakdown_j.named().into_iter().filter(|&(_, part)| part > 0.0) {
        table.row([name.to_owned(), joules(part), percent(part / energy.per_token_j)]);
    }
    let total = format!("total, at {} W a GPU", number(energy.mean_power_per_gpu_w));
    table.toned_row(Tone::Strong, [total, joules(energy.per_token_j)]);
    table
}

pub fn joules(value: f64) -> String {
    if value < 1.0 { format!("{} mJ", number(value * 1e3)) } else { format::si(value, "J") }
}

pub fn basis(projection: &ServingProjection) -> String {
    if projection.measured_share > 0.0 {
        return format!(
            "{} of kernel time rests on a profile; all else is modelled.",
            percent(projection.measured_share)
        );
    }
    "All figures are modelled. Measure this job's kernels with flopcast bench, and pass --profile.".to_owned()
}
