use flopcast_store::stats::RankTester;

use crate::Noise;

#[test]
fn p_values_match_scipy() {
    let mut tester = RankTester::default();
    let cases: Vec<&str> = include_str!("scipy.jsonl").lines().collect();
    assert_eq!(cases.len(), 104);
    for case in cases {
        let (base, new, scipy): (Vec<f64>, Vec<f64>, f64) = serde_json::from_str(case).unwrap();
        for ours in [tester.test(&base, &new).p_value, tester.test(&new, &base).p_value] {
            assert!((ours / scipy - 1.0).abs() < 1e-8, "{ours} for {case}");
        }
    }
}

#[test]
fn equal_sizes_do_not_hide_a_shift() {
    let base = [1.0, 2.0, 3.0, 4.0, 5.0];
    let test = RankTester::default().test(&base, &base.map(|time| time + 20.5));
    assert!((test.p_value - 2.0 / 252.0).abs() < 1e-15);
    // With five against five, the interval leaves out two of the 25 ratios at each end.
    assert_eq!(test.ratio_interval, Some([23.5 / 5.0, 23.5 / 1.0]));
}

#[test]
fn three_against_three_decide_nothing() {
    assert_eq!(RankTester::default().test(&[1.0, 2.0, 3.0], &[7.0, 8.0, 9.0]).ratio_interval, None);
}

#[test]
fn the_interval_covers_the_true_ratio() {
    let (mut noise, mut tester) = (Noise(1), RankTester::default());
    for size in [12, 30] {
        let mut covers = || {
            let mut sample = |level: f64| (0..size).map(|_| level * noise.factor(0.05)).collect::<Vec<_>>();
            let [low, high] = tester.test(&sample(100.0), &sample(110.0)).ratio_interval.unwrap();
            (low..=high).contains(&1.1)
        };
        let covered = (0..1000).filter(|_| covers()).count();
        assert!((935..=975).contains(&covered), "{covered} of 1000 with {size} samples");
    }
}
