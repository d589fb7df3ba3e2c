//! `flopcast project`.

use std::path::PathBuf;

use flopcast_core::{InputError, Origin};
use flopcast_model::Plan;
use flopcast_report::{planning, text, training};
use flopcast_sim::planning::what_if::WhatIf;
use flopcast_sim::planning::{Projector, plan_or_search, states_layout};
use flopcast_sim::training::{Projection, ScheduleResult, Step, compare_schedules};
use serde::Serialize;

use super::pictures::PictureArgs;
use crate::cli::args::anchors::AnchorArgs;
use crate::cli::args::job::{JobArgs, LoadedJob};
use crate::cli::args::profiles::ProfileArgs;
use crate::cli::commands::measure::{MeasureArgs, measure_missing};
use crate::cli::commands::plan::{Basis, WhatIfArgs};
use crate::cli::{Failure, Output};

#[derive(Default, clap::Args)]
pub struct ProjectArgs {
    #[command(flatten)]
    pub job: JobArgs,
    #[command(flatten)]
    pub profiles: ProfileArgs,
    #[command(flatten)]
    pub anchors: AnchorArgs,
    /// First benchmark, on this machine, the kernels that the profiles lack
    #[arg(long, help_heading = "Profiles")]
    pub measure: bool,
    #[command(flatten)]
    pub measuring: MeasureArgs,
    #[command(flatten)]
    pub what_if: WhatIfArgs,
    /// List every kernel, not only the costliest
    #[arg(long, help_heading = "Output")]
    pub kernels: bool,
    #[command(flatten)]
    pub pictures: PictureArgs,
}

#[derive(Serialize)]
pub struct ProjectAnswer {
    #[serde(flatten)]
    projection: Projection,
    #[serde(skip_serializing_if = "Option::is_none")]
    schedules: Option<Vec<ScheduleResult>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    what_if: Option<WhatIf>,
    /// The profile that `--measure` wrote.
    #[serde(skip_serializing_if = "Option::is_none")]
    profile: Option<PathBuf>,
    #[serde(skip)]
    all_kernels: bool,
}

impl ProjectArgs {
    pub fn run(self, output: Output) -> Result<(), Failure> {
        let answer = self.answer(&self.job.load_for_any_schedule()?)?;
        output.print(&answer, || answer.text())
    }

    pub fn answer(&self, loaded: &LoadedJob) -> Result<ProjectAnswer, Failure> {
        if !self.measure && self.measuring != MeasureArgs::default() {
            let fix = "add --measure, or leave them out";
            return Err(InputError::new("--measure", "is needed for the benchmarking flags", fix).into());
        }
        let mut basis = Basis::new(loaded, &self.profiles, &self.anchors)?;
        let plan = plan_or_search(&loaded.job, basis.projector()).map_err(|error| loaded.blame(error))?;
        let profile = if self.measure { self.measure_missing(&plan, &basis)? } else { None };
        if let Some(path) = &profile {
            let mut profiles = self.profiles.clone();
            profiles.add(path);
            basis = Basis::new(loaded, &profiles, &self.anchors)?;
        }
        let Projector { costs, calibration } = basis.projector();
        let what_if = self.what_if.answer(&self.job, &plan, basis.projector())?;
        let projection = Step::with(&plan, costs, calibration, |step| {
            let mut projection = step.projection();
            projection.warnings.splice(..0, loaded.warnings.iter().cloned());
            self.pictures.write(&projection, step, what_if.as_ref()).map(|()| projection)
        })?;
        let stated = if states_layout(&loaded.job) { &loaded.job } else { &projection.job };
        let schedules =
            self.job.all_schedules().then(|| compare_schedules(&plan, &stated.parallel, costs, calibration));
        Ok(ProjectAnswer { projection, schedules, what_if, profile, all_kernels: self.kernels })
    }

    /// Benchmarks here the kernels that the profiles lack, and gives the profile that it wrote.
    fn measure_missing(&self, plan: &Plan, basis: &Basis) -> Result<Option<PathBuf>, Failure> {
        let kernels = basis.projector().project(plan).kernels;
        let missing: Vec<_> = kernels
            .iter()
            .filter(|used| used.origin != Origin::Measured)
            .map(|used| (used.kernel, used.total_s))
            .collect();
        measure_missing(&self.measuring, self.profiles.store.open(), &plan.system, &missing)
    }
}

impl ProjectAnswer {
    pub fn text(&self) -> String {
        text::blocks([
            training::summary::text(&self.projection, self.all_kernels),
            self.schedules.as_deref().map(training::summary::schedules).unwrap_or_default(),
            self.what_if.as_ref().map(planning::what_if::text).unwrap_or_default(),
            self.profile
                .as_ref()
                .map(|path| text::note(&format!("The new timings are in {}.", path.display())))
                .unwrap_or_default(),
        ])
    }
}
