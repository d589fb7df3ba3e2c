//! `flopcast bench`.

use std::path::PathBuf;

use clap::value_parser;
use flopcast_bench::{Backend, Outcome, Session, Suite, Work};
use flopcast_core::{InputError, Kernel, System};
use flopcast_cost::Costs;
use flopcast_report::text::clean;
use flopcast_sim::planning::plan_or_search;
use flopcast_sim::serving::ServingPlan;
use flopcast_store::Store;
use serde::Serialize;

use super::{MeasureArgs, bench_text, kernel_spec};
use crate::cli::args::anchors::AnchorArgs;
use crate::cli::args::job::JobArgs;
use crate::cli::args::profiles::{ProfileArgs, StoreArgs};
use crate::cli::commands::plan::Basis;
use crate::cli::{Failure, Output};

const JOB_BUDGET_S: f64 = 120.0;

#[derive(clap::Args)]
pub struct BenchArgs {
    /// quick, gemm, attention, collectives or full [default, with no job: quick]
    #[arg(long, value_name = "NAME", conflicts_with = "kernel")]
    suite: Option<Suite>,
    /// Time one kernel, as in gemm:dtype=bf16,m=8192,n=8192,k=8192,layout=TN; repeatable
    #[arg(long, value_name = "KIND:KEY=VALUE,...")]
    kernel: Vec<String>,
    /// List what would be measured, and stop
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    measure: MeasureArgs,
    /// Also time the fastest of the library's first N kernels for each GEMM
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=1024), help_heading = "Measuring")]
    best_of: Option<u32>,
    /// Measure N times with fresh workers, which shows `compare` the noise between runs
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=1000), help_heading = "Measuring")]
    runs: u32,
    #[command(flatten)]
    store: StoreArgs,
    #[command(flatten)]
    job: JobArgs,
}

/// The first install's outcome, so that one install and several read alike.
#[derive(Serialize)]
struct Answer<'a> {
    #[serde(flatten)]
    first: &'a Outcome,
    other_installs: &'a [Outcome],
}

impl BenchArgs {
    pub fn run(self, output: Output) -> Result<(), Failure> {
        let (work, system) = self.work()?;
        let default_budget_s = matches!(work, Work::Job(_)).then_some(JOB_BUDGET_S);
        let mut options = self.measure.options(system, default_budget_s, self.store.open())?;
        (options.best_of, options.runs) = (self.best_of.unwrap_or(1), self.runs);
        if self.dry_run {
            let preview =
                self.measure.stack.with_crew(|crew| Ok(Session::preview(crew, &options, &work)?))?;
            return output.print(&preview, || bench_text::preview(&preview));
        }
        let outcomes =
            self.measure.stack.with_crew(|crew| Ok(Session::open(crew, &options)?.measure(&work)?))?;
        let answer = Answer { first: &outcomes[0], other_installs: &outcomes[1..] };
        output.print(&answer, || bench_text::outcomes(&outcomes))?;
        outcomes.iter().try_for_each(require_results)
    }

    /// What to measure, and the system that the user named for it.
    fn work(&self) -> Result<(Work, Option<System>), Failure> {
        let has_job = !JobArgs { system: None, ..self.job.clone() }.is_empty();
        if has_job && (self.suite.is_some() || !self.kernel.is_empty()) {
            let flag = if self.suite.is_some() { "--suite" } else { "--kernel" };
            let fix = "measure one after the other with the same --out, and the profile holds both";
            return Err(InputError::new(flag, "does not go with a job", fix).into());
        }
        if has_job {
            return self.job_work();
        }
        let kernels =
            self.kernel.iter().map(|text| kernel_spec::parse(text)).collect::<Result<Vec<_>, _>>()?;
        let work = if kernels.is_empty() {
            Work::Suite(self.suite.unwrap_or(Suite::Quick))
        } else {
            Work::Kernels(kernels)
        };
        Ok((work, self.job.system.as_deref().map(flopcast_import::job::load_system).transpose()?))
    }

    fn job_work(&self) -> Result<(Work, Option<System>), Failure> {
        let loaded = match self.measure.stack.backend {
            Some(Backend::Cpu) => self.job.load_with_default_cluster("host", 1)?,
            _ => self.job.load()?,
        };
        loaded.warnings.iter().for_each(|warning| tracing::warn!("{}", clean(warning)));
        if loaded.job.training.is_none() && loaded.job.serving.is_some() {
            let plan =
                ServingPlan::new(&loaded.job, loaded.system.clone()).map_err(|error| loaded.blame(error))?;
            return Ok((
                Work::Job(plan.kernels(&Costs::modelled(plan.system()))),
                Some(plan.system().clone()),
            ));
        }
        let basis = Basis::new(&loaded, &ProfileArgs::default(), &AnchorArgs::default())?;
        let plan = plan_or_search(&loaded.job, basis.projector()).map_err(|error| loaded.blame(error))?;
        plan.warnings.iter().for_each(|warning| tracing::warn!("{}", clean(warning)));
        let projection = basis.projector().project(&plan);
        let kernels = projection.kernels.iter().map(|used| (used.kernel, used.total_s)).collect();
        Ok((Work::Job(kernels), Some(System::clone(&plan.system))))
    }
}

/// A failed kernel costs one measurement, but a missing library or an empty profile fails the command.
fn require_results(outcome: &Outcome) -> Result<(), Failure> {
    if let Some(complaint) = &outcome.missing {
        return Err(Failure::Device(complaint.clone()));
    }
    match outcome.failures.iter().chain(&outcome.skipped).next().filter(|_| outcome.measurements == 0) {
        Some(first) => {
            Err(Failure::Device(format!("nothing was measured; {}: {}", first.kernel, first.reason)))
        }
        None if outcome.measurements == 0 => {
            Err(Failure::Device("nothing was measured: collectives need two GPUs".to_owned()))
        }
        None => Ok(()),
    }
}

/// Times `kernels`, each given with its seconds in a step, for a job on `system`, and logs what it could not.
///
/// Gives the profile, unless none of them can run here. Under a launcher, only rank 0 returns.
pub fn measure_missing(
    args: &MeasureArgs,
    store: Store,
    system: &System,
    kernels: &[(Kernel, f64)],
) -> Result<Option<PathBuf>, Failure> {
    let options = args.options(Some(system.clone()), Some(JOB_BUDGET_S), store)?;
    if options.targets.len() > 1 {
        return Err(InputError::new(
            "--measure",
            "takes one install",
            "compare several with `flopcast bench`",
        )
        .into());
    }
    if kernels.is_empty() {
        return Ok(None);
    }
    let mut outcomes = args.stack.with_crew(|crew| {
        let session = Session::open(crew, &options)?;
        if !session.serves(system) {
            let problem =
                format!("this machine is {}, but the job runs on {}", session.system().name, system.name);
            return Err(InputError::new(
                "--measure",
                problem,
                "measure on the job's kind of GPU, or change --system",
            )
            .into());
        }
        Ok(session.measure(&Work::Job(kernels.to_vec()))?)
    })?;
    let outcome = outcomes.swap_remove(0);
    outcome.warnings.iter().for_each(|warning| tracing::warn!("{}", clean(warning)));
    outcome
        .failures
        .iter()
        .for_each(|failure| tracing::warn!("{} failed: {}", failure.kernel, clean(&failure.reason)));
    if !outcome.failures.is_empty() {
        require_results(&outcome)?;
    }
    Ok(outcome.profile)
}
