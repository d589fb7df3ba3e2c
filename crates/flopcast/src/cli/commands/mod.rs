//! The commands, grouped by the question that they answer.

mod jobs;
mod kernel;
mod measure;
mod plan;
mod profiles;
mod project;
mod serve;
mod shell;

use super::{Failure, Output};

#[derive(clap::Subcommand)]
pub enum Command {
    #[command(flatten)]
    Project(Box<project::Command>),
    #[command(flatten)]
    Plan(Box<plan::Command>),
    /// Project inference for one batch: latency, throughput, memory, limits and energy
    Infer(Box<serve::Infer>),
    /// Set projections beside published studies, or ask what different memory would buy
    #[command(subcommand)]
    Study(Study),
    #[command(flatten)]
    Jobs(Box<jobs::Command>),
    #[command(flatten)]
    Kernel(Box<kernel::Command>),
    #[command(flatten)]
    Measure(Box<measure::Command>),
    #[command(flatten)]
    Profiles(Box<profiles::Command>),
    #[command(flatten)]
    Shell(Box<shell::Command>),
}

#[derive(clap::Subcommand)]
pub enum Study {
    /// Set the scaling curves of a study file against published figures
    Scaling(plan::StudyArgs),
    #[command(flatten)]
    Memory(serve::Study),
}

impl Command {
    pub fn run(self, output: Output) -> Result<(), Failure> {
        match self {
            Self::Project(command) => command.run(output),
            Self::Plan(command) => command.run(output),
            Self::Infer(command) => command.run(output),
            Self::Study(Study::Scaling(command)) => command.run(output),
            Self::Study(Study::Memory(command)) => command.run(output),
            Self::Jobs(command) => command.run(output),
            Self::Kernel(command) => command.run(output),
            Self::Measure(command) => command.run(output),
            Self::Profiles(command) => command.run(output),
            Self::Shell(command) => command.run(output),
        }
    }
}
