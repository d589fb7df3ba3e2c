//! `flopcast scale`.

use std::path::PathBuf;

use flopcast_core::{InputError, check_count};
use flopcast_report::planning::{html, scale as report};
use flopcast_sim::planning::scale::{MAX_POINTS, Scaling, compare_costs, plans, points};
use flopcast_sim::planning::{ScaleResult, model_name, states_layout};

use super::Basis;
use super::budget::BudgetArgs;
use crate::cli::args::anchors::AnchorArgs;
use crate::cli::args::job::{JobArgs, LoadedJob};
use crate::cli::args::profiles::ProfileArgs;
use crate::cli::output::write_file;
use crate::cli::{Failure, Output};

const MAX_GPUS: u64 = 1 << 24;

#[derive(Debug, clap::Args)]
pub struct ScaleArgs {
    /// The GPU counts; the first is the base of the efficiencies
    #[arg(
        long,
        value_name = "N,N,...",
        value_delimiter = ',',
        required = true,
        allow_negative_numbers = true
    )]
    to: Vec<u64>,
    /// Grow the batch with the cluster, from the job's own size [default]
    #[arg(long, conflicts_with = "strong")]
    weak: bool,
    /// Keep the batch
    #[arg(long)]
    strong: bool,
    /// Search anew at each size, over the keys that the job leaves out
    #[arg(long)]
    search: bool,
    /// Further systems to run the same job on
    #[arg(long, value_name = "SYSTEM,...", value_delimiter = ',')]
    versus: Vec<String>,
    /// Also write the answer as one self-contained page
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    html: Option<PathBuf>,
    #[command(flatten)]
    job: JobArgs,
    #[command(flatten)]
    profiles: ProfileArgs,
    #[command(flatten)]
    anchors: AnchorArgs,
    #[command(flatten)]
    budget: BudgetArgs,
}

impl ScaleArgs {
    pub fn run(self, output: Output) -> Result<(), Failure> {
        let result = self.answer()?;
        if let Some(path) = &self.html {
            write_file(path, &html::scale_page(&result))?;
        }
        output.print(&result, || report::text(&result))
    }

    fn answer(&self) -> Result<ScaleResult, Failure> {
        check_count("the count of sizes in --to", self.to.len() as u64, MAX_POINTS)?;
        self.to.iter().try_for_each(|&gpus| check_count("--to", gpus, MAX_GPUS).map(drop))?;
        let jobs = self.jobs()?;
        let names: Vec<&str> = jobs.iter().map(|loaded| loaded.system.name.as_str()).collect();
        if let Some((_, name)) = names.iter().enumerate().find(|(index, name)| names[..*index].contains(name))
        {
            let fix = "name each system once, and give system files different names";
            return Err(InputError::new("--versus", format!("{name} is compared twice"), fix).into());
        }
        let scaling = if self.strong { Scaling::Strong } else { Scaling::Weak };
        let own = Basis::new(&jobs[0], &self.profiles, &self.anchors)?;
        let (mut all, mut warnings) = (Vec::new(), jobs[0].warnings.clone());
        if self.search && states_layout(&jobs[0].job) {
            warnings.push(
                "the layout keys that the job states are held fixed; free them with --tp auto and the like"
                    .to_owned(),
            );
        }
        for (index, (loaded, budget)) in jobs.iter().zip(self.budget.budgets(&names)?).enumerate() {
            let other = (index > 0).then(|| Basis::beside(loaded, own.projector())).transpose()?;
            let is_informed = !self.profiles.is_empty() || !own.calibration.anchors.is_empty();
            if is_informed && !Basis::can_lend(loaded, own.projector()) {
                warnings.push(format!(
                    "profiles and anchors serve {} only, so {} is modelled",
                    names[0], names[index]
                ));
            }
            let projector = other.as_ref().unwrap_or(&own).projector();
            let plans = plans(&loaded.job, &self.to, scaling, self.search, projector)
                .map_err(|error| loaded.blame(error))?;
            let projected: Vec<_> = plans.into_iter().map(|plan| projector.projected(plan)).collect();
            all.extend(points(&projected, &budget, &mut warnings)?);
        }
        compare_costs(&mut all);
        Ok(ScaleResult {
            model: model_name(&jobs[0].job),
            scaling,
            searched: self.search,
            points: all,
            warnings,
        })
    }

    /// The job on its own system, then on each of the others, which keep their own nodes and memory.
    fn jobs(&self) -> Result<Vec<LoadedJob>, Failure> {
        let load = |args: &JobArgs| args.load_with_defaults(&[("cluster.gpus", &self.to[0].to_string())]);
        let mut jobs = vec![load(&self.job)?];
        for system in &self.versus {
            let mut args = JobArgs { system: Some(system.clone()), ..self.job.clone() };
            args.set.retain(|change| !change.trim_start().starts_with("system."));
            let overrides = ["gpus_per_node", "nics_per_node", "nic_gbps", "gpu_memory_gib"];
            args.set.extend(overrides.map(|key| format!("cluster.{key}=auto")));
            jobs.push(load(&args)?);
        }
        Ok(jobs)
    }
}
