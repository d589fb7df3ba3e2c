//! How a job is split over its GPUs: the `parallel` table, checked and with its defaults.

use flopcast_core::{InputError, check_count, check_positive};

use super::stages::split_layers;
use crate::job::{
    ContextExchange, Framework, MoeDispatcher, Parallel, Schedule, Sharding, StackDate, Training,
};
use crate::limits::use_a_divisor;
use crate::lowering::Group;
use crate::{Architecture, Job};

const MAX_GROUP: u64 = 1 << 16;
const MAX_PIPELINE_RANKS: u64 = 1024;
const MAX_CHUNKS: u64 = 128;

#[derive(Debug, Clone, PartialEq)]
pub struct Layout {
    pub gpus: u64,
    pub tp: u64,
    pub cp: u64,
    pub dp: u64,
    pub pp: u64,
    pub vpp: u64,
    pub ep: u64,
    pub etp: u64,
    pub sequence_parallel: bool,
    pub sharding: Sharding,
    /// GPUs that share one copy of what is sharded.
    pub shard_size: u64,
    pub reshard_after_forward: bool,
    pub schedule: Schedule,
    /// Layers in each of the `pp` x `vpp` stages, in model order.
    pub chunk_layers: Vec<u64>,
    pub overlap_dp: bool,
    pub overlap_tp: bool,
    pub overlap_ep: bool,
    pub moe_dispatcher: MoeDispatcher,
    pub cp_exchange: ContextExchange,
    pub dp_bucket_mb: Option<f64>,
}

impl Layout {
    pub(super) fn new(
        job: &Job,
        training: &Training,
        warnings: &mut Vec<String>,
    ) -> Result<Self, InputError> {
        let (parallel, model, gpus) = (&job.parallel, &job.model, job.cluster.gpus);
        let framework = training.framework.unwrap_or_default();
        let is_megatron = matches!(framework, Framework::Megatron | Framework::MegatronDeepspeed);
        let size = |key, value: Option<u64>, limit| check_count(key, value.unwrap_or(1), limit);

        let tp = size("parallel.tp", parallel.tp, MAX_GROUP)?;
        let cp = size("parallel.cp", parallel.cp, MAX_GROUP)?;
        let pp = size("parallel.pp", parallel.pp, MAX_PIPELINE_RANKS)?;
        let ep = size("parallel.ep", parallel.ep, MAX_GROUP)?;
        let etp = size("parallel.etp", parallel.etp.or(Some(tp)), MAX_GROUP)?;
        check_heads(model, tp)?;
        check_experts(model, ep)?;
        let (schedule, vpp) = resolve_schedule(parallel, pp, warnings)?;
        let chunk_layers = split_layers(model.num_layers, parallel, schedule, pp, vpp)?;
        let dp = copies_of(gpus, "tp x cp x pp", [tp, cp, pp])?;
        let etp = if model.num_experts.is_some() { etp } else { tp };
        copies_of(gpus, "etp x ep x pp", [etp, ep, pp])?;

        let sharding = parallel.sharding.unwrap_or(if is_megatron { Sharding::None } else { Sharding::Fsdp });
        // Megatron overlaps its data-parallel collectives since its buckets came, in the autumn of 2023.
        let has_buckets = framework == Framework::Megatron
            && training.stack_date.is_none_or(|date| date >= StackDate::new(2023, 12));
        let needs_sequence_parallel = !is_megatron || model.num_experts.is_some();
        Ok(Self {
            gpus,
            tp,
            cp,
            dp,
            pp,
            vpp,
            ep,
            etp,
            sequence_parallel: tp > 1 && parallel.sequence_parallel.unwrap_or(needs_sequence_parallel),
            sharding,
            shard_size: resolve_shard_size(parallel.shard_size, dp * cp)?,
            // Gathering again for each micro-batch would stall a pipeline.
            reshard_after_forward: sharding == Sharding::Fsdp
                && parallel.reshard_after_forward.unwrap_or(pp == 1),
            schedule,
            chunk_layers,
            overlap_dp: parallel
                .overlap_dp
                .unwrap_or(!is_megatron || has_buckets || sharding == Sharding::Fsdp),
            overlap_tp: tp > 1 && parallel.overlap_tp.unwrap_or(framework == Framework::Maxtext),
            overlap_ep: ep > 1 && parallel.overlap_ep.unwrap_or(schedule == Schedule::Dualpipe),
            moe_dispatcher: parallel.moe_dispatcher.unwrap_or(MoeDispatcher::AllToAll),
            cp_exchange: parallel.cp_exchange.unwrap_or(match framework {
                Framework::Megatron => ContextExchange::Ring,
                Framework::MegatronDeepspeed => ContextExchange::AllToAll,
                _ => ContextExchange::AllGather,
            }),
            dp_bucket_mb: parallel
                .dp_bucket_mb
                .map(|mb| check_positive("parallel.dp_bucket_mb", mb, 1e6))
                .transpose()?,
        })
    }

