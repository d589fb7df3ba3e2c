//! A software stack, described by what it does. The framework and its date choose the description.

use crate::job::{Framework, StackDate};

/// How the cross-entropy loss treats the logits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Loss {
    /// One kernel turns 16-bit logits into their gradient in place.
    Fused,
    /// Megatron's own: one fp32 copy, worked on in place.
    InPlace,
    /// PyTorch's `cross_entropy` on an fp32 copy, with a new tensor for each step.
    Eager,
    /// Compiled: 16-bit logits and a 16-bit gradient.
    Compiled,
    /// Compiled, and run on a part of the sequence at a time.
    Chunked,
}

/// What `selective` recomputation keeps.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum SelectivePolicy {
    /// Everything outside the modules named.
    Modules,
    /// Attention and every other matrix product.
    AlternateProducts,
    /// Every matrix product but the MLP's wide ones.
    NarrowProducts,
}

/// Who starts each kernel.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Launch {
    /// Python, operator by operator.
    Eager,
    /// Generated code, a layer at a time.
    Compiled,
    /// One compiled program runs the whole step.
    WholeStep,
}

/// Where the full-precision weights live.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum MasterWeights {
    /// In the optimizer, beside lasting 16-bit weights and a lasting gradient buffer.
    InOptimizer,
    /// They are the parameters, and are cast to 16 bits as they are gathered.
    AsParameters,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Stack {
    pub launch: Launch,
    pub master_weights: MasterWeights,
    pub loss: Loss,
    pub selective: SelectivePolicy,
    /// Norms, rotary positions, activations and residuals each take one kernel.
    pub fused_pointwise: bool,
    /// One GEMM gives queries, keys and values, and one both halves of a gated MLP.
    pub fused_projections: bool,
    /// The weight-gradient GEMM adds straight into the gradient buffer.
    pub fused_grad_accumulation: bool,
    /// Top-k routing and token permutation each take a few kernels, not dozens.
    pub fused_routing: bool,
    /// All local experts run in one call.
    pub grouped_gemm: bool,
    /// Flash attention is the vendor's tuned kernel, not the portable FlashAttention 2.
    pub vendor_attention: bool,
    /// 8-bit scales come from the tensor itself, which costs one more read of it.
    pub dynamic_scaling: bool,
    /// Recomputation stops before a layer's last GEMM, whose output the backward pass never reads.
    pub prunes_recompute: bool,
    /// A selective policy keeps what expert dispatch moved, so as not to move it again.
    pub keeps_exchanges: bool,
    /// Under sequence parallelism, a layer keeps its input sharded and gathers it again going backward.
    pub regathers_inputs: bool,
    /// A column-parallel layer's backward collectives run beside its gradient GEMMs.
    pub async_tp_backward: bool,
    /// Layers are one compiled loop, so no layer's weights are fetched during the layer before.
    pub loops_over_layers: bool,
    /// A stage goes on computing while it sends and receives.
    pub async_pipeline_sends: bool,
    /// A stage frees its output once that is sent.
    pub frees_stage_outputs: bool,
    /// 16-bit gradients last beside the fp32 buffer that they are added to.
    pub keeps_narrow_grads: bool,
    /// Unless weights are sharded too, whole gradients are all-reduced, which moves twice a reduce-scatter's bytes.
    pub all_reduces_grads: bool,
    /// The vocabulary is padded to this many rows for each tensor-parallel rank.
    pub vocab_multiple: u64,
}

impl Stack {
    /// Megatron-Core with Transformer Engine, today.
    pub const MEGATRON: Self = Self {
        launch: Launch::Eager,
        master_weights: MasterWeights::InOptimizer,
        loss: Loss::InPlace,
        selective: SelectivePolicy::Modules,
        fused_pointwise: true,
        fused_projections: true,
        fused_grad_accumulation: true,
        fused_routing: true,
        grouped_gemm: true,
        vendor_attention: true,
        dynamic_scaling: false,
        prunes_recompute: false,
        keeps_exchanges: false,
        regathers_inputs: true,
        async_tp_backward: true,
        loops_over_layers: false,
        async_pipeline_sends: true,
        frees_stage_outputs: true,
        keeps_narrow_grads: false,
        all_reduces_grads: false,
        vocab_multiple: 128,
    };

    /// Plain PyTorch modules under FSDP.
    const PYTORCH: Self = Self {
        master_weights: MasterWeights::AsParameters,
        loss: Loss::Eager,
        selective: SelectivePolicy::AlternateProducts,
        fused_grad_accumulation: false,
        fused_routing: false,
        dynamic_scaling: true,
        prunes_recompute: true,
        regathers_inputs: false,
        async_tp_backward: false,
        frees_stage_outputs: false,
        vocab_multiple: 1,
        ..Self::MEGATRON
    };

    pub fn of(framework: Framework, date: StackDate, compile: bool) -> Self {
        let since = |year, month| date >= StackDate::new(year, month);
        let launch = if compile { Launch::Compiled } else { Launch::Eager };
        match framework {
            Framework::Megatron => Self {
                fused_grad_accumulation: since(2022, 4),
                fused_routing: since(2025, 3),
                grouped_gemm: since(2025, 1),
                vendor_attention: since(2024, 1),
                async_tp_backward: since(2021, 9),
                async_pipeline_sends: since(2023, 5),
                frees_stage_outputs: since(2022, 1),
                ..Self::MEGATRON
            },
            Framework::MegatronDeepspeed => Self {
                fused_grad_accumulation: false,
                fused_routing: false,
                grouped_gemm: false,
                vendor_attention: false,
                async_tp_backward: false,
                async_pipeline_sends: false,
                frees_stage_outputs: false,
                keeps_narrow_grads: true,
                all_reduces_grads: true,
                ..Self::MEGATRON
            },
            Framework::Torchtitan => Self {
                launch,
                loss: match compile {
                    _ if since(2026, 5) => Loss::Chunked,
                    true if since(2025, 4) => Loss::Compiled,
                    _ => Loss::Eager,
                },
                fused_pointwise: compile,
                fused_projections: false,
                vendor_attention: since(2025, 11),
                keeps_exchanges: since(2025, 9),
                ..Self::PYTORCH
            },
            // Training loops written on FSDP bring fused norms, projections and losses of their own.
            Framework::Fsdp => Self {
                launch,
                loss: Loss::Compiled,
                vendor_attention: since(2025, 1),
                // Checkpointing stops early from PyTorch 2.1 on.
                prunes_recompute: since(2023, 11),
                dynamic_scaling: false,
                regathers_inputs: true,
                async_tp_backward: true,
                frees_stage_outputs: true,
                ..Self::PYTORCH
            },
            Framework::Maxtext => Self {
                launch: Launch::WholeStep,
                loss: Loss::Compiled,
                selective: SelectivePolicy::NarrowProducts,
                loops_over_layers: true,
                fused_projections: false,
                fused_grad_accumulation: true,
                regathers_inputs: true,
                async_tp_backward: true,
                frees_stage_outputs: true,
                ..Self::PYTORCH
            },
        }
    }
}
