use serde_json::Value;

use crate::lines::{assert_refused, words};
use crate::{JOB, answer, assert_close, number, page};

const LLAMA: &str = "scale examples/llama-70b.toml";

fn points(line: &str) -> Vec<Value> {
    answer(line)["points"].as_array().unwrap().clone()
}

#[test]
fn each_point_is_the_projection_at_its_size() {
    for (flag, batches) in [("--weak", [512, 8192]), ("--strong", [2048, 2048])] {
        let curve = points(&format!("{LLAMA} --to 256,4096 {flag}"));
        for (point, batch) in curve.iter().zip(batches) {
            let size = format!("--gpus {} --global-batch-size {batch}", point["gpus"]);
            let projection = answer(&format!("project examples/llama-70b.toml {size}"));
            for key in ["step_time_s", "mfu", "hfu", "emfu", "mbu"] {
                assert_eq!(point[key], projection[key], "{flag} {key}");
            }
            let rate = |point| number(point, "/tokens_per_s_per_gpu");
            assert_close(number(point, "/scaling_efficiency"), rate(point) / rate(&curve[0]));
        }
    }
}

#[test]
fn each_point_names_its_limit() {
    let limits = |flags: &str| -> Vec<Value> {
        let curve = points(&format!("scale examples/frontier/gpt-175b.toml --strong {flags}"));
        curve.iter().map(|point| point["limit"].clone()).collect()
    };
    assert_eq!(limits("--to 64,2048 --set cluster.gpu_memory_gib=48"), ["memory", "bubble"]);
    assert_eq!(limits("--to 128,256 --set cluster.nic_gbps=4 --tp 8 --pp 8 --global-batch-size 64")[1], "dp");
}

#[test]
fn searching_at_each_size_is_never_slower_than_keeping_the_first_layout() {
    let curve = |flag: &str| points(&format!("scale {JOB} --to 2,8 --strong --global-batch-size 64 {flag}"));
    let (kept, searched) = (curve(""), curve("--search"));
    assert_eq!(kept[0], searched[0]);
    assert_eq!(number(&kept[1], "/layout/dp"), 4.0 * number(&kept[0], "/layout/dp"));
    assert!(number(&searched[1], "/step_time_s") <= number(&kept[1], "/step_time_s"));
    let best = answer(&format!("search {JOB} --gpus 8 --global-batch-size 64 --top 1"));
    assert_eq!(searched[1]["step_time_s"], best["layouts"][0]["step_time_s"]);
}

#[test]
fn a_budget_gives_days_energy_and_cost() {
    let prices = "--price 2 --energy-price 0.1 --watts-per-gpu 1000";
    let curve = points(&format!("{LLAMA} --to 1024,102400 --tokens 15T {prices}"));
    for point in &curve {
        let figure = |key: &str| number(point, &format!("/{key}"));
        assert_close(figure("days") * 86_400.0 * figure("tokens_per_s") * figure("goodput"), 15e12);
        assert_close(figure("gpu_hours"), figure("days") * 24.0 * figure("gpus"));
        assert_close(figure("energy_mwh"), figure("gpu_hours") / 1e3);
        assert_close(figure("cost_usd"), 2.1 * figure("gpu_hours"));
        assert_close(figure("performance_per_dollar"), number(&curve[0], "/cost_usd") / figure("cost_usd"));
    }
    // Young's interval, sqrt(2 x checkpoint x MTBF), holds where failures are rare.
    let young_s = (2.0 * 30.0 * 50_000.0 * 3600.0 / 1024.0_f64).sqrt();
    assert!((number(&curve[0], "/checkpoint_interval_s") / young_s - 1.0).abs() < 0.02);
    assert!(number(&curve[0], "/goodput") > 0.97 && number(&curve[1], "/goodput") < 0.7);
}

#[test]
fn a_larger_batch_pays_in_tokens() {
    for (flags, growth) in [("--critical-batch 2048 --tokens 1T", 1.5), ("--converge 2048=1T,8192=1.6T", 1.2)]
    {
        let last = &points(&format!("{LLAMA} --to 1024,2048 {flags}"))[1];
        assert_close(number(last, "/tokens"), growth * 1e12);
        let efficiency = number(last, "/scaling_efficiency");
        assert_close(number(last, "/convergence_scaling_efficiency"), efficiency / growth);
    }
}

#[test]
fn systems_share_a_table_at_their_own_prices() {
    let line = format!("{LLAMA} --to 1024 --versus h200 --price mi300x=2,h200=3");
    let [first, second] = &points(&line)[..] else { panic!("two points") };
    assert!(first["system"] == "mi300x" && second["system"] == "h200");
    assert_eq!(second["step_time_s"], answer("project examples/llama-70b.toml --system h200")["step_time_s"]);
    let speed_up = number(first, "/step_time_s") / number(second, "/step_time_s");
    assert!((number(second, "/performance_per_dollar") / (speed_up * 2.0 / 3.0) - 1.0).abs() < 1e-3);
    let html = page(&words(&format!("{line} --tokens 1T")));
    assert!(html.contains("Cost to train") && html.contains("h200"));
}

#[test]
fn bad_curves_are_refused_by_key() {
    let many = format!("--to {}", vec!["1024"; 257].join(","));
    for (flags, expected) in [
        ("--to 0", "--to"),
        ("--to 16777217", "--to"),
        (&many, "1 to 256"),
        ("--to 1024,1000", "at 1000 GPUs"),
        ("--to 1024,102400 --strong", "at 102400 GPUs"),
        ("--to 1024 --tokens lots", "--tokens"),
        ("--to 1024 --price -1", "--price"),
        ("--to 1024 --versus h200 --price mi300x=2", "h200 has no price"),
        ("--to 1024 --versus mi300x", "compared twice"),
        ("--to 1024 --converge 2048=1T", "at least two"),
        ("--to 1024,16777216 --tokens 1T", "at 16777216 GPUs, failures come too often"),
        ("--to 1024 --price 2 --mtbf-hours 0.001", "failures come too often"),
    ] {
        assert_refused(&format!("{LLAMA} {flags}"), expected);
    }
}
