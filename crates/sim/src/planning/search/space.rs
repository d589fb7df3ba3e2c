//! The layouts that a search covers: every key that the job leaves out, varied.

use std::sync::Arc;

use flopcast_core::{InputError, System, check_count};
use flopcast_model::job::{Framework, Recompute, Schedule, Sharding, Training};
use flopcast_model::{Job, Plan};

use super::pipelines::{Split, splits};

/// Tensor parallelism may span a scale-up domain up to the second size, and any nodes up to the first.
const TP_LIMITS: (u64, u64) = (16, 64);
/// Context parallelism leaves each GPU at least this much of a sequence.
const MIN_CONTEXT_TOKENS: u64 = 1024;
const MAX_MICRO_BATCH_SIZE: u64 = 64;
const MAX_MICRO_BATCH_TOKENS: u64 = 1 << 17;
const MAX_BATCH: u64 = 1 << 32;
const MAX_PROBED_GPUS: u64 = 1 << 20;
/// Hybrid sharding groups span this many scale-up domains.
const HYBRID_DOMAINS: [u64; 2] = [1, 8];

/// The choices that decide a layer's kernels.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shape {
    pub cp: u64,
    pub tp: u64,
    pub ep: u64,
    pub etp: u64,
    pub micro_batch_size: u64,
    pub sequence_parallel: bool,
}

/// How much is recomputed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Depth {
    Stated,
    Selective,
    /// So many layers of each chunk; none at 0.
    Layers(u64),
}

/// One layout. The derived order breaks ties, in favour of the plainer layout.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Candidate {
    /// Indexes [`Space::splits`].
    pub split: usize,
    pub shape: Shape,
    pub sharding: Sharding,
    pub shard_size: Option<u64>,
    pub depth: Depth,
}

/// Layouts that differ only in finer choices. A search lists the best of each family.
pub type Family = ([u64; 6], Schedule);

pub struct Space {
    /// With its sequence length and global batch set.
    pub job: Job,
    pub system: Arc<System>,
    pub splits: Vec<Split>,
    training: Training,
    seq_length: u64,
    batch: u64,
    /// Whether the usual limits are lifted, since no layout keeps them.
    lenient: bool,
}

impl Space {
    pub fn new(job: Job, system: Arc<System>) -> Result<Self, InputError> {
        let training = job.training.clone().unwrap_or_default();
        let (seq_length, batch) = (training.seq_length.unwrap_or(1), training.global_batch_size.unwrap_or(1));
        let splits = splits(&job, &system)?;
        let mut space = Self { job, system, splits, training, seq_length, batch, lenient: false };
        space.lenient = space.shapes().is_empty();
        Ok(space)
    }

    /// The shapes that have a candidate.
    pub fn shapes(&self) -> Vec<Shape> {
        let (parallel, gpus) = (&self.job.parallel, self.job.cluster.gpus);
        let mut shapes = Vec::new();
        for tp in parallel.tp.map_or_else(|| self.tensor_sizes(), |tp| vec![tp]) {
            for cp in parallel.cp.map_or_else(|| self.context_sizes(gpus / tp), |cp| vec![cp]) {
                for micro_batch_size in self.micro_batch_sizes(cp) {
                    for sequence_parallel in self.sequence_choices(tp) {
                        let shape =
                            |(ep, etp)| Shape { tp, cp, ep, etp, micro_batch_size, sequence_parallel };
                        shapes.extend(self.expert_sizes(tp).into_iter().map(shape));
                    }
                }
            }
        }
        shapes.retain(|shape| self.splits_of(*shape).next().is_some());
        shapes
    }

    fn tensor_sizes(&self) -> Vec<u64> {
        let (heads, kv_heads) = (self.job.model.num_attention_heads, self.job.model.kv_heads());
        let most =
            if self.lenient { heads } else { self.system.node.domain_gpus().clamp(TP_LIMITS.0, TP_LIMITS.1) };
        divisors(self.job.cluster.gpus, most)
            .filter(|&tp| {
                heads.is_multiple_of(tp) && (kv_heads.is_multiple_of(tp) || tp.is_multiple_of(kv_heads))
            })
            .collect()
    }

