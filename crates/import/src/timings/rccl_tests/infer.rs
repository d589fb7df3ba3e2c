//! The collective and its group, from the figures of a sweep where its preamble is silent.

use std::collections::BTreeSet;

use flopcast_core::{Collective, CollectiveOp, InputError};

use super::sweep::{Row, Sweep};
use crate::timings::findings::Findings;
use crate::timings::{Options, ask, words};

/// Half of the last digit of a printed bandwidth.
const ROUNDING: f64 = 0.005;

/// The sweep's collective, of any size; none if it is one that flopcast does not time.
pub fn group(
    sweep: &Sweep,
    options: &Options,
    findings: &mut Findings,
) -> Result<Option<Collective>, InputError> {
    let op = match sweep.program.map(|program| (program, words::collective_op(program))) {
        Some((program, Err(_))) => {
            findings.remark(sweep.line, super::not_timed(&crate::text::excerpt(program)));
            return Ok(None);
        }
        None if let Some(name) = other_rooted_op(sweep) => {
            findings.remark(sweep.line, super::not_timed(name));
            return Ok(None);
        }
        Some((_, Ok(op))) => op,
        None => op(sweep).or(options.op).ok_or_else(|| ask("--op", "which collective ran", "all_gather"))?,
    };
    if let Some(given) = options.op.filter(|&given| given != op) {
        findings
            .remark(sweep.line, format!("read as {op}, which the content shows, although --op is {given}"));
    }
    let listed = sweep.listed_ranks().filter(|_| !sweep.is_split);
    let gpus = ranks(sweep, op).or(listed).or(options.gpus);
    let gpus = gpus.ok_or_else(|| ask("--gpus", "the number of GPUs", "16"))?;
    let gpus_per_node = match (per_node(sweep, gpus).or(options.gpus_per_node), &options.system) {
        (Some(stated), _) => stated,
        (None, Some(system)) => {
            let full = system.node.gpus.min(gpus);
            findings.remark(
                sweep.line,
                format!("no full device list: took {full} GPUs a node (--gpus-per-node)"),
            );
            full
        }
        (None, None) => {
            let mut error =
                ask("--gpus-per-node", &format!("how many of its {gpus} GPUs shared a node"), "8");
            error.fix += ", or name the machine with --system if its nodes were full";
            return Err(error);
        }
    };
    Ok(Some(Collective { op, gpus, gpus_per_node: gpus_per_node.min(gpus), bytes: 0 }))
}

/// The row whose bandwidths have the most digits.
fn fastest<'a>(sweep: &'a Sweep) -> Option<&'a Row<'a>> {
    sweep.rows.iter().max_by(|a, b| a.algbw.total_cmp(&b.algbw))
}

/// The size over the bytes that `count` covers: the number of ranks where each holds one part, and else 1.
fn parts(row: &Row) -> Option<u64> {
    let element = match row.dtype {
        "int8" | "uint8" | "fp8_e4m3" | "fp8_e5m2" | "f8e4m3" | "f8e5m2" => 1,
        "half" | "bfloat16" => 2,
        "float" | "int32" | "uint32" => 4,
        "double" | "int64" | "uint64" => 8,
        _ => return None,
    };
    let part = row.count.checked_mul(element).filter(|&part| part > 0 && row.bytes.is_multiple_of(part))?;
    Some(row.bytes / part)
}

/// Of the collectives with a root, only a broadcast is timed.
fn other_rooted_op(sweep: &Sweep) -> Option<&'static str> {
    let row = fastest(sweep).filter(|row| row.has_root)?;
    match (parts(row)? > 1, row.reduces()) {
        (false, true) if row.busbw == row.algbw => Some("reduce"),
        (true, false) => Some("gather or scatter"),
        _ => None,
    }
}

/// The collective, where only one prints such rows.
fn op(sweep: &Sweep) -> Option<CollectiveOp> {
    let row = fastest(sweep)?;
    let names_reduction = sweep.header.contains(&"redop");
    // These two cannot run in place, so only their out-of-place results are checked.
    let (only_out_of_place, both) = (row.checked == [true, false], row.checked == [true, true]);
    match (parts(row)? > 1, row.reduces(), row.has_root) {
        (false, _, false) if row.busbw > row.algbw + 2.0 * ROUNDING => Some(CollectiveOp::AllReduce),
        (false, true, false) if both => Some(CollectiveOp::AllReduce),
        (false, _, false) if only_out_of_place => Some(CollectiveOp::SendRecv),
        (false, false, true) => Some(CollectiveOp::Broadcast),
        (true, true, false) => Some(CollectiveOp::ReduceScatter),
        (true, false, false) if names_reduction && row.reduction.is_none() => Some(CollectiveOp::AllToAll),
        (true, false, false) if both || !names_reduction => Some(CollectiveOp::AllGather),
        (true, false, false) if only_out_of_place => Some(CollectiveOp::AllToAll),
        _ => None,
    }
}

/// The number of ranks, where the figures allow only one.
fn ranks(sweep: &Sweep, op: CollectiveOp) -> Option<u64> {
    let row = fastest(sweep)?;
    match op {
        CollectiveOp::AllReduce => {
            // The bus bandwidth is 2 (n - 1) / n times the algorithm's.
            let ranks = |ratio: f64| if ratio < 2.0 { 2.0 / (2.0 - ratio) } else { f64::INFINITY };
            let fewest = ranks((row.busbw - ROUNDING) / (row.algbw + ROUNDING)).ceil();
            let most = ranks((row.busbw + ROUNDING) / (row.algbw - ROUNDING)).floor();
            (row.algbw > ROUNDING && fewest == most && most.is_finite()).then_some(most as u64)
        }
        CollectiveOp::SendRecv | CollectiveOp::Broadcast => None,
        _ => parts(row).filter(|&parts| parts > 1),
    }
}

/// GPUs a node by the device list, if that shows every node.
fn per_node(sweep: &Sweep, gpus: u64) -> Option<u64> {
    let nodes = sweep.hosts.values().collect::<BTreeSet<_>>().len() as u64;
    let first = sweep.hosts.get(&0)?;
    // A shortened list still shows where the second node begins, if it has the ranks on both sides.
    let second_begins = (sweep.hosts.iter())
        .find(|&(rank, host)| host != first && sweep.hosts.get(&(rank - 1)) == Some(first))
        .map(|(&rank, _)| rank);
    match sweep.listed_ranks() {
        _ if sweep.is_split => None,
        _ if sweep.hosts.len() as u64 == gpus => Some(gpus.div_ceil(nodes)),
        Some(listed) if listed == gpus && nodes == 1 => Some(gpus),
        _ => second_begins,
    }
}
