//! `flopcast project`.

use flopcast_model::Plan;
use flopcast_report::{text, training};
use flopcast_sim::training::{Projection, ScheduleResult, Step, compare_schedules};
use serde::Serialize;

use super::pictures::PictureArgs;
use crate::cli::args::anchors::AnchorArgs;
use crate::cli::args::job::{JobArgs, LoadedJob};
use crate::cli::args::profiles::ProfileArgs;
use crate::cli::{Failure, Output};

#[derive(Default, clap::Args)]
pub struct ProjectArgs {
    #[command(flatten)]
    pub job: JobArgs,
    #[command(flatten)]
    pub profiles: ProfileArgs,
    #[command(flatten)]
    pub anchors: AnchorArgs,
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
    #[serde(skip)]
    all_kernels: bool,
}

impl ProjectArgs {
    pub fn run(self, output: Output) -> Result<(), Failure> {
        let answer = self.answer(&self.job.load_for_any_schedule()?)?;
        output.print(&answer, || answer.text())
    }

    pub fn answer(&self, loaded: &LoadedJob) -> Result<ProjectAnswer, Failure> {
        let plan = Plan::new(&loaded.job, loaded.system.clone()).map_err(|error| loaded.blame(error))?;
        let costs = self.profiles.costs(&plan.system)?;
        let calibration = self.anchors.calibration(loaded, &costs)?;
        let projection = Step::with(&plan, &costs, &calibration, |step| {
            let mut projection = step.projection();
            projection.warnings.splice(..0, loaded.warnings.iter().cloned());
            self.pictures.write(&projection, step).map(|()| projection)
        })?;
        Ok(ProjectAnswer {
            projection,
            schedules: (self.job.all_schedules())
                .then(|| compare_schedules(&plan, &loaded.job.parallel, &costs, &calibration)),
            all_kernels: self.kernels,
        })
    }
}

impl ProjectAnswer {
    pub fn text(&self) -> String {
        text::blocks([
            training::summary::text(&self.projection, self.all_kernels),
            self.schedules.as_deref().map(training::summary::schedules).unwrap_or_default(),
        ])
    }
}