    fn context_sizes(&self, gpus: u64) -> Vec<u64> {
        let most = if self.lenient { self.seq_length } else { (self.seq_length / MIN_CONTEXT_TOKENS).max(1) };
        // Causal attention is balanced by giving each rank two pieces of the sequence.
        divisors(gpus, most).filter(|&cp| cp == 1 || self.seq_length.is_multiple_of(2 * cp)).collect()
    }

    fn micro_batch_sizes(&self, cp: u64) -> Vec<u64> {
        let most = (MAX_MICRO_BATCH_TOKENS * cp / self.seq_length).clamp(1, MAX_MICRO_BATCH_SIZE);
        self.training.micro_batch_size.map_or_else(|| divisors(self.batch, most).collect(), |size| vec![size])
    }

    fn sequence_choices(&self, tp: u64) -> Vec<bool> {
        match self.job.parallel.sequence_parallel {
            Some(stated) => vec![stated],
            None if tp == 1 => vec![false],
            None if self.job.model.num_experts.is_some() => vec![true],
            None => vec![true, false],
        }
    }

    fn expert_sizes(&self, tp: u64) -> Vec<(u64, u64)> {
        let Some(experts) = self.job.model.num_experts else { return vec![(1, tp)] };
        let parallel = &self.job.parallel;
        let mut tensor_sizes = parallel.etp.map_or_else(|| vec![1, tp], |etp| vec![etp]);
        tensor_sizes.dedup();
        let sizes = parallel.ep.map_or_else(|| divisors(experts, experts).collect(), |ep| vec![ep]);
        sizes.into_iter().flat_map(|ep| tensor_sizes.iter().map(move |&etp| (ep, etp))).collect()
    }

    /// The splits under which the shape divides the GPUs and the batch.
    pub fn splits_of(&self, shape: Shape) -> impl Iterator<Item = usize> {
        let gpus = self.job.cluster.gpus;
        (0..self.splits.len()).filter(move |&index| {
            let split = &self.splits[index];
            let (replica, experts) = (shape.tp * shape.cp * split.pp, shape.etp * shape.ep * split.pp);
            if !gpus.is_multiple_of(replica) || !gpus.is_multiple_of(experts) {
                return false;
            }
            let (dp, stated_group) = (gpus / replica, self.job.parallel.shard_size.unwrap_or(1));
            let round = dp * shape.micro_batch_size;
            self.batch.is_multiple_of(round)
                && (dp * shape.cp).is_multiple_of(stated_group)
                && (self.lenient || split.can_run(self.batch / round))
        })
    }

    /// Every sharding of a shape and split, at the least recomputation.
    pub fn shardings(&self, shape: Shape, split: usize) -> impl Iterator<Item = Candidate> {
        let parallel = &self.job.parallel;
        let replicas = self.job.cluster.gpus / (shape.tp * self.splits[split].pp);
        let offered = match self.training.framework {
            Some(Framework::Torchtitan) => &[Sharding::None, Sharding::Fsdp],
            _ => Sharding::ALL,
        };
        let kinds = match &parallel.sharding {
            Some(stated) => std::slice::from_ref(stated),
            None if replicas == 1 => &[Sharding::None],
            None if parallel.shard_size.is_some() => &offered[1..],
            None => offered,
        };
        let domain = self.system.node.domain_gpus() / shape.tp;
        let depth = self.depths(split).next().unwrap_or(Depth::Stated);
        kinds.iter().flat_map(move |&sharding| {
            let is_free = sharding == Sharding::Fsdp && parallel.shard_size.is_none();
            let hybrids = HYBRID_DOMAINS
                .map(|domains| domains * domain)
                .into_iter()
                .filter(move |&size| is_free && size > 1 && size < replicas && replicas.is_multiple_of(size));
            let sizes = [parallel.shard_size].into_iter().chain(hybrids.map(Some));
            sizes.map(move |shard_size| Candidate { split, shape, sharding, shard_size, depth })
        })
    }

