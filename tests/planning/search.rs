use serde_json::Value;

use crate::lines::{assert_refused, words};
use crate::{JOB, answer, assert_close, common, number, page, refusal, slow_profile};

fn layouts(search: &Value) -> &[Value] {
    search["layouts"].as_array().unwrap()
}

#[test]
fn the_layouts_fit_come_fastest_first_and_project_the_same() {
    let search = answer(&format!("search {JOB} --top 4 --margin 0.2"));
    assert_eq!(layouts(&search).len(), 4);
    assert!(layouts(&search).is_sorted_by_key(|found| number(found, "/step_time_s")));
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("job.json");
    for found in layouts(&search) {
        std::fs::write(&path, found["job"].to_string()).unwrap();
        let projection = answer(&format!("project {}", path.display()));
        assert_eq!(projection["step_time_s"], found["step_time_s"]);
        assert_eq!(projection["memory"]["peak_reserved_gib"], found["peak_reserved_gib"]);
        assert!(number(found, "/peak_reserved_gib") <= 0.8 * 32.0);
    }
}

#[test]
fn the_trade_gives_up_time_for_memory() {
    let search = answer(&format!("search {JOB}"));
    let trade = search["trade_off"].as_array().unwrap();
    assert!(trade.len() > 1);
    assert_close(number(&trade[0], "/step_time_s"), number(&search, "/layouts/0/step_time_s"));
    assert!(trade.is_sorted_by_key(|point| number(point, "/step_time_s")));
    assert!(trade.is_sorted_by_key(|point| -number(point, "/peak_reserved_gib")));
}

#[test]
fn stated_keys_are_held_and_auto_frees_them() {
    let stated = "--tp 2 --recompute full --micro-batch-size 2 --sharding zero1";
    for found in layouts(&answer(&format!("search {JOB} {stated}"))) {
        let (parallel, training) = (&found["job"]["parallel"], &found["job"]["training"]);
        assert!(parallel["tp"] == 2 && parallel["sharding"] == "zero1");
        assert!(training["recompute"] == "full" && training["micro_batch_size"] == 2);
    }
    let sizes = |flags: &str| {
        let search = answer(&format!("search examples/llama-70b.toml --cp 1 --recompute none {flags}"));
        let sizes = layouts(&search).iter().map(|found| found["job"]["parallel"]["tp"].as_u64());
        sizes.collect::<std::collections::BTreeSet<_>>().len()
    };
    assert!(sizes("") == 1 && sizes("--tp auto") > 1);
}

#[test]
fn the_output_is_the_same_on_any_number_of_cores() {
    let on = |threads: &str| {
        let mut command = common::flopcast();
        command.args(words(&format!("search {JOB} --json"))).env("RAYON_NUM_THREADS", threads);
        command.assert().success().get_output().stdout.clone()
    };
    assert_eq!(on("1"), on("7"));
}

#[test]
fn a_batch_smaller_than_the_cluster_splits_the_model() {
    let search = answer(&format!("search {JOB} --gpus 16 --global-batch-size 2 --top 3"));
    assert!(layouts(&search).iter().all(|found| number(found, "/layout/dp") <= 2.0));
    assert_eq!(layouts(&search).len(), 3);
}

#[test]
fn when_nothing_fits_it_exits_1_and_names_a_cluster_that_does() {
    let line = format!("search {JOB} --gpus 1 --json");
    let output = common::flopcast().args(words(&line)).assert().code(1).get_output().stdout.clone();
    let search: Value = serde_json::from_slice(&output).unwrap();
    assert!(layouts(&search).is_empty() && number(&search, "/closest/peak_reserved_gib") > 0.95 * 32.0);
    let enough = answer(&format!("search {JOB} --gpus {}", search["closest"]["gpus_needed"]));
    assert!(!layouts(&enough).is_empty());
}

#[test]
fn project_without_a_layout_takes_the_best_and_says_so() {
    let (search, projection) = (answer(&format!("search {JOB}")), answer(&format!("project {JOB}")));
    assert_eq!(projection["job"], search["layouts"][0]["job"]);
    assert!(projection["warnings"][0].as_str().unwrap().contains("a search chose"));
}

