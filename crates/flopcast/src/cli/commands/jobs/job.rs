//! `flopcast job`.

use flopcast_core::InputError;
use flopcast_import::job::{Target, export};

use super::understood::Understood;
use crate::cli::args::job::JobArgs;
use crate::cli::{Failure, Output};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    job: JobArgs,
    /// Write the settings to launch with: megatron, primus or torchtitan; or toml, a job file with every key
    #[arg(long, value_name = "TARGET")]
    to: Option<Target>,
}

impl Args {
    pub fn run(self, output: Output) -> Result<(), Failure> {
        if self.job.is_empty() {
            return Err(
                InputError::new("JOB", "is missing", "name a file, or add flags such as --model").into()
            );
        }
        let Some(target) = self.to else {
            let understood = Understood::of(self.job.read()?, self.job.job.as_deref())?;
            return output.print(&understood, || understood.text());
        };
        let loaded = self.job.load()?;
        let mut exported =
            export(&loaded.job, &loaded.system, target).map_err(|error| loaded.blame(error))?;
        exported.warnings.splice(..0, loaded.warnings);
        if !output.json {
            // Stdout is the file to launch with.
            exported.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        }
        output.print(&exported, || exported.text.clone())
    }
}
