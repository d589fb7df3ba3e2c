//! The optimizer step.

use flopcast_core::units::GIGA;
use flopcast_core::{DType, Kernel, Pass, Stream, StreamOp};
use flopcast_model::Plan;

use super::pricing::Pricing;
use super::state::{WeightCounts, weight_bytes};

/// The update runs over slabs of weights this wide and at most this tall, so that one shape serves all ranks.
const SLAB_COLS: u64 = 4096;
const SLAB_ROWS: u64 = 16_384;

/// Parameters that a node's CPUs update in a second, as Ren et al. (arXiv 2101.06840) measure for CPU Adam.
const HOST_UPDATES_PER_S: f64 = 4e9;

/// The kernels of one rank's update, each with how often it runs.
pub(super) fn kernels(weights: WeightCounts, plan: &Plan) -> Vec<(Kernel, f64)> {
    let owned = weights.owned(plan);
    if owned == 0.0 || plan.workload.optimizer_offload {
        return Vec::new();
    }
    let rows = ((owned / SLAB_COLS as f64).ceil() as u64).min(SLAB_ROWS);
    let slab = |op, dtype| Kernel::Stream(Stream { op, pass: Pass::Forward, dtype, rows, cols: SLAB_COLS });
    let slabs = owned / (rows * SLAB_COLS) as f64;
    // In copies of an fp32 slab: the gradient norm reads, clipping rewrites, and the new weights are
    // narrowed. Then every gradient is set to zero.
    let zeroing = weights.total() / owned * plan.workload.grad_dtype.bytes() as f64 / 8.0;
    let copies = 0.5 + 1.0 + 0.75 + zeroing;
    let moments = if plan.workload.optimizer_state_dtype == DType::Fp32 { DType::Fp32 } else { DType::Bf16 };
    vec![(slab(StreamOp::Adam, moments), slabs), (slab(StreamOp::Copy, DType::Fp32), copies * slabs)]
}

pub(super) fn time_s(weights: WeightCounts, pricing: Pricing) -> f64 {
    let plan = pricing.plan;
    if plan.workload.optimizer_offload {
        let owned = weights.owned(plan);
        let moved = owned * (plan.workload.grad_dtype.bytes() as f64 + weight_bytes(plan));
        let sharing = plan.system.node.gpus.min(plan.layout.gpus).min(8) as f64;
        return moved / (plan.system.gpu.host_link_gb_per_s * GIGA) + owned * sharing / HOST_UPDATES_PER_S;
    }
    kernels(weights, plan).iter().map(|(kernel, count)| count * pricing.compute(kernel).time_s).sum()
}
