//! What the lines of a log have said so far.

use flopcast_model::job::{Measured, MemoryRank, StackDate};
use serde_json::Value;

use super::fields::month_in;
use super::steps::Steps;
use super::{LogSummary, Reader, megatron, torchtitan};
use crate::document::{Settings, Source};
use crate::job::Draft;

/// Above this distance between the quartiles, over the median, a step time is called unsteady.
const UNSTEADY_SPREAD: f64 = 0.1;

pub const LINES: &[(&str, Reader)] = &[
    ("OutOfMemoryError", out_of_memory),
    ("CUDA out of memory", out_of_memory),
    ("HIP out of memory", out_of_memory),
    ("datetime: ", |log, _, after| log.note_date(after)),
];

#[derive(Debug, Default)]
pub struct Observed {
    pub file: Source,
    /// The framework's settings, under its own names.
    pub settings: Settings,
    pub run: Measurements,
    pub date: Option<StackDate>,
    pub megatron: megatron::Facts,
    pub titan: torchtitan::Facts,
    has_several_runs: bool,
}

/// What was measured since the settings last changed.
#[derive(Debug, Default)]
pub struct Measurements {
    pub steps: Steps,
    pub allocated_gib: Option<f64>,
    pub reserved_gib: Option<f64>,
    pub device_memory_used_gib: Option<f64>,
    ran_out_of_memory: bool,
}

fn out_of_memory(log: &mut Observed, _: &str, _: &str) {
    log.run.ran_out_of_memory = true;
}

pub fn raise(peak: &mut Option<f64>, value: Option<f64>) {
    *peak = peak.iter().copied().chain(value).reduce(f64::max);
}

impl Observed {
    pub fn new(file: &Source) -> Self {
        Self { file: file.clone(), ..Self::default() }
    }

    /// A setting that changes after something was measured starts another run.
    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        let value = value.into();
        let old = self.settings.setting(key).map_or(&Value::Null, |setting| &setting.value);
        if self.settings.mentions(key) && *old == value {
            return;
        }
        if self.settings.mentions(key) && (self.run.steps.count > 0 || self.run.ran_out_of_memory) {
            (self.run, self.has_several_runs) = (Measurements::default(), true);
        }
        self.settings.insert(key, value, self.file.at(key));
    }

    pub fn note_date(&mut self, text: &str) {
        self.date = self.date.or_else(|| month_in(text));
    }

    /// Adds the measurements to `draft`.
    pub fn finish(&self, draft: &mut Draft, rank: MemoryRank) {
        let run = &self.run;
        let steady = run.steps.steady();
        if self.has_several_runs {
            draft.warn("the log holds runs with different settings; the last one is read");
        }
        if steady.as_ref().is_some_and(|steady| steady.includes_start_up) {
            draft.warn(
                "the log has only its first step time, which includes start-up; let the run go on for longer",
            );
        }
        if let Some(spread) =
            steady.as_ref().map(|steady| steady.spread).filter(|&spread| spread > UNSTEADY_SPREAD)
        {
            draft.warn(format!(
                "the log's step times are unsteady: the middle half spans {:.0}% of their median",
                spread * 100.0
            ));
        }
        if let Some(date) = self.date {
            draft.set("training.stack_date", date.to_string(), &self.file.at("the date of the run"));
        }
        let measured = Measured {
            step_time_s: steady.as_ref().map(|steady| steady.median),
            peak_allocated_gib: run.allocated_gib,
            peak_reserved_gib: run.reserved_gib,
            memory_rank: run.reserved_gib.or(run.allocated_gib).map(|_| rank),
            oom: run.ran_out_of_memory.then_some(true),
            ..Measured::default()
        };
        draft.measured = Some(measured).filter(|measured| *measured != Measured::default());
        draft.log = Some(LogSummary {
            timed_steps: run.steps.count,
            steady_steps: steady.map_or(0, |steady| steady.steps),
            padded_vocab_size: self.megatron.padded_vocab_size,
            device_memory_used_gib: run.device_memory_used_gib,
        });
        draft.required.extend(["training.seq_length", "training.micro_batch_size"]);
    }
}
