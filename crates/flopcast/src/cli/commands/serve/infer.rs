//! `flopcast infer`.

use flopcast_report::serving::{to_html, to_text};
use flopcast_sim::serving::ServingPlan;

use super::HtmlArgs;
use super::job::ServingArgs;
use crate::cli::args::profiles::ProfileArgs;
use crate::cli::{Failure, Output};

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  flopcast infer --model llama3.1-70b --system mi300x --gpus 8 --tp 8 \\\n    \
                        --batch-size 32 --input-tokens 2048 --output-tokens 256"
)]
pub struct Infer {
    #[command(flatten)]
    job: ServingArgs,
    #[command(flatten)]
    profiles: ProfileArgs,
    #[command(flatten)]
    html: HtmlArgs,
}

impl Infer {
    pub fn run(self, output: Output) -> Result<(), Failure> {
        let loaded = self.job.load(&[])?;
        let plan =
            ServingPlan::new(&loaded.job, loaded.system.clone()).map_err(|error| loaded.blame(error))?;
        let mut projection = plan.project(&self.profiles.costs(plan.system())?);
        projection.warnings.splice(0..0, loaded.warnings);
        self.html.write(|| to_html(&projection))?;
        output.print(&projection, || to_text(&projection))
    }
}
