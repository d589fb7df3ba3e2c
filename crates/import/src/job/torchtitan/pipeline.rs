//! torchtitan's pipeline schedules and its split of the layers.

use flopcast_core::{InputError, did_you_mean};

use crate::job::expression::MAX_ITEMS;
use crate::job::translate::Translator;

const SCHEDULE: &str = "parallelism.pipeline_parallel_schedule";
const MODULES: &str = "parallelism.module_fqns_per_model_part";
const SPLIT_POINTS: &str = "parallelism.pipeline_parallel_split_points";
const STAGE_SIZE: &str = "parallelism.pipeline_parallel_layers_per_stage";

/// Its name, ours, its chunks on each rank by default, and whether ours is the same schedule.
pub const SCHEDULES: [(&str, &str, u64, bool); 8] = [
    ("1F1B", "1f1b", 1, true),
    ("GPipe", "gpipe", 1, true),
    ("Interleaved1F1B", "interleaved", 2, true),
    ("ZBVZeroBubble", "zbv", 2, true),
    ("FlexibleInterleaved1F1B", "interleaved", 2, true),
    ("InterleavedZeroBubble", "interleaved", 2, false),
    ("LoopedBFS", "interleaved", 2, false),
    ("DualPipeV", "zbv", 2, false),
];

pub fn read(to: &mut Translator<'_>, pp: u64) -> Result<(), InputError> {
    let config = to.from;
    let name = config.get::<String>(SCHEDULE)?.filter(|_| pp > 1).unwrap_or_else(|| "1F1B".to_owned());
    let unknown = || {
        config.fault(SCHEDULE, "has an unknown value", did_you_mean(&name, SCHEDULES.map(|(name, ..)| name)))
    };
    let &(_, schedule, default_chunks, is_same) = SCHEDULES
        .iter()
        .find(|(known, ..)| known.eq_ignore_ascii_case(&name.replace('_', "")))
        .ok_or_else(unknown)?;
    to.set("parallel.schedule", schedule, SCHEDULE);
    if !is_same {
        to.draft.not_modelled(&name, &format!("{schedule} stands in for it"));
    }
    let layers = to
        .draft
        .settings
        .get::<u64>("model.num_layers")?
        .filter(|&layers| pp > 1 && layers <= MAX_ITEMS as u64);
    let stages = to.count("stages")?.unwrap_or(pp * default_chunks);
    let Some(layers) = layers else {
        to.set("parallel.vpp", (stages / pp).max(1), SCHEDULE);
        return Ok(());
    };
    let (chunks, cause) = chunk_layers(to, layers, stages)?;
    let stages = chunks.len() as u64;
    if stages == 0 || !stages.is_multiple_of(pp) {
        return Err(config.fault(
            cause,
            format!("gives {stages} stages for {pp} pipeline ranks"),
            "make them a multiple of the ranks",
        ));
    }
    to.set("parallel.vpp", stages / pp, cause);
    to.set(if stages == pp { "parallel.stage_layers" } else { "parallel.chunk_layers" }, chunks, cause);
    Ok(())
}

fn chunk_layers(
    to: &Translator<'_>,
    layers: u64,
    stages: u64,
) -> Result<(Vec<u64>, &'static str), InputError> {
    let config = to.from;
    let index = |module: &String| module.strip_prefix("layers.")?.parse::<u64>().ok();
    if let Some(parts) = config.get::<Vec<Vec<String>>>(MODULES)? {
        return Ok((
            parts.iter().map(|part| part.iter().filter_map(index).count() as u64).collect(),
            MODULES,
        ));
    }
    if let Some(points) = config.get::<Vec<String>>(SPLIT_POINTS)?.filter(|points| !points.is_empty()) {
        let bounds: Vec<u64> =
            [0].into_iter().chain(points.iter().filter_map(index)).chain([layers]).collect();
        return Ok((bounds.windows(2).map(|pair| pair[1].saturating_sub(pair[0])).collect(), SPLIT_POINTS));
    }
    // The embedding and the output layer each count as some layers.
    let weight = |end: &str| {
        let stated = config.get::<u64>(&format!("parallelism.pipeline_parallel_{end}_stage_less_layers"))?;
        Ok::<_, InputError>(stated.unwrap_or(1).min(layers))
    };
    let (first, last) = (weight("first")?, weight("last")?);
    let slots = layers + first + last;
    let size = to.count(STAGE_SIZE)?;
    let stages = size.map_or(stages, |size| slots.div_ceil(size)).max(1);
    let chunks = (0..stages).map(|stage| {
        let ends = if stage == 0 { first } else { 0 } + if stage == stages - 1 { last } else { 0 };
        (slots / stages + u64::from(stage < slots % stages)).saturating_sub(ends)
    });
    Ok((chunks.collect(), if size.is_some() { STAGE_SIZE } else { SCHEDULE }))
}
