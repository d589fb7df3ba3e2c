//! A comparison as JUnit XML, which fails exactly when the command does.

use flopcast_core::Kernel;
use flopcast_core::units::MICROSECOND;
use flopcast_store::Method;
use flopcast_store::compare::Verdict;

use super::{ComparisonReport, Row};
use crate::text::clean;

struct Case {
    class: &'static str,
    name: String,
    time_us: f64,
    /// The element inside the case: `failure`, `skipped` or `system-out`.
    outcome: &'static str,
    message: String,
    details: Vec<String>,
}

impl Case {
    fn new(kernel: &Kernel, method: &Method, outcome: &'static str, message: String) -> Self {
        Self {
            class: kernel.kind(),
            name: format!("{kernel} [{method}]"),
            time_us: 0.0,
            outcome,
            message,
            details: Vec::new(),
        }
    }

    fn to_xml(&self) -> String {
        let Self { class, outcome, .. } = self;
        let (name, message) = (escaped(&self.name), escaped(&self.message));
        let details: String = self.details.iter().map(|line| format!("\n{}", escaped(line))).collect();
        let attribute =
            if *outcome == "system-out" { String::new() } else { format!(" message=\"{message}\"") };
        format!(
            "    <testcase classname=\"flopcast.{class}\" name=\"{name}\" time=\"{:.6}\">\n      \
             <{outcome}{attribute}>{message}{details}</{outcome}>\n    </testcase>\n",
            self.time_us * MICROSECOND
        )
    }
}

impl ComparisonReport<'_> {
    pub fn to_junit(&self) -> String {
        let mut cases: Vec<Case> = self.rows().map(|row| self.case(row)).collect();
        cases.extend(
            self.failed
                .iter()
                .map(|each| Case::new(&each.kernel, &each.method, "failure", each.reason.clone())),
        );
        let missing = || "missing from the new profile".to_owned();
        cases.extend(
            self.missing.iter().map(|each| Case::new(each.kernel, each.method, "skipped", missing())),
        );
        let count = |outcome| cases.iter().filter(|case| case.outcome == outcome).count();
        let totals = format!("tests=\"{}\" failures=\"{}\" errors=\"0\"", cases.len(), count("failure"));
        format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"flopcast compare\" {totals}>\n  \
             <testsuite name=\"{} to {}\" {totals} skipped=\"{}\">\n{}  </testsuite>\n</testsuites>\n",
            escaped(self.base.name),
            escaped(self.new.name),
            count("skipped"),
            cases.iter().map(Case::to_xml).collect::<String>(),
        )
    }

    fn case(&self, row: &Row) -> Case {
        let outcome = match row.verdict {
            Verdict::Slower if self.regressions_count() => "failure",
            Verdict::Noisy => "skipped",
            _ => "system-out",
        };
        Case {
            time_us: row.new_time_us,
            details: row.reproduce.iter().flat_map(|commands| commands.lines().cloned()).collect(),
            ..Case::new(row.kernel, row.method, outcome, format!("{}: {}", row.verdict, row.summary()))
        }
    }
}

fn escaped(text: &str) -> String {
    // XML has no way to write the last two, not even as references.
    let text = clean(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
