//! Planning a run: `search`, `scale` and `study`, and the what-if flags of `project`.

mod budget;
mod launch;
mod scale;
mod search;
mod study;
mod what_if;

use flopcast_cost::Costs;
use flopcast_sim::planning::Projector;
use flopcast_sim::training::Calibration;
pub use study::StudyArgs;
pub use what_if::WhatIfArgs;

use crate::cli::args::anchors::AnchorArgs;
use crate::cli::args::job::LoadedJob;
use crate::cli::args::profiles::ProfileArgs;
use crate::cli::{Failure, Output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Find the fastest layouts that fit; keys that the job states are held fixed
    Search(Box<search::SearchArgs>),
    /// Project scaling curves, and the days, energy and cost of a whole run
    Scale(Box<scale::ScaleArgs>),
}

impl Command {
    pub fn run(self, output: Output) -> Result<(), Failure> {
        match self {
            Self::Search(args) => args.run(output),
            Self::Scale(args) => args.run(output),
        }
    }
}

/// What a [`Projector`] borrows.
pub struct Basis {
    costs: Costs,
    calibration: Calibration,
}

impl Basis {
    pub fn new(loaded: &LoadedJob, profiles: &ProfileArgs, anchors: &AnchorArgs) -> Result<Self, Failure> {
        let costs = profiles.costs(&system_of(loaded)?)?;
        Ok(Self { calibration: anchors.calibration(loaded, &costs)?, costs })
    }

    fn modelled(loaded: &LoadedJob) -> Result<Self, Failure> {
        Ok(Self { costs: Costs::modelled(&system_of(loaded)?), calibration: Calibration::default() })
    }

    /// For another job, lending it `projector`'s profiles and anchors if its GPU is that one or derives from it.
    fn beside(loaded: &LoadedJob, projector: Projector) -> Result<Self, Failure> {
        if !Self::can_lend(loaded, projector) {
            return Self::modelled(loaded);
        }
        Ok(Self {
            costs: projector.costs.on(&system_of(loaded)?),
            calibration: projector.calibration.clone(),
        })
    }

    fn can_lend(loaded: &LoadedJob, projector: Projector) -> bool {
        let (gpu, kind) = (&loaded.system.gpu, &projector.system().gpu.kind);
        gpu.kind == *kind || gpu.parent.as_ref() == Some(kind)
    }

    pub fn projector(&self) -> Projector<'_> {
        Projector { costs: &self.costs, calibration: &self.calibration }
    }
}

/// Says where bad input was met, unless it names a file of its own.
fn within(failure: Failure, place: &str) -> Failure {
    match failure {
        Failure::Input(error) => Failure::Input(error.in_file(place)),
        other => other,
    }
}

fn system_of(loaded: &LoadedJob) -> Result<flopcast_core::System, Failure> {
    Ok(loaded.job.cluster.apply(loaded.system.clone()).map_err(|error| loaded.blame(error))?)
}
