//! torchtitan's TOML, in the key layouts from 2024 on.

pub(crate) mod flavors;
pub(crate) mod pipeline;

use flopcast_core::InputError;
use serde_json::Value;

use super::Draft;
use super::translate::Translator;
use super::unmodelled::{Refused, is_used, refuse};
use crate::document::{Settings, Source, Table};
use crate::text::excerpt;

const RENAMED: [(&str, &str); 5] = [
    ("training.batch_size", "training.local_batch_size"),
    ("training.compile", "compile.enable"),
    ("parallelism.data_parallel_degree", "parallelism.data_parallel_shard_degree"),
    ("training.enable_float8_linear", "float8.enable_float8_linear"),
    ("training.fp8_linear", "float8.enable_float8_linear"),
];

const UNMODELLED: [(&str, &str); 6] = [
    ("parallelism.disable_loss_parallel", "the loss is split over tp, so real memory is higher"),
    ("parallelism.pipeline_parallel_schedule_csv", "the named schedule is projected"),
    ("optimizer.early_step_in_backward", "all gradients are kept until the step, so real memory is lower"),
    ("debug.deterministic", "real attention backward is slower"),
    ("training.deterministic", "real attention backward is slower"),
    ("fault_tolerance.enable", "replicas reduce at every step, at full speed"),
];

pub(super) fn recognizes(table: &Table) -> bool {
    let has = |section: &str, key: &str| table.get(section).is_some_and(|keys| keys.get(key).is_some());
    has("model", "flavor")
        || has("job", "dump_folder")
        || has("training", "local_batch_size")
        || has("activation_checkpoint", "mode")
        || has("parallelism", "tensor_parallel_degree")
}

pub(super) fn read_file(table: Table, file: &Source) -> Result<Draft, InputError> {
    let config = in_todays_layout(Settings::of_table(table, file));
    let mut draft = Draft::of_format("torchtitan configuration");
    read_model(&config, &mut draft)?;
    read(&config, &mut draft)?;
    Ok(draft)
}

/// In 2024 the degrees sat under `[training]` and `[experimental]`.
fn in_todays_layout(old: Settings) -> Settings {
    let mut config = Settings::default();
    for (key, setting) in old {
        let key = match key.split_once('.') {
            Some(("training" | "experimental", name))
                if name.contains("parallel") || name.starts_with("fsdp_") =>
            {
                format!("parallelism.{name}")
            }
            _ => key,
        };
        let key = RENAMED.iter().find(|(old, _)| *old == key).map_or(key.as_str(), |(_, new)| new);
        config.insert(key, setting.value, setting.source);
    }
    config
}

pub(crate) fn read_model(config: &Settings, draft: &mut Draft) -> Result<(), InputError> {
    let name = config.get("model.name")?.unwrap_or_else(|| "llama3".to_owned());
    let flavor: String = config.get("model.flavor")?.unwrap_or_default();
    for (mark, kind) in [
        ("flux", Refused::Diffusion),
        ("mamba", Refused::Mamba),
        ("qwen3_next", Refused::LinearAttention),
        ("qwen3_5", Refused::LinearAttention),
    ] {
        if name.to_lowercase().contains(mark) {
            return Err(config.blame(refuse(kind, "model.name", &name)));
        }
    }
    if !flavors::set_flavor(draft, &name, &flavor)? {
        draft.lacks = Some(format!(
            "the shape of torchtitan's `{}` is not known",
            excerpt(&format!("{name} {flavor}"))
        ));
    }
    Ok(())
}

