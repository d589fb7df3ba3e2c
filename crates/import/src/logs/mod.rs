//! Training logs of Megatron-LM, Megatron-DeepSpeed, Primus and torchtitan, read in one pass and in
//! constant memory. Lines are found by what they contain, so any prefix of ranks or times may precede it.

mod fields;
mod megatron;
mod observed;
mod steps;
mod torchtitan;

use aho_corasick::AhoCorasick;
use flopcast_core::InputError;
use serde::Serialize;

use crate::document::Source;
use crate::job::Draft;
use observed::Observed;

/// What a log holds beyond a job and its measurements.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct LogSummary {
    /// Lines with a step time.
    pub timed_steps: u64,
    /// Those of them that are left without warm-up and skipped steps.
    pub steady_steps: u64,
    /// With Megatron's padding for tensor parallelism.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub padded_vocab_size: Option<u64>,
    /// The whole device's, which is more than PyTorch reserves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device_memory_used_gib: Option<f64>,
}

/// Reads a line, given the text before and after its mark.
type Reader = fn(&mut Observed, &str, &str);

pub(crate) struct Scanner {
    marks: AhoCorasick,
    readers: Vec<Reader>,
    observed: Observed,
}

impl Scanner {
    pub fn new(file: &Source) -> Self {
        let (marks, readers): (Vec<&str>, _) = [
            megatron::LINES,
            torchtitan::LINES,
            observed::LINES,
            megatron::LAST_LINES,
            torchtitan::LAST_LINES,
        ]
        .concat()
        .into_iter()
        .unzip();
        let marks = AhoCorasick::new(marks).expect("the marks are few and short");
        Self { marks, readers, observed: Observed::new(file) }
    }

    /// Of the marks in a line, the one listed first decides.
    pub fn feed(&mut self, line: &str) {
        // Launch scripts keep lines of earlier runs in their comments.
        if line.trim_ascii_start().starts_with('#') {
            return;
        }
        let mut best: Option<aho_corasick::Match> = None;
        for found in self.marks.find_iter(line) {
            best = best.filter(|best| best.pattern() <= found.pattern()).or(Some(found));
            if found.pattern().as_usize() == 0 {
                break;
            }
        }
        if let Some(mark) = best {
            self.readers[mark.pattern()](&mut self.observed, &line[..mark.start()], &line[mark.end()..]);
        }
    }

    pub fn has_found_a_log(&self) -> bool {
        self.observed.titan.is_present() || megatron::is_present(&self.observed)
    }

    /// `None` if the lines were no training log.
    pub fn finish(self) -> Result<Option<Draft>, InputError> {
        if self.observed.titan.is_present() {
            torchtitan::finish(&self.observed).map(Some)
        } else if megatron::is_present(&self.observed) {
            megatron::finish(&self.observed).map(Some)
        } else {
            Ok(None)
        }
    }
}
