//! Jobs and profiles.

use std::path::Path;

use flopcast_core::{InputError, System};
use flopcast_cost::{Costs, Timings};
use flopcast_import::job::{Draft, LoadedJob, Overrides, ReadOptions};
use flopcast_store::Profile;

use super::Error;

/// A model, its training settings, a layout and a cluster.
#[derive(Debug, Clone)]
pub struct Job(pub(super) LoadedJob);

impl Job {
    /// Reads a job from any file that the command takes as JOB. Of a training log it takes the job alone, as
    /// `--no-self-anchor` does.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::load_with(path, [])
    }

    /// Reads a job, and overrides its keys as `--set` does: `("parallel.tp", "8")`.
    pub fn load_with<'a>(
        path: impl AsRef<Path>,
        settings: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<Self, Error> {
        Self::new(Draft::read(path.as_ref(), &ReadOptions::default()).map_err(Error)?, settings)
    }

    /// A job from settings alone. It needs at least `model`, `cluster.system` and `cluster.gpus`.
    pub fn from_settings<'a>(settings: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Self, Error> {
        Self::new(Draft::default(), settings)
    }

    fn new<'a>(draft: Draft, settings: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Self, Error> {
        let mut overrides = Overrides::default();
        for (key, value) in settings {
            overrides.assign(&format!("{key}={value}")).map_err(Error)?;
        }
        draft.load(&overrides).map(Self).map_err(Error)
    }
}

/// Measured kernel times of one kind of GPU. The default has none.
#[derive(Debug, Clone, Default)]
pub struct Profiles {
    /// The kind of GPU, and its timings.
    measured: Option<(String, Timings)>,
}

impl Profiles {
    /// Reads and merges profile files.
    pub fn load(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self, Error> {
        let mut merged = Profile::default();
        for path in paths {
            let (profile, name) =
                (flopcast_store::read(path.as_ref()).map_err(Error)?, path.as_ref().display());
            let joined = profile.require_gpu().map(drop).and_then(|()| merged.merge(profile));
            joined.map_err(|error| Error(error.in_file(name)))?;
        }
        Ok(Self {
            measured: merged
                .gpu
                .clone()
                .map(|kind| (kind, Timings::new(merged.timings()).with_overlap_cost(merged.overlap_cost()))),
        })
    }

    pub(super) fn costs(&self, system: &System) -> Result<Costs, InputError> {
        match &self.measured {
            Some((kind, timings)) => Costs::from_profile(system, kind, timings),
            None => Ok(Costs::modelled(system)),
        }
    }
}
