//! A training job that has been checked once, with every default filled in.

mod layout;
mod stages;
#[cfg(test)]
mod tests;
mod workload;

use std::sync::Arc;

use flopcast_core::{InputError, System};

pub use layout::Layout;
pub use stages::StageBlocks;
pub use workload::Workload;

use crate::job::{Cluster, PositionEmbedding, Recompute, Sharding, Training};
use crate::lowering::{Phase, Shard};
use crate::stack::{Loss, SelectivePolicy, Stack};
use crate::{Architecture, Job};

#[derive(Debug, Clone, PartialEq)]
pub struct Plan {
    pub model: Architecture,
    pub workload: Workload,
    pub layout: Layout,
    pub stack: Stack,
    pub cluster: Cluster,
    /// With the overrides of `cluster` applied.
    pub system: Arc<System>,
    /// What was assumed or changed to make the job whole.
    pub warnings: Vec<String>,
}

impl Plan {
    /// `system` is as its file describes it.
    pub fn new(job: &Job, system: System) -> Result<Self, InputError> {
        job.model.validate()?;
        Self::of_checked_model(job, Arc::new(job.cluster.apply(system)?))
    }

    /// For trying many layouts of one job: takes the model as valid, and `system` as already overridden.
    pub fn of_checked_model(job: &Job, system: Arc<System>) -> Result<Self, InputError> {
        if job.serving.is_some() && job.training.is_none() {
            let fix = "use `flopcast infer`, or add a `training` table";
            return Err(InputError::new("serving", "this is an inference job", fix));
        }
        let unstated = Training::default();
        let training = job.training.as_ref().unwrap_or(&unstated);
        let mut warnings = Vec::new();
        let layout = Layout::new(job, training, &mut warnings)?;
        let workload = Workload::new(job, training, &layout, &system, &mut warnings)?;

        let mut model = job.model.resolved();
        if model.position_embedding_type == PositionEmbedding::LearnedAbsolute {
            model.max_position_embeddings.get_or_insert(workload.seq_length);
        }
        let stack = stack_of(&workload);
        Ok(Self { model, workload, layout, stack, cluster: job.cluster.clone(), system, warnings })
    }

    /// The job with every key written out. It gives this plan again.
    pub fn job(&self) -> Job {
        Job {
            model: self.model.clone(),
            training: Some(self.workload.table(&self.model)),
            serving: None,
            parallel: self.layout.table(&self.model),
            cluster: Cluster { gpus_per_node: Some(self.system.node.gpus), ..self.cluster.clone() },
        }
    }

    /// Micro-batches that each pipeline runs in a step.
    pub fn micro_batches(&self) -> u64 {
        self.workload.global_batch_size / (self.workload.micro_batch_size * self.layout.dp)
    }

    pub fn tokens_per_step(&self) -> f64 {
        self.workload.global_batch_size as f64 * self.workload.seq_length as f64
    }

    /// What lowering needs to know. Plans with equal shards have equal operators.
    pub fn shard(&self) -> Shard {
        let (workload, layout) = (&self.workload, &self.layout);
        Shard {
            phase: Phase::Training,
            batch: workload.micro_batch_size,
            seq: workload.seq_length,
            precision: workload.precision,
            kv_dtype: None,
            attention: workload.attention,
            tp: layout.tp,
            cp: layout.cp,
            ep: layout.ep,
            etp: layout.etp,
            sequence_parallel: layout.sequence_parallel,
            overlap_tp: layout.overlap_tp,
            cp_exchange: layout.cp_exchange,
            dispatcher: layout.moe_dispatcher,
            expert_imbalance: workload.expert_imbalance,
            selective: (workload.recompute == Recompute::Selective)
                .then(|| workload.recompute_modules.iter().copied().collect()),
            caches_quantised_weights: layout.sharding != Sharding::Fsdp,
            node_gpus: self.system.node.gpus,
            domain_gpus: self.system.node.domain_gpus(),
            stack: self.stack,
        }
    }
}

/// The framework's stack, with what the job says of it.
fn stack_of(workload: &Workload) -> Stack {
    let mut stack = Stack::of(workload.framework, workload.stack_date, workload.compile);
    stack.loss = match workload.fused_cross_entropy {
        Some(true) => Loss::Fused,
        Some(false) if stack.loss != Loss::InPlace => Loss::Eager,
        _ => stack.loss,
    };
    stack.fused_grad_accumulation = workload.fused_grad_accumulation.unwrap_or(stack.fused_grad_accumulation);
    stack.grouped_gemm = workload.moe_grouped_gemm.unwrap_or(stack.grouped_gemm);
    if !workload.recompute_modules.is_empty() {
        stack.selective = SelectivePolicy::Modules;
    }
    stack
}
