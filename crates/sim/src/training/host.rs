//! The host's time to start a block's kernels, and how long the GPU waits for it.

use flopcast_model::lowering::{Block, Work};

use super::Part;
use super::blocks::Passes;
use super::pricing::Pricing;

/// The host and the GPU work side by side, so a pass takes a smooth maximum of their times, with
/// these exponents. Routing makes the host wait for token counts, so it cannot run as far ahead.
const EXPONENT: f64 = 6.0;
const EXPONENT_WITH_ROUTING: f64 = 2.5;

#[derive(Debug, Clone, Copy)]
pub(super) struct HostWork {
    /// In the order of [`Passes::each_mut`].
    passes_s: [f64; 3],
    exponent: f64,
}

impl HostWork {
    pub fn of(block: &Block, pricing: Pricing) -> Self {
        let mut by_work = [0.0; Work::ALL.len()];
        for call in block.operators.iter().flat_map(|operator| &operator.calls) {
            by_work[call.work as usize] += call.count as f64 * pricing.launch_s(&call.kernel);
        }
        let [forward_s, recompute_s, input_grad_s, weight_grad_s, _] = by_work;
        let routes = block.operators.iter().any(|operator| operator.weights.expert);
        Self {
            passes_s: [forward_s, recompute_s + input_grad_s, weight_grad_s],
            exponent: if routes { EXPONENT_WITH_ROUTING } else { EXPONENT },
        }
    }

    /// Sets each pass's wait from the rest of its time.
    pub fn set_waits(&self, passes: &mut Passes) {
        for (pass, host_s) in passes.each_mut().into_iter().zip(self.passes_s) {
            let gpu_s = pass.total_s() - pass[Part::Host];
            let both_s = (gpu_s.powf(self.exponent) + host_s.powf(self.exponent)).powf(self.exponent.recip());
            pass[Part::Host] = (both_s - gpu_s).max(0.0);
        }
    }
}
