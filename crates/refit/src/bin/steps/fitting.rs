//! One fit of the step's constants.

use std::collections::BTreeMap;

use flopcast_refit::{Parameter, fit, significant};
use flopcast_sim::training::{Calibration, Constant, Constants, ConstantsFile, Step};
use flopcast_sim::validation::Case;

/// Errors below these, in natural logarithms, are put down to what a run does not state.
const TIME_NOISE: f64 = 0.04;
const MEMORY_NOISE: f64 = 0.02;
const DIGITS: usize = 3;

const MEMORY_CONSTANTS: [Constant; 4] = [
    Constant::LibraryWorkspace,
    Constant::ReserveOfActivations,
    Constant::ReserveOfTransients,
    Constant::ReserveOfGathers,
];

/// Fits time on the `cases` that `is_timed` picks, and memory on all of them, starting from the priors.
pub fn fit_constants(file: &ConstantsFile, cases: &[&Case], is_timed: impl Fn(&Case) -> bool) -> Constants {
    let (of_memory, of_time): (Vec<Constant>, Vec<Constant>) =
        Constant::ALL.iter().partition(|constant| MEMORY_CONSTANTS.contains(constant));
    let timed = weighted(
        cases.iter().copied().filter(|case| case.run.measured.step_time_s.is_some() && is_timed(case)),
    );
    let sized = weighted(cases.iter().copied().filter(|case| {
        case.run.measured.peak_allocated_gib.or(case.run.measured.peak_reserved_gib).is_some()
    }));
    let constants = fit_some(file, file.values(), &of_time, TIME_NOISE, &timed, |case, step| {
        case.run
            .measured
            .step_time_s
            .map(|measured_s| (step.time_s() / measured_s).ln())
            .into_iter()
            .collect()
    });
    fit_some(file, constants, &of_memory, MEMORY_NOISE, &sized, |case, step| {
        let (measured, memory) = (&case.run.measured, step.memory_without_remedies());
        let rank = memory.rank_read(measured.memory_rank);
        let pairs = [
            (rank.peak_allocated_gib, measured.peak_allocated_gib),
            (rank.peak_reserved_gib, measured.peak_reserved_gib),
        ];
        pairs.into_iter().filter_map(|(projected, measured)| Some((projected / measured?).ln())).collect()
    })
}

/// Runs of one family share whatever it does not state, so n of them count as the square root of n.
fn weighted<'a>(cases: impl Iterator<Item = &'a Case>) -> Vec<(&'a Case, f64)> {
    let cases: Vec<&Case> = cases.collect();
    let mut sizes: BTreeMap<&str, f64> = BTreeMap::new();
    cases.iter().for_each(|case| *sizes.entry(&case.run.family).or_default() += 1.0);
    cases.into_iter().map(|case| (case, sizes[case.run.family.as_str()].sqrt().recip())).collect()
}

fn fit_some(
    file: &ConstantsFile,
    others: Constants,
    free: &[Constant],
    noise: f64,
    cases: &[(&Case, f64)],
    errors: impl Fn(&Case, &Step) -> Vec<f64> + Sync,
) -> Constants {
    let with = |values: &[f64]| {
        let mut constants = others;
        free.iter().zip(values).for_each(|(&constant, &value)| constants[constant] = value);
        constants
    };
    let parameters: Vec<Parameter> = (free.iter().map(|constant| &file.constants[constant]))
        .map(|entry| Parameter {
            prior: entry.prior,
            spread: entry.spread,
            low: entry.range[0],
            high: entry.range[1],
        })
        .collect();
    let values = fit(&parameters, noise, |values| {
        let calibration = Calibration::of(with(values));
        let weighted = |&(case, weight): &(&Case, f64)| {
            case.with_step(&calibration, |step| errors(case, step))
                .into_iter()
                .map(move |error| weight * error)
        };
        cases.iter().flat_map(weighted).collect()
    });
    with(&values.iter().map(|&value| significant(value, DIGITS)).collect::<Vec<_>>())
}
