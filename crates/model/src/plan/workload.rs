//! What a step trains on: the `training` table, checked and with its defaults.

use flopcast_core::{AttentionAlgorithm, DType, InputError, System, check_count};

use super::Layout;
use crate::job::{Framework, Recompute, RecomputeModule, StackDate, Training};
use crate::limits::MAX_SEQUENCE;
use crate::stack::{SelectivePolicy, Stack};
use crate::{Architecture, Experts, Job};

const DEFAULT_SEQUENCE: u64 = 4096;
const MAX_MICRO_BATCH_TOKENS: u64 = 1 << 30;
const MAX_MICRO_BATCHES: u64 = 1 << 24;
const MAX_GLOBAL_BATCH: u64 = 1 << 32;

/// How unevenly a router loads its experts over a step, as a share of the spread of one token's choice.
/// It gives DeepSeek-V3 the 1.05 at EP 8 and 1.12 at EP 32 that Raina et al. (arXiv 2610.19423) report.
const ROUTING_SPREAD: f64 = 0.0235;
/// The most that they saw over a whole step.
const LARGEST_TYPICAL_IMBALANCE: f64 = 1.12;

#[derive(Debug, Clone, PartialEq)]
pub struct Workload {
    pub seq_length: u64,
    pub micro_batch_size: u64,
    pub global_batch_size: u64,
    pub precision: DType,
    pub attention: AttentionAlgorithm,
    pub recompute: Recompute,
    pub recompute_num_layers: Option<u64>,
    /// Sorted.
    pub recompute_layer_ids: Option<Vec<u64>>,
    /// Empty unless recomputation is selective and by module.
    pub recompute_modules: Vec<RecomputeModule>,
    pub grad_dtype: DType,
    pub optimizer_state_dtype: DType,
    pub optimizer_offload: bool,
    pub parameter_offload: bool,
    pub compile: bool,
    pub fused_cross_entropy: Option<bool>,
    pub fused_grad_accumulation: Option<bool>,
    pub moe_grouped_gemm: Option<bool>,
    pub expert_imbalance: f64,
    pub framework: Framework,
    pub stack_date: StackDate,
}

impl Workload {
    pub(super) fn new(
        job: &Job,
        training: &Training,
        layout: &Layout,
        system: &System,
        warnings: &mut Vec<String>,
    ) -> Result<Self, InputError> {
        let framework = training.framework.unwrap_or_default();
        let stack_date = training.stack_date.unwrap_or(StackDate::LATEST);
        let precision = training.precision.unwrap_or(DType::Bf16);
        system.gpu.require(precision, "training.precision")?;
        let seq_length = resolve_sequence(training, &job.model, layout, warnings)?;
        let (micro_batch_size, global_batch_size) = resolve_batches(training, seq_length, layout.dp)?;
        let recompute = resolve_recompute(training, job.model.num_layers, warnings)?;
        let (in_full, selective) = (recompute == Recompute::Full, recompute == Recompute::Selective);
        let by_module = Stack::of(framework, stack_date, false).selective == SelectivePolicy::Modules;
        let default_modules = || if by_module { vec![RecomputeModule::CoreAttn] } else { Vec::new() };
        let modules = training.recompute_modules.clone().filter(|modules| !modules.is_empty());
        let grad_dtype = training.grad_dtype.unwrap_or(match framework {
            Framework::Fsdp | Framework::Maxtext => precision.widened(),
            Framework::Megatron | Framework::MegatronDeepspeed if precision == DType::Fp16 => DType::Fp16,
            _ => DType::Fp32,
        });
        if grad_dtype.is_8_bit() {
            let problem = format!("gradients cannot be summed in {grad_dtype}");
            return Err(InputError::new("training.grad_dtype", problem, "use fp32, bf16 or fp16"));
        }
        Ok(Self {
            seq_length,
            micro_batch_size,
            global_batch_size,
            precision,
            attention: training.attention.unwrap_or_default(),
            recompute,
            recompute_num_layers: training.recompute_num_layers.filter(|_| in_full),
            recompute_layer_ids: training.recompute_layer_ids.clone().filter(|_| in_full).map(|mut ids| {
                ids.sort_unstable();
                ids
            }),
            recompute_modules: if selective { modules.unwrap_or_else(default_modules) } else { Vec::new() },
            grad_dtype,
            optimizer_state_dtype: training.optimizer_state_dtype.unwrap_or(DType::Fp32),
            optimizer_offload: training.optimizer_offload.unwrap_or(false),
            parameter_offload: training.parameter_offload.unwrap_or(false),
            compile: training.compile.unwrap_or(framework == Framework::Maxtext),
            fused_cross_entropy: training.fused_cross_entropy,
            fused_grad_accumulation: training.fused_grad_accumulation,
            moe_grouped_gemm: training.moe_grouped_gemm,
            expert_imbalance: resolve_imbalance(training.expert_imbalance, job.model.experts(), layout.ep)?,
            framework,
            stack_date,
        })
    }

