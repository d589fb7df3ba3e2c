//! Inference: `infer` and its studies.

mod infer;
mod job;
mod study;

use std::path::PathBuf;

pub use infer::Infer;
pub use study::Study;

use crate::cli::Failure;
use crate::cli::output::write_file;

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
