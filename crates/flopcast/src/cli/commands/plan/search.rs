//! `flopcast search`.

use std::path::PathBuf;

use flopcast_core::{InputError, check_count};
use flopcast_report::planning::{html, search as report};
use flopcast_sim::planning::search::{DEFAULT_MARGIN, SearchOptions, SearchResult, search};
use serde::Serialize;

use super::Basis;
use super::launch::LaunchArgs;
use crate::cli::args::anchors::AnchorArgs;
use crate::cli::args::job::JobArgs;
use crate::cli::args::profiles::ProfileArgs;
use crate::cli::output::write_file;
use crate::cli::{Failure, Output};

const MAX_TOP: u64 = 1000;
const MAX_MARGIN: f64 = 0.9;

#[derive(Debug, clap::Args)]
pub struct SearchArgs {
    /// Layouts to list
    #[arg(long, value_name = "N", default_value_t = 10, allow_negative_numbers = true)]
    top: u64,
    /// The share of GPU memory that a layout must leave free
    #[arg(long, value_name = "SHARE", default_value_t = DEFAULT_MARGIN, allow_negative_numbers = true)]
    margin: f64,
    /// Also write the answer as one self-contained page
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    html: Option<PathBuf>,
    #[command(flatten)]
    launch: LaunchArgs,
    #[command(flatten)]
    job: JobArgs,
    #[command(flatten)]
    profiles: ProfileArgs,
    #[command(flatten)]
    anchors: AnchorArgs,
}

#[derive(Serialize)]
struct Answer<'a> {
    #[serde(flatten)]
    result: &'a SearchResult,
    #[serde(skip_serializing_if = "Option::is_none")]
    launch: Option<&'a report::Launch>,
}

impl SearchArgs {
    pub fn run(self, output: Output) -> Result<(), Failure> {
        let options = self.options()?;
        let loaded = self.job.load()?;
        let basis = Basis::new(&loaded, &self.profiles, &self.anchors)?;
        let mut result =
            search(&loaded.job, basis.projector(), options).map_err(|error| loaded.blame(error))?;
        result.warnings.splice(0..0, loaded.warnings);
        let launch = self.launch.settings(&result.layouts, &loaded.system, &mut result.warnings)?;
        let launch = launch.as_ref();
        if let Some(path) = &self.html {
            write_file(path, &html::search_page(&result, launch))?;
        }
        output.print(&Answer { result: &result, launch }, || report::text(&result, launch))?;
        if result.layouts.is_empty() {
            return Err(Failure::Gate("no layout fits".to_owned()));
        }
        Ok(())
    }

    fn options(&self) -> Result<SearchOptions, InputError> {
        if !(0.0..=MAX_MARGIN).contains(&self.margin) {
            let fix = format!("use a share from 0 to {MAX_MARGIN}, such as 0.1 for 10%");
            return Err(InputError::new("--margin", format!("{} is out of range", self.margin), fix));
        }
        Ok(SearchOptions { top: check_count("--top", self.top, MAX_TOP)? as usize, margin: self.margin })
    }
}
