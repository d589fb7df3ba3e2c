//! Inference: `infer` and its studies.

mod infer;
mod job;
mod study;

use std::path::PathBuf;

use crate::cli::output::write_file;
use crate::cli::{Failure, Output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Project inference for one batch: latency, throughput, memory, limits and energy
    Infer(Box<infer::Infer>),
    /// Ask what different memory would buy inference
    #[command(subcommand)]
    Study(study::Study),
}

impl Command {
    pub fn run(self, output: Output) -> Result<(), Failure> {
        match self {
            Self::Infer(command) => command.run(output),
            Self::Study(command) => command.run(output),
        }
    }
}

#[derive(clap::Args)]
struct HtmlArgs {
    /// Also write a self-contained page with charts
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    html: Option<PathBuf>,
}

impl HtmlArgs {
    fn write(&self, page: impl FnOnce() -> String) -> Result<(), Failure> {
        self.html.as_ref().map_or(Ok(()), |path| write_file(path, &page()))
    }
}
