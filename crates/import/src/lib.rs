//! Internal to flopcast, with no stable API: readers of job files, logs and benchmark output.

mod document;
pub mod job;
pub mod logs;
pub mod text;
pub mod timings;

pub use document::read_own;

/// Property tests draw the same cases on every run. `PROPTEST_CASES` makes the run longer.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
