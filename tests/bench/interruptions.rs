//! Signals, closed pipes and budgets leave a whole profile that the next run carries on.

use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use crate::machine::{Machine, end, gemms, list, wait_for};

fn stored(machine: &Machine) -> usize {
    if machine.path("p.json").exists() { list(&machine.profile("p.json"), "measurements").len() } else { 0 }
}

#[test]
fn ctrl_c_and_kill_end_a_hung_worker_and_the_next_run_resumes() {
    for (signal, number) in [("INT", 2), ("TERM", 15), ("KILL", 9)] {
        let machine = Machine::with_gpus(1);
        let line = format!("bench --out p.json {}", gemms("bf16", [1024, 2048, 4096]));
        let child = machine.command(&line).env("FAKE_GPU_FAULT", "hang:gemm 1024x").spawn().unwrap();
        wait_for("two measurements", || stored(&machine) == 2);
        assert_eq!(end(child, signal).status.signal(), Some(number));
        let resumed = machine.json(&line);
        assert_eq!(
            (&resumed["resumed"], &resumed["measurements"], stored(&machine)),
            (&2.into(), &3.into(), 3)
        );
        assert_eq!(machine.json(&line)["resumed"], 0, "a finished run is repeated, not resumed");
    }
}

#[test]
fn kills_at_random_moments_lose_nothing() {
    let machine = Machine::new();
    let line = format!("bench --backend cpu --out p.json {}", gemms("fp32", 8..24));
    let mut kept = 0;
    for round in 1..=10u64 {
        let child = machine.command(&line).spawn().unwrap();
        std::thread::sleep(Duration::from_millis(round * 7919 % 350));
        end(child, if round % 2 == 0 { "KILL" } else { "INT" });
        assert!(stored(&machine) >= kept);
        kept = stored(&machine);
    }
    assert_eq!((machine.json(&line)["resumed"].clone(), stored(&machine)), (kept.into(), 16));
}

#[test]
fn a_spent_budget_stops_after_the_costliest_and_the_next_run_goes_on() {
    let machine = Machine::with_gpus(1);
    let line = format!("bench --out p.json {}", gemms("bf16", [1024, 2048, 4096]));
    let mut hung = machine.command(&format!("{line} --budget 3 --timeout 3 --json"));
    let cut_short = crate::machine::answer(&hung.env("FAKE_GPU_FAULT", "hang:gemm 2048x").output().unwrap());
    assert_eq!(
        (&cut_short["results"][0]["kernel"]["m"], &cut_short["skipped"][0]["kernel"]["m"]),
        (&4096.into(), &1024.into())
    );
    assert_eq!((machine.json(&line)["resumed"].clone(), stored(&machine)), (1.into(), 3));
}

#[test]
fn closed_pipes_do_not_stop_the_run() {
    let machine = Machine::new();
    let mut child = machine
        .command(&format!("bench -v --backend cpu --out p.json {}", gemms("fp32", [8, 9])))
        .spawn()
        .unwrap();
    drop((child.stdout.take(), child.stderr.take()));
    assert!(child.wait().unwrap().success());
    assert_eq!(stored(&machine), 2);
}
