//! Refusing systems that the models cannot price.

use super::{Gpu, Network, Node, System, Topology};
use crate::{DType, InputError, check_count, check_positive, memory_system};

const MAX_COUNT: u64 = 1 << 24;
const MAX_QUANTITY: f64 = 1e9;
const MAX_IRREGULAR_GPUS: usize = 64;
const MAX_TORUS_DIMENSIONS: u64 = 6;

impl System {
    /// Refuses figures that are out of range or contradict each other.
    pub fn validate(&self) -> Result<(), InputError> {
        check_name("name", &self.name)?;
        self.gpu.validate()?;
        self.node.validate()?;
        self.network.validate()?;
        memory_system::validate(&self.memory_tiers, &self.energy, self.pim.as_ref())
    }
}

impl Gpu {
    fn validate(&self) -> Result<(), InputError> {
        check_name("gpu.kind", &self.kind)?;
        check_count("gpu.compute_units", self.compute_units, MAX_COUNT)?;
        check_quantities(&[
            ("gpu.clock_mhz", self.clock_mhz),
            ("gpu.memory_gib", self.memory_gib),
            ("gpu.memory_gb_per_s", self.memory_gb_per_s),
            ("gpu.l2_mib", self.l2_mib),
            ("gpu.power_w", self.power_w),
            ("gpu.host_link_gb_per_s", self.host_link_gb_per_s),
        ])?;
        if self.llc_mib != 0.0 {
            check_positive("gpu.llc_mib", self.llc_mib, MAX_QUANTITY)?;
        }
        if !self.flops_per_clock.contains_key(&DType::Bf16) {
            let fix = "add its rate, such as `bf16 = 2048`; attention and utilisation rest on it";
            return Err(InputError::new("gpu.flops_per_clock", "has no bf16", fix));
        }
        self.flops_per_clock.iter().try_for_each(|(dtype, &rate)| {
            check_positive(&format!("gpu.flops_per_clock.{dtype}"), rate, MAX_QUANTITY).map(drop)
        })
    }
}

impl Node {
    fn validate(&self) -> Result<(), InputError> {
        check_count("node.gpus", self.gpus, MAX_COUNT)?;
        check_count("node.domain_gpus", self.domain_gpus.unwrap_or(1), MAX_COUNT)?;
        check_count("node.links_per_gpu", self.links_per_gpu, MAX_COUNT)?;
        check_positive("node.link_gb_per_s", self.link_gb_per_s, MAX_QUANTITY)?;
        match self.topology {
            Topology::Irregular => check_link_matrix(self.link_matrix.as_deref().unwrap_or_default()),
            Topology::Torus
                if !self.links_per_gpu.is_multiple_of(2) || self.links_per_gpu > 2 * MAX_TORUS_DIMENSIONS =>
            {
                Err(InputError::new(
                    "node.links_per_gpu",
                    format!("{} links make no torus", self.links_per_gpu),
                    format!("use two links for each dimension, up to {MAX_TORUS_DIMENSIONS} dimensions"),
                ))
            }
            _ => Ok(()),
        }
    }
}

impl Network {
    fn validate(&self) -> Result<(), InputError> {
        check_quantities(&[
            ("network.nics_per_gpu", self.nics_per_gpu),
            ("network.nic_gbps", self.nic_gbps),
        ])?;
        check_count("network.pod_gpus", self.pod_gpus.unwrap_or(1), MAX_COUNT)?;
        let Some(ratio) = self.oversubscription else { return Ok(()) };
        let refuse = |problem: String, fix| Err(InputError::new("network.oversubscription", problem, fix));
        if !(1.0..=1000.0).contains(&ratio) {
            return refuse(format!("{ratio} is out of range"), "use a ratio from 1 to 1000");
        }
        if ratio > 1.0 && self.pod_gpus.is_none() {
            return refuse("has no pods to act between".to_owned(), "set network.pod_gpus too");
        }
        Ok(())
    }
}

fn check_name(key: &str, name: &str) -> Result<(), InputError> {
    if name.trim().is_empty() || name.chars().any(char::is_control) {
        return Err(InputError::new(key, "is empty or holds control characters", "use a short, plain name"));
    }
    Ok(())
}

fn check_quantities(quantities: &[(&str, f64)]) -> Result<(), InputError> {
    quantities.iter().try_for_each(|&(key, value)| check_positive(key, value, MAX_QUANTITY).map(drop))
}

fn check_link_matrix(links: &[Vec<u64>]) -> Result<(), InputError> {
    let refuse = |problem: &str, fix: &str| Err(InputError::new("node.link_matrix", problem, fix));
    let gpus = links.len();
    if !(2..=MAX_IRREGULAR_GPUS).contains(&gpus) || links.iter().any(|row| row.len() != gpus) {
        let fix = format!("give one row and one column for each GPU of a node, 2 to {MAX_IRREGULAR_GPUS}");
        return refuse("is missing or not square", &fix);
    }
    let pairs = || (0..gpus).flat_map(|a| (0..gpus).map(move |b| (a, b)));
    if pairs().any(|(a, b)| links[a][b] != links[b][a] || links[a][b] > if a == b { 0 } else { MAX_COUNT }) {
        let fix =
            format!("list each pair's links both ways, at most {MAX_COUNT}, and none from a GPU to itself");
        return refuse("is not a symmetric count of links", &fix);
    }
    let mut reached: Vec<bool> = (0..gpus).map(|gpu| gpu == 0).collect();
    for _ in 0..gpus {
        pairs().for_each(|(a, b)| reached[b] |= reached[a] && links[a][b] > 0);
    }
    match reached.iter().position(|reached| !reached) {
        Some(gpu) => refuse(&format!("has no path from GPU 0 to GPU {gpu}"), "connect every GPU"),
        None => Ok(()),
    }
}
