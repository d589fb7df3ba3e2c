//! Megatron-LM's arguments, whether from a command line, a log's dump or a Primus experiment.
//!
//! Keys are argparse's names, such as `tensor_model_parallel_size`. Megatron-DeepSpeed's are read too.

mod command_line;
mod keys;
mod model;
mod parallel;
mod pipeline;
pub(crate) mod script;
mod training;
mod vocabulary;

use flopcast_core::InputError;

pub(crate) use command_line::CommandLine;
pub(crate) use keys::{is_known, misspelling_of};

use super::Draft;
use super::translate::Translator;
use super::unmodelled::{Refused, is_used, refuse};
use crate::document::{Settings, Source};

/// Adds the job that `arguments` launch to `draft`.
pub(crate) fn read(arguments: &Settings, draft: &mut Draft) -> Result<(), InputError> {
    refuse_unmodelled(arguments)?;
    let mut to = Translator { from: arguments, draft, default: Source::named("Megatron's default") };
    model::read(&mut to)?;
    vocabulary::read(&mut to)?;
    training::read(&mut to)?;
    parallel::read(&mut to)?;
    pipeline::read(&mut to)?;
    draft.warn_of_used(arguments, keys::UNMODELLED);
    Ok(())
}

fn refuse_unmodelled(arguments: &Settings) -> Result<(), InputError> {
    const NAMES: [(&str, Refused); 12] = [
        ("gdn", Refused::LinearAttention),
        ("kda", Refused::LinearAttention),
        ("gated_delta", Refused::LinearAttention),
        ("kimi_k3", Refused::LinearAttention),
        ("mamba", Refused::Mamba),
        ("dsa", Refused::SparseAttention),
        ("deepseek_v4", Refused::SparseAttention),
        ("flux", Refused::Diffusion),
        ("diffusion", Refused::Diffusion),
        ("pretrain_bert", Refused::Encoder),
        ("pretrain_t5", Refused::Encoder),
        ("pretrain_vision", Refused::Encoder),
    ];
    for key in keys::NAME_THE_ARCHITECTURE {
        let Some(setting) = arguments.setting(key) else { continue };
        // A `spec` is a module and a name in it.
        let last = setting.value.as_array().and_then(|parts| parts.last()).unwrap_or(&setting.value);
        let name = last.as_str().unwrap_or_default().to_owned();
        let whole = setting.value.to_string().to_lowercase();
        if let Some((_, kind)) = NAMES.iter().find(|(mark, _)| whole.contains(mark)) {
            return Err(arguments.blame(refuse(*kind, key, &name)));
        }
    }
    match keys::REFUSED.iter().find(|(key, _)| is_used(arguments, key)) {
        Some((key, kind)) => Err(arguments.blame(refuse(*kind, key, ""))),
        None => Ok(()),
    }
}

/// A word of `key` without the Python class that a dump prints before it, as in `torch.bfloat16`.
fn bare_word(arguments: &Settings, key: &str) -> Result<String, InputError> {
    Ok(arguments.word(key)?.rsplit('.').next().unwrap_or_default().to_owned())
}

fn is_deepspeed(arguments: &Settings) -> bool {
    ["deepspeed", "deepspeed_config", "zero_stage"].iter().any(|key| arguments.mentions(key))
}
