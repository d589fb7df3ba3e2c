//! What a release promised: its files open, and its flags and JSON keys stay.
//!
//! Each folder of `tests/fixtures/releases` is written once, at its release, and never edited.

#[path = "../common/mod.rs"]
mod common;

mod files;
mod interface;

use std::path::PathBuf;

fn releases() -> Vec<PathBuf> {
    let folders = std::fs::read_dir(common::repository().join("tests/fixtures/releases")).unwrap();
    let releases: Vec<PathBuf> = folders.map(|entry| entry.unwrap().path()).collect();
    assert!(!releases.is_empty());
    releases
}
