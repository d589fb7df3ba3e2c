//! Pairing the series of two profiles.

use std::collections::BTreeMap;

use flopcast_core::Kernel;
use rustc_hash::FxHashMap;

use crate::{FailedKernel, Method, Profile, Series};

#[derive(Default)]
pub struct Matched<'a> {
    pub pairs: Vec<[Series<'a>; 2]>,
    pub added: Vec<Series<'a>>,
    pub missing: Vec<Series<'a>>,
    pub failed: Vec<&'a FailedKernel>,
}

pub fn pair_up<'a>(base: &'a Profile, new: &'a Profile) -> Matched<'a> {
    let mut by_kernel: BTreeMap<&Kernel, [Vec<Series>; 2]> = BTreeMap::new();
    for (side, profile) in [base, new].into_iter().enumerate() {
        for series in profile.newest_series() {
            by_kernel.entry(series.kernel()).or_default()[side].push(series);
        }
    }
    let failures: FxHashMap<_, _> =
        new.failures.iter().map(|failure| ((&failure.kernel, failure.method.condition), failure)).collect();
    let mut matched = Matched::default();
    for (kernel, [mut old, mut fresh]) in by_kernel {
        // Like meets like first. What is left may have changed its library or source, which is then reported.
        for alike in [Method::eq, Method::differs_only_in_name, same_condition] {
            matched.pairs.extend(take_unambiguous(&mut old, &mut fresh, alike));
        }
        for series in old {
            match failures.get(&(kernel, series.method().condition)) {
                Some(&failure) if !matched.failed.ends_with(&[failure]) => matched.failed.push(failure),
                _ => matched.missing.push(series),
            }
        }
        matched.added.extend(fresh);
    }
    matched
}

fn same_condition(a: &Method, b: &Method) -> bool {
    (a.condition, a.device_index, a.is_tf32()) == (b.condition, b.device_index, b.is_tf32())
}

/// Removes the pairs whose two members are `alike` to each other and to no other.
fn take_unambiguous<'a>(
    old: &mut Vec<Series<'a>>,
    fresh: &mut Vec<Series<'a>>,
    alike: fn(&Method, &Method) -> bool,
) -> Vec<[Series<'a>; 2]> {
    let only_match = |among: &[Series], method: &Method| {
        let mut found = among.iter().enumerate().filter(|(_, other)| alike(method, other.method()));
        found.next().filter(|_| found.next().is_none()).map(|(index, _)| index)
    };
    let mut pairs = Vec::new();
    for index in (0..old.len()).rev() {
        let partner = only_match(fresh, old[index].method());
        if let Some(partner) = partner.filter(|&partner| only_match(old, fresh[partner].method()).is_some()) {
            pairs.push([old.remove(index), fresh.remove(partner)]);
        }
    }
    pairs
}
