//! Batches, precision, kernels and recomputation.

use flopcast_core::{DType, InputError, did_you_mean};
use flopcast_model::job::RecomputeModule;

use super::{bare_word, is_deepspeed};
use crate::job::translate::Translator;
use crate::job::unmodelled::is_used;
use crate::text::excerpt;

pub fn read(to: &mut Translator<'_>) -> Result<(), InputError> {
    let arguments = to.from;
    to.set(
        "training.framework",
        if is_deepspeed(arguments) { "megatron-deepspeed" } else { "megatron" },
        "deepspeed",
    );
    to.copy_counts(&[
        ("training.seq_length", arguments.first_of(&["seq_length", "encoder_seq_length"])),
        ("training.micro_batch_size", "micro_batch_size"),
        ("training.global_batch_size", "global_batch_size"),
    ])?;
    read_precision(to)?;
    read_optimizer(to)?;
    read_kernels(to)?;
    read_recompute(to)
}

fn read_precision(to: &mut Translator<'_>) -> Result<(), InputError> {
    let arguments = to.from;
    let wide = ["fp16", "bf16"].into_iter().find(|key| is_used(arguments, key));
    match ["fp4", "fp8", "fp8_e4m3", "fp8_hybrid"].into_iter().find(|key| is_used(arguments, key)) {
        Some("fp4") => {
            to.set("training.precision", "mxfp8", "fp4");
            to.draft.not_modelled("fp4", "GEMMs are projected in mxfp8, so real steps are faster");
        }
        Some(_) if arguments.word("fp8_recipe")? == "mxfp8" => {
            to.set("training.precision", "mxfp8", "fp8_recipe")
        }
        Some(cause) => to.set("training.precision", "fp8", cause),
        None => to.set("training.precision", wide.unwrap_or("fp32"), wide.unwrap_or_default()),
    }
    let halved = arguments.is_on("grad_reduce_in_bf16")?;
    let (dtype, cause) = match wide {
        Some("bf16") if halved => ("bf16", "grad_reduce_in_bf16"),
        _ if arguments.is_on("accumulate_allreduce_grads_in_fp32")? => {
            ("fp32", "accumulate_allreduce_grads_in_fp32")
        }
        Some("bf16") if dtype_of(to, "main_grads_dtype")? == Some(DType::Bf16) => {
            ("bf16", "main_grads_dtype")
        }
        // FSDP2 leaves gradients in the format of the weights.
        Some("bf16") if arguments.is_on("use_torch_fsdp2")? => ("bf16", "use_torch_fsdp2"),
        Some("fp16") => ("fp16", "fp16"),
        _ => ("fp32", ""),
    };
    to.set("training.grad_dtype", dtype, cause);
    Ok(())
}

/// A format of the precision-aware optimizer, if that is on.
fn dtype_of(to: &Translator<'_>, key: &str) -> Result<Option<DType>, InputError> {
    match bare_word(to.from, key)?.as_str() {
        _ if !to.from.is_on("use_precision_aware_optimizer")? => Ok(None),
        "" => Ok(None),
        "uint8" => Ok(Some(DType::Fp8)),
        word => word
            .parse()
            .map(Some)
            .map_err(|_| to.from.fault(key, "is not a format", "use fp32, bf16, fp16 or fp8")),
    }
}

fn read_optimizer(to: &mut Translator<'_>) -> Result<(), InputError> {
    let arguments = to.from;
    let [first, second] = [dtype_of(to, "exp_avg_dtype")?, dtype_of(to, "exp_avg_sq_dtype")?]
        .map(|dtype| dtype.unwrap_or(DType::Fp32));
    let wider = if second.bytes() > first.bytes() { second } else { first };
    to.set("training.optimizer_state_dtype", wider.as_str(), "exp_avg_dtype");
    if first.bytes() != second.bytes() {
        to.draft.not_modelled("exp_avg_sq_dtype unlike exp_avg_dtype", &format!("both moments are {wider}"));
    }
    if dtype_of(to, "main_params_dtype")?.is_some_and(|dtype| dtype != DType::Fp32) {
        to.draft.not_modelled("main_params_dtype", "master weights are fp32, so real memory is lower");
    }
    to.warn_unless_adam("optimizer")?;
    let offloads = to.copy_if_on(
        "training.optimizer_offload",
        arguments.first_of(&["optimizer_cpu_offload", "cpu_optimizer"]),
    )?;
    if offloads && arguments.get::<f64>("optimizer_offload_fraction")?.is_some_and(|share| share < 1.0) {
        to.draft.not_modelled(
            "optimizer_offload_fraction",
            "all optimizer state is on the host, so real memory is higher",
        );
    }
    Ok(())
}

