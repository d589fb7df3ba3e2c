//! Reading and converting jobs.

mod job;
mod primus_flags;
mod projection;
mod understood;

use flopcast_import::job::{job_schema, system_schema};

use crate::cli::{Failure, Output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show a job as flopcast understands it, or write it as another tool's settings
    Job(Box<job::Args>),
    /// Project a Primus experiment, with the flags of Primus's own `projection` command
    Projection(Box<projection::Args>),
    /// Print the JSON Schema of job files or system files
    Schema {
        /// The kind of file
        kind: SchemaKind,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum SchemaKind {
    Job,
    System,
}

impl Command {
    pub fn run(self, output: Output) -> Result<(), Failure> {
        match self {
            Self::Job(args) => args.run(output),
            Self::Projection(args) => args.run(output),
            Self::Schema { kind } => {
                let schema = match kind {
                    SchemaKind::Job => job_schema(),
                    SchemaKind::System => system_schema(),
                };
                output.print(&schema, || format!("{schema:#}"))
            }
        }
    }
}
