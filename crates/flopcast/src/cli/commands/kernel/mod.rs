//! The cost of one kernel.

mod answer;
mod shapes;

use flopcast_core::{InputError, Kernel, System};
use flopcast_import::job::load_system;

use crate::cli::args::profiles::ProfileArgs;
use crate::cli::{Failure, Output};
use answer::Answer;
use shapes::{AttentionArgs, CollectiveArgs, GemmArgs, StreamArgs};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show one kernel's time, how it is known and what bounds it
    #[command(subcommand)]
    Kernel(Kind),
}

#[derive(clap::Subcommand)]
pub enum Kind {
    /// A matrix product, C[m,n] = A[m,k] B[k,n]
    Gemm(Query<GemmArgs>),
    /// One pass of attention
    Attention(Query<AttentionArgs>),
    /// Communication among a group of GPUs
    Collective(Query<CollectiveArgs>),
    /// A kernel bound by memory bandwidth, such as a norm
    Stream(Query<StreamArgs>),
}

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Query<Shape: clap::Args> {
    /// A preset, or the path of a system file
    #[arg(long)]
    system: String,
    #[command(flatten)]
    shape: Shape,
    #[command(flatten)]
    profiles: ProfileArgs,
}

impl Command {
    pub fn run(self, output: Output) -> Result<(), Failure> {
        let Self::Kernel(kind) = self;
        match kind {
            Kind::Gemm(query) => query.run(output, GemmArgs::kernel),
            Kind::Attention(query) => query.run(output, AttentionArgs::kernel),
            Kind::Collective(query) => query.run(output, CollectiveArgs::kernel),
            Kind::Stream(query) => query.run(output, |shape, _| Ok(shape.kernel())),
        }
    }
}

impl<Shape: clap::Args> Query<Shape> {
    fn run(
        &self,
        output: Output,
        kernel: fn(&Shape, &System) -> Result<Kernel, InputError>,
    ) -> Result<(), Failure> {
        let system = load_system(&self.system).map_err(name_flag)?;
        let kernel = kernel(&self.shape, &system).and_then(|kernel| kernel.validate().map(|()| kernel));
        let answer = Answer::new(kernel.map_err(name_flag)?, &self.profiles.costs(&system)?);
        output.print(&answer, || answer.to_text())
    }
}

/// Spells the key of a fault in the command line as its flag.
fn name_flag(error: InputError) -> InputError {
    let flag = |key: String| format!("--{}", key.trim_start_matches("cluster.").replace('_', "-"));
    if error.file.is_some() { error } else { InputError { key: error.key.map(flag), ..error } }
}
