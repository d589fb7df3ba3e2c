//! The memory that weights bring with them: gradients, optimizer state and working copies.

use flopcast_core::DType;
use flopcast_model::Plan;
use flopcast_model::job::Sharding;
use flopcast_model::lowering::Operator;
use flopcast_model::stack::MasterWeights;

const FP32_BYTES: f64 = 4.0;

/// Parameters on one GPU before data-parallel sharding.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct WeightCounts {
    pub dense: f64,
    pub expert: f64,
    /// Of both kinds, those multiplied in an 8-bit format.
    pub quantised: f64,
}

impl WeightCounts {
    pub fn of<'a>(operators: impl IntoIterator<Item = &'a Operator>) -> Self {
        let mut counts = Self::default();
        for weights in operators.into_iter().map(|operator| operator.weights) {
            *(if weights.expert { &mut counts.expert } else { &mut counts.dense }) += weights.count;
            counts.quantised += if weights.quantised { weights.count } else { 0.0 };
        }
        counts
    }

    pub fn add(&mut self, other: Self, times: f64) {
        self.dense += times * other.dense;
        self.expert += times * other.expert;
        self.quantised += times * other.quantised;
    }

    pub fn total(self) -> f64 {
        self.dense + self.expert
    }

    /// The parameters whose optimizer state this GPU owns.
    pub fn owned(self, plan: &Plan) -> f64 {
        self.dense / plan.layout.shard_group(false).size as f64
            + self.expert / plan.layout.shard_group(true).size as f64
    }
}

/// Bytes that last through the step.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct State {
    pub weights: f64,
    pub gradients: f64,
    pub optimizer: f64,
}

impl State {
    pub fn of(counts: WeightCounts, plan: &Plan) -> Self {
        let (workload, layout) = (&plan.workload, &plan.layout);
        let (all, owned) = (counts.total(), counts.owned(plan));
        let (weight_bytes, grad_bytes) = (weight_bytes(plan), workload.grad_dtype.bytes() as f64);
        let is_mixed = workload.precision != DType::Fp32;
        let moments = 2.0 * workload.optimizer_state_dtype.bytes() as f64 * owned;
        let in_gpu = |offloaded: bool, bytes: f64| if offloaded { 0.0 } else { bytes };
        let whole_unless = |sharded: bool| if sharded { 0.0 } else { all };

        let (whole_weights, whole_grads) =
            (whole_unless(layout.reshard_after_forward), whole_unless(reduces_each_micro_batch(plan)));
        match plan.stack.master_weights {
            MasterWeights::InOptimizer => {
                // An 8-bit copy and its transpose.
                let copies = if layout.sharding == Sharding::Fsdp { 0.0 } else { 2.0 * counts.quantised };
                let narrow_grads = if plan.stack.keeps_narrow_grads && grad_bytes > weight_bytes {
                    weight_bytes
                } else {
                    0.0
                };
                Self {
                    weights: weight_bytes * whole_weights.max(in_gpu(workload.parameter_offload, owned))
                        + copies,
                    gradients: (grad_bytes + narrow_grads)
                        * whole_grads.max(in_gpu(workload.optimizer_offload, owned)),
                    optimizer: in_gpu(
                        workload.optimizer_offload,
                        moments + if is_mixed { FP32_BYTES * owned } else { 0.0 },
                    ),
                }
            }
            MasterWeights::AsParameters => {
                let is_sharded = owned < all;
                let working = if is_mixed || is_sharded { weight_bytes * whole_weights } else { 0.0 };
                let unreduced = if is_sharded { grad_bytes * whole_grads } else { 0.0 };
                Self {
                    weights: in_gpu(workload.parameter_offload, FP32_BYTES * owned) + working,
                    gradients: in_gpu(workload.optimizer_offload, FP32_BYTES * owned) + unreduced,
                    optimizer: in_gpu(workload.optimizer_offload, moments),
                }
            }
        }
    }

    pub fn total(self) -> f64 {
        self.weights + self.gradients + self.optimizer
    }
}

/// Bytes of a weight as layers read it and as it is gathered.
pub(super) fn weight_bytes(plan: &Plan) -> f64 {
    plan.workload.precision.widened().bytes() as f64
}

/// In a pipeline, sharded weights stay gathered through the step unless the job says otherwise.
pub(super) fn gathers_each_micro_batch(plan: &Plan) -> bool {
    plan.layout.sharding == Sharding::Fsdp && (plan.layout.pp == 1 || plan.layout.reshard_after_forward)
}

pub(super) fn reduces_each_micro_batch(plan: &Plan) -> bool {
    gathers_each_micro_batch(plan) || (plan.layout.sharding == Sharding::Zero2 && plan.layout.pp == 1)
}

/// The fp32 copy that an optimizer makes of narrower gradients, once activations are gone.
pub(super) fn optimizer_workspace_bytes(counts: WeightCounts, plan: &Plan) -> f64 {
    let workload = &plan.workload;
    let widens = plan.stack.master_weights == MasterWeights::InOptimizer
        && workload.grad_dtype != DType::Fp32
        && workload.optimizer_state_dtype == DType::Fp32
        && !workload.optimizer_offload;
    if widens { FP32_BYTES * counts.owned(plan) } else { 0.0 }
}
