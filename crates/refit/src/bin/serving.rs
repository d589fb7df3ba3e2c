//! Refits the constants of the serving engines, and prints their errors.
//!
//! Usage, from the repository's root: `serving [--runs]`, where the flag also lists each run.

use std::collections::BTreeSet;
use std::process::ExitCode;

use flopcast_cost::{Costs, systems};
use flopcast_model::job::Run;
use flopcast_refit::{Parameter, fit, significant};
use flopcast_sim::serving::{ServingConstants, ServingPlan};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const RUNS: &str = "profiles/runs/inference.jsonl";
const OUTPUT: &str = "profiles/constants/serving.toml";
/// The scatter of a log error that no model of the job could explain.
const NOISE: f64 = 0.05;

struct Constant {
    name: &'static str,
    meaning: &'static str,
    belief: Parameter,
}

const fn constant(
    name: &'static str,
    [prior, spread, low, high]: [f64; 4],
    meaning: &'static str,
) -> Constant {
    Constant { name, meaning, belief: Parameter { prior, spread, low, high } }
}

/// Each with its prior, spread and bounds.
#[rustfmt::skip]
const CONSTANTS: &[Constant] = &[
    constant("weight_streaming", [0.95, 0.1, 0.5, 1.1],
        "Rate at which a GEMM of a few rows reads its weights, over that of a copy (ratio)."),
    constant("pointwise_launches", [0.6, 0.3, 0.2, 1.5],
        "Launches of norms, casts, activations and residuals that fusion leaves (fraction)."),
    constant("sustained_slowdown", [1.1, 0.15, 1.0, 2.0],
        "Time of arithmetic in a running engine over that in a short benchmark (ratio)."),
    constant("shared_head_slowdown", [0.03, 0.05, 0.0, 1.0],
        "What each further query head of a cached head adds to decode attention (fraction)."),
    constant("own_all_reduce_us", [8.0, 4.0, 2.0, 40.0],
        "Latency of an engine's own all-reduce within a node (microseconds)."),
    constant("python_step_us", [1000.0, 1000.0, 0.0, 10_000.0],
        "Host time around each step, with a scheduler in Python (microseconds)."),
    constant("python_request_us", [50.0, 50.0, 0.0, 500.0],
        "What each request adds to that, for sampling and bookkeeping (microseconds)."),
    constant("python_broadcast_us", [500.0, 1000.0, 0.0, 10_000.0],
        "What sending a step's inputs to tensor-parallel workers adds, before 2025-03 (microseconds)."),
    constant("native_step_us", [500.0, 500.0, 0.0, 10_000.0],
        "Host time around each step, with a compiled runtime (microseconds)."),
    constant("native_request_us", [5.0, 5.0, 0.0, 100.0],
        "What each request adds to that, and to a compiled program's (microseconds)."),
    constant("compiled_step_us", [100.0, 200.0, 0.0, 10_000.0],
        "Host time around each step of a compiled program (microseconds)."),
];

struct Case {
    run: Run,
    plan: ServingPlan,
    costs: Costs,
}

impl Case {
    fn read(line: &str) -> Result<Self> {
        let run: Run = serde_json::from_str(line)?;
        let plan = ServingPlan::new(&run.job, systems::preset(&run.job.cluster.system)?)?;
        Ok(Self { costs: Costs::modelled(plan.system()), plan, run })
    }

    /// Projected over measured, for the most complete figure that the run has.
    fn ratio(&self, constants: &ServingConstants) -> f64 {
        let (times, measured) = (self.plan.times(&self.costs, constants), &self.run.measured);
        let pairs = [
            (times.latency_s, measured.latency_s),
            (times.ttft_s, measured.ttft_s),
            (times.tpot_s, measured.tpot_s),
        ];
        pairs.into_iter().find_map(|(projected, measured)| Some(projected / measured?)).unwrap_or(1.0)
    }
}

fn main() -> ExitCode {
    let Err(error) = refit(std::env::args().any(|argument| argument == "--runs")) else {
        return ExitCode::SUCCESS;
    };
    eprintln!("error: {error}");
    ExitCode::from(2)
}

fn refit(list_runs: bool) -> Result<()> {
    let text = std::fs::read_to_string(RUNS).map_err(|error| format!("{RUNS}: {error}"))?;
    let cases = text.lines().map(Case::read).collect::<Result<Vec<_>>>()?;
    let values = fitted(&cases.iter().collect::<Vec<_>>());
    let constants = constants_of(&values);

    println!("{:<40} {:>4} {:>7} {:>9}", "serving: mean absolute error", "runs", "in fit", "left out");
    let mut all = Vec::new();
    for family in cases.iter().map(|case| &case.run.family).collect::<BTreeSet<_>>() {
        let (own, others): (Vec<_>, Vec<_>) = cases.iter().partition(|case| case.run.family == *family);
        let blind = constants_of(&fitted(&others));
        let errors: Vec<_> =
            own.iter().map(|case| [&constants, &blind].map(|with| case.ratio(with) - 1.0)).collect();
        print_row(family, &errors);
        for (case, [in_fit, left_out]) in own.iter().zip(&errors).filter(|_| list_runs) {
            println!("    {:+6.1}% {:+6.1}%  {}", 100.0 * in_fit, 100.0 * left_out, case.run.id);
        }
        all.extend(errors);
    }
    print_row("all", &all);
    Ok(std::fs::write(OUTPUT, to_toml(&values))?)
}

fn fitted(cases: &[&Case]) -> Vec<f64> {
    let beliefs: Vec<_> = CONSTANTS.iter().map(|constant| constant.belief).collect();
    let values = fit(&beliefs, NOISE, |values| {
        let constants = constants_of(values);
        cases.iter().map(|case| case.ratio(&constants).ln()).collect()
    });
    values.into_iter().map(|value| significant(value, 3)).collect()
}

fn constants_of(values: &[f64]) -> ServingConstants {
    let entries =
        CONSTANTS.iter().zip(values).map(|(constant, &value)| (constant.name.to_owned(), value.into()));
    entries.collect::<toml::Table>().try_into().expect("the list names each constant")
}

fn print_row(label: &str, errors: &[[f64; 2]]) {
    let percent = |column: usize| {
        100.0 * errors.iter().map(|pair| pair[column].abs()).sum::<f64>() / errors.len() as f64
    };
    println!("{label:<40} {:>4} {:>6.1}% {:>8.1}%", errors.len(), percent(0), percent(1));
}

fn to_toml(values: &[f64]) -> String {
    let entry = |(constant, value): (&Constant, &f64)| {
        format!("# {}\n{} = {value:?}\n", constant.meaning, constant.name)
    };
    let entries: String = CONSTANTS.iter().zip(values).map(entry).collect();
    format!(
        "# The constants of the serving engines (docs/inference.md). Written by scripts/refit; do not edit.\n\n{entries}"
    )
}
