//! The lines of Megatron-LM, and of Megatron-DeepSpeed and Primus, which build on it.

use flopcast_core::InputError;
use flopcast_core::units::KIB;
use flopcast_model::job::MemoryRank;
use serde_json::Value;

use super::Reader;
use super::fields::{around, count_after, leading_number, number_after};
use super::observed::{Observed, raise};
use super::steps::Steps;
use crate::document::Settings;
use crate::job::Draft;
use crate::job::megatron::{self, CommandLine};

pub const LINES: &[(&str, Reader)] = &[
    ("elapsed time per iteration (ms):", |log, before, after| iteration(log, before, after, 1e3)),
    ("elapsed time per iteration (s):", |log, before, after| iteration(log, before, after, 1.0)),
    ("iterations) memory (MB)", memory),
    ("--num-layers", command_line),
    ("- arguments -", |log, _, _| log.megatron.is_past_dump = false),
    ("- end of arguments -", |log, _, _| log.megatron.is_past_dump = true),
    ("using world size:", world),
    ("padded vocab (size:", vocabulary),
    ("embedding layers in billions:", |log, _, after| {
        log.megatron.embedding_billions = leading_number(after)
    }),
    (" zero_optimization_stage .", |log, _, after| log.megatron.zero_stage = after_dots(after)),
    (" batch_size ..", |log, _, after| log.megatron.old_batch_size = after_dots(after)),
    (" ..", dotted_argument),
    ("NUM_GPUS", |log, _, after| launcher(log, "gpus", after)),
    ("WORLD_SIZE", |log, _, after| launcher(log, "gpus", after)),
    ("GPUS_PER_NODE", |log, _, after| launcher(log, "gpus-per-node", after)),
    ("NUM_NODES", |log, _, after| launcher(log, "nodes", after)),
    ("NNODES", |log, _, after| launcher(log, "nodes", after)),
];

/// Primus's `name : value`, which is last of all marks as its prefixes have it too.
pub const LAST_LINES: &[(&str, Reader)] = &[(" : ", aligned_argument)];

