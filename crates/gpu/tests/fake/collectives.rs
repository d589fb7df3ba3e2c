//! Ranks in separate processes.

use std::time::Duration;

use flopcast_core::{Collective, CollectiveOp};
use flopcast_gpu::{GpuError, Group};

use super::timing::assert_near;
use super::*;

fn on_ranks(vendors: &[Vendor], size: usize, fault: &str, body: impl Fn(&Device, &Group)) {
    let as_rank = |platform: &Platform| {
        let (rank, file) =
            (std::env::var("RANK").unwrap().parse().unwrap(), std::env::var("ID_FILE").unwrap());
        let device = platform.device(rank).unwrap();
        if rank == 0 {
            std::fs::write(&file, device.new_group_id().unwrap().to_string()).unwrap();
        }
        let id = loop {
            match std::fs::read_to_string(&file).unwrap().parse() {
                Ok(id) => break id,
                Err(_) => std::thread::sleep(Duration::from_millis(10)),
            }
        };
        body(&device, &device.join(&id, rank, size).unwrap());
    };
    if ran_as_child(as_rank) {
        return;
    }
    for &vendor in vendors {
        let file = tempfile::NamedTempFile::new().unwrap();
        let shared = [("ID_FILE", file.path().to_str().unwrap()), ("FAKE_GPU_FAULT", fault)];
        let start = |rank: usize| spawn(vendor, &[shared[0], shared[1], ("RANK", &rank.to_string())]);
        // A rank that fails leaves the others waiting, so the first to end is the first to be judged.
        let (sender, ended) = std::sync::mpsc::channel();
        for (child, sender) in (0..size).map(start).zip(std::iter::repeat(sender)) {
            std::thread::spawn(move || sender.send(child.wait_with_output().unwrap()));
        }
        ended.iter().for_each(expect_success);
    }
}

fn collective(op: CollectiveOp, gpus: u64, bytes: u64) -> Collective {
    Collective { op, gpus, gpus_per_node: gpus, bytes }
}

fn check_every_collective(group: &Group) {
    for &op in CollectiveOp::ALL {
        for bytes in [1, 1000, 40_000] {
            let check = group.prepare(&collective(op, group.size(), bytes)).unwrap().check();
            assert_eq!(check, Ok(Check::Passed { worst_error: 0.0 }), "{op} {bytes}");
        }
    }
}

#[test]
fn eight_ranks_get_the_right_values() {
    on_ranks(Vendor::ALL, 8, "", |_, group| {
        assert_eq!(
            group.gather(0.1 * group.rank() as f64).unwrap(),
            [0, 1, 2, 3, 4, 5, 6, 7].map(|rank| 0.1 * f64::from(rank))
        );
        check_every_collective(group);
    });
}

#[test]
fn so_does_one_alone() {
    on_ranks(Vendor::ALL, 1, "", |_, group| check_every_collective(group));
}

#[test]
fn sizes_mean_what_they_do_in_rccl_tests() {
    on_ranks(&[Vendor::Cuda], 3, "", |_, group| {
        for &op in CollectiveOp::ALL {
            let collective = collective(op, 3, 1 << 30);
            assert_near(
                group.prepare(&collective).unwrap().time(300).unwrap(),
                15e-6 + collective.bus_bytes() / 330e9,
            );
        }
    });
}

#[test]
fn one_rank_s_failure_is_every_rank_s() {
    let faults = "oom:malloc 1073741824 on device 1,wrong:collective broadcast on device 1";
    on_ranks(&[Vendor::Rocm], 2, faults, |_, group| {
        let too_large = group.prepare(&collective(CollectiveOp::AllReduce, 2, 1 << 30));
        assert!(matches!(too_large, Err(GpuError::OutOfMemory(_))));
        let check = group.prepare(&collective(CollectiveOp::Broadcast, 2, 4096)).unwrap().check();
        assert!(matches!(check, Err(GpuError::WrongResult(why)) if why.contains("rank 1")));
    });
}

#[test]
fn a_gemm_is_slower_while_a_collective_covers_it() {
    on_ranks(&[Vendor::Rocm], 2, "", |device, group| {
        let mut gemm = device.prepare(&gemm(8192, 8192, 8192), &Options::default()).unwrap();
        let mut all_reduce = group.prepare(&collective(CollectiveOp::AllReduce, 2, 1 << 26)).unwrap();
        let (alone_s, collective_s) = (gemm.time(10).unwrap(), all_reduce.time(10).unwrap());
        let overlap = gemm.time_beside(10, &mut all_reduce, 20).unwrap();
        assert_near(overlap.time_s, 1.15 * alone_s);
        assert_near(overlap.other_time_s, collective_s);
        assert_near(overlap.covered, 1.0);
        let partly = gemm.time_beside(10, &mut all_reduce, 2).unwrap();
        assert_near(partly.covered, 2.0 * collective_s / (10.0 * partly.time_s));
    });
}
