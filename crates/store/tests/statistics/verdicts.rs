use flopcast_store::Profile;
use flopcast_store::compare::{Basis, Comparison, Verdict};

use crate::{Design, Noise, index_of};

const SUITE: Design = Design { kernels: 200, runs: 1, samples: 20, within_runs: 0.02, between_runs: 0.01 };

/// The verdict on each kernel, in order.
fn verdicts(base: &Profile, new: &Profile) -> Vec<Verdict> {
    let mut changes = Comparison::new(base, new, &Profile::default(), 0.05).unwrap().changes;
    changes.sort_by_key(|change| index_of(change.new.kernel()));
    changes.iter().map(|change| change.verdict).collect()
}

fn slowed(design: Design, noise: &mut Noise, slowdown: impl Fn(usize) -> f64) -> Vec<Verdict> {
    verdicts(&design.measure(noise, |_| 1.0), &design.measure(noise, slowdown))
}

/// The share of unchanged suites that fail.
fn false_alarms(design: Design, suites: usize) -> f64 {
    let mut noise = Noise(1);
    (0..suites).filter(|_| slowed(design, &mut noise, |_| 1.0).contains(&Verdict::Slower)).count() as f64
        / suites as f64
}

/// The share of 10% slowdowns that are caught, when each suite has `count` of them.
fn power(design: Design, suites: usize, count: usize) -> f64 {
    let mut noise = Noise(2);
    let mut caught = || {
        let verdicts = slowed(design, &mut noise, |index| if index < count { 1.1 } else { 1.0 });
        verdicts[..count].iter().filter(|&&verdict| verdict == Verdict::Slower).count()
    };
    (0..suites).map(|_| caught()).sum::<usize>() as f64 / (suites * count) as f64
}

#[test]
fn unchanged_suites_pass_and_slowdowns_are_caught() {
    assert!(false_alarms(SUITE, 60) <= 0.05);
    assert!(power(SUITE, 20, 5) >= 0.95);
    let repeated = Design { runs: 3, samples: 5, ..SUITE };
    assert!(false_alarms(repeated, 20) <= 0.05);
    assert!(power(repeated, 20, 1) >= 0.95);
}

#[test]
#[ignore = "the figures of docs/regressions.md; run by scripts/benchmarks/regressions"]
fn error_rates() {
    println!("runs samples  unchanged suites that fail  caught, 1 of 200 slowed  caught, 10 of 200 slowed");
    for (runs, samples) in [(1, 10), (1, 20), (1, 50), (2, 10), (3, 10), (5, 10)] {
        let design = Design { runs, samples, ..SUITE };
        let rates = [false_alarms(design, 1000), power(design, 1000, 1), power(design, 200, 10)];
        let [alarms, lone, several] = rates.map(|rate| 100.0 * rate);
        println!("{runs:4} {samples:7}  {alarms:25.1}%  {lone:22.1}%  {several:23.1}%");
        assert!(alarms <= 5.0 && several >= 95.0);
    }
}

#[test]
fn many_samples_do_not_make_noise_between_runs_significant() {
    // A test on the samples alone would call a fifth of these kernels slower.
    let design = Design { kernels: 100, between_runs: 0.04, within_runs: 0.002, samples: 12, ..SUITE };
    assert!(false_alarms(design, 40) <= 0.1);
    assert!(false_alarms(Design { runs: 2, ..design }, 20) <= 0.1);
    assert!(slowed(design, &mut Noise(3), |_| 1.0).iter().all(|&verdict| verdict == Verdict::Noisy));
}

#[test]
fn a_real_but_small_change_is_no_regression() {
    let design = Design { kernels: 20, runs: 5, between_runs: 0.002, within_runs: 0.002, samples: 5 };
    assert_eq!(slowed(design, &mut Noise(4), |_| 1.03), [Verdict::Unchanged; 20]);
}

#[test]
fn a_slowdown_of_most_or_all_kernels_is_not_taken_for_noise() {
    for (kernels, slow) in [(1, 1), (4, 2), (12, 12), (40, 20), (200, 150), (200, 200)] {
        let slowdown = |index| if index < slow { 1.15 + 0.002 * index as f64 } else { 1.0 };
        let verdicts = slowed(Design::single(kernels, 0.005), &mut Noise(5), slowdown);
        let expected = |index| if index < slow { Verdict::Slower } else { Verdict::Unchanged };
        assert_eq!(verdicts, (0..kernels).map(expected).collect::<Vec<_>>());
    }
}

#[test]
fn changes_in_both_directions_are_told_from_noise() {
    let expected = [Verdict::Slower, Verdict::Faster, Verdict::Unchanged];
    for kernels in [3, 30] {
        let verdicts =
            slowed(Design::single(kernels, 0.002), &mut Noise(6), |index| [1.3, 0.7, 1.0][index % 3]);
        assert_eq!(verdicts, expected.repeat(kernels / 3));
    }
}

#[test]
fn one_scattered_kernel_is_too_noisy_to_tell() {
    let mut noise = Noise(7);
    let (base, mut new) = (SUITE.measure(&mut noise, |_| 1.0), SUITE.measure(&mut noise, |_| 1.0));
    new.measurements[0].samples_us = vec![70.0, 90.0, 115.0, 150.0, 180.0];
    assert_eq!(verdicts(&base, &new)[0], Verdict::Noisy);
}

#[test]
fn earlier_repeats_tell_a_jumpy_kernel_from_a_steady_one() {
    let (design, mut noise) = (Design::single(30, 0.005), Noise(8));
    let base = design.measure(&mut noise, |_| 1.0);
    let new = design.measure(&mut noise, |index| if index < 2 { 1.15 } else { 1.0 });
    let mut earlier = Profile::default();
    for jump in [1.0, 1.16, 0.99, 1.14, 1.0] {
        earlier.merge(design.measure(&mut noise, |index| if index == 0 { jump } else { 1.0 })).unwrap();
    }
    let comparison = Comparison::new(&base, &new, &earlier, 0.05).unwrap();
    let slower: Vec<_> = comparison.with_verdict(Verdict::Slower).collect();
    assert_eq!(
        slower.iter().map(|change| (index_of(change.new.kernel()), change.basis)).collect::<Vec<_>>(),
        [(1, Basis::Runs)]
    );
    assert_eq!(verdicts(&base, &new)[..2], [Verdict::Slower; 2]);
}