#[derive(Debug, Default)]
pub struct Facts {
    /// DeepSpeed prints its own settings in the same form, after Megatron's.
    is_past_dump: bool,
    command_line: Option<(usize, String)>,
    /// Counts that a launch script echoed, under Slurm's names.
    launcher: Settings,
    world: Vec<(&'static str, u64)>,
    vocab_size: Option<u64>,
    pub padded_vocab_size: Option<u64>,
    embedding_billions: Option<f64>,
    global_batch_size: Option<u64>,
    ranks: Option<u64>,
    /// Tokens of one GPU in one step.
    tokens: Option<f64>,
    seq_length: Option<u64>,
    /// The micro-batch under its name of 2020.
    old_batch_size: Option<u64>,
    /// From DeepSpeed's own settings, which beat the argument.
    zero_stage: Option<u64>,
    device_gib: Option<f64>,
    highest_memory_rank: u64,
}

fn iteration(log: &mut Observed, before: &str, after: &str, units_per_s: f64) {
    let Some(time_s) = leading_number(after).map(|time| time / units_per_s) else { return };
    let batch = count_after(after, "global batch size:");
    if batch.is_some() && batch != log.megatron.global_batch_size {
        // Steps of a ramp's smaller batches say nothing about the last size.
        (log.run.steps, log.megatron.global_batch_size) = (Steps::default(), batch);
    }
    let skipped = count_after(after, "skipped iterations:").is_some_and(|skipped| skipped > 0);
    log.run.steps.push(count_after(before, "iteration "), time_s, skipped);
    if log.run.steps.count == 1 {
        log.note_date(before);
        log.megatron.ranks = before.split_once("[rank-").and_then(|(_, rank)| count_after(rank, "/"));
        let rate =
            ["(tokens/s/GPU):", "tokens/s/GPU inst/harmonic mean:"].map(|label| number_after(after, label));
        log.megatron.tokens = rate.into_iter().flatten().next().map(|rate| rate * time_s);
        log.megatron.seq_length = count_after(after, "actual seqlen:").or_else(|| {
            let (tokens, samples) =
                count_after(before, "consumed tokens:").zip(count_after(before, "consumed samples:"))?;
            tokens.checked_div(samples).filter(|_| tokens.is_multiple_of(samples))
        });
    }
    if let Some((_, figures)) = around(after, "usage/free/total/usage_ratio:") {
        let mut figures = figures.split('/').map(leading_number);
        raise(&mut log.run.device_memory_used_gib, figures.next().flatten());
        log.megatron.device_gib = figures.nth(1).flatten();
        raise(&mut log.run.device_memory_used_gib, number_after(after, "max mem usage/usage_ratio:"));
    }
}

/// The output of several ranks may run together on one line.
fn memory(log: &mut Observed, before: &str, after: &str) {
    let largest =
        |label| after.split(label).skip(1).filter_map(leading_number).reduce(f64::max).map(|mib| mib / KIB);
    raise(&mut log.run.allocated_gib, largest("max allocated:"));
    raise(&mut log.run.reserved_gib, largest("max reserved:").or_else(|| largest("max cached:")));
    let ranks =
        [before, after].into_iter().flat_map(|text| text.split("[Rank ").skip(1)).filter_map(leading_number);
    log.megatron.highest_memory_rank =
        ranks.fold(log.megatron.highest_memory_rank, |most, rank| most.max(rank as u64));
}

fn command_line(log: &mut Observed, before: &str, after: &str) {
    // DeepSpeed's launcher prints the command as a Python list.
    let line = format!("{before}--num-layers{after}").replace("', '", " ").replace("']", "");
    let score = CommandLine::score(&line);
    if log.megatron.command_line.as_ref().is_none_or(|(best, _)| score >= *best) {
        log.megatron.command_line = Some((score, line));
    }
}

fn world(log: &mut Observed, _: &str, after: &str) {
    let after = after.replace('-', " ");
    let sizes = [
        ("world_size", leading_number(&after).map(|size| size as u64)),
        ("tensor_model_parallel_size", count_after(&after, "tensor model parallel size:")),
        ("pipeline_model_parallel_size", count_after(&after, "pipeline model parallel size:")),
        ("context_parallel_size", count_after(&after, "context parallel size:")),
    ];
    log.megatron.world = sizes.into_iter().filter_map(|(key, size)| Some((key, size?))).collect();
}

fn vocabulary(log: &mut Observed, _: &str, after: &str) {
    log.megatron.vocab_size = leading_number(after).map(|size| size as u64);
    log.megatron.padded_vocab_size = count_after(after, "new size:");
}

fn launcher(log: &mut Observed, key: &str, after: &str) {
    if let Some(count) = after.trim_start().strip_prefix([':', '=']).and_then(leading_number) {
        log.megatron.launcher.insert(key, count as u64, log.file.at("the launcher's variables"));
    }
}

fn after_dots(text: &str) -> Option<u64> {
    text.trim_start_matches('.').trim().parse().ok()
}

fn dotted_argument(log: &mut Observed, before: &str, after: &str) {
    if let Some(name) =
        argument_ending(before).filter(|_| !log.megatron.is_past_dump && !before.contains("config.py"))
    {
        argument(log, name, after.trim_start_matches('.'));
    }
}

fn aligned_argument(log: &mut Observed, before: &str, after: &str) {
    let (name, value) = around(after, " : ").unwrap_or((before, after));
    let Some(name) = argument_ending(name) else { return };
    let has_type = |(_, kind): &(&str, &str)| {
        kind.strip_suffix(')').is_some_and(|kind| kind.chars().all(char::is_alphabetic))
    };
    let value = value.trim_end();
    argument(log, name, value.rsplit_once(" (").filter(has_type).map_or(value, |(value, _)| value));
}

/// The last word of `text`, if it names an argument that bears on the job.
fn argument_ending(text: &str) -> Option<&str> {
    text.trim_end().rsplit([' ', '\t', ':', ']']).next().filter(|name| megatron::is_known(name))
}

fn argument(log: &mut Observed, name: &str, value: &str) {
    let value = value.trim();
    log.set(name, if value == "None" { Value::Null } else { value.into() });
}

fn has_dump(log: &Observed) -> bool {
    ["hidden_size", "seq_length"].iter().all(|key| log.settings.mentions(key))
        && (log.settings.mentions("micro_batch_size") || log.megatron.old_batch_size.is_some())
}

pub fn is_present(log: &Observed) -> bool {
    has_dump(log) || log.run.steps.count > 0 || log.run.allocated_gib.is_some()
}

pub fn finish(log: &Observed) -> Result<Draft, InputError> {
    let facts = &log.megatron;
    let mut draft = Draft::of_format("Megatron-LM log");
    let mut arguments = Settings::default();
    if has_dump(log) {
        // A version that prints no such argument has no Transformer Engine.
        arguments.insert("transformer_impl", "local", log.file.clone());
        arguments.extend(log.settings.clone());
    } else if let Some((_, line)) = &facts.command_line {
        arguments = CommandLine::parse(line, &log.file)?.arguments;
    }
    let has_arguments = arguments.keys().next().is_some();
    let printed = [
        ("vocab_size", facts.vocab_size),
        ("global_batch_size", facts.global_batch_size),
        ("micro_batch_size", facts.old_batch_size.filter(|_| !arguments.has("micro_batch_size"))),
        ("seq_length", facts.seq_length.filter(|_| !arguments.has("seq_length"))),
        ("zero_stage", facts.zero_stage),
    ];
    let missing_sizes =
        facts.world.iter().filter(|(key, _)| !arguments.has(key)).map(|&(key, size)| (key, Some(size)));
    for (key, size) in printed.into_iter().chain(missing_sizes).collect::<Vec<_>>() {
        size.into_iter().for_each(|size| arguments.insert(key, size, log.file.at(key)));
    }
    if has_arguments {
        megatron::read(&arguments, &mut draft)?;
    } else {
        without_arguments(&arguments, &mut draft);
    }
    read_cluster(log, &arguments, &mut draft);
    infer_sizes(log, &mut draft)?;
    let is_first_only = facts.highest_memory_rank < draft.settings.get("parallel.tp")?.unwrap_or(1);
    let is_pipeline = draft.settings.get::<u64>("parallel.pp")? > Some(1);
    log.finish(&mut draft, if is_pipeline && is_first_only { MemoryRank::First } else { MemoryRank::Max });
    Ok(draft)
}

fn without_arguments(printed: &Settings, draft: &mut Draft) {
    let keys = [
        ("training.global_batch_size", "global_batch_size"),
        ("training.seq_length", "seq_length"),
        ("cluster.gpus", "world_size"),
        ("parallel.tp", "tensor_model_parallel_size"),
        ("parallel.pp", "pipeline_model_parallel_size"),
        ("parallel.cp", "context_parallel_size"),
    ];
    for (key, setting) in keys.into_iter().filter_map(|(key, name)| Some((key, printed.setting(name)?))) {
        draft.set(key, setting.value.clone(), &setting.source);
    }
    let usual = [
        ("parallel.tp", "1"),
        ("parallel.pp", "1"),
        ("parallel.sharding", "zero1"),
        ("training.precision", "bf16"),
        ("training.recompute", "none"),
    ];
    usual.into_iter().for_each(|(key, value)| draft.assume(key, value, "the log has no arguments"));
    draft.required.push("training.global_batch_size");
}

fn read_cluster(log: &Observed, arguments: &Settings, draft: &mut Draft) {
    /// Memory sizes that only one of the GPUs that Primus runs on has.
    const BY_MEMORY: [(f64, &str); 2] = [(192.0, "mi300x"), (256.0, "mi325x")];
    let facts = &log.megatron;
    let stated = facts.ranks.map(|ranks| (ranks.into(), log.file.at("the ranks in its prefixes")));
    let echoed =
        facts.launcher.setting("gpus").map(|setting| (setting.value.clone(), setting.source.clone()));
    if let Some((gpus, source)) = stated.or(echoed).filter(|_| !draft.settings.has("cluster.gpus")) {
        draft.set("cluster.gpus", gpus, &source);
    }
    if facts.launcher.has("nodes") || arguments.has("launcher.nodes") {
        megatron::script::read_gpus(arguments, &facts.launcher, draft);
    }
    if let Some((_, system)) =
        BY_MEMORY.iter().find(|(gib, _)| facts.device_gib.is_some_and(|total| (total - gib).abs() < 1.0))
    {
        draft.set("cluster.system", *system, &log.file.at("the size of the device's memory"));
    }
}

/// Sizes that the log doesn't state, but that follow from its figures.
fn infer_sizes(log: &Observed, draft: &mut Draft) -> Result<(), InputError> {
    let facts = &log.megatron;
    let nearest = |size: f64, unit: f64| ((size / unit).round() * unit) as u64;
    if let (Some(tokens), Some(gpus), Some(batch @ 1..)) =
        (facts.tokens, draft.settings.get::<f64>("cluster.gpus")?, facts.global_batch_size)
        && !draft.settings.has("training.seq_length")
    {
        draft.set(
            "training.seq_length",
            nearest(tokens * gpus / batch as f64, 16.0),
            &log.file.at("tokens a second times the step time"),
        );
    }
    if let (Some(billions @ 0.05..), Some(width @ 1.0..)) =
        (facts.embedding_billions, draft.settings.get::<f64>("model.hidden_size")?)
    {
        let tables =
            if draft.settings.is_on("model.untie_embeddings_and_output_weights")? { 2.0 } else { 1.0 };
        let reason = format!("the log gives only the embeddings' {billions:.2} billion parameters");
        draft.assume("model.vocab_size", nearest(billions * 1e9 / width / tables, 128.0), &reason);
    }
    Ok(())
}
