//! Damaging good files at random, for the property tests that `scripts/fuzz-readers` runs for longer.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

#[rustfmt::skip]
const SPLINTERS: [&str; 24] = [
    "0", "1", "-1", "3", "65536", "4294967296", "18446744073709551615", "1e308", "1e-308", "nan", "", "None", "true",
    "[", "\"", "(", "$", ",", "|", " ", "é", "\n", "[]", "{}",
];

/// Where, with what, and whether a number is hit.
pub type Edit = (Index, &'static str, bool);

/// The same cases on every run, unless `FUZZ_SEED` says otherwise.
pub fn seeded() -> ProptestConfig {
    let seed = std::env::var("FUZZ_SEED").map_or(1, |seed| seed.parse().unwrap());
    ProptestConfig { rng_seed: RngSeed::Fixed(seed), failure_persistence: None, ..ProptestConfig::default() }
}

pub fn edits() -> impl Strategy<Value = Vec<Edit>> {
    prop::collection::vec((any::<Index>(), select(&SPLINTERS[..]), any::<bool>()), 1..4)
}

/// `text` with some words, numbers or marks replaced.
pub fn apply(text: &str, edits: &[Edit]) -> String {
    let is_mark = |c: char| !c.is_alphanumeric();
    let mut words: Vec<&str> = (text.split_inclusive(is_mark))
        .flat_map(|word| <[&str; 2]>::from(word.split_at(word.trim_end_matches(is_mark).len())))
        .filter(|word| !word.is_empty())
        .collect();
    let numbers: Vec<usize> = (0..words.len()).filter(|&place| words[place].parse::<u64>().is_ok()).collect();
    for (place, splinter, hits_a_number) in edits {
        let place = if *hits_a_number { *place.get(&numbers) } else { place.index(words.len()) };
        words[place] = splinter;
    }
    words.concat()
}
