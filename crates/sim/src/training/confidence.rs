//! How far a projection can be trusted: its interval, and what lies outside the evidence.

use flopcast_core::system::DeviceArchitecture;
use flopcast_core::{AttentionAlgorithm, Kernel, Origin};
use flopcast_model::Plan;

use super::ledger::Ledger;
use super::{Calibration, ConstantsFile, Step};

/// The kernel models' error at 80%, in natural logarithms: the part of the interval that a profile removes.
const KERNEL_SPREAD: f64 = 0.08;
/// A job counts as far from the evidence at this many times its largest run.
const FAR: f64 = 8.0;
/// How much wider the interval is for each factor of `FAR` beyond that.
const WIDENING: f64 = 0.15;

impl Step<'_> {
    /// Meant to hold 80% of real runs.
    pub fn interval_s(&self, step_time_s: f64, measured_share: f64) -> [f64; 2] {
        let (plan, intervals) = (self.plan(), ConstantsFile::shipped().intervals);
        let removed = (measured_share * KERNEL_SPREAD).powi(2);
        let largest_anchor = self.pricing.calibration.anchors.iter().map(|anchor| anchor.gpus).max();
        let unanchored = if plan.model.num_experts.is_some() { intervals.experts } else { intervals.dense };
        let half_width = match largest_anchor {
            Some(_) => intervals.anchored,
            None => (unanchored.powi(2) - removed).max(intervals.anchored.powi(2)).sqrt(),
        };
        let evidence_gpus = largest_run(plan).max(largest_anchor).unwrap_or(plan.layout.gpus);
        let beyond = ((plan.layout.gpus as f64 / evidence_gpus as f64).log(FAR) - 1.0).max(0.0);
        let factor = (half_width * (1.0 + WIDENING * beyond)).exp();
        [step_time_s / factor, step_time_s * factor]
    }
}

fn largest_run(plan: &Plan) -> Option<u64> {
    ConstantsFile::shipped().largest_run_gpus.get(&plan.system.gpu.architecture).copied()
}

pub(super) fn warnings(plan: &Plan, ledger: &Ledger, calibration: &Calibration) -> Vec<String> {
    let mut warnings = Vec::new();
    let (gpu, gpus) = (&plan.system.gpu, plan.layout.gpus);
    let largest_anchor = calibration.anchors.iter().map(|anchor| anchor.gpus).max();
    let has_profile = ledger.kernels.iter().any(|entry| entry.origin != Origin::Modelled);
    match largest_run(plan).max(largest_anchor) {
        _ if gpu.architecture == DeviceArchitecture::Cpu && !has_profile => {
            warnings.push("the host's figures are nominal; measure this machine with --measure".to_owned());
        }
        Some(largest) if gpus as f64 > FAR * largest as f64 => warnings.push(format!(
            "far from validated runs: the largest on {} has {largest} GPUs; --anchor takes a run of your own",
            gpu.architecture
        )),
        _ => {}
    }
    if gpu.parent.is_some() {
        warnings.push(format!(
            "no run on {} has been validated: it rests on its announced or stated figures and the constants of {}",
            gpu.kind, gpu.architecture
        ));
    }
    let is_modelled_flash = |entry: &&super::KernelUse| {
        entry.origin == Origin::Modelled
            && matches!(entry.kernel, Kernel::Attention(attention) if attention.algorithm == AttentionAlgorithm::Flash)
    };
    if has_profile && ledger.kernels.iter().any(|entry| is_modelled_flash(&entry)) {
        warnings
            .push("flash attention is modelled: the profile has no timing near this job's shape".to_owned());
    }
    warnings
}
