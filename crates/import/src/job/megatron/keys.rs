//! The arguments of Megatron-LM, Megatron-DeepSpeed and Primus that bear on time or memory.

use std::collections::HashSet;
use std::sync::LazyLock;

use crate::job::unmodelled::Refused;

/// Arguments that take a value, and that flopcast reads.
#[rustfmt::skip]
pub const VALUED: &[&str] = &[
    "attention_backend", "attention_dropout", "checkpoint_num_layers", "context_parallel_size", "cp_comm_type",
    "data_parallel_replicate_degree", "data_parallel_sharding_strategy", "ddp_bucket_size",
    "decoder_first_pipeline_num_layers", "decoder_last_pipeline_num_layers", "decoder_pipeline_manual_split_list",
    "ds_sequence_parallel_size", "encoder_num_layers", "encoder_seq_length", "exp_avg_dtype", "exp_avg_sq_dtype",
    "expert_interval", "expert_model_parallel_size", "expert_tensor_parallel_size", "ffn_hidden_size", "fp4", "fp8",
    "fp8_recipe", "global_batch_size", "glu_activation", "hidden_dropout", "hidden_size", "kv_channels",
    "kv_lora_rank", "main_grads_dtype", "main_params_dtype", "max_position_embeddings", "micro_batch_size",
    "model_parallel_size", "moe_expert_parallel_size", "moe_ffn_hidden_size", "moe_layer_freq", "moe_router_topk",
    "moe_shared_expert_intermediate_size", "moe_token_dispatcher_type", "mtp_num_layers", "normalization",
    "num_attention_heads", "num_distributed_optimizer_instances", "num_experts", "num_key_value_heads",
    "num_layers", "num_layers_per_virtual_pipeline_stage", "num_query_groups",
    "num_virtual_stages_per_pipeline_rank", "optimizer", "optimizer_offload_fraction", "pad_vocab_size_to",
    "padded_vocab_size",
    "pipeline_model_parallel_layout", "pipeline_model_parallel_size", "position_embedding_type", "pp_algorithm",
    "q_lora_rank", "qk_head_dim", "qk_pos_emb_head_dim", "recompute_granularity", "recompute_layer_ids",
    "recompute_method", "recompute_modules", "recompute_num_layers", "seq_length", "sink_sliding_window",
    "softmax_type", "tensor_model_parallel_size", "topk", "transformer_impl", "turbo_sync_free_moe_stage",
    "v_head_dim", "virtual_pipeline_model_parallel_size", "vocab_size", "window_attn_skip_freq", "window_size",
    "world_size", "zero_bubble_max_pending_backward", "zero_bubble_v_schedule_mem_setup", "zero_stage",
];

/// Arguments whose value is often a path from a variable, so that a script may lack it.
const PATHS: &[&str] =
    &["deepspeed_config", "merge_file", "tokenizer_model", "tokenizer_name_or_path", "tokenizer_type"];

