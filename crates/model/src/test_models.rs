//! Published shapes for the tests.

use crate::Architecture;
use crate::job::{Normalization, PositionEmbedding};

pub fn llama_70b() -> Architecture {
    Architecture {
        num_layers: 80,
        hidden_size: 8192,
        ffn_hidden_size: Some(28_672),
        num_attention_heads: 64,
        num_query_groups: Some(8),
        vocab_size: 128_256,
        swiglu: true,
        normalization: Normalization::RmsNorm,
        position_embedding_type: PositionEmbedding::Rope,
        untie_embeddings_and_output_weights: true,
        ..Architecture::default()
    }
}

pub fn mixtral() -> Architecture {
    Architecture {
        num_layers: 32,
        hidden_size: 4096,
        ffn_hidden_size: Some(14_336),
        num_attention_heads: 32,
        vocab_size: 32_000,
        num_experts: Some(8),
        ..llama_70b()
    }
}

pub fn deepseek_v3() -> Architecture {
    Architecture {
        num_layers: 61,
        hidden_size: 7168,
        ffn_hidden_size: Some(18_432),
        num_attention_heads: 128,
        num_query_groups: None,
        vocab_size: 129_280,
        num_experts: Some(256),
        moe_router_topk: Some(8),
        moe_ffn_hidden_size: Some(2048),
        moe_shared_expert_intermediate_size: Some(2048),
        num_dense_layers: 3,
        multi_latent_attention: true,
        q_lora_rank: Some(1536),
        kv_lora_rank: Some(512),
        qk_layernorm: true,
        mtp_num_layers: 1,
        ..llama_70b()
    }
}
