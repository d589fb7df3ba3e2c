//! rccl-tests and nccl-tests, in the layouts from 2019 on.

mod infer;
mod sweep;

use flopcast_core::{Collective, InputError, Kernel, Load};
use flopcast_store::{Measurement, Method};

use super::Options;
use super::findings::Findings;
use sweep::{Row, Sweep};

pub fn recognises(text: &str) -> bool {
    let markers = ["Collective test starting", "nThread ", "Using devices", "rccl-tests: Version"];
    let is_marked =
        |line: &str| markers.iter().any(|marker| line.trim_start_matches(['#', ' ']).starts_with(marker));
    text.lines().any(|line| is_marked(line) || sweep::header(line).is_some())
}

pub fn read(text: &str, options: &Options) -> Result<Findings, InputError> {
    let is_rccl = ["rccl", "RCCL", "Instinct"].iter().any(|word| text.contains(word));
    let is_nccl = ["nccl-tests", "NVIDIA", "+cuda", "SXM"].iter().any(|word| text.contains(word));
    let is_amd = options.system.as_ref().map(|system| system.gpu.architecture.as_str().starts_with("cdna"));
    let library = if is_rccl || (!is_nccl && is_amd == Some(true)) { "rccl" } else { "nccl" };
    let mut findings = Findings::new(if library == "rccl" { "rccl-tests" } else { "nccl-tests" });
    for sweep in sweep::scan(text, &mut findings) {
        if sweep.rows.is_empty() {
            findings.remark(sweep.line, "the run ended before its table had a row");
        } else if let Some(group) = infer::group(&sweep, options, &mut findings)? {
            let mut batch = sweep.batch.clone();
            let is_mixed = sweep.rows.iter().any(|row| row.variant() != sweep.rows[0].variant());
            for row in &sweep.rows {
                let method =
                    Method { variant: is_mixed.then(|| row.variant()), ..Method::new(library, Load::Burst) };
                batch.add(row.line, measurement(row, group, method))?;
            }
            findings.batches.push(batch);
        }
    }
    Ok(findings)
}

fn measurement(row: &Row, group: Collective, method: Method) -> Measurement {
    let kernel = Kernel::Collective(Collective { bytes: row.bytes, ..group });
    let mut measurement = Measurement::new(kernel, method, vec![row.time_us]);
    measurement.details.insert("busbw_gb_s".into(), row.busbw.into());
    measurement.details.extend(row.in_place_us.map(|time| ("in_place_time_us".into(), time.into())));
    measurement.suspect = row.has_wrong_values.then(|| "the collective gave wrong values".to_owned());
    measurement
}

impl Sweep<'_> {
    /// The number of ranks by the device list, which people often shorten.
    fn listed_ranks(&self) -> Option<u64> {
        self.hosts.last_key_value().map(|(rank, _)| rank.saturating_add(1))
    }
}