#[test]
fn launch_settings_suit_the_stack_and_read_back_as_the_best_layout() {
    let folder = tempfile::tempdir().unwrap();
    for (flags, target, file) in [
        ("--pp 2 --schedule 1f1b", "megatron", "launch.sh"),
        ("--schedule zbv --sharding zero1", "primus", "launch.yaml"),
        ("--pp 1 --set training.framework=torchtitan", "torchtitan", "titan.toml"),
        ("--pp 1 --launch toml", "toml", "job.toml"),
    ] {
        let path = folder.path().join(file);
        let search = answer(&format!("search {JOB} {flags} --out {}", path.display()));
        assert_eq!(search["launch"]["target"], target);
        assert_eq!(search["launch"]["text"], std::fs::read_to_string(&path).unwrap());
        let projection = answer(&format!("project {}", path.display()));
        assert_eq!(projection["step_time_s"], search["layouts"][0]["step_time_s"], "{target}");
    }
}

#[test]
fn a_schedule_that_no_launcher_has_is_pointed_out() {
    let text =
        common::text(&words(&format!("search {JOB} --schedule dualpipe --set cluster.gpu_memory_gib=192")));
    assert!(text.contains("--pipeline-model-parallel-size") && text.contains("a launch differs"), "{text}");
}

#[test]
fn a_torchtitan_job_is_offered_only_what_torchtitan_has() {
    for found in layouts(&answer(&format!("search {JOB} --top 100 --set training.framework=torchtitan"))) {
        let word = |key: &str| found["layout"][key].as_str().unwrap();
        assert!(["none", "fsdp"].contains(&word("sharding")), "{found}");
        assert!(["1f1b", "interleaved", "zbv", "gpipe"].contains(&word("schedule")), "{found}");
    }
}

#[test]
fn a_runner_up_is_named_where_the_best_cannot_be_launched() {
    let search = answer(&format!("search {JOB} --pp 4 --global-batch-size 4 --launch megatron --top 20"));
    assert!(search["layouts"][0]["layout"]["schedule"].as_str().unwrap().starts_with("zb"));
    assert!(search["warnings"].to_string().contains("megatron can launch layout"), "{}", search["warnings"]);
}

#[test]
fn profiles_and_anchors_change_the_times() {
    let folder = tempfile::tempdir().unwrap();
    let best = |flags: &str| {
        let search = answer(&format!("search {JOB} --tp 1 --micro-batch-size 1 --top 1 {flags}"));
        search["layouts"][0].clone()
    };
    let (plain, profiled) = (best(""), best(&format!("--profile {}", slow_profile(folder.path()))));
    let plain_s = number(&plain, "/step_time_s");
    assert!(number(&profiled, "/step_time_s") > 1.2 * plain_s && number(&profiled, "/measured_share") > 0.0);

    let run = serde_json::json!({ "job": plain["job"], "measured": { "step_time_s": 1.3 * plain_s } });
    let path = folder.path().join("run.json");
    std::fs::write(&path, run.to_string()).unwrap();
    let slowdown = number(&best(&format!("--anchor {}", path.display())), "/step_time_s") / plain_s;
    assert!((1.15..1.31).contains(&slowdown), "{slowdown}");
}

#[test]
fn the_page_has_the_trade_and_the_launch_settings() {
    let html = page(&words(&format!("search {JOB} --set model.name=<i>x")));
    assert!(
        html.contains("Time against memory") && html.contains("Launch settings") && !html.contains("<i>x")
    );
}

#[test]
fn bad_searches_are_refused_by_key() {
    for (flags, expected) in [
        ("--top 0", "--top"),
        ("--top 1001", "1 to 1000"),
        ("--margin 5", "--margin"),
        ("--margin nan", "--margin"),
        ("--tp 3", "parallel.tp"),
        ("--pp 3", "cluster.gpus"),
        ("--gpus 1021", "training.global_batch_size"),
        ("--gpus 99999999999", "cluster.gpus"),
        ("--global-batch-size 99999999999", "training.global_batch_size"),
        ("--seq-length 99999999999", "training.seq_length"),
        ("--set model.num_layers=10001", "model.num_layers"),
        ("--out no/such/folder/launch.sh", "cannot write"),
    ] {
        assert_refused(&format!("search {JOB} {flags}"), expected);
    }
    assert!(refusal("search examples/inference/llama-70b.toml").contains("inference job"));
}