/// Adds all but the model, from keys in today's layout.
pub(crate) fn read(config: &Settings, draft: &mut Draft) -> Result<(), InputError> {
    let mut to = Translator { from: config, draft, default: Source::named("torchtitan's default") };
    to.set("training.framework", "torchtitan", "");
    to.set("training.seq_length", config.get("training.seq_len")?.unwrap_or(2048u64), "training.seq_len");
    let pp = read_layout(&mut to)?;
    pipeline::read(&mut to, pp)?;
    read_batches(&mut to, pp)?;
    read_precision(&mut to)?;
    read_recompute(&mut to)?;
    read_compile(&mut to)?;
    to.warn_unless_adam("optimizer.name")?;
    for key in ["training.optimizer_offload", "training.parameter_offload"] {
        to.copy_if_on(key, "training.enable_cpu_offload")?;
    }
    if let Some(cause) = ["debug.moe_force_load_balance", "training.debug_moe_force_load_balance"]
        .into_iter()
        .find(|key| is_used(config, key))
    {
        to.set("training.expert_imbalance", 1.0, cause);
    }
    draft.warn_of_used(config, &UNMODELLED);
    Ok(())
}

/// Gives the pipeline ranks.
fn read_layout(to: &mut Translator<'_>) -> Result<u64, InputError> {
    const SHARD: &str = "parallelism.data_parallel_shard_degree";
    const REPLICATE: &str = "parallelism.data_parallel_replicate_degree";
    let config = to.from;
    let tp = to.copy_degree("parallel.tp", "parallelism.tensor_parallel_degree")?;
    let pp = to.copy_degree("parallel.pp", "parallelism.pipeline_parallel_degree")?;
    let cp = to.copy_degree("parallel.cp", "parallelism.context_parallel_degree")?;
    if to.copy_degree("parallel.ep", "parallelism.expert_parallel_degree")? > 1 {
        to.copy_degree("parallel.etp", "parallelism.expert_tensor_parallel_degree")?;
    }
    to.set("parallel.sequence_parallel", true, "");
    to.set(
        "parallel.overlap_tp",
        config.is_on("parallelism.enable_async_tensor_parallel")?,
        "parallelism.enable_async_tensor_parallel",
    );
    if config.word("parallelism.expert_parallel_comm_backend")? == "deepep" {
        to.set("parallel.moe_dispatcher", "deepep", "parallelism.expert_parallel_comm_backend");
    }
    // Its `alltoall` rotates keys and values round the ranks.
    if config.word("parallelism.context_parallel_rotate_method")? == "alltoall" {
        to.set("parallel.cp_exchange", "ring", "parallelism.context_parallel_rotate_method");
    }
    let reshard = "parallelism.fsdp_reshard_after_forward";
    if let word @ ("always" | "never") = config.word(reshard)?.as_str() {
        to.set("parallel.reshard_after_forward", word == "always", reshard);
    }

    let copies = to.count(REPLICATE)?.unwrap_or(1);
    let shards = if config.get::<i64>(SHARD)? == Some(-1) { None } else { to.count(SHARD)? };
    let is_plain = shards == Some(1) && cp == 1 && copies > 1;
    to.set("parallel.sharding", if is_plain { "none" } else { "fsdp" }, SHARD);
    if let Some(shards) = shards {
        to.set("cluster.gpus", [shards, copies, tp, pp, cp].into_iter().fold(1, u64::saturating_mul), SHARD);
    }
    match shards {
        _ if copies == 1 || is_plain => {}
        Some(shards) => to.set("parallel.shard_size", shards * cp, SHARD),
        None => to.draft.sharded_copies = Some((copies, to.source(REPLICATE))),
    }
    Ok(pp)
}

/// Only a pipeline splits the local batch.
fn read_batches(to: &mut Translator<'_>, pp: u64) -> Result<(), InputError> {
    const LOCAL: &str = "training.local_batch_size";
    const SIZE: &str = "parallelism.pipeline_parallel_microbatch_size";
    const COUNT: &str = "parallelism.pipeline_parallel_microbatches";
    let local = to.count(LOCAL)?.unwrap_or(8);
    let (micro, cause) = match (to.count(SIZE)?, to.count(COUNT)?) {
        _ if pp == 1 => (local, LOCAL),
        (None, Some(count)) => ((local / count).max(1), COUNT),
        (size, _) => (size.unwrap_or(1), SIZE),
    };
    if !local.is_multiple_of(micro) {
        return Err(to.from.fault(
            cause,
            format!("micro-batches of {micro} don't divide the local batch of {local}"),
            "use a divisor",
        ));
    }
    to.set("training.micro_batch_size", micro, cause);
    to.draft.micro_batches = Some((local / micro, to.source(LOCAL)));
    if let Some(global @ 1..) = to.from.get::<i64>("training.global_batch_size")? {
        to.set("training.global_batch_size", global, "training.global_batch_size");
    }
    Ok(())
}

