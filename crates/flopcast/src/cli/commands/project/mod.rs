//! Projecting one job: `project`, `memory` and `validate`.

use crate::cli::{Failure, Output};

#[derive(clap::Subcommand)]
pub enum Command {}

impl Command {
    pub fn run(self, _output: Output) -> Result<(), Failure> {
        match self {}
    }
}
