//! One fit of the step's constants.

use std::collections::BTreeMap;

use flopcast_refit::{Parameter, fit, significant};
use flopcast_sim::training::{Calibration, Constant, Constants, ConstantsFile, Step};
use flopcast_sim::validation::Case;
use rayon::prelude::*;

/// Errors below these, in natural logarithms, are put down to what a run does not state.
const TIME_NOISE: f64 = 0.05;
const MEMORY_NOISE: f64 = 0.02;
/// How much better known a difference between siblings is than a run's own error.
const SIBLING_WEIGHT: f64 = 1.5;
const DIGITS: usize = 3;
/// The step of a numerical derivative, in spreads.
const NUDGE: f64 = 0.1;

const MEMORY_CONSTANTS: [Constant; 5] = [
    Constant::ReserveOfLogits,
    Constant::LibraryWorkspace,
    Constant::ReserveOfActivations,
    Constant::ReserveOfTransients,
    Constant::ReserveOfGathers,
];

/// Fits time on the `cases` that `is_timed` picks, and memory on all of them.
///
/// Each of the `rounds` makes the model linear about the last constants, and fits that in full. The first
/// starts from `start`; the result does not depend on it once there are rounds enough.
pub fn fit_constants(
    file: &ConstantsFile,
    start: Constants,
    rounds: usize,
    cases: &[&Case],
    is_timed: impl Fn(&Case) -> bool,
) -> Constants {
    let (of_memory, of_time): (Vec<Constant>, Vec<Constant>) =
        Constant::ALL.iter().partition(|constant| MEMORY_CONSTANTS.contains(constant));
    let timed = weighted(
        cases.iter().copied().filter(|case| case.run.measured.step_time_s.is_some() && is_timed(case)),
    );
    let sized = weighted(cases.iter().copied().filter(|case| {
        case.run.measured.peak_allocated_gib.or(case.run.measured.peak_reserved_gib).is_some()
    }));
    (0..rounds).fold(start, |constants, _| {
        let constants = fit_some(file, constants, &of_time, TIME_NOISE, |calibration| {
            time_residuals(&timed, calibration)
        });
        fit_some(file, constants, &of_memory, MEMORY_NOISE, |calibration| {
            memory_residuals(&sized, calibration)
        })
    })
}

/// Each run's error, and how it differs from that of its siblings. The difference is free of what
/// they leave unstated, so it says more about scale, layout and batch than the error does.
fn time_residuals(cases: &[(&Case, f64)], calibration: &Calibration) -> Vec<f64> {
    let error = |case: &Case| {
        let measured_s = case.run.measured.step_time_s.expect("only timed runs are given");
        (case.with_step(calibration, |step| step.time_s()) / measured_s).ln()
    };
    let errors: Vec<f64> = cases.iter().map(|(case, _)| error(case)).collect();
    let with_errors = || cases.iter().zip(&errors);
    let of_case = |(&(case, weight), &error): (&(&Case, f64), &f64)| {
        let siblings = with_errors().filter(|((other, _), _)| other.is_sibling_of(case));
        let (count, sum) = siblings.fold((0.0, 0.0), |(count, sum), (_, error)| (count + 1.0, sum + error));
        [weight * error, SIBLING_WEIGHT * (error - sum / count)]
    };
    with_errors().flat_map(of_case).collect()
}

fn memory_residuals(cases: &[(&Case, f64)], calibration: &Calibration) -> Vec<f64> {
    let of_case = |&(case, weight): &(&Case, f64)| {
        let errors = case.with_step(calibration, |step| memory_errors(case, step));
        errors.into_iter().map(move |error| weight * error)
    };
    cases.iter().flat_map(of_case).collect()
}

fn memory_errors(case: &Case, step: &Step) -> Vec<f64> {
    let (measured, memory) = (&case.run.measured, step.memory_without_remedies());
    let rank = memory.rank_read(measured.memory_rank);
    let pairs = [
        (rank.peak_allocated_gib, measured.peak_allocated_gib),
        (rank.peak_reserved_gib, measured.peak_reserved_gib),
    ];
    pairs.into_iter().filter_map(|(projected, measured)| Some((projected / measured?).ln())).collect()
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
    residuals: impl Fn(&Calibration) -> Vec<f64> + Sync,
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
    let residuals = |values: &[f64]| residuals(&Calibration::of(with(values)));
    let centre: Vec<f64> = free.iter().map(|&constant| others[constant]).collect();
    let at_centre = residuals(&centre);
    let slopes: Vec<Vec<f64>> = (parameters.par_iter().enumerate())
        .map(|(index, parameter)| {
            let (mut nudged, nudge) = (centre.clone(), NUDGE * parameter.spread);
            nudged[index] += nudge;
            residuals(&nudged)
                .iter()
                .zip(&at_centre)
                .map(|(after, before)| (after - before) / nudge)
                .collect()
        })
        .collect();
    let values = fit(&parameters, noise, |values| {
        let mut linear = at_centre.clone();
        for ((slopes, value), centre) in slopes.iter().zip(values).zip(&centre) {
            linear.iter_mut().zip(slopes).for_each(|(residual, slope)| *residual += slope * (value - centre));
        }
        linear
    });
    with(&values.iter().map(|&value| significant(value, DIGITS)).collect::<Vec<_>>())
}
