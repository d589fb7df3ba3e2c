//! `flopcast history`.

use std::path::PathBuf;

use flopcast_core::{InputError, did_you_mean};
use flopcast_report::profiles::HistoryReport;
use flopcast_store::history::History;
use flopcast_store::{Profile, Store};

use super::{FilterArgs, ReportArgs};
use crate::cli::args::profiles::StoreArgs;
use crate::cli::{Failure, Output};

#[derive(clap::Args)]
pub struct Args {
    /// Profiles' files or labels, oldest first; left out, every release in the store
    #[arg(value_name = "PROFILE")]
    profiles: Vec<String>,
    /// The system to follow, if the store has several
    #[arg(long)]
    system: Option<String>,
    /// Only what `flopcast bench --suite NAME` measured
    #[arg(long, value_name = "NAME")]
    suite: Option<String>,
    #[command(flatten)]
    filter: FilterArgs,
    #[command(flatten)]
    report: ReportArgs,
    #[command(flatten)]
    store: StoreArgs,
}

impl Args {
    pub fn run(self, output: Output) -> Result<(), Failure> {
        let store = self.store.open();
        let (labels, paths): (Vec<String>, Vec<Vec<PathBuf>>) = self.releases(&store)?.into_iter().unzip();
        let load = |index: usize| flopcast_store::read_all(&paths[index]).map(|profile| self.narrow(profile));
        let history = History::new(labels, load, self.report.threshold)?;
        if history.kernels.is_empty() {
            let fix = "loosen --match or --suite; `flopcast profile show latest` lists the kernels";
            return Err(InputError::new("history", "no stored kernel matches", fix).into());
        }
        let report = HistoryReport::new(&history, self.report.threshold);
        self.report.deliver(output, &report, |_| report.document(self.report.all))
    }

    /// Each release's label and files, oldest first.
    fn releases(&self, store: &Store) -> Result<Vec<(String, Vec<PathBuf>)>, InputError> {
        if !self.profiles.is_empty() {
            let resolve = |name: &String| Ok((name.clone(), store.resolve(name, self.system.as_deref())?));
            return self.profiles.iter().map(resolve).collect();
        }
        let mut entries = store.entries();
        let mut systems: Vec<String> = entries.iter().map(|entry| entry.system.clone()).collect();
        systems.dedup();
        let known = || systems.iter().map(String::as_str);
        let system = match (&self.system, &systems[..]) {
            (_, []) => {
                let fix =
                    "run `flopcast bench` first, name another store with --store, or list profiles' files";
                return Err(InputError::of_file(store.root().display(), "holds no profiles", fix));
            }
            (None, [only]) => only.as_str(),
            (None, _) => {
                let fix = format!("use one of {}", systems.join(", "));
                return Err(InputError::new("--system", "is needed, since the store has several", fix));
            }
            (Some(name), _) => known().find(|system| system.eq_ignore_ascii_case(name)).ok_or_else(|| {
                InputError::new(
                    "--system",
                    format!("the store has nothing of `{name}`"),
                    did_you_mean(name, known()),
                )
            })?,
        };
        entries.retain(|entry| entry.system == system);
        Ok(entries.into_iter().map(|entry| (entry.release, entry.paths)).collect())
    }

    fn narrow(&self, mut profile: Profile) -> Profile {
        if let Some(words) = &self.filter.words {
            profile.retain_matching(words);
        }
        if let Some(suite) = &self.suite {
            profile.runs.retain(|run| run.about.get("suite") == Some(suite));
            profile
                .measurements
                .retain(|measurement| profile.runs.iter().any(|run| run.id == measurement.run));
        }
        profile
    }
}
