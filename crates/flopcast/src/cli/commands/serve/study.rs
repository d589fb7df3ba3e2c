//! `flopcast study`: the PIM sweep and the memory wall.

use flopcast_core::InputError;
use flopcast_cost::Costs;
use flopcast_model::job::{PimMechanism, PimOptions};
use flopcast_report::serving as report;
use flopcast_sim::serving::pim::sweep;
use flopcast_sim::serving::wall::memory_wall;

use super::HtmlArgs;
use super::job::ServingArgs;
use crate::cli::{Failure, Output};

#[derive(clap::Subcommand)]
pub enum Study {
    /// Sweep four processing-in-memory designs over the GPT-3 workloads of the NeuPIMs paper
    Pim(Pim),
    /// Project one serving job across GPU generations, and onward at the published growth rates
    MemoryWall(Box<Wall>),
}

#[derive(clap::Args)]
pub struct Pim {
    /// A preset or a system file, with a `pim` table
    #[arg(long, default_value = sweep::SYSTEM)]
    system: String,
    /// Switch off dual-row-buffers, interleaving, load-balancing, split-banks or partial-offload; repeatable
    #[arg(long, value_name = "MECHANISM", value_delimiter = ',')]
    without: Vec<PimMechanism>,
    /// Always interleave from this batch on, and never below it [default: wherever it is faster]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=1 << 24))]
    interleave_from_batch: Option<u64>,
    /// Batches drawn for each case
    #[arg(long, value_name = "N", default_value_t = sweep::SAMPLES)]
    samples: u64,
    #[command(flatten)]
    html: HtmlArgs,
}

#[derive(clap::Args)]
pub struct Wall {
    #[command(flatten)]
    job: ServingArgs,
    #[command(flatten)]
    html: HtmlArgs,
}

impl Study {
    pub fn run(self, output: Output) -> Result<(), Failure> {
        match self {
            Self::Pim(command) => command.run(output),
            Self::MemoryWall(command) => command.run(output),
        }
    }
}

impl Pim {
    fn run(self, output: Output) -> Result<(), Failure> {
        let system = flopcast_import::job::load_system(&self.system)?;
        if system.pim.is_none() {
            let fix = format!("use {}, or a system file with a `pim` table", sweep::SYSTEM);
            return Err(InputError::new(
                "--system",
                format!("{} has no processing-in-memory", system.name),
                fix,
            )
            .into());
        }
        let (without, interleave_from_batch) = (Some(self.without), self.interleave_from_batch);
        let options = PimOptions { without, interleave_from_batch, ..PimOptions::default() };
        let sweep = sweep::sweep(&Costs::modelled(&system), &options, self.samples)?;
        self.html.write(|| report::pim::sweep_to_html(&sweep))?;
        output.print(&sweep, || report::pim::sweep_to_text(&sweep))
    }
}

impl Wall {
    fn run(self, output: Output) -> Result<(), Failure> {
        // The study replaces the system, so a job need not name one.
        let loaded = self.job.load(&[("cluster.system", "mi355x")])?;
        let mut wall = memory_wall(&loaded.job).map_err(|error| loaded.blame(error))?;
        wall.warnings.splice(0..0, loaded.warnings);
        self.html.write(|| report::wall::to_html(&wall))?;
        output.print(&wall, || report::wall::to_text(&wall))
    }
}