fn read_precision(to: &mut Translator<'_>) -> Result<(), InputError> {
    const CONVERTERS: &str = "model.converters";
    const COMPUTE: &str = "training.mixed_precision_param";
    let config = to.from;
    let converters: Vec<String> = config.get(CONVERTERS)?.unwrap_or_default();
    let has = |name: &str| converters.iter().any(|converter| converter.rsplit('.').next() == Some(name));
    let (precision, cause) = if has("mx") {
        ("mxfp8".to_owned(), CONVERTERS)
    } else if has("float8") {
        ("fp8".to_owned(), CONVERTERS)
    } else if is_used(config, "float8.enable_float8_linear") {
        ("fp8".to_owned(), "float8.enable_float8_linear")
    } else {
        (config.get(COMPUTE)?.unwrap_or_else(|| "bf16".to_owned()), COMPUTE)
    };
    let gathers =
        ["quantize.linear.float8.enable_fsdp_float8_all_gather", "float8.enable_fsdp_float8_all_gather"];
    if precision == "fp8" && gathers.iter().any(|key| is_used(config, key)) {
        to.draft.not_modelled(
            "enable_fsdp_float8_all_gather",
            "weights are gathered in 16 bits, so real gathers are faster",
        );
    }
    to.set("training.precision", precision, cause);
    if config.word("training.dtype")? == "bfloat16" {
        to.set("training.grad_dtype", "bf16", "training.dtype");
        to.set("training.optimizer_state_dtype", "bf16", "training.dtype");
        to.draft.not_modelled("training.dtype", "master weights stay in fp32, so real memory is lower");
    }
    Ok(())
}

fn read_recompute(to: &mut Translator<'_>) -> Result<(), InputError> {
    const MODE: &str = "activation_checkpoint.mode";
    const OPTION: &str = "activation_checkpoint.selective_ac_option";
    let config = to.from;
    let mode = match config.word(MODE)?.as_str() {
        "memory_budget" => {
            to.draft.not_modelled("memory_budget", "selective recomputation stands in for it");
            to.set("training.recompute", "selective", MODE);
            return Ok(());
        }
        "" => "selective".to_owned(),
        mode => mode.to_owned(),
    };
    to.set("training.recompute", mode.as_str(), MODE);
    if mode != "selective" || config.word(OPTION)? == "op" {
        return Ok(());
    }
    // A number recomputes every n-th layer in full.
    let period = to.count(OPTION)?.unwrap_or(2);
    match to
        .draft
        .settings
        .get::<u64>("model.num_layers")?
        .filter(|&layers| layers <= super::expression::MAX_ITEMS as u64)
    {
        Some(layers) => {
            to.set("training.recompute", "full", OPTION);
            to.set(
                "training.recompute_layer_ids",
                (0..layers).filter(|layer| (layer + 1) % period == 0).collect::<Value>(),
                OPTION,
            );
        }
        None => to.draft.not_modelled(
            "selective_ac_option by layers, of an unknown model",
            "operators are picked instead",
        ),
    }
    Ok(())
}

fn read_compile(to: &mut Translator<'_>) -> Result<(), InputError> {
    let is_enabled = to.from.is_on("compile.enable")?;
    let components: Option<Vec<String>> = to.from.get("compile.components")?;
    let compiles = |part: &str| {
        is_enabled && components.as_ref().is_none_or(|parts| parts.iter().any(|name| name == part))
    };
    to.set("training.compile", compiles("model"), "compile.enable");
    if compiles("loss") != compiles("model") {
        to.set("training.fused_cross_entropy", compiles("loss"), "compile.components");
    }
    Ok(())
}