fn read_kernels(to: &mut Translator<'_>) -> Result<(), InputError> {
    let arguments = to.from;
    let first_on = |keys: &[&'static str]| keys.iter().copied().find(|key| is_used(arguments, key));
    let flash = first_on(&[
        "use_flash_attn",
        "use_flash_attn_v1",
        "use_flash_attn_v2",
        "use_flash_attn_triton",
        "use_turbo_attention",
    ]);
    // Transformer Engine, the default since Megatron Core, picks a fused kernel unasked.
    let has_engine = match arguments.word("transformer_impl")?.as_str() {
        "" => !is_deepspeed(arguments) && !arguments.is_on("use_legacy_models")?,
        name => name != "local",
    };
    let (attention, cause) = match (bare_word(arguments, "attention_backend")?.as_str(), flash) {
        ("unfused" | "local", _) => ("unfused", "attention_backend"),
        ("flash" | "fused", _) => ("flash", "attention_backend"),
        (_, Some(cause)) => ("flash", cause),
        _ => (if has_engine { "flash" } else { "unfused" }, "transformer_impl"),
    };
    to.set("training.attention", attention, cause);
    to.set(
        "training.fused_cross_entropy",
        arguments.is_on("cross_entropy_loss_fusion")?,
        "cross_entropy_loss_fusion",
    );
    if arguments.get("gradient_accumulation_fusion")? == Some(false) {
        to.set("training.fused_grad_accumulation", false, "gradient_accumulation_fusion");
    }
    to.copy_if_on("training.compile", "torch_compile.enable")?;
    if to.draft.settings.has("model.num_experts") {
        let grouped = first_on(&[
            "moe_grouped_gemm",
            "moe_use_legacy_grouped_gemm",
            "use_turbo_grouped_gemm",
            "use_turbo_grouped_mlp",
        ]);
        to.set("training.moe_grouped_gemm", grouped.is_some(), grouped.unwrap_or("moe_grouped_gemm"));
        if arguments.is_on("moe_router_force_load_balancing")? {
            to.set("training.expert_imbalance", 1.0, "moe_router_force_load_balancing");
        }
    }
    Ok(())
}

fn read_recompute(to: &mut Translator<'_>) -> Result<(), InputError> {
    const KEY: &str = "recompute_granularity";
    let arguments = to.from;
    match arguments.word(KEY)?.as_str() {
        _ if arguments.is_on("recompute_activations")? => read_selective(to, "recompute_activations"),
        "selective" => read_selective(to, KEY),
        "full" => read_full(to, KEY),
        "" | "none" if arguments.is_on("checkpoint_activations")? => read_full(to, "checkpoint_activations"),
        "" | "none" if arguments.is_on("moe_layer_recompute")? => read_selective(to, "moe_layer_recompute"),
        "" | "none" => {
            to.set("training.recompute", "none", KEY);
            Ok(())
        }
        word => Err(arguments.fault(
            KEY,
            format!("unknown value `{}`", excerpt(word)),
            did_you_mean(word, ["full", "selective"]),
        )),
    }
}

fn read_selective(to: &mut Translator<'_>, cause: &str) -> Result<(), InputError> {
    to.set("training.recompute", "selective", cause);
    let mut names: Vec<String> = to.from.get("recompute_modules")?.unwrap_or_default();
    if to.from.is_on("moe_layer_recompute")? {
        names.extend(names.is_empty().then(|| "core_attn".to_owned()));
        names.push("moe".to_owned());
    }
    let mut modules = Vec::new();
    for name in names {
        match name.trim_matches('\'').parse::<RecomputeModule>() {
            Ok(module) => modules.push(module.as_str()),
            Err(_) => {
                to.draft.not_modelled(&format!("recompute_modules {name}"), "that module is not recomputed")
            }
        }
    }
    if !modules.is_empty() {
        to.set("training.recompute_modules", modules, "recompute_modules");
    }
    Ok(())
}

fn read_full(to: &mut Translator<'_>, cause: &str) -> Result<(), InputError> {
    let arguments = to.from;
    to.set("training.recompute", "full", cause);
    let layers = arguments.get("num_layers")?.unwrap_or(u64::MAX);
    let count_key =
        if cause == "checkpoint_activations" { "checkpoint_num_layers" } else { "recompute_num_layers" };
    let count: Option<u64> = arguments.get(count_key)?;
    if let Some(mut ids) = arguments.get::<Vec<u64>>("recompute_layer_ids")? {
        // Primus numbers the multi-token prediction layers after the others.
        let depth = layers.saturating_add(arguments.get("mtp_num_layers")?.unwrap_or(0));
        if ids.iter().any(|id| (layers..depth).contains(id)) {
            to.draft
                .not_modelled("recompute_layer_ids of a prediction layer", "only decoder layers are picked");
        }
        ids.retain(|id| !(layers..depth).contains(id));
        to.set("training.recompute_layer_ids", ids, "recompute_layer_ids");
    } else if arguments.word("recompute_method")? == "block" {
        match count {
            Some(0) => to.set("training.recompute", "none", count_key),
            Some(count) => to.set("training.recompute_num_layers", count.min(layers), count_key),
            None => {
                return Err(arguments.fault(
                    "recompute_method",
                    "`block` needs a number of layers",
                    "set recompute_num_layers",
                ));
            }
        }
    } else if count.is_some_and(|count| count > 1) {
        let effect = "each layer is a checkpoint of its own, so the real run keeps fewer inputs and rebuilds more at once";
        to.draft.not_modelled(&format!("uniform {count_key} above 1"), effect);
    }
    Ok(())
}