    /// Every recomputation of a split, the fastest first.
    pub fn depths(&self, split: usize) -> impl Iterator<Item = Depth> + use<> {
        let training = &self.training;
        let is_free = training.recompute.is_none()
            && training.recompute_num_layers.is_none()
            && training.recompute_layer_ids.is_none()
            && training.recompute_modules.is_none();
        let layers = (1..=self.splits[split].most_layers).map(Depth::Layers);
        let first = if is_free { Depth::Layers(0) } else { Depth::Stated };
        [first].into_iter().chain([Depth::Selective].into_iter().chain(layers).filter(move |_| is_free))
    }

    /// Why there is no valid layout.
    pub fn why_empty(&self) -> InputError {
        let stated = Plan::of_checked_model(&self.job, Arc::clone(&self.system)).err();
        match stated.filter(|error| error.key.as_deref() != Some("training.global_batch_size")) {
            Some(error) => error,
            None => InputError::new(
                "training.global_batch_size",
                format!(
                    "no layout with the stated keys spreads {} sequences over {} GPUs",
                    self.batch, self.job.cluster.gpus
                ),
                "use a batch or a GPU count with more factors in common, or leave out more keys",
            ),
        }
    }

    pub fn family(&self, candidate: &Candidate) -> Family {
        let (Shape { tp, cp, ep, micro_batch_size, .. }, split) =
            (candidate.shape, &self.splits[candidate.split]);
        ([tp, cp, ep, micro_batch_size, split.pp, split.vpp], split.schedule)
    }

    pub fn plan(&self, candidate: &Candidate) -> Result<Plan, InputError> {
        let mut job = self.job.clone();
        let (shape, split) = (candidate.shape, &self.splits[candidate.split]);
        split.write(&mut job.parallel);
        let parallel = &mut job.parallel;
        (parallel.tp, parallel.cp) = (Some(shape.tp), Some(shape.cp));
        (parallel.ep, parallel.etp) = (Some(shape.ep), Some(shape.etp));
        parallel.sequence_parallel = Some(shape.sequence_parallel);
        (parallel.sharding, parallel.shard_size) = (Some(candidate.sharding), candidate.shard_size);
        let training = job.training.get_or_insert_default();
        training.micro_batch_size = Some(shape.micro_batch_size);
        match candidate.depth {
            Depth::Stated => {}
            Depth::Selective => training.recompute = Some(Recompute::Selective),
            Depth::Layers(0) => training.recompute = Some(Recompute::None),
            Depth::Layers(layers) => {
                training.recompute = Some(Recompute::Full);
                training.recompute_num_layers = (layers < split.most_layers).then_some(layers);
            }
        }
        Plan::of_checked_model(&job, Arc::clone(&self.system))
    }
}

pub fn divisors(number: u64, most: u64) -> impl Iterator<Item = u64> {
    (1..=number.min(most)).filter(move |&divisor| number.is_multiple_of(divisor))
}

/// The job on the fewest GPUs and with the least batch that its stated sizes allow, and without a pipeline.
pub fn smallest_cluster(job: &Job) -> Result<Job, InputError> {
    let mut probe = job.clone();
    let parallel = &mut probe.parallel;
    if let Some(size) = parallel.shard_size.take() {
        check_count("parallel.shard_size", size, job.cluster.gpus.max(1))?;
    }
    (parallel.pp, parallel.vpp, parallel.schedule) = (None, None, None);
    (parallel.stage_layers, parallel.chunk_layers) = (None, None);
    let size = |size: Option<u64>| size.unwrap_or(1).clamp(1, job.cluster.gpus.max(1));
    let dense = size(parallel.tp).saturating_mul(size(parallel.cp));
    let experts = size(parallel.etp.or(parallel.tp)).saturating_mul(size(parallel.ep));
    let holds_both = |gpus: &u64| gpus.is_multiple_of(dense) && gpus.is_multiple_of(experts);
    probe.cluster.gpus =
        divisors(job.cluster.gpus, MAX_PROBED_GPUS).find(holds_both).unwrap_or(job.cluster.gpus);
    if let Some(batch) = probe.training.as_mut().and_then(|training| training.global_batch_size.take()) {
        check_count("training.global_batch_size", batch, MAX_BATCH)?;
    }
    Ok(probe)
}
