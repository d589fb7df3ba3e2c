//! A job as torchtitan's TOML.

use flopcast_core::{DType, InputError};
use flopcast_model::job::{ContextExchange, MoeDispatcher, Recompute, Sharding};
use flopcast_model::{Architecture, Plan};
use serde_json::{Value, json};

use crate::document::{Settings, Source};
use crate::job::load_model;
use crate::job::torchtitan::flavors::FLAVORS;
use crate::job::torchtitan::pipeline::SCHEDULES;

pub fn configuration(plan: &Plan) -> Result<String, InputError> {
    let (workload, layout) = (&plan.workload, &plan.layout);
    let (name, flavor) = flavor_of(&plan.model)?;
    let converter = match workload.precision {
        DType::Fp8 => Some(["quantize.linear.float8"]),
        DType::Mxfp8 => Some(["quantize.linear.mx"]),
        _ => None,
    };
    let local_batch = workload.micro_batch_size * if layout.pp > 1 { plan.micro_batches() } else { 1 };
    let tables = json!({
        "model": { "name": name, "flavor": flavor, "converters": converter },
        "training": {
            "seq_len": workload.seq_length,
            "local_batch_size": local_batch,
            "global_batch_size": workload.global_batch_size,
            "mixed_precision_param": if workload.precision == DType::Fp32 { "float32" } else { "bfloat16" },
            "enable_cpu_offload": (workload.optimizer_offload && workload.parameter_offload).then_some(true),
        },
        "parallelism": parallelism(plan),
        "activation_checkpoint": {
            "mode": workload.recompute.as_str(),
            "selective_ac_option": (workload.recompute == Recompute::Selective).then_some("op"),
        },
        "compile": { "enable": workload.compile },
    });
    let Value::Object(tables) = tables else { unreachable!("the literal is a table") };
    toml::to_string(&Settings::of_table(tables, &Source::default()).to_table())
        .map_err(|error| InputError::new("--to", format!("cannot write TOML: {error}"), "use another target"))
}

/// torchtitan has only named models, so any other needs a flavor of its own in the source.
fn flavor_of(model: &Architecture) -> Result<(&'static str, &'static str), InputError> {
    let shape = |model: &Architecture| Architecture {
        name: String::new(),
        window_size: None,
        window_attn_skip_freq: None,
        mtp_num_layers: 0,
        ..model.resolved()
    };
    for (name, flavor, preset) in FLAVORS {
        if shape(&load_model(preset)?) == shape(model) {
            return Ok((name, flavor));
        }
    }
    Ok(("llama3", "custom"))
}

fn parallelism(plan: &Plan) -> Value {
    let layout = &plan.layout;
    let shards = if layout.sharding == Sharding::None { 1 } else { (layout.shard_size / layout.cp).max(1) };
    let shards = if layout.dp.is_multiple_of(shards) { shards } else { layout.dp };
    let schedule = SCHEDULES.iter().find(|(_, ours, ..)| *ours == layout.schedule.as_str());
    let schedule = schedule.map_or(if layout.vpp > 1 { "ZBVZeroBubble" } else { "1F1B" }, |(name, ..)| name);
    let (is_pipeline, is_fsdp) = (layout.pp > 1, layout.sharding == Sharding::Fsdp);
    json!({
        "data_parallel_replicate_degree": layout.dp / shards,
        "data_parallel_shard_degree": shards,
        "fsdp_reshard_after_forward": if is_fsdp && layout.reshard_after_forward { "always" } else { "never" },
        "tensor_parallel_degree": layout.tp,
        "enable_async_tensor_parallel": layout.overlap_tp,
        "context_parallel_degree": layout.cp,
        "context_parallel_rotate_method": (layout.cp > 1 && layout.cp_exchange == ContextExchange::Ring).then_some("alltoall"),
        "expert_parallel_degree": layout.ep,
        "expert_tensor_parallel_degree": (layout.ep > 1).then_some(layout.etp),
        "expert_parallel_comm_backend": (layout.moe_dispatcher == MoeDispatcher::Deepep).then_some("deepep"),
        "pipeline_parallel_degree": layout.pp,
        "pipeline_parallel_schedule": is_pipeline.then_some(schedule),
        "pipeline_parallel_microbatch_size": is_pipeline.then_some(plan.workload.micro_batch_size),
        "module_fqns_per_model_part": is_pipeline.then(|| modules(&layout.chunk_layers)),
    })
}

fn modules(chunk_layers: &[u64]) -> Vec<Vec<String>> {
    let mut names = (0..).map(|layer| format!("layers.{layer}"));
    let mut parts: Vec<Vec<String>> =
        chunk_layers.iter().map(|&layers| names.by_ref().take(layers as usize).collect()).collect();
    parts[0].insert(0, "tok_embeddings".to_owned());
    parts[chunk_layers.len() - 1].extend(["norm", "output"].map(str::to_owned));
    parts
}
