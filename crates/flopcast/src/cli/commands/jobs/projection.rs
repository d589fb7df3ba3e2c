//! `flopcast projection`: `memory` and `project` behind Primus's command line.

use flopcast_report::text::{blocks, heading};
use serde::Serialize;

use super::primus_flags::{Algorithm, Flags, Mode};
use crate::cli::args::job::{JobArgs, LoadedJob};
use crate::cli::commands::project::{MemoryArgs, ProjectAnswer, ProjectArgs};
use crate::cli::{Failure, Output};

#[derive(clap::Args)]
pub struct Args {
    /// What to project
    question: Question,
    #[command(flatten)]
    flags: Flags,
    /// Primus settings that beat the experiment's, as key=value or --key value
    #[arg(value_name = "SETTING", allow_hyphen_values = true)]
    trailing: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Question {
    Memory,
    Performance,
    Both,
}

/// The keys of `project`, which has the memory too.
#[derive(Serialize)]
struct Performance {
    #[serde(flatten)]
    answer: ProjectAnswer,
    /// With `--profiling-mode both`: the answer without benchmarks.
    #[serde(skip_serializing_if = "Option::is_none")]
    simulated: Option<ProjectAnswer>,
}

impl Args {
    pub fn run(mut self, mut output: Output) -> Result<(), Failure> {
        let trailing = self.flags.absorb(&self.trailing)?;
        output.json |= trailing.wants_json;
        let loaded = self.flags.load(trailing.settings)?;
        if self.question == Question::Memory {
            let memory = MemoryArgs { job: self.job_args(), ..MemoryArgs::default() }.answer(&loaded)?;
            return output.print(&memory, || memory.text());
        }
        let memory =
            (self.question == Question::Both).then(|| MemoryArgs::default().answer(&loaded)).transpose()?;
        let performance = self.performance(loaded)?;
        output.print(&performance, || {
            let simulated = performance
                .simulated
                .as_ref()
                .map(|answer| blocks([heading("Without benchmarks"), answer.text()]));
            blocks([
                memory.map(|memory| memory.text()).unwrap_or_default(),
                performance.answer.text(),
                simulated.unwrap_or_default(),
            ])
        })
    }

    fn job_args(&self) -> JobArgs {
        let compares = self.flags.pipeline_schedule_algorithm == Some(Algorithm::All);
        JobArgs { schedule: compares.then(|| "all".to_owned()), ..JobArgs::default() }
    }

    fn project_args(&self) -> ProjectArgs {
        ProjectArgs { job: self.job_args(), ..ProjectArgs::default() }
    }

    fn performance(&self, mut loaded: LoadedJob) -> Result<Performance, Failure> {
        let mode = self.flags.profiling_mode;
        let measured = match mode {
            Some(Mode::Simulate) if self.flags.load_benchmark.is_none() => None,
            _ => match self.measured(&loaded) {
                Err(Failure::Device(reason)) if mode.is_none() && self.flags.save_benchmark.is_none() => {
                    let reason = reason.lines().next().unwrap_or_default();
                    loaded
                        .warnings
                        .push(format!("kernels are simulated, as none can be benchmarked here: {reason}"));
                    None
                }
                answer => Some(answer?),
            },
        };
        let simulate = || self.project_args().answer(&loaded);
        let simulated = (mode == Some(Mode::Both)).then(simulate).transpose()?;
        Ok(Performance { answer: measured.map_or_else(simulate, Ok)?, simulated })
    }

    fn measured(&self, loaded: &LoadedJob) -> Result<ProjectAnswer, Failure> {
        let mut args = self.project_args();
        match &self.flags.load_benchmark {
            Some(profile) => args.profiles.add(profile),
            None => {
                args.measure = true;
                args.measuring.devices = self.flags.benchmark_gpus;
                args.measuring.out.extend(self.flags.save_benchmark.clone());
            }
        }
        args.answer(loaded)
    }
}
