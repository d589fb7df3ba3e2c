//! The `--what-if` and `--sweep` flags of `project`.

use flopcast_core::{InputError, check_count};
use flopcast_model::Plan;
use flopcast_sim::planning::scale::MAX_POINTS;
use flopcast_sim::planning::what_if::{Sweep, SweepPoint, WhatIf, gains};
use flopcast_sim::planning::{Projector, best_layout, plan_or_search, states_layout};

use super::Basis;
use crate::cli::Failure;
use crate::cli::args::job::JobArgs;

#[derive(Debug, Clone, Default, clap::Args)]
pub struct WhatIfArgs {
    /// Show what 20% more compute, memory, links or network would buy
    #[arg(long, help_heading = "What if")]
    what_if: bool,
    /// Project each value of any key that --set takes, as in system.gpu.clock_mhz=1900,2100; repeatable
    #[arg(long, value_name = "TABLE.KEY=V,V,...", help_heading = "What if")]
    sweep: Vec<String>,
}

impl WhatIfArgs {
    /// Nothing if neither flag is given. `plan` is the job that `job` describes.
    pub fn answer(
        &self,
        job: &JobArgs,
        plan: &Plan,
        projector: Projector,
    ) -> Result<Option<WhatIf>, Failure> {
        if !self.what_if && self.sweep.is_empty() {
            return Ok(None);
        }
        let sweeps =
            self.sweep.iter().map(|text| sweep(text, job, plan, projector)).collect::<Result<_, _>>()?;
        let resources = if self.what_if { gains(plan, projector)? } else { Vec::new() };
        Ok(Some(WhatIf { resources, sweeps }))
    }
}

fn sweep(text: &str, job: &JobArgs, plan: &Plan, projector: Projector) -> Result<Sweep, Failure> {
    let (key, values) =
        text.split_once('=').map(|(key, values)| (key.trim(), split_values(values))).unwrap_or_default();
    if values.is_empty() || values.contains(&"") {
        let fix = "write it like system.gpu.clock_mhz=1900,2100";
        return Err(InputError::new("--sweep", format!("`{text}` is not a key and its values"), fix).into());
    }
    check_count("the count of values in --sweep", values.len() as u64, MAX_POINTS)?;
    let base = projector.project(plan);
    let is_searched = !states_layout(&job.load_for_any_schedule()?.job);
    let point = |value: &str| {
        let mut args = job.clone();
        args.set.push(format!("{key}={value}"));
        let loaded = args.load_for_any_schedule()?;
        let basis = Basis::beside(&loaded, projector)?;
        // Sweeping one size of a searched layout leaves the others to the search.
        let plan = if is_searched {
            best_layout(&loaded.job, basis.projector())?.plan
        } else {
            plan_or_search(&loaded.job, basis.projector())?
        };
        Ok(SweepPoint::new(value, &plan, &basis.projector().project(&plan), &base))
    };
    let blame = |failure, value: &str| super::within(failure, &format!("--sweep {key}={value}"));
    let points = values.into_iter().map(|value| point(value).map_err(|failure| blame(failure, value)));
    Ok(Sweep { key: key.to_owned(), points: points.collect::<Result<_, _>>()? })
}

/// Splits at the commas outside brackets, so that a value may be a list.
fn split_values(text: &str) -> Vec<&str> {
    let mut depth = 0_i64;
    let is_between_values = |character: char| {
        depth += i64::from(matches!(character, '[' | '{')) - i64::from(matches!(character, ']' | '}'));
        character == ',' && depth == 0
    };
    text.split(is_between_values).map(str::trim).collect()
}