    /// The GPUs that hold the same weights: experts have a group of their own.
    pub fn replica_group(&self, expert: bool) -> Group {
        let stride = if expert { self.etp * self.ep } else { self.tp };
        Group { size: self.gpus / self.pp / stride, stride }
    }

    /// The part of `replica_group` that sharded state is split over.
    pub fn shard_group(&self, expert: bool) -> Group {
        let replicas = self.replica_group(expert);
        let size =
            if self.sharding == Sharding::None { 1 } else { self.shard_size * self.tp / replicas.stride };
        Group { size: size.clamp(1, replicas.size), ..replicas }
    }

    pub fn pipeline_group(&self) -> Group {
        Group { size: self.pp, stride: self.gpus / self.pp }
    }

    /// The stages whose weights a pipeline rank holds, in model order.
    pub fn stages_of(&self, rank: usize) -> Vec<usize> {
        let (ranks, stages) = (self.pp as usize, self.chunk_layers.len());
        let mirror = stages - 1 - rank;
        match self.schedule {
            Schedule::Dualpipe => vec![rank.min(mirror), rank.max(mirror)],
            schedule if schedule.is_v_shaped() => vec![rank, mirror],
            _ => (rank..stages).step_by(ranks).collect(),
        }
    }

    pub(super) fn table(&self, model: &Architecture) -> Parallel {
        let is_moe = model.num_experts.is_some();
        let split_by =
            |parallel: &Parallel| split_layers(model.num_layers, parallel, self.schedule, self.pp, self.vpp);
        let by_rank = Parallel { stage_layers: Some(self.rank_layers()), ..Parallel::default() };
        let needs_chunks = split_by(&by_rank).as_ref() != Ok(&self.chunk_layers);
        Parallel {
            tp: Some(self.tp),
            pp: Some(self.pp),
            vpp: Some(self.vpp),
            cp: Some(self.cp),
            ep: Some(self.ep),
            etp: is_moe.then_some(self.etp),
            sequence_parallel: Some(self.sequence_parallel),
            sharding: Some(self.sharding),
            shard_size: (self.shard_size != self.dp * self.cp).then_some(self.shard_size),
            reshard_after_forward: (self.sharding == Sharding::Fsdp).then_some(self.reshard_after_forward),
            schedule: Some(self.schedule),
            stage_layers: by_rank.stage_layers.filter(|_| self.has_uneven_chunks()),
            chunk_layers: needs_chunks.then(|| self.chunk_layers.clone()),
            overlap_dp: Some(self.overlap_dp),
            overlap_tp: Some(self.overlap_tp),
            overlap_ep: is_moe.then_some(self.overlap_ep),
            moe_dispatcher: is_moe.then_some(self.moe_dispatcher),
            cp_exchange: (self.cp > 1).then_some(self.cp_exchange),
            dp_bucket_mb: self.dp_bucket_mb,
        }
    }

    pub fn has_uneven_chunks(&self) -> bool {
        self.chunk_layers.iter().any(|&layers| layers != self.chunk_layers[0])
    }

