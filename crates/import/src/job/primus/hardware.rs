//! Primus's hardware files, which describe the networks alone.

use std::path::Path;

use flopcast_core::{InputError, System, check_positive, did_you_mean};

use crate::document::{Document, Settings, Source};
use crate::job::translate::Translator;
use crate::job::{Draft, load_system};
use crate::text::excerpt;

const READ: [&str; 7] =
    ["node_bw", "pod_bw", "cluster_bw", "node_size", "pod_size", "nics_per_node", "node_topology"];

/// Constants of Primus's own collective model, whose place flopcast's fitted ones take.
#[rustfmt::skip]
const REPLACED: [&str; 22] = [
    "bw_eff", "p2p_bw_eff", "ar_overlap_factor", "a2a_mesh_contention", "a2a_remote_contention", "node_lat",
    "pod_lat", "cluster_lat", "hbm_latency", "write_latency", "write_resp", "kernel_launch_latency",
    "rccl_overhead_us", "nic_rdma_setup_us", "a2a_peer_lat", "a2a_intra_sync_overhead", "a2a_intra_node_peer_lat",
    "a2a_rccl_overhead_us", "ar_warmup_chunk_bytes", "nic_warmup_bytes", "vector_flops", "switch_topology",
];

/// Sets the keys of `draft`'s system that the hardware file at `path` states. `system` is the name of that system.
pub fn apply_primus_hardware(path: &Path, system: &str, draft: &mut Draft) -> Result<(), InputError> {
    let file = Source::file(path.display().to_string());
    let hardware =
        Settings::of_table(Document::read(path)?.into_table()?, &file).take_prefixed("hardware_config.");
    if hardware.keys().next().is_none() {
        return Err(file.blame(InputError::new(
            "hardware_config",
            "is missing",
            "give a Primus hardware file",
        )));
    }
    read(&mut Translator { from: &hardware, draft, default: file.clone() }, &load_system(system)?)?;
    let replaced: Vec<&str> = hardware.keys().filter(|key| REPLACED.contains(key)).collect();
    if !replaced.is_empty() {
        draft.warn(format!(
            "{file}: {} are not used; flopcast's fitted latencies and efficiencies apply",
            replaced.join(", ")
        ));
    }
    for key in hardware.keys().filter(|key| !READ.contains(key) && !REPLACED.contains(key)) {
        let key = excerpt(key);
        draft.warn(format!(
            "{file}: `{key}` is unknown and ignored; {}",
            did_you_mean(&key, READ.into_iter().chain(REPLACED))
        ));
    }
    Ok(())
}

fn read(to: &mut Translator<'_>, system: &System) -> Result<(), InputError> {
    let hardware = to.from;
    let rate = |key| {
        let check = |rate| check_positive(key, rate, 1e6).map_err(|error| hardware.blame(error));
        hardware.get::<f64>(key)?.map(check).transpose()
    };
    let gpus = to.copy::<u64>("cluster.gpus_per_node", "node_size")?.unwrap_or(system.node.gpus);
    to.copy::<u64>("cluster.nics_per_node", "nics_per_node")?;
    let is_mesh = to
        .copy::<String>("system.node.topology", "node_topology")?
        .is_some_and(|name| name.eq_ignore_ascii_case("mesh"));
    let links = if is_mesh { gpus.saturating_sub(1).max(1) } else { system.node.links_per_gpu };
    if is_mesh {
        to.set("system.node.links_per_gpu", links, "node_topology");
    }
    if let Some(egress) = rate("node_bw")? {
        to.set("system.node.link_gb_per_s", egress / links as f64, "node_bw");
    }
    if let Some(nic) = rate("pod_bw")? {
        to.set("cluster.nic_gbps", nic * 8.0, "pod_bw");
    }
    to.copy::<u64>("system.network.pod_gpus", "pod_size")?;
    if let Some(between_pods) = rate("cluster_bw")?.filter(|_| hardware.has("pod_size")) {
        let inside_pod = rate("pod_bw")?.unwrap_or(system.network.nic_gbps / 8.0);
        to.set("system.network.oversubscription", (inside_pod / between_pods).max(1.0), "cluster_bw");
    }
    Ok(())
}
