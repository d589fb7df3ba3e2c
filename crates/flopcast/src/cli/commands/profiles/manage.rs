//! `flopcast profile list`, `show`, `merge` and `export`.

use std::path::PathBuf;

use flopcast_report::profiles::{self, Listing, Shown, Written};
use flopcast_store::Profile;
use serde_json::json;

use super::FilterArgs;
use crate::cli::args::profiles::StoreArgs;
use crate::cli::{Failure, Output};

#[derive(clap::Args)]
pub struct ListArgs {
    /// Only this system
    #[arg(long)]
    system: Option<String>,
    #[command(flatten)]
    store: StoreArgs,
}

impl ListArgs {
    pub fn run(self, output: Output) -> Result<(), Failure> {
        let store = self.store.open();
        let mut listing = Listing::new(store.root());
        for entry in store.entries() {
            if self.system.as_ref().is_none_or(|system| system.eq_ignore_ascii_case(&entry.system)) {
                entry.paths.iter().for_each(|path| listing.add(&entry, path, flopcast_store::read(path)));
            }
        }
        output.print(&listing, || listing.to_text())
    }
}

#[derive(clap::Args)]
pub struct ShowArgs {
    /// A profile's file, or a label in the store: RELEASE, SYSTEM/RELEASE, latest or previous
    profile: String,
    #[command(flatten)]
    filter: FilterArgs,
    #[command(flatten)]
    store: StoreArgs,
}

impl ShowArgs {
    pub fn run(self, output: Output) -> Result<(), Failure> {
        let mut profile = self.store.load(&self.profile, None)?;
        self.filter.apply(&mut profile)?;
        let shown = Shown::new(&profile);
        output.print(&shown, || shown.to_text())
    }
}

#[derive(clap::Args)]
pub struct MergeArgs {
    /// Profiles' files, or labels in the store
    #[arg(required = true, value_name = "PROFILE")]
    profiles: Vec<String>,
    /// The profile to create or add to
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    #[command(flatten)]
    store: StoreArgs,
}

impl MergeArgs {
    pub fn run(self, output: Output) -> Result<(), Failure> {
        let mut merged = Profile::default();
        for name in &self.profiles {
            merged.merge(self.store.load(name, None)?).map_err(|error| error.in_file(name))?;
        }
        let stored = flopcast_store::update(&self.out, |stored| stored.merge(merged))?;
        let mut written = Written::new(&self.out, &stored);
        written.warnings.extend(stored.kept_apart());
        output.print(&written, || written.to_text())
    }
}

#[derive(clap::Args)]
pub struct ExportArgs {
    /// A profile's file, or a label in the store
    profile: String,
    /// The CSV file to write; left out, stdout
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    filter: FilterArgs,
    #[command(flatten)]
    store: StoreArgs,
}

impl ExportArgs {
    pub fn run(self, output: Output) -> Result<(), Failure> {
        let mut profile = self.store.load(&self.profile, None)?;
        self.filter.apply(&mut profile)?;
        let (csv, rows) = (profiles::to_csv(&profile), profile.measurements.len());
        let Some(path) = &self.out else {
            return output.print(&json!({ "rows": rows, "csv": csv }), || csv.clone());
        };
        super::write_report(path, &csv)?;
        output.print(&json!({ "rows": rows, "file": path }), || {
            format!("Wrote {rows} rows to {}.", path.display())
        })
    }
}
