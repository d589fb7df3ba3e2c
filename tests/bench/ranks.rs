//! One command under a launcher, with a shared folder as the only link between its ranks.

use std::process::Child;

use serde_json::json;

use crate::machine::{FLOPCAST, Machine, answer, list};

const ACROSS_NODES: &str = "bench --out p.json --json --kernel collective:op=all_reduce,gpus=4,gpus_per_node=2,bytes=8192 --kernel collective:op=send_recv,gpus=2,gpus_per_node=1,bytes=4096";

/// Starts a rank as `srun` does, on a node of two GPUs.
fn srun(machine: &Machine, line: &str, rank: usize, size: usize, node: usize) -> Child {
    let variables = [
        ("SLURM_PROCID", rank),
        ("SLURM_STEP_NUM_TASKS", size),
        ("SLURM_NODEID", node),
        ("SLURM_JOB_ID", 7),
        ("FAKE_GPU_NODE", node),
    ];
    machine.command(line).envs(variables.map(|(name, value)| (name, value.to_string()))).spawn().unwrap()
}

#[test]
fn two_nodes_measure_with_one_rank_each_or_one_for_each_gpu() {
    for size in [2, 4] {
        let machine = Machine::with_gpus(2);
        let ranks: Vec<Child> =
            (0..size).map(|rank| srun(&machine, ACROSS_NODES, rank, size, rank * 2 / size)).collect();
        let outputs: Vec<_> = ranks.into_iter().map(|rank| rank.wait_with_output().unwrap()).collect();
        let bench = answer(&outputs[0]);
        assert_eq!((&bench["devices"], &bench["measurements"]), (&json!([2, 2]), &json!(2)), "{bench}");
        assert!(outputs[1..].iter().all(|output| output.status.success() && output.stdout.is_empty()));
        assert!(
            list(&machine.profile("p.json"), "measurements").iter().all(|taken| taken["check"].is_object())
        );
        assert!(!machine.files().iter().any(|name| name.starts_with(".flopcast-ranks")));
    }
}

#[test]
fn a_rank_that_never_comes_is_named() {
    for (rank, words) in [(0, "rank 1 is missing"), (1, "heard nothing from rank 0")] {
        let machine = Machine::with_gpus(2);
        let output = srun(&machine, "bench --timeout 0.2", rank, 2, rank).wait_with_output().unwrap();
        let complaint = String::from_utf8(output.stderr).unwrap();
        assert!(
            output.status.code() == Some(3)
                && complaint.contains(words)
                && complaint.contains("--shared-dir"),
            "{complaint}"
        );
    }
}

#[test]
#[ignore = "needs Open MPI; scripts/checks/bench runs it"]
fn eight_ranks_under_mpirun() {
    let machine =
        Machine::with_gpus(8).with("OMPI_ALLOW_RUN_AS_ROOT", 1).with("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", 1);
    let mut mpirun = machine.program(std::env::var_os("FLOPCAST_TEST_MPIRUN").unwrap());
    mpirun.env("HOME", machine.path("")).env("PATH", "/usr/bin:/bin");
    mpirun.args(
        "-n 8 --host localhost:8 --oversubscribe --bind-to none --mca oob_tcp_if_include lo".split(' '),
    );
    let bench = answer(&mpirun.arg(FLOPCAST).args("bench --suite quick --json".split(' ')).output().unwrap());
    assert_eq!((&bench["devices"], &bench["failures"]), (&json!([8]), &json!([])));
    assert!(list(&bench, "results").iter().any(|row| row["kernel"]["gpus"] == 8));
}

#[test]
#[ignore = "needs PyTorch; scripts/checks/bench runs it"]
fn two_ranks_under_torchrun() {
    let machine = Machine::with_gpus(2);
    let mut torchrun = machine.program(crate::python::python());
    torchrun.args("-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --local-addr 127.0.0.1 --no-python".split(' '));
    let free_port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    torchrun.arg(format!("--master-port={free_port}"));
    let line = "bench --json --kernel collective:op=all_gather,gpus=2,bytes=8192";
    assert_eq!(answer(&torchrun.arg(FLOPCAST).args(line.split(' ')).output().unwrap())["measurements"], 1);
}
