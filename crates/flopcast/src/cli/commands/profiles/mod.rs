//! Stored measurements: `profile`, `compare` and `history`.

mod compare;
mod history;
mod import;
mod manage;

use std::path::{Path, PathBuf};

use flopcast_core::InputError;
use flopcast_report::profiles::{Document, Medium};
use serde::Serialize;

use crate::cli::output::write_file;
use crate::cli::{Failure, Output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Import, list, show, merge and export measured kernel times
    #[command(subcommand)]
    Profile(Box<ProfileCommand>),
    /// Find the kernels that changed between two profiles; exits 1 on a regression
    Compare(Box<compare::Args>),
    /// Follow kernels and suites across stored releases, and name where each shift began
    History(history::Args),
}

#[derive(clap::Subcommand)]
pub enum ProfileCommand {
    /// Read other tools' benchmark output, or any table of timings, into a profile
    Import(Box<import::Args>),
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
            Self::Profile(command) => match *command {
                ProfileCommand::Import(args) => args.run(output),
                ProfileCommand::List(args) => args.run(output),
                ProfileCommand::Show(args) => args.run(output),
                ProfileCommand::Merge(args) => args.run(output),
                ProfileCommand::Export(args) => args.run(output),
            },
            Self::Compare(args) => args.run(output),
            Self::History(args) => args.run(output),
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
    fn apply(&self, profile: &mut flopcast_store::Profile) -> Result<(), InputError> {
        let Some(words) = &self.words else { return Ok(()) };
        profile.retain_matching(words);
        if profile.measurements.is_empty() && profile.failures.is_empty() {
            let fix = "use words of the kernel column of `flopcast profile show`";
            return Err(InputError::new("--match", format!("no kernel has all of `{words}`"), fix));
        }
        Ok(())
    }
}

/// What `compare` and `history` share.
#[derive(clap::Args)]
struct ReportArgs {
    /// The least change in time that counts, as 5% or 0.05
    #[arg(long, value_name = "CHANGE", default_value = "5%", value_parser = fraction, allow_hyphen_values = true)]
    threshold: f64,
    /// List every kernel, not only those that changed
    #[arg(long)]
    all: bool,
    /// Also write one self-contained page with plots
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    html: Option<PathBuf>,
    /// Also write Markdown, for a pull request
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    markdown: Option<PathBuf>,
}

impl ReportArgs {
    /// Writes the files that were asked for, and prints `answer`.
    fn deliver(
        &self,
        output: Output,
        answer: &impl Serialize,
        document: impl Fn(Medium) -> Document,
    ) -> Result<(), Failure> {
        if let Some(path) = &self.html {
            write_report(path, &document(Medium::File).into_html())?;
        }
        if let Some(path) = &self.markdown {
            write_report(path, &document(Medium::File).to_markdown())?;
        }
        output.print(answer, || document(Medium::Terminal).to_text())
    }
}

/// A bare number from 1 up could be either a percentage or a fraction, so it is refused.
fn fraction(text: &str) -> Result<f64, String> {
    let (number, whole, limit) =
        text.strip_suffix('%').map_or((text, 1.0, 1.0), |number| (number, 100.0, 1e4));
    let value = number.trim().parse().ok().filter(|value| (0.0..limit).contains(value));
    value
        .map(|value: f64| value / whole)
        .ok_or_else(|| "write a percentage such as 5%, or a fraction below 1 such as 0.05".into())
}

/// A slip of the hand must not put a report in the place of measurements.
fn write_report(path: &Path, contents: &str) -> Result<(), Failure> {
    if flopcast_store::is_profile(path) {
        let problem = "is a profile, which this would replace";
        return Err(InputError::of_file(path.display(), problem, "name another file").into());
    }
    write_file(path, contents)
}