    pub(super) fn table(&self, model: &Architecture) -> Training {
        Training {
            seq_length: Some(self.seq_length),
            micro_batch_size: Some(self.micro_batch_size),
            global_batch_size: Some(self.global_batch_size),
            precision: Some(self.precision),
            attention: Some(self.attention),
            recompute: Some(self.recompute),
            recompute_num_layers: self.recompute_num_layers,
            recompute_layer_ids: self.recompute_layer_ids.clone(),
            recompute_modules: Some(self.recompute_modules.clone()).filter(|modules| !modules.is_empty()),
            grad_dtype: Some(self.grad_dtype),
            optimizer_state_dtype: Some(self.optimizer_state_dtype),
            optimizer_offload: self.optimizer_offload.then_some(true),
            parameter_offload: self.parameter_offload.then_some(true),
            compile: Some(self.compile),
            fused_cross_entropy: self.fused_cross_entropy,
            fused_grad_accumulation: self.fused_grad_accumulation,
            moe_grouped_gemm: self.moe_grouped_gemm,
            expert_imbalance: model.num_experts.map(|_| self.expert_imbalance),
            framework: Some(self.framework),
            stack_date: Some(self.stack_date),
        }
    }
}

fn resolve_sequence(
    training: &Training,
    model: &Architecture,
    layout: &Layout,
    warnings: &mut Vec<String>,
) -> Result<u64, InputError> {
    let seq_length = training.seq_length.unwrap_or_else(|| {
        let assumed =
            model.max_position_embeddings.map_or(DEFAULT_SEQUENCE, |most| most.min(DEFAULT_SEQUENCE));
        warnings.push(format!("training.seq_length is not set, so {assumed} is assumed"));
        assumed
    });
    check_count("training.seq_length", seq_length, MAX_SEQUENCE)?;
    if !seq_length.is_multiple_of(layout.cp) {
        let problem = format!("{} does not divide the sequence of {seq_length} tokens", layout.cp);
        return Err(InputError::new("parallel.cp", problem, crate::limits::use_a_divisor(seq_length)));
    }
    Ok(seq_length)
}

fn resolve_batches(training: &Training, seq_length: u64, dp: u64) -> Result<(u64, u64), InputError> {
    let most = MAX_MICRO_BATCH_TOKENS / seq_length;
    let micro = check_count("training.micro_batch_size", training.micro_batch_size.unwrap_or(1), most)?;
    let round = micro * dp;
    let limit = MAX_GLOBAL_BATCH.min(round.saturating_mul(MAX_MICRO_BATCHES));
    let global =
        check_count("training.global_batch_size", training.global_batch_size.unwrap_or(round), limit)?;
    if !global.is_multiple_of(round) {
        return Err(InputError::new(
            "training.global_batch_size",
            format!("{global} is not a multiple of micro_batch_size x dp = {micro} x {dp} = {round}"),
            format!(
                "use {}, or lower micro_batch_size, or raise tp, pp or cp",
                global.next_multiple_of(round)
            ),
        ));
    }
    Ok((micro, global))
}

/// Naming layers or modules is enough to turn recomputation on.
fn resolve_recompute(
    training: &Training,
    layers: u64,
    warnings: &mut Vec<String>,
) -> Result<Recompute, InputError> {
    if let Some(count) = training.recompute_num_layers.filter(|&count| count > 0) {
        check_count("training.recompute_num_layers", count, layers)?;
    }
    if let Some(id) = training.recompute_layer_ids.iter().flatten().find(|&&id| id >= layers) {
        let fix = format!("use layers from 0 to {}", layers - 1);
        return Err(InputError::new("training.recompute_layer_ids", format!("there is no layer {id}"), fix));
    }
    let details = [
        ("recompute_num_layers", training.recompute_num_layers.is_some(), Recompute::Full),
        ("recompute_layer_ids", training.recompute_layer_ids.is_some(), Recompute::Full),
        (
            "recompute_modules",
            training.recompute_modules.as_ref().is_some_and(|list| !list.is_empty()),
            Recompute::Selective,
        ),
    ];
    let mut stated = details.into_iter().filter(|&(_, is_set, _)| is_set).peekable();
    let recompute = training.recompute.or(stated.peek().map(|&(_, _, implied)| implied)).unwrap_or_default();
    for (key, _, _) in stated.filter(|&(_, _, needs)| needs != recompute) {
        warnings.push(format!("training.{key} has no effect with recompute = {recompute}"));
    }
    Ok(recompute)
}

fn resolve_imbalance(stated: Option<f64>, experts: Option<Experts>, ep: u64) -> Result<f64, InputError> {
    if let Some(ratio) = stated.filter(|ratio| !(1.0..=1024.0).contains(ratio)) {
        let fix = "use 1 for forced balance, or the busiest rank's tokens over the mean";
        return Err(InputError::new(
            "training.expert_imbalance",
            format!("{ratio} is not from 1 to 1024"),
            fix,
        ));
    }
    let Some(experts) = experts else { return Ok(1.0) };
    // The expected largest of `ep` loads, each the sum over one rank's experts.
    let variance = (experts.count as f64 / experts.top_k as f64 - 1.0) / (experts.count / ep) as f64;
    let typical = 1.0 + ROUTING_SPREAD * (2.0 * (ep as f64).ln() * variance).sqrt();
    Ok(stated.unwrap_or((typical.min(LARGEST_TYPICAL_IMBALANCE) * 100.0).round() / 100.0).min(ep as f64))
}
