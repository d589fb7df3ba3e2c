//! The answer about one job.

use flopcast_sim::training;

use super::Job;

/// One training step of one layout. Memory figures are modelled, for the worst pipeline rank.
#[derive(Debug, Clone)]
pub struct Projection(training::Projection);

impl Projection {
    pub(super) fn new(mut projection: training::Projection, job: &Job) -> Self {
        projection.warnings.splice(..0, job.0.warnings.iter().cloned());
        Self(projection)
    }

    /// Seconds from one optimizer step to the next.
    pub fn step_time_s(&self) -> f64 {
        self.0.step_time_s
    }

    /// The low and high step times between which 80% of real runs should fall.
    pub fn step_time_interval_s(&self) -> [f64; 2] {
        self.0.step_time_interval_s
    }

    /// Training tokens a second on each GPU.
    pub fn tokens_per_s_per_gpu(&self) -> f64 {
        self.0.tokens_per_s_per_gpu
    }

    /// Model FLOP/s over the dense peak of the job's precision, as a fraction.
    pub fn mfu(&self) -> f64 {
        self.0.mfu
    }

    /// The fraction of kernel time that rests on a profile; the rest is modelled.
    pub fn measured_share(&self) -> f64 {
        self.0.measured_share
    }

    /// Whether every rank fits in its GPU's memory.
    pub fn fits(&self) -> bool {
        self.0.memory.fits
    }

    /// What PyTorch's `max_memory_allocated` would give.
    pub fn peak_allocated_gib(&self) -> f64 {
        self.0.memory.peak_allocated_gib
    }

    /// What PyTorch's `max_memory_reserved` would give.
    pub fn peak_reserved_gib(&self) -> f64 {
        self.0.memory.peak_reserved_gib
    }

    /// What was assumed, and what lies outside the evidence.
    pub fn warnings(&self) -> &[String] {
        &self.0.warnings
    }

    /// Everything, with the keys of `flopcast project --json`. The layout is under `job`.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(&self.0).expect("a projection has only text keys")
    }
}
