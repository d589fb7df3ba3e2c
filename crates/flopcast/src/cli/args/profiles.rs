//! The `--profile` and `--store` flags.

use std::path::PathBuf;

use flopcast_core::{InputError, System};
use flopcast_cost::{Costs, Timings};
use flopcast_store::{DEFAULT_STORE, Profile, Store};

use crate::cli::Failure;

#[derive(Debug, Clone, Default, clap::Args)]
pub struct StoreArgs {
    /// The folder of stored profiles [default: flopcast-store]
    #[arg(long, env = "FLOPCAST_STORE", value_name = "DIR", help_heading = "Profiles")]
    store: Option<PathBuf>,
}

impl StoreArgs {
    pub fn open(&self) -> Store {
        Store::new(self.store.clone().unwrap_or_else(|| DEFAULT_STORE.into()))
    }

    /// The profile at a path, or all those under a label. `system` settles a label that several have.
    pub fn load(&self, name: &str, system: Option<&str>) -> Result<Profile, InputError> {
        flopcast_store::read_all(&self.open().resolve(name, system)?)
    }
}

#[derive(Debug, Clone, Default, clap::Args)]
pub struct ProfileArgs {
    /// Measured kernel times: a profile's file, or a label in the store such as a release; repeatable
    #[arg(long = "profile", value_name = "PROFILE", help_heading = "Profiles")]
    profiles: Vec<String>,
    #[command(flatten)]
    pub store: StoreArgs,
    /// Files to use beside those on the command line.
    #[arg(skip)]
    added: Vec<PathBuf>,
}

impl ProfileArgs {
    pub fn add(&mut self, path: impl Into<PathBuf>) {
        self.added.push(path.into());
    }

    pub fn is_empty(&self) -> bool {
        self.profiles.is_empty() && self.added.is_empty()
    }

    /// Costs on `system`: measured where the profiles allow, and otherwise modelled.
    pub fn costs(&self, system: &System) -> Result<Costs, Failure> {
        Ok(profile_costs(&self.load(system)?, system)?)
    }

    /// All the profiles, merged. One that does not suit `system` is refused.
    pub fn load(&self, system: &System) -> Result<Profile, Failure> {
        let mut paths = self.added.clone();
        for name in &self.profiles {
            paths.extend(self.store.open().resolve(name, Some(&system.name))?);
        }
        let mut merged = Profile::default();
        for path in paths {
            let profile = flopcast_store::read(&path)?;
            let joined = check_suits(&profile, system).and_then(|()| merged.merge(profile));
            joined.map_err(|error| error.in_file(path.display()))?;
        }
        Ok(merged)
    }
}

/// Refuses a profile of another kind of GPU, or of an unknown one.
pub fn check_suits(profile: &Profile, system: &System) -> Result<(), InputError> {
    Costs::from_profile(system, profile.require_gpu()?, &Timings::default()).map(drop)
}

/// Costs on `system` from a profile that suits it.
pub fn profile_costs(profile: &Profile, system: &System) -> Result<Costs, InputError> {
    let Some(kind) = &profile.gpu else { return Ok(Costs::modelled(system)) };
    if let Some(warning) = flopcast_report::profiles::left_out_summary(profile) {
        tracing::warn!("{warning}");
    }
    Costs::from_profile(
        system,
        kind,
        &Timings::new(profile.timings()).with_overlap_cost(profile.overlap_cost()),
    )
}
