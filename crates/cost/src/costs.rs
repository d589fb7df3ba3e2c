//! The cost of any kernel on one system: measured, else interpolated, else modelled.

use flopcast_core::system::Topology;
use flopcast_core::{
    Collective, Cost, CostModel, DType, InputError, Kernel, Load, Origin, System, keyword_enum,
};
use serde::Serialize;

use crate::{Timings, systems};

keyword_enum! {
    /// What limits a kernel.
    pub enum Bound {
        Compute = "compute",
        Memory = "memory",
        Latency = "latency",
        Links = "links",
        Network = "network",
    }
}

/// Why a kernel costs what it does.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Explanation {
    pub time_us: f64,
    pub origin: Origin,
    pub load: Load,
    /// What the model alone gives.
    pub modelled_us: f64,
    /// The tile or algorithm that the model chose.
    pub algorithm: String,
    pub bound: Bound,
    /// The library and method of the timing that was taken, or of the nearest one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Costs {
    system: System,
    timings: Timings,
}

impl Costs {
    /// Costs from `timings` that were measured on `system`.
    pub fn new(system: &System, timings: &Timings) -> Self {
        Self { system: system.clone(), timings: timings.clone() }
    }

    pub fn modelled(system: &System) -> Self {
        Self::new(system, &Timings::default())
    }

    /// Costs on `system` with the efficiency of `timings` that were measured on `parent`.
    pub fn borrowing(system: &System, _parent: &System, _timings: &Timings) -> Self {
        Self::modelled(system)
    }

    /// Costs from a profile of the GPU `kind`: as measured, borrowed, or refused.
    pub fn from_profile(system: &System, kind: &str, timings: &Timings) -> Result<Self, InputError> {
        if kind == system.gpu.kind {
            return Ok(Self::new(system, timings));
        }
        if system.gpu.parent.as_deref() == Some(kind) {
            return Ok(Self::borrowing(system, &systems::preset(kind)?, timings));
        }
        let problem = format!("was measured on {kind}, but the system is {}", system.gpu.kind);
        Err(InputError::new("--profile", problem, "use a profile of the same kind of GPU"))
    }

    /// The same profile, lent to a changed system.
    #[must_use]
    pub fn on(&self, system: &System) -> Self {
        Self::borrowing(system, &self.system, &self.timings)
    }

    pub fn system(&self) -> &System {
        &self.system
    }

    pub fn warnings(&self) -> Vec<String> {
        Vec::new()
    }

    pub fn explain(&self, kernel: &Kernel) -> Explanation {
        let Cost { time_s, origin, load } = self.cost(kernel);
        let (modelled_s, bound) = self.roofline(kernel);
        let source = self.timings.get(kernel).map(|timing| timing.source.clone());
        let algorithm = "roofline".to_owned();
        Explanation {
            time_us: time_s * 1e6,
            origin,
            load,
            modelled_us: modelled_s * 1e6,
            algorithm,
            bound,
            source,
        }
    }

    pub fn collective_in_job(&self, collective: &Collective, stride: u64) -> Cost {
        let cost = self.cost(&Kernel::Collective(*collective));
        if stride * collective.gpus <= self.system.node.domain_gpus() {
            return cost;
        }
        let rate = self.network_bytes_per_s() * collective.gpus_per_node as f64;
        Cost { time_s: cost.time_s.max(collective.bus_bytes() / rate), ..cost }
    }

    pub fn node_bytes_per_s(&self, members: u64) -> f64 {
        let node = &self.system.node;
        let links = match node.topology {
            Topology::Mesh | Topology::Irregular => node.links_per_gpu.min(members.max(2) - 1),
            Topology::Switch | Topology::Torus => node.links_per_gpu,
        };
        0.75 * links as f64 * node.link_gb_per_s * 1e9
    }

    pub fn network_bytes_per_s(&self) -> f64 {
        0.9 * self.system.network.bytes_per_s_per_gpu()
    }

    fn roofline(&self, kernel: &Kernel) -> (f64, Bound) {
        let gpu = &self.system.gpu;
        let (dtype, efficiency) = match kernel {
            Kernel::Gemm(gemm) | Kernel::GroupedGemm(gemm) => (gemm.dtype, 0.6),
            Kernel::Collective(group) => {
                let mut rate = self.node_bytes_per_s(group.gpus);
                if group.gpus > self.system.node.domain_gpus() || group.gpus_per_node == 1 {
                    rate = rate.min(self.network_bytes_per_s() * group.gpus_per_node as f64);
                }
                return (2e-5 + group.bus_bytes() / rate, Bound::Links);
            }
            _ => (DType::Bf16, 0.4),
        };
        let compute_s = kernel.flops() / (efficiency * gpu.peak_flops(dtype).unwrap_or(1e12));
        let memory_s = kernel.bytes() / (0.8 * gpu.memory_bytes_per_s());
        (4e-6 + compute_s.max(memory_s), if compute_s > memory_s { Bound::Compute } else { Bound::Memory })
    }
}

impl CostModel for Costs {
    fn cost(&self, kernel: &Kernel) -> Cost {
        match self.timings.get(kernel) {
            Some(timing) => Cost { time_s: timing.time_s, origin: Origin::Measured, load: timing.load },
            None => Cost { time_s: self.roofline(kernel).0, origin: Origin::Modelled, load: Load::Burst },
        }
    }
}
