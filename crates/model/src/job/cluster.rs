//! The `cluster` table.

use flopcast_core::{InputError, System, check_count, check_positive};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MAX_GPUS: u64 = 1 << 24;

/// The hardware. The optional keys override the system file.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Cluster {
    /// A preset, or the path of a system file.
    pub system: String,
    pub gpus: u64,
    /// For a TPU, the chips in one slice.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpus_per_node: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nics_per_node: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nic_gbps: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu_memory_gib: Option<f64>,
}

impl Cluster {
    /// Checks the table, and gives `system` with its overrides.
    pub fn apply(&self, mut system: System) -> Result<System, InputError> {
        check_count("cluster.gpus", self.gpus, MAX_GPUS)?;
        if let Some(gpus) = self.gpus_per_node {
            system.node.gpus = check_count("cluster.gpus_per_node", gpus, MAX_GPUS)?;
        }
        if let Some(nics) = self.nics_per_node {
            let nics = check_count("cluster.nics_per_node", nics, MAX_GPUS)?;
            system.network.nics_per_gpu = nics as f64 / system.node.gpus as f64;
        }
        if let Some(rate) = self.nic_gbps {
            system.network.nic_gbps = check_positive("cluster.nic_gbps", rate, 1e6)?;
        }
        if let Some(memory) = self.gpu_memory_gib {
            system.gpu.memory_gib = check_positive("cluster.gpu_memory_gib", memory, 1e6)?;
        }
        Ok(system)
    }
}
