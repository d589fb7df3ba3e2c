//! `flopcast doctor`.

use flopcast_bench::doctor::{Examination, Finding, Verdict, examine};
use flopcast_bench::{Backend, Install};
use serde::Serialize;

use super::args::StackArgs;
use super::doctor_text;
use crate::cli::{Failure, Output};

#[derive(clap::Args)]
pub struct DoctorArgs {
    /// Run each call on a small case and check its result; exits 3 if one fails
    #[arg(long)]
    self_test: bool,
    #[command(flatten)]
    stack: StackArgs,
}

#[derive(Serialize)]
struct Answer {
    backends: Vec<Finding>,
}

impl DoctorArgs {
    pub fn run(self, output: Output) -> Result<(), Failure> {
        let named = self.stack.named_backend()?;
        let roots = self.stack.roots()?;
        let backends = self.stack.with_crew(|crew| {
            let mut findings: Vec<Finding> = Vec::new();
            for backend in named.map_or(Backend::ALL.to_vec(), |backend| vec![backend]) {
                // The CPU comes last, and is of interest only where there is no GPU.
                let matters = backend != Backend::Cpu || findings.iter().all(|finding| !finding.available);
                let examination = Examination {
                    python_on_cpu: matters && !self.stack.python.is_empty(),
                    self_test: matters && self.self_test,
                };
                for (number, root) in roots.iter().enumerate() {
                    findings.push(examine(
                        crew,
                        number,
                        Install { backend, root: root.clone() },
                        examination,
                    )?);
                }
            }
            Ok(findings)
        })?;
        let answer = Answer { backends };
        output.print(&answer, || doctor_text::findings(&answer.backends))?;
        let tested = |finding: &&Finding| self.self_test && (named.is_some() || finding.available);
        answer.backends.iter().filter(tested).try_for_each(|finding| self.require_health(finding))
    }

    fn require_health(&self, finding: &Finding) -> Result<(), Failure> {
        let python_problem = finding.python_problem.as_ref().filter(|_| !self.stack.python.is_empty());
        let failed = finding.self_test.iter().find(|trial| trial.verdict == Verdict::Failed);
        let failure = failed.map(|trial| format!("{}: {}", trial.call, trial.detail));
        match finding.problem.as_ref().or(python_problem).or(failure.as_ref()) {
            Some(problem) => {
                Err(Failure::Device(format!("the self-test of {} failed: {problem}", finding.name)))
            }
            None => Ok(()),
        }
    }
}
