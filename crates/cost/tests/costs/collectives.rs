use flopcast_core::CollectiveOp::{self, *};
use flopcast_core::Kernel;
use flopcast_cost::Costs;

use crate::{assert_near, group, modelled, system, time_s};

const LARGE: u64 = 8 << 30;

fn bus_gb_per_s(system: &str, op: CollectiveOp, gpus: u64, per_node: u64) -> f64 {
    let group = group(op, gpus, per_node, LARGE);
    group.bus_bytes() / time_s(system, Kernel::Collective(group)) / 1e9
}

#[test]
fn a_mesh_gives_the_published_rates_of_its_groups() {
    // MIT ORCD's all-reduce on MI355X.
    for (gpus, published) in [(2, 60.0), (4, 170.0), (8, 397.0)] {
        assert_near(bus_gb_per_s("mi355x", AllReduce, gpus, gpus), published, 0.05);
    }
}

#[test]
fn across_nodes_the_nics_of_the_members_set_the_rate() {
    assert_near(bus_gb_per_s("h100-sxm", AllGather, 16, 1), 48.0, 0.05);
    assert_near(bus_gb_per_s("h100-sxm", AllGather, 16, 4), 4.0 * 48.0, 0.05);
    assert!(bus_gb_per_s("h100-sxm", AllToAll, 256, 8) < 50.0);
}

#[test]
fn a_rack_holds_72_gpus_however_its_nodes_are_counted() {
    assert_eq!(bus_gb_per_s("gb200", AllReduce, 1440, 72), bus_gb_per_s("gb200", AllReduce, 1440, 4));
}

#[test]
fn the_algorithm_follows_size_and_scale() {
    let algorithm = |system, op, gpus, per_node, bytes| {
        modelled(system).explain(&Kernel::Collective(group(op, gpus, per_node, bytes))).algorithm
    };
    assert_eq!(algorithm("mi300x", AllReduce, 8, 8, LARGE), "ring");
    assert_eq!(algorithm("h100-sxm", AllReduce, 8, 8, LARGE), "NVLS");
    assert!(algorithm("h100-sxm", AllReduce, 8, 8, 1024).starts_with("one-shot"));
    assert!(algorithm("mi300x", AllReduce, 4096, 8, 1024).starts_with("tree"));
    assert!(algorithm("mi300x", AllGather, 512, 1, 1 << 20).starts_with("recursive halving"));
    assert!(algorithm("mi300x", AllGather, 500, 1, 1 << 20).starts_with("Bruck"));
    assert!(algorithm("mi300x", AllToAll, 64, 8, 1 << 16).starts_with("hierarchical"));
    assert!(algorithm("mi300x", AllToAll, 4096, 8, 1 << 16).starts_with("Bruck"));
}

#[test]
fn latency_grows_with_the_logarithm_of_the_cluster() {
    let latency = |gpus| time_s("h100-sxm", Kernel::Collective(group(AllReduce, gpus, 8, 8)));
    assert!((50e-6..300e-6).contains(&latency(16384)), "{}", latency(16384));
    assert_near(latency(16384) - latency(1024), latency(1024) - latency(64), 0.05);
}

fn sharing(costs: &Costs, op: CollectiveOp, gpus: u64, per_node: u64, stride: u64) -> f64 {
    let group = group(op, gpus, per_node, LARGE);
    costs.collective_in_job(&group, stride).time_s
        / (costs.explain(&Kernel::Collective(group)).time_us * 1e-6)
}

#[test]
fn siblings_share_what_they_have_in_common() {
    assert_near(sharing(&modelled("mi300x"), AllGather, 16, 1, 8), 1.0, 1e-9);
    // Two dies share a NIC; and dies of different modules have one link, where those of one have four.
    assert_near(sharing(&modelled("mi250x"), AllGather, 16, 1, 8), 2.0, 0.02);
    assert_near(sharing(&modelled("mi250x"), SendRecv, 2, 2, 2), 4.0, 0.02);
    // Alone, 16 GPUs sit in one rack; 36 ranks apart, only two of them do.
    assert_near(sharing(&modelled("gb200"), AllGather, 16, 1, 4), 1.0, 1e-9);
    assert!(sharing(&modelled("gb200"), AllGather, 16, 1, 36) > 5.0);
}

#[test]
fn oversubscription_slows_only_traffic_that_fills_the_uplinks() {
    let mut pods = system("mi300x");
    (pods.network.pod_gpus, pods.network.oversubscription) = (Some(256), Some(4.0));
    let (pods, flat) = (Costs::modelled(&pods), modelled("mi300x"));
    let slowdown = |op, gpus, per_node, stride| {
        let time = |costs: &Costs| costs.collective_in_job(&group(op, gpus, per_node, LARGE), stride).time_s;
        time(&pods) / time(&flat)
    };
    assert_eq!(slowdown(AllToAll, 256, 8, 1), 1.0);
    assert_near(slowdown(AllToAll, 1024, 8, 1), 3.0, 0.05);
    assert_near(slowdown(AllGather, 128, 1, 8), 1.0, 0.02);
    assert_near(slowdown(AllGather, 4, 1, 256), 4.0, 0.02);
}

#[test]
fn achievable_rates_are_those_of_large_collectives() {
    let costs = modelled("mi300x");
    assert_near(costs.node_bytes_per_s(8) / 1e9, bus_gb_per_s("mi300x", AllGather, 8, 8), 0.04);
    assert_near(costs.network_bytes_per_s() / 1e9, bus_gb_per_s("mi300x", AllGather, 8, 1), 0.04);
}
