//! The memory verdict and tree for the terminal.

use flopcast_core::units::GIB;
use flopcast_model::Plan;
use flopcast_sim::training::{MemoryNode, MemoryReport, RankReport};

use super::summary;
use crate::text::{Pairs, Table, Tone, blocks, format, heading, note, paragraph, verdict};

/// `depth` is the levels shown under each rank: blocks, modules, operators.
pub fn text(plan: &Plan, memory: &MemoryReport, depth: usize) -> String {
    let job = plan.job();
    let about = Pairs::new()
        .with("parameters", format::count(plan.model.parameters().total))
        .with("layout", summary::layout(&job, plan.layout.dp));
    blocks([
        heading(&summary::title(&job, &plan.system.name)),
        fit_verdict(memory),
        about.to_string(),
        ranks(memory).to_string(),
        tree(memory, depth).to_string(),
        note(
            "Modelled, in GiB on one GPU at its peak. Parameters are counted before data-parallel sharding. \
              Buffers are rebuilt activations, gradients in flight, gathered weights and workspaces. \
              What is spare could still be allocated: it allows for the runtime, and counts most of the allocator's cache as free.",
        ),
        remedies(memory),
    ])
}

/// Whether the job fits and by how much.
pub(super) fn fit_sentence(memory: &MemoryReport) -> (Tone, String) {
    let gib = |gib: f64| format::gib(gib.abs() * GIB);
    let (tone, opening) = match (memory.fits, memory.close) {
        (true, false) => (Tone::Good, format!("Fits, with {} to spare", gib(memory.margin_gib))),
        (true, true) => {
            (Tone::Warning, format!("Fits, but it is close, with {} to spare", gib(memory.margin_gib)))
        }
        (false, true) => {
            (Tone::Warning, format!("Does not fit, but it is close, by {}", gib(memory.margin_gib)))
        }
        (false, false) => (Tone::Bad, format!("Does not fit, by {}", gib(memory.margin_gib))),
    };
    let rank = if memory.ranks.len() > 1 {
        format!(" on pipeline rank {}", memory.worst_rank().pp_rank)
    } else {
        String::new()
    };
    let [allocated, reserved, capacity] =
        [memory.peak_allocated_gib, memory.peak_reserved_gib, memory.capacity_gib].map(gib);
    (tone, format!("{opening}: {allocated} allocated and {reserved} reserved of {capacity}{rank}."))
}

pub(super) fn fit_verdict(memory: &MemoryReport) -> String {
    let (tone, sentence) = fit_sentence(memory);
    verdict(tone, &sentence)
}

fn figures<const N: usize>(gib: [f64; N]) -> [String; N] {
    gib.map(|gib| format::fixed(gib, 2))
}

pub(super) fn ranks(memory: &MemoryReport) -> Table {
    let headers =
        ["layers", "weights", "gradients", "optimizer", "activations", "buffers", "allocated", "reserved"];
    let mut table = Table::new().text(["rank"]).figures(headers);
    for rank in &memory.ranks {
        let parts = figures([
            rank.weights_gib,
            rank.gradients_gib,
            rank.optimizer_gib,
            rank.activations_gib,
            rank.buffers_gib,
            rank.peak_allocated_gib,
            rank.peak_reserved_gib,
        ]);
        let tone = if rank.peak_reserved_gib > memory.capacity_gib { Tone::Bad } else { Tone::Plain };
        table.toned_row(tone, [rank.pp_rank.to_string(), rank.layers.to_string()].into_iter().chain(parts));
    }
    table
}

fn tree(memory: &MemoryReport, depth: usize) -> Table {
    let headers = ["parameters", "weights", "gradients", "optimizer", "activations", "micro-batches"];
    let mut table = Table::new().text([""]).figures(headers);
    for rank in memory.ranks.iter().filter(|_| depth > 0) {
        add_rank(&mut table, rank);
        add_nodes(&mut table, &rank.blocks, "", depth);
    }
    table
}

fn add_rank(table: &mut Table, rank: &RankReport) {
    let parts = figures([rank.weights_gib, rank.gradients_gib, rank.optimizer_gib, rank.activations_gib]);
    let labels = [format!("rank {}", rank.pp_rank), format::count(rank.parameters)];
    table.toned_row(Tone::Strong, labels.into_iter().chain(parts).chain([String::new()]));
}

fn add_nodes(table: &mut Table, nodes: &[MemoryNode], indent: &str, depth: usize) {
    for (index, node) in nodes.iter().enumerate() {
        let (branch, below) = if index + 1 == nodes.len() { ("└ ", "  ") } else { ("├ ", "│ ") };
        let parts = figures([node.weights_gib, node.gradients_gib, node.optimizer_gib, node.activations_gib]);
        let labels = [format!("{indent}{branch}{}", node.name), format::count(node.parameters)];
        let in_flight = node.micro_batches_in_flight.map(format::count).unwrap_or_default();
        table.row(labels.into_iter().chain(parts).chain([in_flight]));
        if depth > 1 {
            add_nodes(table, &node.children, &format!("{indent}{below}"), depth - 1);
        }
    }
}

pub(super) fn remedy_table(memory: &MemoryReport) -> Table {
    let mut table = Table::new().text(["it would fit with"]).figures(["reserved", "step time"]);
    for remedy in &memory.remedies {
        let flags: Vec<String> = remedy.changes.iter().map(|change| format!("--set {change}")).collect();
        table.row([
            flags.join(" "),
            format::gib(remedy.peak_reserved_gib * GIB),
            format::duration(remedy.step_time_s),
        ]);
    }
    table
}

pub(super) fn remedies(memory: &MemoryReport) -> String {
    if memory.fits || !memory.remedies.is_empty() {
        return remedy_table(memory).to_string();
    }
    paragraph(
        "No nearby layout fits on these GPUs. `flopcast search` tries them all, and says how many GPUs would do.",
    )
}
