//! The `model` table, in Megatron-LM's argument names and with its defaults.

use flopcast_core::keyword_enum;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

keyword_enum! {
    #[derive(Default)]
    pub enum Normalization {
        #[default]
        LayerNorm = "layernorm",
        RmsNorm = "rmsnorm",
    }
}

keyword_enum! {
    #[derive(Default)]
    pub enum PositionEmbedding {
        #[default]
        LearnedAbsolute = "learned_absolute",
        Rope = "rope" | "yarn",
        Alibi = "alibi",
        None = "none",
    }
}

/// Picks layers by a period, or by a 0 or 1 for each layer.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a period, or a list with a 0 or 1 for each layer")]
pub enum LayerPattern {
    Period(u64),
    Flags(Vec<u8>),
}

/// A decoder-only transformer.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Architecture {
    /// A label; nothing is computed from it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    pub num_layers: u64,
    pub hidden_size: u64,
    /// Left out, 4 times `hidden_size`, or 8/3 of it with SwiGLU.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ffn_hidden_size: Option<u64>,
    pub num_attention_heads: u64,
    /// Key-value heads; left out, one for each query head.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub num_query_groups: Option<u64>,
    /// The size of a head; left out, `hidden_size` over the heads.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kv_channels: Option<u64>,
    /// Without padding.
    pub vocab_size: u64,
    /// A gated MLP, whatever its activation.
    #[serde(default)]
    pub swiglu: bool,
    #[serde(default)]
    pub normalization: Normalization,
    /// Biases on every linear layer but the output layer.
    #[serde(default = "yes")]
    pub add_bias_linear: bool,
    #[serde(default)]
    pub position_embedding_type: PositionEmbedding,
    /// Rows of a learned position table; left out, the sequence length.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_position_embeddings: Option<u64>,
    #[serde(default)]
    pub untie_embeddings_and_output_weights: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub add_qkv_bias: bool,
    /// A bias on attention's output projection, where `add_bias_linear` is off.
    #[serde(default, skip_serializing_if = "is_default")]
    pub add_attention_output_bias: bool,
    /// Norms on queries and keys, with weights of one head's size; with MLA, on the latents.
    #[serde(default, skip_serializing_if = "is_default")]
    pub qk_layernorm: bool,
    /// The query and key norms have weights for all heads, as in OLMo 2.
    #[serde(default, skip_serializing_if = "is_default")]
    pub qk_layernorm_across_heads: bool,
    /// 1 where attention and the MLP share a norm, 4 where each has one before and after; left out, 2.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub norms_per_layer: Option<u64>,
    /// Left out, true for `layernorm`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub norm_bias: Option<bool>,
    /// A learned softmax offset for each head, as in GPT-OSS.
    #[serde(default, skip_serializing_if = "is_default")]
    pub attention_sinks: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub hidden_dropout: f64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub attention_dropout: f64,
    /// The most keys that a query sees in a sliding-window layer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window_size: Option<u64>,
    /// Every n-th layer has full attention; as a list, 1 marks a window. Left out, all have windows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window_attn_skip_freq: Option<LayerPattern>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub num_experts: Option<u64>,
    /// Left out, 2.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub moe_router_topk: Option<u64>,
    /// Left out, `ffn_hidden_size`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub moe_ffn_hidden_size: Option<u64>,
    /// The width of all shared experts together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub moe_shared_expert_intermediate_size: Option<u64>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub moe_shared_expert_gate: bool,
    /// Leading layers with a dense MLP.
    #[serde(default, skip_serializing_if = "is_default")]
    pub num_dense_layers: u64,
    /// Every n-th layer from the first has experts; as a list, 1 marks them. Left out, all have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub moe_layer_freq: Option<LayerPattern>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub multi_latent_attention: bool,
    /// Left out, queries are projected in one step.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub q_lora_rank: Option<u64>,
    /// Left out, 32.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kv_lora_rank: Option<u64>,
    /// The part of an MLA query or key without rotary positions; left out, 128.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub qk_head_dim: Option<u64>,
    /// Left out, 64.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub qk_pos_emb_head_dim: Option<u64>,
    /// Left out, 128.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub v_head_dim: Option<u64>,
    /// Multi-token prediction depths, each one more layer and one more loss.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mtp_num_layers: u64,
}

fn yes() -> bool {
    true
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