/// Arguments that take no value, and that flopcast reads.
#[rustfmt::skip]
pub const SWITCHES: &[&str] = &[
    "account_for_embedding_in_pipeline_split", "account_for_loss_in_pipeline_split",
    "accumulate_allreduce_grads_in_fp32", "add_bias_linear", "add_position_embedding", "add_qkv_bias", "bf16",
    "checkpoint_activations", "cpu_optimizer", "cross_entropy_loss_fusion", "deepspeed", "enable_primus_turbo",
    "enable_zbh1_pipeline", "enable_zero_bubble", "fp16", "fp8_e4m3", "fp8_hybrid", "grad_reduce_in_bf16",
    "gradient_accumulation_fusion", "group_query_attention", "use_alibi_position_embeddings",
    "moe_enable_deepep", "moe_grouped_gemm", "moe_layer_recompute", "moe_router_force_load_balancing",
    "moe_shared_expert_gate", "moe_use_legacy_grouped_gemm", "multi_latent_attention", "optimizer_cpu_offload",
    "overlap_grad_reduce", "overlap_moe_expert_parallel_comm", "overlap_param_gather", "patch_moe_overlap",
    "patch_primus_pipeline", "patch_zero_bubble", "qk_layernorm", "quick_geglu", "recompute_activations",
    "sequence_parallel", "sink_window_even_layers_only", "swiglu", "torch_compile.enable",
    "torch_fsdp2_reshard_after_forward", "tp_comm_overlap", "untie_embeddings_and_output_weights",
    "use_custom_fsdp", "use_distributed_optimizer", "use_flash_attn", "use_flash_attn_triton", "use_flash_attn_v1",
    "use_flash_attn_v2", "use_legacy_models", "use_megatron_fsdp", "use_precision_aware_optimizer",
    "use_rotary_position_embeddings", "use_sink_attention", "use_torch_fsdp2", "use_turbo_attention",
    "use_turbo_deepep", "use_turbo_grouped_gemm", "use_turbo_grouped_mlp", "zero_bubble_v_schedule",
];

pub const NAME_THE_ARCHITECTURE: &[&str] =
    &["spec", "experimental_attention_variant", "model_type", "trainer_class", "program"];

pub const REFUSED: &[(&str, Refused)] = &[
    ("linear_attention_freq", Refused::LinearAttention),
    ("linear_attention_type", Refused::LinearAttention),
    ("hybrid_override_pattern", Refused::Mamba),
    ("hybrid_layer_pattern", Refused::Mamba),
    ("is_hybrid_model", Refused::Mamba),
    ("lfm_layer_types", Refused::Convolution),
    ("index_topk", Refused::SparseAttention),
];

const ACTIVATIONS_STAY: &str =
    "activations are kept on the GPU, so real memory is lower and real steps are slower";
const LAUNCHES: &str = "every kernel is launched from the host, so a step of small kernels is really faster";
const FULL_TRAINING: &str = "every weight is trained, so real memory and time are lower";
const PACKING: &str = "each sequence is one document of full length, so real attention is cheaper";
const FUSIONS: &str = "kernels are fused as the stack does by default, so real steps are somewhat slower";
const CAPACITY: &str = "no token is dropped or padded";

