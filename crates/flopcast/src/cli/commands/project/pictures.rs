//! The files that `project` draws.

use std::path::PathBuf;

use flopcast_report::training::{html, trace};
use flopcast_sim::planning::what_if::WhatIf;
use flopcast_sim::training::{Projection, Step};

use crate::cli::Failure;
use crate::cli::output::write_file;

#[derive(Default, clap::Args)]
pub struct PictureArgs {
    /// Write a self-contained page with charts
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    html: Option<PathBuf>,
    /// Write the simulated step as a trace for Perfetto (Chrome JSON)
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    trace: Option<PathBuf>,
}

impl PictureArgs {
    pub fn write(
        &self,
        projection: &Projection,
        step: &Step,
        what_if: Option<&WhatIf>,
    ) -> Result<(), Failure> {
        if let Some(path) = &self.html {
            write_file(path, &html::project_page(projection, step, what_if))?;
        }
        if let Some(path) = &self.trace {
            write_file(path, &trace::chrome_json(projection, step))?;
        }
        Ok(())
    }
}
