//! The limits of a model's size, and the checks of the `model` table.

use flopcast_core::{InputError, check_count};

use crate::Architecture;
use crate::job::LayerPattern;

const MAX_LAYERS: u64 = 10_000;
const MAX_WIDTH: u64 = 1 << 20;
const MAX_HEADS: u64 = 1 << 14;
const MAX_HEAD_SIZE: u64 = 1 << 14;
const MAX_VOCABULARY: u64 = 1 << 24;
const MAX_EXPERTS: u64 = 1 << 16;
const MAX_TOP_K: u64 = 256;
const MAX_PREDICTION_DEPTHS: u64 = 16;
/// Counts are exact in floating point up to here.
const MAX_PARAMETERS: u64 = 1_000_000_000_000_000;
pub(crate) const MAX_SEQUENCE: u64 = 1 << 26;

impl Architecture {
    /// Refuses a model that cannot exist or is past the limits.
    pub fn validate(&self) -> Result<(), InputError> {
        self.check_sizes()?;
        self.check_heads()?;
        self.check_experts()?;
        self.check_pattern("model.moe_layer_freq", self.moe_layer_freq.as_ref())?;
        self.check_pattern("model.window_attn_skip_freq", self.window_attn_skip_freq.as_ref())?;
        for (key, rate) in [
            ("model.hidden_dropout", self.hidden_dropout),
            ("model.attention_dropout", self.attention_dropout),
        ] {
            if !(0.0..1.0).contains(&rate) {
                return Err(InputError::new(
                    key,
                    format!("{rate} is no dropout rate"),
                    "use 0, or up to below 1",
                ));
            }
        }
        if ![1, 2, 4].contains(&self.norms_in_layer()) {
            let problem = format!("{} is not modelled", self.norms_in_layer());
            return Err(InputError::new("model.norms_per_layer", problem, "use 1, 2 or 4"));
        }
        if self.parameters().total > MAX_PARAMETERS {
            let problem = format!("has more than the limit of {MAX_PARAMETERS:e} parameters");
            return Err(InputError::new("model", problem, "check num_layers, the widths and num_experts"));
        }
        Ok(())
    }

    fn check_sizes(&self) -> Result<(), InputError> {
        let unless_zero = |value: u64| (value > 0).then_some(value);
        let sizes = [
            ("model.num_layers", Some(self.num_layers), MAX_LAYERS),
            ("model.hidden_size", Some(self.hidden_size), MAX_WIDTH),
            ("model.ffn_hidden_size", self.ffn_hidden_size, 4 * MAX_WIDTH),
            ("model.num_attention_heads", Some(self.num_attention_heads), MAX_HEADS),
            ("model.num_query_groups", self.num_query_groups, self.num_attention_heads),
            ("model.kv_channels", self.kv_channels, MAX_HEAD_SIZE),
            ("model.vocab_size", Some(self.vocab_size), MAX_VOCABULARY),
            ("model.max_position_embeddings", self.max_position_embeddings, MAX_SEQUENCE),
            ("model.window_size", self.window_size, MAX_SEQUENCE),
            ("model.num_experts", self.num_experts, MAX_EXPERTS),
            ("model.moe_router_topk", self.moe_router_topk, MAX_TOP_K),
            ("model.moe_ffn_hidden_size", self.moe_ffn_hidden_size, 4 * MAX_WIDTH),
            (
                "model.moe_shared_expert_intermediate_size",
                self.moe_shared_expert_intermediate_size,
                4 * MAX_WIDTH,
            ),
            ("model.num_dense_layers", unless_zero(self.num_dense_layers), MAX_LAYERS),
            ("model.q_lora_rank", self.q_lora_rank, MAX_WIDTH),
            ("model.kv_lora_rank", self.kv_lora_rank, MAX_WIDTH),
            ("model.qk_head_dim", self.qk_head_dim, MAX_HEAD_SIZE),
            ("model.qk_pos_emb_head_dim", self.qk_pos_emb_head_dim, MAX_HEAD_SIZE),
            ("model.v_head_dim", self.v_head_dim, MAX_HEAD_SIZE),
            ("model.mtp_num_layers", unless_zero(self.mtp_num_layers), MAX_PREDICTION_DEPTHS),
        ];
        for (key, value, limit) in sizes {
            value.map(|value| check_count(key, value, limit)).transpose()?;
        }
        Ok(())
    }

    fn check_heads(&self) -> Result<(), InputError> {
        let heads = self.num_attention_heads;
        if !heads.is_multiple_of(self.kv_heads()) {
            let problem = format!("{} does not divide the {heads} query heads", self.kv_heads());
            return Err(InputError::new("model.num_query_groups", problem, use_a_divisor(heads)));
        }
        if self.kv_channels.is_none() && !self.hidden_size.is_multiple_of(heads) {
            let problem = format!("{heads} does not divide the hidden size of {}", self.hidden_size);
            return Err(InputError::new(
                "model.num_attention_heads",
                problem,
                "set model.kv_channels, a head's size",
            ));
        }
        Ok(())
    }

    fn check_experts(&self) -> Result<(), InputError> {
        match self.experts() {
            Some(experts) if experts.top_k > experts.count => Err(InputError::new(
                "model.moe_router_topk",
                format!("{} is more than the {} experts", experts.top_k, experts.count),
                format!("use at most {}", experts.count),
            )),
            _ => Ok(()),
        }
    }

    fn check_pattern(&self, key: &str, pattern: Option<&LayerPattern>) -> Result<(), InputError> {
        let fix = || format!("list a 0 or 1 for each of the {} layers", self.num_layers);
        match pattern {
            Some(LayerPattern::Period(period)) => check_count(key, *period, MAX_LAYERS).map(drop),
            Some(LayerPattern::Flags(flags)) if flags.len() as u64 != self.num_layers => {
                Err(InputError::new(key, format!("has {} entries", flags.len()), fix()))
            }
            Some(LayerPattern::Flags(flags)) if flags.iter().any(|&flag| flag > 1) => {
                Err(InputError::new(key, "has an entry above 1", fix()))
            }
            _ => Ok(()),
        }
    }
}

/// Advice that lists the first divisors of `number`.
pub(crate) fn use_a_divisor(number: u64) -> String {
    let divisors: Vec<String> = (1..=number.min(1 << 16))
        .filter(|&d| number.is_multiple_of(d))
        .take(12)
        .map(|d| d.to_string())
        .collect();
    format!("use a divisor of {number}, such as {}", divisors.join(", "))
}