/// Each setting, and what the projection does in its place.
pub const UNMODELLED: &[(&str, &str)] = &[
    ("cpu_offloading", ACTIVATIONS_STAY),
    ("cpu_offloading_num_layers", ACTIVATIONS_STAY),
    ("cpu_offload", ACTIVATIONS_STAY),
    ("offload", ACTIVATIONS_STAY),
    ("checkpoint_in_cpu", ACTIVATIONS_STAY),
    ("fine_grained_activation_offloading", ACTIVATIONS_STAY),
    ("distribute_saved_activations", "checkpoints are not split over tp, so real memory is lower"),
    ("distribute_checkpointed_activations", "checkpoints are not split over tp, so real memory is lower"),
    ("partition_activations", "checkpoints are not split over tp, so real memory is lower"),
    ("enable_cuda_graph", LAUNCHES),
    ("external_cuda_graph", LAUNCHES),
    ("cuda_graph_impl", LAUNCHES),
    ("lora.enabled", FULL_TRAINING),
    ("enable_packed_sequences", PACKING),
    ("reset_attention_mask", PACKING),
    ("rampup_batch_size", "the final batch size is projected"),
    ("fp8_param_gather", "weights are kept and gathered in 16 bits, so real memory is lower"),
    ("no_fp8_weight_transpose_cache", "real memory is lower by the transposed fp8 weights"),
    ("first_last_layers_bf16", "all layers use the job's precision"),
    ("enable_turbo_attention_float8", "attention runs in 16 bits"),
    ("fp32_residual_connection", "the residual stream has 16 bits, so real memory is higher"),
    ("moe_expert_capacity_factor", CAPACITY),
    ("moe_pad_expert_input_to_capacity", CAPACITY),
    ("moe_latent_size", "experts work at the hidden size"),
    (
        "moe_shared_expert_overlap",
        "shared experts don't hide the dispatch, so real steps are somewhat faster",
    ),
    ("use_turbo_mega_moe", "dispatch and expert GEMMs are separate kernels"),
    ("attention_output_gate", "attention has no gate, so the model is really larger"),
    ("attn_logit_softcapping", "real attention is somewhat slower"),
    ("delay_wgrad_compute", "weight gradients are computed when the schedule says"),
    ("defer_embedding_wgrad_compute", "weight gradients are computed when the schedule says"),
    ("microbatch_group_size_per_vp_stage", "interleaving takes pp micro-batches at a time"),
    ("enable_1f1b_v", "the schedule is 1F1B"),
    ("hierarchical_context_parallel_sizes", "context parallelism has one level"),
    ("use_tp_pp_dp_mapping", "ranks are placed in the order tp, cp, dp, pp"),
    ("standalone_embedding_stage", "layers are spread over all pipeline ranks"),
    ("use_sharp", "switches don't reduce, so real collectives are faster"),
    ("enable_odc", "sharded weights are gathered with collectives"),
    ("enable_fused_linear_ce", "the logits are kept, so real memory is lower"),
    ("no_rope_fusion", FUSIONS),
    ("no_bias_swiglu_fusion", FUSIONS),
    (
        "no_overlap_p2p_communication",
        "pipeline sends overlap as the stack's do by default, so real steps are slower",
    ),
    ("empty_unused_memory_level", "the allocator keeps its cache, so real steps are slower"),
    ("fp16_lm_cross_entropy", "the loss is taken in fp32, so real memory is lower"),
    ("embed_layernorm", "the embedding has no norm of its own"),
    ("moe_router_group_topk", "a token's experts may be on any node, so real dispatch is faster"),
    ("hybrid_context_parallel", "every sequence is split over all of cp"),
    ("ds_sequence_parallel_fpdt", "attention is not run in chunks, so real memory is lower"),
    ("curriculum_learning_legacy", "every sequence has the full length"),
    ("kd", "no teacher model runs, so real steps are slower"),
    ("vision_model_type", "the language model alone is counted"),
    ("freeze_LM", FULL_TRAINING),
    ("deterministic_mode", "real attention backward is slower"),
    ("heterogeneous_layers_config_path", "all layers have the stated shape"),
    ("use_checkpoint_args", "the checkpoint's arguments are not read"),
    ("yaml_cfg", "the settings in that file are not read"),
];

/// Whether `key` bears on the job. A log's other arguments are not kept.
pub fn is_known(key: &str) -> bool {
    static KNOWN: LazyLock<HashSet<&str>> = LazyLock::new(|| {
        let listed = [VALUED, SWITCHES, PATHS, NAME_THE_ARCHITECTURE].concat().into_iter();
        listed
            .chain(REFUSED.iter().map(|(key, _)| *key))
            .chain(UNMODELLED.iter().map(|(key, _)| *key))
            .collect()
    });
    KNOWN.contains(key)
}

/// The argument that an unknown `key` is a slip of the pen for.
pub fn misspelling_of(key: &str) -> Option<&'static str> {
    const REAL_NEIGHBOURS: [&str; 4] =
        ["top_k", "decoder_num_layers", "decoder_seq_length", "use_flash_attn_v3"];
    let allowed = key.len() / 10;
    let is_near = |known: &&str| {
        known.len().abs_diff(key.len()) <= 2 && strsim::damerau_levenshtein(key, known) <= allowed.clamp(1, 2)
    };
    let is_suspect =
        key.len() >= 5 && !is_known(key) && !REAL_NEIGHBOURS.contains(&key) && !key.starts_with("fp4");
    is_suspect.then(|| VALUED.iter().chain(SWITCHES).copied().find(is_near)).flatten()
}
