//! One batch from its prompts to its last token, and the figures that follow from that.

use flopcast_core::Origin;
use flopcast_cost::Costs;
use flopcast_model::job::PimDesign;

use super::energy::{self, EnergyParts};
use super::engine::EngineModel;
use super::footprint::Footprint;
use super::pass::{KernelRun, Timer};
use super::peak_flops;
use super::phases::PhaseCost;
use super::plan::ServingPlan;
use super::projection::{Ablation, CurvePoint, EnergyProjection, PhaseProjection, PimProjection};

pub(super) struct Batch<'a> {
    timer: Timer<'a>,
    size: u64,
    pub prefill: PhaseCost,
    pub decode: PhaseCost,
}

impl<'a> Batch<'a> {
    pub fn new(
        plan: &'a ServingPlan,
        costs: &'a Costs,
        engine: &'a EngineModel,
        footprint: &Footprint,
        size: u64,
    ) -> Self {
        let timer = Timer { plan, costs, engine, placements: footprint.placements(size) };
        let requests = plan.replica_batch(size);
        Self { prefill: timer.prefill(requests), decode: timer.decode(requests), timer, size }
    }

    pub fn point(&self) -> CurvePoint {
        CurvePoint {
            batch_size: self.size,
            latency_s: self.latency_s(),
            ttft_s: self.prefill.time_s,
            tpot_s: self.decode.time_s,
            tokens_per_s: self.tokens() / self.latency_s(),
            decode_bound: self.decode.breakdown().largest(),
            fits: self.timer.placements.iter().all(|placement| placement.fits),
        }
    }

    /// Each kernel with its runs in the whole batch, on one GPU of each stage together.
    pub fn kernels(&self) -> impl Iterator<Item = KernelRun> {
        let steps = self.timer.plan.decode_steps() as f64;
        let decoding =
            self.decode.kernels.iter().map(move |run| KernelRun { runs: run.runs * steps, ..*run });
        self.prefill.kernels.iter().copied().chain(decoding)
    }

    pub fn phase(&self, phase: &PhaseCost) -> PhaseProjection {
        let (system, breakdown_s) = (&self.timer.plan.system, phase.breakdown());
        let streamed_bytes: f64 = phase.kernels.iter().map(|run| run.runs * run.streamed_bytes).sum();
        let stages = self.timer.plan.pipeline.size as f64;
        PhaseProjection {
            time_s: phase.time_s,
            bound: breakdown_s.largest(),
            breakdown_s,
            host_s: phase.host_s,
            mfu: self.flops_utilization(phase.model_flops, phase.time_s),
            mbu: streamed_bytes / stages / (phase.time_s * system.gpu.memory_bytes_per_s()),
            operators: phase.operators(system),
        }
    }

    pub fn mfu(&self) -> f64 {
        let decode_flops = self.decode.model_flops * self.timer.plan.decode_steps() as f64;
        self.flops_utilization(self.prefill.model_flops + decode_flops, self.latency_s())
    }

    pub fn measured_share(&self) -> f64 {
        let time_s = |run: KernelRun| run.runs * run.time.total();
        let measured_s: f64 = self.kernels().filter(|run| run.origin != Origin::Modelled).map(time_s).sum();
        // An empty sum is -0, which would print its sign.
        (measured_s + 0.0) / self.kernels().map(time_s).sum::<f64>()
    }

    pub fn energy(&self) -> EnergyProjection {
        let plan = self.timer.plan;
        let (mut parts, gpus) = (EnergyParts::default(), plan.gpus() as f64);
        self.kernels().for_each(|run| parts.add(&run.energy, run.runs * self.working_gpus() / self.tokens()));
        parts.add(&energy::of_a_second(&plan.system), gpus * self.latency_s() / self.tokens());
        EnergyProjection {
            validated: false,
            per_token_j: parts.total(),
            per_token_breakdown_j: parts,
            mean_power_per_gpu_w: parts.total() * self.tokens() / (gpus * self.latency_s()),
        }
    }

    pub fn pim(&self) -> Option<PimProjection> {
        let design = self.timer.plan.pim.design.unwrap_or_default();
        self.timer.with_simulation(self.timer.plan.replica_batch(self.size), |simulation| {
            let ablation = |without| Ablation { without, step_s: simulation.without(design, without).step_s };
            PimProjection {
                design,
                designs: PimDesign::ALL.iter().map(|&each| simulation.design(each, true)).collect(),
                ablations: simulation.mechanisms(design).into_iter().map(ablation).collect(),
            }
        })
    }

    fn latency_s(&self) -> f64 {
        self.prefill.time_s + self.timer.plan.decode_steps() as f64 * self.decode.time_s
    }

    fn tokens(&self) -> f64 {
        self.size as f64 * self.timer.plan.output_tokens as f64
    }

    /// GPUs of one stage, counted as fully loaded ones: some replicas may have fewer requests.
    fn working_gpus(&self) -> f64 {
        let plan = self.timer.plan;
        plan.shard.tp as f64 * self.size as f64 / plan.replica_batch(self.size) as f64
    }

    fn flops_utilization(&self, model_flops: f64, time_s: f64) -> f64 {
        let plan = self.timer.plan;
        let peak = peak_flops(&plan.system.gpu, plan.shard.precision) * plan.gpus() as f64;
        model_flops * self.working_gpus() / (time_s * peak)
    }
}
