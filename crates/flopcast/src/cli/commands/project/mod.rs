//! Projecting one job: `project`, `memory` and `validate`.

mod memory;
mod pictures;
mod step;
mod validate;

pub use memory::MemoryArgs;
pub use step::{ProjectAnswer, ProjectArgs};

use crate::cli::{Failure, Output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Project a training job: whether it fits, its step time, and where the time goes
    Project(Box<ProjectArgs>),
    /// Show a training job's memory by rank, layer and module, and what would make it fit
    Memory(Box<MemoryArgs>),
    /// Show the error of projections against real runs
    Validate(validate::ValidateArgs),
}

impl Command {
    pub fn run(self, output: Output) -> Result<(), Failure> {
        match self {
            Self::Project(args) => args.run(output),
            Self::Memory(args) => args.run(output),
            Self::Validate(args) => args.run(output),
        }
    }
}
