//! From a kernel's isolated time to its time inside a long job on a given stack.

use flopcast_core::system::DeviceArchitecture;
use flopcast_core::{Attention, AttentionAlgorithm, Collective, Cost, CostModel, Kernel, Load, Origin};
use flopcast_cost::Costs;
use flopcast_model::Plan;
use flopcast_model::job::{MoeDispatcher, StackDate};
use flopcast_model::lowering::{Call, Lane};
use flopcast_model::stack::Launch;

use super::{Calibration, Constant};

/// Kernel libraries are taken to be as fast as the modelled ones from here on.
const MODELLED_LIBRARIES: StackDate = StackDate::new(2026, 1);

#[derive(Clone, Copy)]
pub(super) struct Pricing<'a> {
    pub plan: &'a Plan,
    pub costs: &'a Costs,
    pub calibration: &'a Calibration,
}

impl Pricing<'_> {
    pub fn constant(&self, constant: Constant) -> f64 {
        self.calibration.constants[constant]
    }

    pub fn architecture(&self) -> DeviceArchitecture {
        self.plan.system.gpu.architecture
    }

    /// A CPU runs its kernels itself: it has no launch queue and no power-capped matrix cores.
    pub fn is_accelerator(&self) -> bool {
        self.architecture() != DeviceArchitecture::Cpu
    }

    /// One run of `call`.
    pub fn call(&self, call: &Call) -> Cost {
        let (Kernel::Collective(collective), Some(route)) = (&call.kernel, call.route) else {
            return self.compute(&call.kernel);
        };
        let in_job = match (route.lane, self.plan.layout.moe_dispatcher) {
            (Lane::Ep, MoeDispatcher::Deepep) => Constant::DeepepInJob,
            (Lane::Ep, _) => Constant::AllToAllInJob,
            _ => Constant::CollectiveInJob,
        };
        self.collective_slowed_by(in_job, collective, route.stride)
    }

    pub fn collective(&self, collective: &Collective, stride: u64) -> Cost {
        self.collective_slowed_by(Constant::CollectiveInJob, collective, stride)
    }

    fn collective_slowed_by(&self, in_job: Constant, collective: &Collective, stride: u64) -> Cost {
        let cost = self.costs.collective_in_job(collective, stride);
        Cost { time_s: cost.time_s * self.constant(in_job) * self.calibration.communication, ..cost }
    }

    pub fn compute(&self, kernel: &Kernel) -> Cost {
        let cost = self.costs.cost(kernel);
        let mut factor = self.calibration.compute;
        if self.is_accelerator() {
            factor *= self.job_slowdown(kernel);
            if cost.load == Load::Burst {
                factor *= self.sustained_slowdown(kernel);
            }
            // A profile already holds the user's own libraries.
            if cost.origin == Origin::Modelled {
                factor *= self.library_slowdown(kernel);
            }
        }
        Cost { time_s: cost.time_s * factor, ..cost }
    }

    /// What the job asks of a kernel beyond what a benchmark of its shape does.
    fn job_slowdown(&self, kernel: &Kernel) -> f64 {
        let own = match kernel {
            Kernel::GroupedGemm(_) => self.constant(Constant::RaggedExperts),
            Kernel::Stream(_) => self.constant(Constant::StreamInJob),
            Kernel::Attention(attention)
                if is_flash(attention) && self.plan.model.attention_dropout > 0.0 =>
            {
                self.constant(Constant::AttentionDropout)
            }
            _ => 1.0,
        };
        let is_xla_on_gpu =
            self.plan.stack.launch == Launch::WholeStep && self.architecture() != DeviceArchitecture::Tpu;
        own * if is_xla_on_gpu { self.constant(Constant::XlaOnGpu) } else { 1.0 }
    }

    /// The clocks that matrix cores lose once the power cap bites.
    fn sustained_slowdown(&self, kernel: &Kernel) -> f64 {
        use DeviceArchitecture::*;
        let dtype = match kernel {
            Kernel::Gemm(gemm) | Kernel::GroupedGemm(gemm) => gemm.dtype,
            Kernel::Attention(attention) => attention.dtype,
            Kernel::Stream(_) | Kernel::Collective(_) => return 1.0,
        };
        let of_architecture = match self.architecture() {
            Cdna2 => Constant::SustainedCdna2,
            Cdna3 => Constant::SustainedCdna3,
            Cdna4 => Constant::SustainedCdna4,
            Ampere => Constant::SustainedAmpere,
            Hopper => Constant::SustainedHopper,
            Blackwell => Constant::SustainedBlackwell,
            Tpu => Constant::SustainedTpu,
            Cpu => return 1.0,
        };
        let of_format = if dtype.is_8_bit() { self.constant(Constant::Sustained8Bit) } else { 1.0 };
        (self.constant(Constant::Sustained) * self.constant(of_architecture) * of_format).max(1.0)
    }

    /// How much slower the job's libraries are than today's, which the kernel models describe.
    fn library_slowdown(&self, kernel: &Kernel) -> f64 {
        use DeviceArchitecture::*;
        let yearly = match self.architecture() {
            Cdna2 | Cdna3 | Cdna4 => self.constant(Constant::RocmAgeing),
            Ampere | Hopper | Blackwell => self.constant(Constant::CudaAgeing),
            Tpu | Cpu => 0.0,
        };
        let age = 1.0 + yearly * MODELLED_LIBRARIES.years_since(self.plan.workload.stack_date).max(0.0);
        // On older GPUs the portable kernel is the best there is, and so the one modelled.
        let has_tuned_attention = matches!(self.architecture(), Cdna3 | Cdna4 | Hopper | Blackwell);
        match kernel {
            Kernel::Attention(attention)
                if is_flash(attention) && has_tuned_attention && !self.plan.stack.vendor_attention =>
            {
                age * self.constant(Constant::PortableAttention)
            }
            _ => age,
        }
    }

    /// The host's time to start one run of `kernel`.
    pub fn launch_s(&self, kernel: &Kernel) -> f64 {
        let one = match self.plan.stack.launch {
            _ if !self.is_accelerator() => return 0.0,
            Launch::WholeStep => return 0.0,
            Launch::Eager => self.constant(Constant::EagerLaunch),
            Launch::Compiled => self.constant(Constant::CompiledLaunch),
        };
        let microseconds = match kernel {
            Kernel::GroupedGemm(gemm) => one + gemm.batch as f64 * self.constant(Constant::ExpertLaunch),
            Kernel::Attention(attention) if !is_flash(attention) => {
                one * attention.unfused_parts().len() as f64
            }
            _ => one,
        };
        microseconds * flopcast_core::units::MICROSECOND * self.calibration.host
    }
}

fn is_flash(attention: &Attention) -> bool {
    attention.algorithm == AttentionAlgorithm::Flash
}
