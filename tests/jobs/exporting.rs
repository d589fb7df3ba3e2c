//! `job --to`, and reading its output back.

use flopcast_import::job::{Draft, Overrides, ReadOptions, Target, export, load_runs, load_system};
use flopcast_model::Plan;
use tempfile::tempdir;

use crate::{arguments, assert_warns, common, fixture, job, tables, write};

#[test]
fn every_target_reads_back_as_the_same_job() {
    let folder = tempdir().unwrap();
    for (file, flags) in [
        ("job.toml", "--set system.gpu.clock_mhz=1900 --schedule zbv --vpp 2"),
        ("launch.sh", "--system h200 --set model.name=$(x)\"\\"),
        ("torchtitan.toml", "--system mi300x --gpus 32"),
    ] {
        let (file, original) = (fixture(file), job(&fixture(file), flags));
        for target in Target::WORDS {
            let text = common::text(&arguments("job", &file, &format!("{flags} --to {target}")));
            assert_eq!(
                tables(&job(&write(&folder, "out", text), "")),
                tables(&original),
                "{file} to {target}"
            );
        }
    }
}

#[test]
fn a_frameworks_own_job_needs_no_notes_but_the_cluster() {
    for (file, flags) in [
        ("launch.sh", "--system mi300x --to megatron"),
        ("launch.sh", "--system mi300x --to primus"),
        ("job.toml", "--to megatron"),
        ("job.toml", "--set training.framework=torchtitan --sharding fsdp --to torchtitan"),
    ] {
        assert_eq!(
            job(&fixture(file), flags)["warnings"].to_string().matches("don't say").count(),
            0,
            "{file} {flags}"
        );
    }
    assert_warns(&job(&fixture("job.toml"), "--schedule dualpipe --to megatron"), "parallel.schedule");
}

/// One run of each family, for the variety of real jobs.
#[test]
fn published_runs_survive_every_target() {
    let folder = tempdir().unwrap();
    let mut runs = load_runs(&common::repository().join("profiles/runs/training.jsonl")).unwrap();
    runs.sort_by(|a, b| a.family.cmp(&b.family));
    runs.dedup_by(|a, b| a.family == b.family);
    for run in runs {
        let system = load_system(&run.job.cluster.system).unwrap();
        let original = Plan::new(&run.job, system.clone()).unwrap().job();
        for &target in Target::ALL {
            let file = write(&folder, "out", export(&run.job, &system, target).unwrap().text);
            let loaded = Draft::read(file.as_ref(), &ReadOptions::default())
                .unwrap()
                .load(&Overrides::default())
                .unwrap();
            assert_eq!(
                Plan::new(&loaded.job, loaded.system).unwrap().job(),
                original,
                "{} to {target}",
                run.id
            );
        }
    }
}
