//! The store: a folder of profiles filed as `SYSTEM/RELEASE/TIME.json`.

use std::path::{Path, PathBuf};

use crate::{Run, read};

/// The store's folder when neither `--store` nor `FLOPCAST_STORE` names one.
pub const DEFAULT_STORE: &str = "flopcast-store";
const UNLABELLED: &str = "unlabelled";

#[derive(Debug, Clone)]
pub struct Store {
    root: PathBuf,
}

impl Store {
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    /// The file for `run`: the newest of its release if that was interrupted, and otherwise a new one.
    pub fn path_for(&self, system: &str, run: &Run) -> PathBuf {
        let release = run.release.as_deref().unwrap_or(UNLABELLED);
        let folder = self.root.join(file_name(system)).join(file_name(release));
        let resumable = |path: &PathBuf| {
            read(path).is_ok_and(|old| old.runs.iter().any(|other| other.unfinished && other.same_setup(run)))
        };
        let newest = profiles_in(&folder).pop();
        newest.filter(resumable).unwrap_or_else(|| folder.join(format!("{}.json", file_name(&run.id))))
    }
}

/// `label` as one harmless path component.
fn file_name(label: &str) -> String {
    let safe = |letter: char| if letter.is_alphanumeric() || "._+-".contains(letter) { letter } else { '_' };
    let name: String = label.chars().take(60).map(safe).collect();
    if name.is_empty() || name.starts_with('.') { format!("_{name}") } else { name }
}

fn profiles_in(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let mut paths: Vec<_> =
        entries.filter(|path| path.extension().is_some_and(|end| end == "json")).collect();
    paths.sort();
    paths
}
