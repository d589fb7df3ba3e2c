//! `flopcast memory`.

use flopcast_cost::Costs;
use flopcast_model::{ParameterCount, Plan};
use flopcast_report::{text, training};
use flopcast_sim::training::{MemoryReport, ScheduleResult, Step, compare_schedules};
use serde::Serialize;

use crate::cli::args::anchors::AnchorArgs;
use crate::cli::args::job::{JobArgs, LoadedJob};
use crate::cli::{Failure, Output};

const DEFAULT_DEPTH: usize = 2;

#[derive(Default, clap::Args)]
pub struct MemoryArgs {
    #[command(flatten)]
    pub job: JobArgs,
    #[command(flatten)]
    pub anchors: AnchorArgs,
    /// Levels of the tree under each rank: 1 layers, 2 modules, 3 operators [default: 2]
    #[arg(long, value_name = "N", help_heading = "Output")]
    pub depth: Option<usize>,
}

#[derive(Serialize)]
pub struct MemoryAnswer {
    #[serde(flatten)]
    memory: MemoryReport,
    parameters: ParameterCount,
    #[serde(skip_serializing_if = "Option::is_none")]
    schedules: Option<Vec<ScheduleResult>>,
    warnings: Vec<String>,
    #[serde(skip)]
    plan: Plan,
    #[serde(skip)]
    depth: usize,
}

impl MemoryArgs {
    pub fn run(self, output: Output) -> Result<(), Failure> {
        let answer = self.answer(&self.job.load_for_any_schedule()?)?;
        output.print(&answer, || answer.text())
    }

    pub fn answer(&self, loaded: &LoadedJob) -> Result<MemoryAnswer, Failure> {
        let plan = Plan::new(&loaded.job, loaded.system.clone()).map_err(|error| loaded.blame(error))?;
        let costs = Costs::modelled(&plan.system);
        let calibration = self.anchors.calibration(loaded, &costs)?;
        Ok(MemoryAnswer {
            memory: Step::with(&plan, &costs, &calibration, |step| step.memory()),
            parameters: plan.model.parameters(),
            schedules: (self.job.all_schedules())
                .then(|| compare_schedules(&plan, &loaded.job.parallel, &costs, &calibration)),
            warnings: [&loaded.warnings[..], &plan.warnings, &calibration.warnings].concat(),
            plan,
            depth: self.depth.unwrap_or(DEFAULT_DEPTH),
        })
    }
}

impl MemoryAnswer {
    pub fn text(&self) -> String {
        text::blocks([
            training::memory::text(&self.plan, &self.memory, self.depth),
            self.schedules.as_deref().map(training::summary::schedules).unwrap_or_default(),
            text::warnings(&self.warnings),
        ])
    }
}
