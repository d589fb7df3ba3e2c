//! `flopcast study scaling`.

use std::path::{Path, PathBuf};

use flopcast_report::planning::study as report;
use flopcast_sim::planning::study::{Curve, Point, ProjectedCurve, Study};
use flopcast_sim::planning::{ScalePoint, plan_or_search, scale};

use super::Basis;
use crate::cli::args::job::JobArgs;
use crate::cli::{Failure, Output};

#[derive(Debug, clap::Args)]
pub struct StudyArgs {
    /// A study (TOML, YAML or JSON), such as examples/frontier/study.toml
    file: PathBuf,
}

impl StudyArgs {
    pub fn run(self, output: Output) -> Result<(), Failure> {
        let name = self.file.display();
        let study: Study = flopcast_import::read_own(&self.file)?;
        study.check().map_err(|error| error.in_file(&name))?;
        let folder = self.file.parent().unwrap_or(Path::new(""));
        let (mut curves, mut warnings) = (Vec::new(), Vec::new());
        for curve in &study.curves {
            let place = format!("{name}, curve `{}`", curve.name);
            curves.push(
                project(curve, folder, &mut warnings).map_err(|failure| super::within(failure, &place))?,
            );
        }
        let result = study.compare(curves, warnings).map_err(|error| error.in_file(&name))?;
        output.print(&result, || report::text(&result))
    }
}

fn project(curve: &Curve, folder: &Path, warnings: &mut Vec<String>) -> Result<ProjectedCurve, Failure> {
    let alternatives =
        curve.alternatives.iter().map(|other| points(curve, &other.set, folder, &mut Vec::new()));
    Ok(ProjectedCurve {
        name: curve.name.clone(),
        points: points(curve, &[], folder, warnings)?,
        alternatives: alternatives.collect::<Result<_, _>>()?,
    })
}

fn points(
    curve: &Curve,
    changes: &[String],
    folder: &Path,
    warnings: &mut Vec<String>,
) -> Result<Vec<ScalePoint>, Failure> {
    let project = |point: &Point| {
        let set = [&curve.set, &point.set, changes].concat();
        let loaded = JobArgs { job: Some(folder.join(&curve.job)), set, ..JobArgs::default() }.load()?;
        let mut job = loaded.job.clone();
        if let Some(batch) = point.global_batch_size {
            job.training.get_or_insert_default().global_batch_size = Some(batch);
            job.cluster.gpus = point.gpus;
        }
        let basis = Basis::modelled(&loaded)?;
        let plan = plan_or_search(&curve.scaling.resize(&job, point.gpus)?, basis.projector())?;
        Ok(basis.projector().projected(plan))
    };
    let projected: Vec<_> = curve.points.iter().map(project).collect::<Result<_, Failure>>()?;
    Ok(scale::points(&projected, &curve.budget()?, warnings)?)
}
