//! Stored measurements: `profile`, `compare` and `history`.

mod import;
mod manage;

use std::path::Path;

use flopcast_core::InputError;

use crate::cli::{Failure, Output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Import, list, show, merge and export measured kernel times
    #[command(subcommand)]
    Profile(ProfileCommand),
}

#[derive(clap::Subcommand)]
pub enum ProfileCommand {
    /// Read other tools' benchmark output, or any table of timings, into a profile
    Import(import::Args),
    /// List the systems and releases in the store
    List(manage::ListArgs),
    /// Show a profile's runs and measurements
    Show(manage::ShowArgs),
    /// Join profiles of one device into one file
    Merge(manage::MergeArgs),
    /// Write a profile's measurements as CSV
    Export(manage::ExportArgs),
}

impl Command {
    pub fn run(self, output: Output) -> Result<(), Failure> {
        match self {
            Self::Profile(ProfileCommand::Import(args)) => args.run(output),
            Self::Profile(ProfileCommand::List(args)) => args.run(output),
            Self::Profile(ProfileCommand::Show(args)) => args.run(output),
            Self::Profile(ProfileCommand::Merge(args)) => args.run(output),
            Self::Profile(ProfileCommand::Export(args)) => args.run(output),
        }
    }
}

#[derive(clap::Args)]
struct FilterArgs {
    /// Only kernels whose description has all of these words, such as "gemm bf16 TN" or "all_reduce"
    #[arg(long = "match", value_name = "WORDS")]
    words: Option<String>,
}

impl FilterArgs {
    fn apply(&self, profile: &mut flopcast_store::Profile) {
        if let Some(words) = &self.words {
            profile.retain_matching(words);
        }
    }
}

/// A slip of the hand must not put a report in the place of measurements.
fn refuse_to_replace_profile(path: &Path) -> Result<(), InputError> {
    if flopcast_store::is_profile(path) {
        return Err(InputError::of_file(
            path.display(),
            "is a profile, which this would replace",
            "name another file",
        ));
    }
    Ok(())
}