    /// Layers on each pipeline rank, without DualPipe's second copy.
    pub fn rank_layers(&self) -> Vec<u64> {
        super::stages::layers_by_rank(&self.chunk_layers, self.schedule, self.pp)
    }
}

fn check_heads(model: &Architecture, tp: u64) -> Result<(), InputError> {
    let (heads, kv_heads) = (model.num_attention_heads, model.kv_heads());
    if !heads.is_multiple_of(tp) {
        let problem = format!("{tp} does not divide the {heads} query heads");
        return Err(InputError::new("parallel.tp", problem, use_a_divisor(heads)));
    }
    if !kv_heads.is_multiple_of(tp) && !tp.is_multiple_of(kv_heads) {
        let problem = format!("{tp} is neither a divisor nor a multiple of the {kv_heads} key-value heads");
        return Err(InputError::new("parallel.tp", problem, use_a_divisor(kv_heads)));
    }
    Ok(())
}

fn check_experts(model: &Architecture, ep: u64) -> Result<(), InputError> {
    let (problem, fix) = match model.num_experts {
        None if ep > 1 => (format!("is {ep}, but the model has no experts"), "use 1".to_owned()),
        Some(experts) if ep > experts => {
            (format!("{ep} is more than the {experts} experts"), use_a_divisor(experts))
        }
        Some(experts) if !experts.is_multiple_of(ep) => {
            (format!("{ep} does not divide the {experts} experts"), use_a_divisor(experts))
        }
        _ => return Ok(()),
    };
    Err(InputError::new("parallel.ep", problem, fix))
}

/// How many groups of the product of `sizes` the GPUs make.
fn copies_of(gpus: u64, names: &str, sizes: [u64; 3]) -> Result<u64, InputError> {
    let group: u64 = sizes.iter().product();
    if gpus.is_multiple_of(group) {
        return Ok(gpus / group);
    }
    let [a, b, c] = sizes;
    Err(InputError::new(
        "cluster.gpus",
        format!("{gpus} is not a multiple of {names} = {a} x {b} x {c} = {group}"),
        format!("use {} GPUs, or change those keys of `parallel`", gpus.next_multiple_of(group)),
    ))
}

fn resolve_shard_size(stated: Option<u64>, replicas: u64) -> Result<u64, InputError> {
    match stated {
        Some(size) if size == 0 || !replicas.is_multiple_of(size) => Err(InputError::new(
            "parallel.shard_size",
            format!("{size} does not divide the {replicas} GPUs of dp x cp"),
            use_a_divisor(replicas),
        )),
        _ => Ok(stated.unwrap_or(replicas)),
    }
}

/// The schedule, and the chunks that it has on each rank.
fn resolve_schedule(
    parallel: &Parallel,
    pp: u64,
    warnings: &mut Vec<String>,
) -> Result<(Schedule, u64), InputError> {
    let stated = check_count("parallel.vpp", parallel.vpp.unwrap_or(1), MAX_CHUNKS)?;
    let (schedule, vpp) = match parallel.schedule.unwrap_or(Schedule::OneFOneB) {
        Schedule::Gpipe => (Schedule::Gpipe, 1),
        _ if pp == 1 => (Schedule::OneFOneB, 1),
        Schedule::OneFOneB | Schedule::Interleaved if stated > 1 => (Schedule::Interleaved, stated),
        Schedule::OneFOneB | Schedule::Interleaved => (Schedule::OneFOneB, 1),
        Schedule::Dualpipe if !pp.is_multiple_of(2) => {
            let problem = format!("is {pp}, but dualpipe pairs each rank with its mirror");
            return Err(InputError::new("parallel.pp", problem, "use an even number, or another schedule"));
        }
        schedule => (schedule, if schedule.is_v_shaped() { 2 } else { 1 }),
    };
    if stated > 1 && stated != vpp {
        warnings
            .push(format!("parallel.vpp = {stated} is taken as {vpp}, as {schedule} with pp = {pp} has it"));
    }
    Ok((schedule, vpp))
}
