//! What more of each resource would buy, and sweeps of one key.

use flopcast_core::{System, keyword_enum};
use serde::Serialize;

use super::LayoutSummary;

/// Each resource is grown by this share.
pub const MORE: f64 = 0.2;

keyword_enum! {
    pub enum Resource {
        Compute = "compute",
        MemoryBandwidth = "memory_bandwidth",
        MemoryCapacity = "memory_capacity",
        ScaleUpLinks = "scale_up_links",
        Network = "network",
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct WhatIf {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<Gain>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sweeps: Vec<Sweep>,
}

/// The job with [`MORE`] of one resource.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Gain {
    pub resource: Resource,
    pub step_time_s: f64,
    /// The share by which throughput rises.
    pub gain: f64,
    /// Set where the gain needs another micro-batch or less recomputation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub layout: Option<LayoutSummary>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Sweep {
    pub key: String,
    pub points: Vec<SweepPoint>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct SweepPoint {
    pub value: String,
    pub layout: LayoutSummary,
    pub fits: bool,
    pub peak_reserved_gib: f64,
    pub step_time_s: f64,
    pub tokens_per_s_per_gpu: f64,
    pub mfu: f64,
    /// The share by which throughput per GPU rises over the job as it stands.
    pub gain: f64,
}

impl Resource {
    fn grown(self, system: &System) -> System {
        let mut system = system.clone();
        let factor = 1.0 + MORE;
        match self {
            // More work in each clock leaves tiles and waves as they are.
            Self::Compute => system.gpu.flops_per_clock.values_mut().for_each(|rate| *rate *= factor),
            Self::MemoryBandwidth => system.gpu.memory_gb_per_s *= factor,
            Self::MemoryCapacity => system.gpu.memory_gib *= factor,
            Self::ScaleUpLinks => system.node.link_gb_per_s *= factor,
            Self::Network => system.network.nic_gbps *= factor,
        }
        system
    }
}
