//! `flopcast compare`.

use std::path::PathBuf;

use flopcast_core::InputError;
use flopcast_model::Plan;
use flopcast_report::profiles::{ComparisonReport, JobImpact};
use flopcast_store::compare::Comparison;

use super::{FilterArgs, ReportArgs, fraction, write_report};
use crate::cli::args::job::JobArgs;
use crate::cli::args::profiles::{StoreArgs, check_suits, profile_costs};
use crate::cli::{Failure, Output};

#[derive(clap::Args)]
// The first two arguments are profiles, so the job's file moves behind a flag.
#[command(mut_arg("job", |job| job.long("job").help_heading("Job").help("Also project this job under both profiles")))]
pub struct Args {
    /// The earlier profile: a file, or a label in the store such as 6.4.2, mi300x/6.4.2 or previous
    base: String,
    /// The later profile, likewise; `latest` is the file stored last
    new: String,
    #[command(flatten)]
    filter: FilterArgs,
    #[command(flatten)]
    report: ReportArgs,
    /// Also write JUnit XML, with a test case for each kernel
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    junit: Option<PathBuf>,
    #[command(flatten)]
    job: JobArgs,
    /// Exit 1 only if the regressions slow the job's step by more than this, as 1% or 0.01
    #[arg(long, value_name = "CHANGE", value_parser = fraction, help_heading = "Job")]
    step_threshold: Option<f64>,
    #[command(flatten)]
    store: StoreArgs,
}

impl Args {
    pub fn run(self, output: Output) -> Result<(), Failure> {
        let plan = self.plan()?;
        let (store, system) = (
            self.store.open(),
            plan.as_ref().map(|plan| plan.system.name.as_str()).or(self.job.system.as_deref()),
        );
        let (mut base_paths, new_paths) =
            (store.resolve(&self.base, system)?, store.resolve(&self.new, system)?);
        // Tonight's run is filed under its release, and must not count towards the base that it is held to.
        if base_paths.iter().any(|path| !new_paths.contains(path)) {
            base_paths.retain(|path| !new_paths.contains(path));
        }
        let (base, new) =
            rayon::join(|| flopcast_store::read_all(&base_paths), || flopcast_store::read_all(&new_paths));
        let (mut base, mut new) = (base?, new?);
        self.filter.apply(&mut base)?;
        self.filter.apply(&mut new)?;
        let earlier = store.earlier_runs(&base_paths, &new_paths);
        let comparison = Comparison::new(&base, &new, &earlier, self.report.threshold)?;
        let job = plan.map(|plan| self.impact(&plan, &comparison)).transpose()?;
        let report = ComparisonReport::new([&self.base, &self.new], &comparison, job);
        if let Some(path) = &self.junit {
            write_report(path, &report.to_junit())?;
        }
        self.report.deliver(output, &report, |medium| report.document(self.report.all, medium))?;
        report.failure().map_or(Ok(()), |reason| Err(Failure::Gate(reason)))
    }

    fn plan(&self) -> Result<Option<Plan>, Failure> {
        // `--system` alone only says whose labels are meant.
        if (JobArgs { system: None, ..self.job.clone() }).is_empty() {
            return match self.step_threshold {
                Some(_) => {
                    Err(InputError::new("--step-threshold", "needs a job", "name one with --job").into())
                }
                None => Ok(None),
            };
        }
        let loaded = self.job.load()?;
        loaded.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        Ok(Some(Plan::new(&loaded.job, loaded.system.clone()).map_err(|error| loaded.blame(error))?))
    }

    fn impact(&self, plan: &Plan, comparison: &Comparison) -> Result<JobImpact, InputError> {
        let [base, new] = comparison.shared_profiles();
        let project = |profile, name: &str| {
            check_suits(profile, &plan.system).map_err(|error| error.in_file(name))?;
            Ok::<_, InputError>(flopcast_sim::training::project(plan, &profile_costs(profile, &plan.system)?))
        };
        Ok(JobImpact::new(&project(&base, &self.base)?, &project(&new, &self.new)?, self.step_threshold))
    }
}
