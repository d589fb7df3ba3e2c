//! The launch settings of the layout that a search puts first.

use std::path::PathBuf;

use flopcast_core::System;
use flopcast_import::job::{Target, export};
use flopcast_model::Job;
use flopcast_model::job::Framework;
use flopcast_report::planning::search::Launch;

use crate::cli::Failure;
use crate::cli::output::write_file;

#[derive(Debug, clap::Args)]
pub struct LaunchArgs {
    /// The best layout's launch settings are for megatron, primus or torchtitan; or toml, a job file
    /// [default: what suits the framework and the schedule]
    #[arg(long, value_name = "TARGET", help_heading = "Output")]
    launch: Option<Target>,
    /// Save the launch settings, which every command also takes as its JOB
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    out: Option<PathBuf>,
}

impl LaunchArgs {
    /// Adds to `warnings` what the target has no setting for.
    pub fn settings(
        &self,
        job: &Job,
        system: &System,
        warnings: &mut Vec<String>,
    ) -> Result<Launch, Failure> {
        let (usual, other) = self.launch.map_or_else(|| targets(job), |target| (target, None));
        let (mut target, mut exported) = (usual, export(job, system, usual)?);
        if let Some(other) = other.filter(|_| !exported.warnings.is_empty()) {
            let fuller = export(job, system, other)?;
            if fuller.warnings.is_empty() {
                (target, exported) = (other, fuller);
            }
        }
        let advice = "state a value that it has, as in --schedule interleaved, and search again";
        warnings.extend(exported.warnings.iter().map(|warning| format!("{warning}; {advice}")));
        if let Some(path) = &self.out {
            write_file(path, &exported.text)?;
        }
        let file = self.out.as_ref().map(|path| path.display().to_string());
        Ok(Launch { target: target.to_string(), text: exported.text, file })
    }
}

/// The framework's own target, and one with more settings. Primus adds zero-bubble schedules to Megatron.
fn targets(job: &Job) -> (Target, Option<Target>) {
    match job.training.as_ref().and_then(|training| training.framework).unwrap_or_default() {
        Framework::Megatron => (Target::Megatron, Some(Target::Primus)),
        Framework::Torchtitan => (Target::Torchtitan, None),
        Framework::MegatronDeepspeed | Framework::Fsdp | Framework::Maxtext => (Target::Toml, None),
    }
}
