use flopcast_cost::{Costs, systems};
use serde_json::{Value, json};

use super::standings::TRADE_STEP;
use super::*;
use crate::training::Calibration;

fn job(experts: Option<u64>, parallel: Value, memory_gib: f64) -> Job {
    serde_json::from_value(json!({
        "model": {
            "num_layers": 6, "hidden_size": 2048, "num_attention_heads": 2, "kv_channels": 128,
            "vocab_size": 32000, "num_experts": experts,
        },
        "training": { "seq_length": 2048, "global_batch_size": 8, "micro_batch_size": experts.map(|_| 1) },
        "parallel": parallel,
        "cluster": { "system": "mi300x", "gpus": 4, "gpus_per_node": 2, "gpu_memory_gib": memory_gib },
    }))
    .unwrap()
}

fn with_projector<T>(job: &Job, run: impl FnOnce(Projector) -> T) -> T {
    let costs = Costs::modelled(&job.cluster.apply(systems::preset("mi300x").unwrap()).unwrap());
    run(Projector { costs: &costs, calibration: &Calibration::default() })
}

/// Every layout of the space, with no bound used, and whether it fits.
fn brute_force(walk: Walk) -> Vec<(Scored, bool)> {
    let mut all = Vec::new();
    for shape in walk.space.shapes() {
        let mut evaluator = walk.evaluator();
        for base in walk.space.splits_of(shape).flat_map(|split| walk.space.shardings(shape, split)) {
            for candidate in walk.space.depths(base.split).map(|depth| Candidate { depth, ..base }) {
                let (memory, time_s) =
                    evaluator.with_step(&candidate, |step| (step.memory_summary(), step.time_s())).unwrap();
                let scored = Scored {
                    candidate,
                    family: walk.space.family(&candidate),
                    time_s,
                    bytes: memory.reserved_bytes,
                };
                all.push((scored, memory.fits() && scored.bytes <= walk.limit_bytes));
            }
        }
    }
    all.sort_by(|(a, _), (b, _)| a.time_s.total_cmp(&b.time_s).then(a.candidate.cmp(&b.candidate)));
    all
}

fn check_against_brute_force(job: &Job) {
    with_projector(job, |projector| {
        let (space, _) = open(job, projector).unwrap();
        let walk = walk(&space, projector, DEFAULT_MARGIN);
        let all = brute_force(walk);
        let fitting: Vec<Scored> = all.iter().filter(|(_, fits)| *fits).map(|(scored, _)| *scored).collect();
        let mut best: Vec<Scored> = Vec::new();
        for scored in &fitting {
            if best.len() < 5 && best.iter().all(|other| other.family != scored.family) {
                best.push(*scored);
            }
        }
        let (found, evaluated) = walk.run(Standings::new(5, true));
        assert_eq!(found.best, best);
        assert!(evaluated < all.len() as u64, "{evaluated} of {}", all.len());
        assert_eq!(walk.run(Standings::new(1, false)).0.best.first(), best.first());

        // No layout in the window saves a whole step of memory over what the front has at its speed.
        for scored in fitting.iter().filter(|scored| scored.time_s <= TRADE_WINDOW * best[0].time_s) {
            let covers =
                |point: &Scored| point.time_s <= scored.time_s && TRADE_STEP * point.bytes <= scored.bytes;
            assert!(found.front.iter().any(covers), "{scored:?}");
        }
        if fitting.is_empty() {
            let leanest = walk.leanest().0.unwrap();
            let bytes = all.iter().find(|(scored, _)| scored.candidate == leanest).unwrap().0.bytes;
            assert!(all.iter().all(|(scored, _)| scored.bytes >= bytes));
        }
    });
}

#[test]
fn pruning_keeps_the_best_of_a_dense_model_with_room() {
    check_against_brute_force(&job(None, json!({}), 192.0));
}

#[test]
fn pruning_keeps_the_best_of_a_dense_model_short_of_memory() {
    check_against_brute_force(&job(None, json!({ "cp": 1 }), 4.5));
    check_against_brute_force(&job(None, json!({ "tp": 1, "cp": 1 }), 5.0));
}

#[test]
fn pruning_keeps_the_best_of_an_expert_model() {
    check_against_brute_force(&job(Some(4), json!({ "cp": 1 }), 9.0));
}

#[test]
fn the_closest_layout_needs_the_least_memory_and_the_gpus_named_are_enough() {
    let mut job = job(Some(4), json!({ "cp": 1 }), 4.0);
    check_against_brute_force(&job);
    let options = SearchOptions { top: 1, margin: DEFAULT_MARGIN };
    let run = |job: &Job| with_projector(job, |projector| search(job, projector, options).unwrap());
    let needed = run(&job).closest.unwrap().gpus_needed.unwrap();
    for (gpus, fits) in [(needed / 2, false), (needed, true)] {
        job.cluster.gpus = gpus;
        assert_eq!(!run(&job).layouts.is_empty(), fits, "{gpus}");
    }
}

#[test]
fn the_answer_is_the_same_on_any_number_of_cores() {
    let job = job(None, json!({}), 6.0);
    let on = |threads: usize| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        let options = SearchOptions { top: 10, margin: DEFAULT_MARGIN };
        pool.install(|| with_projector(&job, |projector| search(&job, projector, options).unwrap()))
    };
    assert_eq!(on(1), on(5));
}
