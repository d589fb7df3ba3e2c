use serde_json::Value;

use crate::lines::{assert_refused, words};
use crate::{JOB, answer, assert_close, number, page, slow_profile};

const LLAMA: &str = "project examples/llama-70b.toml";

fn gain(projection: &Value, resource: &str) -> f64 {
    let gains = projection["what_if"]["resources"].as_array().unwrap();
    number(gains.iter().find(|gain| gain["resource"] == resource).unwrap(), "/gain")
}

#[test]
fn a_fifth_more_of_a_resource_buys_at_most_a_fifth() {
    let projection = answer(&format!("{LLAMA} --what-if"));
    for resource in ["compute", "memory_bandwidth", "scale_up_links", "network"] {
        assert!((1e-6..0.2).contains(&gain(&projection, resource)), "{resource}");
    }
    let faster = answer(&format!("{LLAMA} --set cluster.nic_gbps=480"));
    let speed_up = number(&projection, "/step_time_s") / number(&faster, "/step_time_s");
    assert_close(1.0 + gain(&projection, "network"), speed_up);
}

#[test]
fn the_resource_that_is_short_buys_most() {
    let starved = answer(&format!("{LLAMA} --what-if --set cluster.nic_gbps=2"));
    assert!(gain(&starved, "network") > 0.1 && gain(&starved, "network") > gain(&starved, "compute"));
    let cramped = answer(&format!("{LLAMA} --what-if --set cluster.gpu_memory_gib=32"));
    assert!(gain(&cramped, "memory_capacity") > 0.01);
}

#[test]
fn a_sweep_gives_what_setting_each_value_does() {
    let sweeps = [
        ("system.gpu.clock_mhz", ["1500", "2400"]),
        ("parallel.stage_layers", ["[20,20,20,20]", "[25,20,20,15]"]),
    ];
    for (key, values) in sweeps {
        let projection = answer(&format!("{LLAMA} --sweep {key}={}", values.join(",")));
        for (point, value) in
            projection["what_if"]["sweeps"][0]["points"].as_array().unwrap().iter().zip(values)
        {
            assert_eq!(point["value"], value);
            assert_eq!(point["step_time_s"], answer(&format!("{LLAMA} --set {key}={value}"))["step_time_s"]);
        }
    }
}

#[test]
fn sweeping_one_size_of_a_searched_layout_searches_the_rest() {
    let point = &answer(&format!("project {JOB} --sweep parallel.tp=1"))["what_if"]["sweeps"][0]["points"][0];
    assert_eq!(point["fits"], true);
    assert_eq!(point["step_time_s"], answer(&format!("search {JOB} --tp 1"))["layouts"][0]["step_time_s"]);
}

#[test]
fn a_future_gpu_projects_alone_and_borrows_its_parents_profile() {
    let folder = tempfile::tempdir().unwrap();
    let system = folder.path().join("next.toml");
    let changes = "[gpu]\ncompute_units = 608\npower_w = 1500\nmemory_gb_per_s = 10600\n";
    std::fs::write(&system, format!("name = \"next\"\nextends = \"mi300x\"\n{changes}")).unwrap();
    let (next, profile) = (system.display(), slow_profile(folder.path()));
    let project = |flags: &str| answer(&format!("project {JOB} --tp 1 --micro-batch-size 1 {flags}"));
    let time_s = |flags: &str| number(&project(flags), "/step_time_s");

    let borrowed = project(&format!("--system {next} --profile {profile}"));
    let (modelled_s, borrowed_s) = (time_s(&format!("--system {next}")), number(&borrowed, "/step_time_s"));
    assert!(modelled_s < time_s("") && modelled_s < borrowed_s);
    assert!(borrowed_s < time_s(&format!("--profile {profile}")));
    let kernels = borrowed["kernels"].as_array().unwrap();
    assert!(kernels.iter().all(|kernel| kernel["origin"] != "measured"), "nothing was measured on this GPU");

    let swept = project(&format!("--profile {profile} --sweep cluster.system={next},h200"));
    let points = &swept["what_if"]["sweeps"][0]["points"];
    assert_close(number(&points[0], "/step_time_s"), borrowed_s);
    assert_eq!(points[1]["measured_share"], 0.0);
}

#[test]
fn announced_hardware_is_marked() {
    let projection = answer(&format!("{LLAMA} --system mi455x"));
    assert!(projection["warnings"].to_string().contains("mi455x"));
}

#[test]
fn the_page_shows_gains_and_sweeps() {
    let html = page(&words(&format!("{LLAMA} --what-if --sweep parallel.tp=4,8")));
    assert!(html.contains("more of each resource buys") && html.contains("Sweep of parallel.tp"));
}

#[test]
fn bad_sweeps_are_refused_by_value() {
    let many = format!("parallel.tp={}", vec!["8"; 257].join(","));
    for (sweep, expected) in [
        ("parallel.tp", "is not a key and its values"),
        ("parallel.tp=4,,8", "is not a key and its values"),
        ("parallel.tp=4,3", "parallel.tp=3"),
        ("system.gpu.clock=1", "clock_mhz"),
        (&many, "1 to 256"),
    ] {
        assert_refused(&format!("{LLAMA} --sweep {sweep}"), expected);
    }
}
