//! The words of a launch command as arguments.

use flopcast_core::InputError;
use serde_json::Value;

use super::keys::{self, SWITCHES, VALUED};
use crate::document::{Settings, Source};
use crate::job::shell::{gaps, without_gaps};
use crate::text::excerpt;

/// Flags whose name is not the argument's, and the value that they store if they take none.
const RENAMED: [(&str, &str, Option<bool>); 10] = [
    ("fp8_format", "fp8", None),
    ("fp4_format", "fp4", None),
    ("nproc_per_node", "launcher.gpus_per_node", None),
    ("num_gpus", "launcher.gpus_per_node", None),
    ("nnodes", "launcher.nodes", None),
    ("num_nodes", "launcher.nodes", None),
    ("disable_bias_linear", "add_bias_linear", Some(false)),
    ("no_gradient_accumulation_fusion", "gradient_accumulation_fusion", Some(false)),
    ("no_position_embedding", "add_position_embedding", Some(false)),
    ("torch_fsdp2_no_reshard_after_forward", "torch_fsdp2_reshard_after_forward", Some(false)),
];

#[derive(Debug, Default)]
pub struct CommandLine {
    pub arguments: Settings,
    pub warnings: Vec<String>,
}

impl CommandLine {
    /// How many flags of `text` are Megatron's.
    pub fn score(text: &str) -> usize {
        flags(text).iter().filter(|(flag, _)| keys::is_known(&key_of(flag))).count()
    }

    /// Quotes only group words, and values of several words are joined again, so they are simply dropped.
    pub fn parse(text: &str, file: &Source) -> Result<Self, InputError> {
        let mut line = Self::default();
        let program = text.split_whitespace().map(unquoted).find(|word| word.ends_with(".py"));
        if let Some(name) = program.and_then(|path| path.rsplit('/').next()) {
            line.arguments.insert("program", name, file.clone());
        }
        for (flag, words) in flags(text) {
            line.add(flag, &words, file)?;
        }
        Ok(line)
    }

    fn add(&mut self, flag: &str, words: &[&str], file: &Source) -> Result<(), InputError> {
        let (source, stated) = (file.at(excerpt(flag)), key_of(flag));
        let renamed = RENAMED.iter().find(|(name, ..)| *name == stated);
        let (key, stored) = renamed.map_or((stated.as_str(), None), |&(_, key, stored)| (key, stored));
        let text = if is_list(key) {
            words.join(" ")
        } else {
            words.first().copied().unwrap_or_default().to_owned()
        };
        let value = without_gaps(&text);
        if VALUED.contains(&key) && (value.is_empty() || value != text) {
            let (problem, fix) = match gaps(&text).next() {
                Some(gap) => (
                    format!("depends on `{gap}`, which has no known value"),
                    "set it in the script or the environment",
                ),
                None => ("has no value".to_owned(), "give it one"),
            };
            return Err(source.blame(InputError::new(flag, problem, fix)));
        }
        for gap in words.iter().flat_map(|word| gaps(word)).filter(|gap| holds_arguments(gap)) {
            self.warnings.push(format!("`{gap}` has no known value, so the arguments in it are not read"));
        }
        let value: Value = match stored {
            Some(stored) => stored.into(),
            None if SWITCHES.contains(&key) => (!value.eq_ignore_ascii_case("false")).into(),
            None if value == "None" || (value != text && key.starts_with("launcher.")) => Value::Null,
            None if words.is_empty() => true.into(),
            None => value.into(),
        };
        if let Some(meant) = keys::misspelling_of(key) {
            let meant = meant.replace('_', "-");
            self.warnings
                .push(format!("`{}` is unknown and ignored; did you mean `--{meant}`?", excerpt(flag)));
        }
        self.arguments.insert(key, value, source);
        Ok(())
    }
}

fn is_list(key: &str) -> bool {
    ["_freq", "_layout", "_modules", "_ids", "_list", "window_size", "spec", "num_experts"]
        .iter()
        .any(|end| key.ends_with(end))
}

fn holds_arguments(variable: &str) -> bool {
    ["ARGS", "OPTS", "OPTIONS", "FLAGS"].iter().any(|end| variable.to_uppercase().ends_with(end))
}

fn key_of(flag: &str) -> String {
    flag.trim_start_matches('-').replace('-', "_")
}

fn unquoted(word: &str) -> &str {
    word.trim_matches(['"', '\'', '\\'])
}

/// Each flag with the words after it.
fn flags(text: &str) -> Vec<(&str, Vec<&str>)> {
    let mut flags: Vec<(&str, Vec<&str>)> = Vec::new();
    for word in text.split_whitespace().map(unquoted).filter(|word| !word.is_empty()) {
        match (word.starts_with("--"), word.split_once('=')) {
            (true, Some((flag, value))) => flags.push((flag, vec![unquoted(value)])),
            (true, None) => flags.push((word, Vec::new())),
            _ => flags.last_mut().into_iter().for_each(|(_, words)| words.push(word)),
        }
    }
    flags
}
