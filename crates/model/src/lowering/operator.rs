//! One operator: its weights, its kernels for each kind of work, and the tensors that it keeps.

use flopcast_core::{Kernel, keyword_enum};

keyword_enum! {
    /// The part of a block that an operator belongs to.
    pub enum Module {
        Embedding = "embedding",
        Attention = "attention",
        Mlp = "mlp",
        Router = "router",
        Experts = "experts",
        SharedExperts = "shared_experts",
        Output = "output",
    }
}

/// Kept apart, since zero-bubble schedules run them apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Work {
    Forward,
    Recompute,
    InputGrad,
    WeightGrad,
    /// Once in a step, however many micro-batches it has.
    PerStep,
}

impl Work {
    pub const ALL: [Self; 5] =
        [Self::Forward, Self::Recompute, Self::InputGrad, Self::WeightGrad, Self::PerStep];
}

/// The kind of parallelism that a collective serves.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Lane {
    Tp,
    Cp,
    Ep,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Overlap {
    Blocking,
    /// Runs beside the operator's own compute.
    WithCompute,
    /// Blocks compute, but streams beside the operator's other pipelined collectives.
    Pipelined,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Route {
    pub lane: Lane,
    /// Ranks from one member of the group to the next.
    pub stride: u64,
    pub overlap: Overlap,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Call {
    pub work: Work,
    pub kernel: Kernel,
    pub count: u64,
    /// Set for collectives.
    pub route: Option<Route>,
}

/// Parameters on one GPU, before any data-parallel sharding.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Weights {
    pub count: f64,
    /// Routed experts have a data-parallel group of their own.
    pub expert: bool,
    /// Multiplied in an 8-bit format.
    pub quantised: bool,
}

/// Sizes are for one micro-batch on one GPU.
#[derive(Debug, Clone, PartialEq)]
pub struct Operator {
    pub name: &'static str,
    pub module: Module,
    pub weights: Weights,
    pub calls: Vec<Call>,
    /// Forward FLOPs that the model needs of it, on a GPU with the mean load.
    pub model_flops: f64,
    /// Its work over that of a GPU with the mean load.
    pub imbalance: f64,
    /// Held from the forward pass to the backward pass.
    pub saved_bytes: f64,
    /// Dropped after the forward pass and made again for the backward pass.
    pub rebuilt_bytes: f64,
    /// Live only while its backward pass runs.
    pub workspace_bytes: f64,
    /// Held after the input gradient, if the weight gradient is put off.
    pub deferred_bytes: f64,
    /// The part of `saved_bytes` that is another operator's output.
    pub(super) saved_input_bytes: f64,
    pub(super) output_bytes: f64,
    pub(super) role: Role,
}

/// What recomputation policies tell operators apart by.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Pointwise,
    Product,
    /// A product into the MLP's inner width.
    WideProduct,
    Attention,
    Exchange,
}

impl Operator {
    pub(super) fn new(name: &'static str, module: Module) -> Self {
        Self {
            name,
            module,
            weights: Weights::default(),
            calls: Vec::new(),
            model_flops: 0.0,
            imbalance: 1.0,
            saved_bytes: 0.0,
            rebuilt_bytes: 0.0,
            workspace_bytes: 0.0,
            deferred_bytes: 0.0,
            saved_input_bytes: 0.0,
            output_bytes: 0.0,
            role: Role::Pointwise,
        }
    }

    pub fn calls_for(&self, work: Work) -> impl Iterator<Item = &Call> {
        self.calls.iter().filter(move |call| call.work == work)
    }

    pub(super) fn run(&mut self, work: Work, kernel: Kernel, count: u64) {
        if count > 0 {
            self.calls.push(Call { work, kernel, count, route: None });
        }
    }

    pub(super) fn save_input(&mut self, bytes: f64) {
        self.saved_bytes += bytes;
        self.saved_input_bytes += bytes;
    }
}
