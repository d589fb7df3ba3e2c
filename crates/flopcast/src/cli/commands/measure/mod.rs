//! Measuring this machine: `bench`, `doctor`, and the first half of `project --measure`.

mod args;
mod bench;
mod bench_text;
mod doctor;
mod doctor_text;
mod kernel_spec;

use flopcast_bench::{Error, Fault};

use crate::cli::{Failure, Output};
pub use args::MeasureArgs;
pub use bench::measure_missing;

const WORKER_COMMAND: &str = "bench-worker";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Time a job's kernels or a suite on this machine, and write a profile
    Bench(Box<bench::BenchArgs>),
    /// Show the devices, links, libraries and harmful settings of this machine
    Doctor(doctor::DoctorArgs),
    #[command(name = WORKER_COMMAND, hide = true)]
    Worker,
}

impl Command {
    pub fn run(self, output: Output) -> Result<(), Failure> {
        match self {
            Self::Bench(args) => args.run(output),
            Self::Doctor(args) => args.run(output),
            Self::Worker => flopcast_bench::serve(),
        }
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self::Device(fault.reason)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Input(error) => error.into(),
            Error::Device(fault) => fault.into(),
        }
    }
}
