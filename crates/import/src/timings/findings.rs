//! What a reader found in a file, and how that becomes a profile.

use std::collections::BTreeMap;
use std::path::Path;

use flopcast_core::InputError;
use flopcast_store::{Measurement, Profile, Run};

use super::{Imported, Options, device, on_line, whole_file};

const MAX_RESULTS: usize = 1_000_000;

pub struct Findings {
    pub format: &'static str,
    pub batches: Vec<Batch>,
    /// The system that a table's rows name.
    pub system: Option<String>,
    /// Whether `--system` left out rows, which excuses a file with none left.
    pub has_other_systems: bool,
    /// What was assumed or left out, with the first line and the number of rows that it concerns.
    remarks: BTreeMap<String, (usize, usize)>,
}

/// The results of one run of a tool.
#[derive(Default, Clone)]
pub struct Batch {
    /// Only what the file states: its device, versions, settings and description.
    pub run: Run,
    pub measurements: Vec<Measurement>,
}

impl Batch {
    pub fn add(&mut self, line: usize, measurement: Measurement) -> Result<(), InputError> {
        measurement.validate().map_err(|error| on_line(line, error))?;
        if self.measurements.len() == MAX_RESULTS {
            return Err(whole_file(format!("has over {MAX_RESULTS} results, the limit"), "split the file"));
        }
        self.measurements.push(measurement);
        Ok(())
    }

    pub fn set_version(&mut self, library: &str, version: impl Into<String>) {
        let version = version.into();
        if !version.is_empty() {
            self.run.libraries.insert(library.to_owned(), version);
        }
    }

    /// The device's name and architecture, as far as stated.
    pub fn hardware(&self) -> String {
        let known = [self.run.device.as_ref(), self.run.about.get("architecture")];
        known.into_iter().flatten().cloned().collect::<Vec<_>>().join(" ")
    }

    /// Repeats of a kernel within one run are its samples.
    fn gather_repeats(&mut self) {
        self.measurements.sort_by(|a, b| (&a.kernel, &a.method).cmp(&(&b.kernel, &b.method)));
        self.measurements.dedup_by(|later, first| {
            let repeats = later.kernel == first.kernel && later.method == first.method;
            if repeats {
                first.samples_us.append(&mut later.samples_us);
                first.suspect = first.suspect.take().or(later.suspect.take());
            }
            repeats
        });
    }

    /// An id from the content alone, so that importing a file twice adds nothing.
    fn id(&self) -> String {
        let Run { device, release, libraries, settings, about, .. } = &self.run;
        let content = (device, release, libraries, settings, about.get("run"), &self.measurements);
        let bytes = serde_json::to_vec(&content).unwrap_or_default();
        // FNV-1a, since the standard library's hashes may change between releases.
        let hash = bytes.iter().fold(0xcbf2_9ce4_8422_2325_u64, |hash, &byte| {
            (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
        });
        format!("import-{hash:016x}")
    }
}

impl Findings {
    pub fn new(format: &'static str) -> Self {
        Self { format, batches: Vec::new(), system: None, has_other_systems: false, remarks: BTreeMap::new() }
    }

    /// Notes that something was assumed or left out on `line`.
    pub fn remark(&mut self, line: usize, text: impl Into<String>) {
        self.remarks.entry(text.into()).or_insert((line, 0)).1 += 1;
    }

    pub fn into_import(mut self, path: &Path, options: &Options) -> Result<Imported, InputError> {
        let warnings = self.warnings();
        self.batches.retain(|batch| !batch.measurements.is_empty());
        if self.batches.is_empty() && !self.has_other_systems {
            let reasons: String = warnings.iter().map(|warning| format!("; {warning}")).collect();
            return Err(whole_file(
                format!("has no results (read as {}){reasons}", self.format),
                "check that the benchmark ran to its end, and that its whole output was saved",
            ));
        }
        let mut profile = self.heading(options)?;
        let time = Run::begin(Run::IMPORT).time;
        let mut known = std::collections::HashSet::new();
        for mut batch in self.batches {
            batch.gather_repeats();
            let run = &mut batch.run;
            run.release =
                (options.release.clone().or(run.release.take())).or(run.libraries.get("rocm").cloned());
            run.about.insert("file".into(), path.file_name().unwrap_or_default().display().to_string());
            run.about.insert("format".into(), self.format.into());
            let run = Run { id: batch.id(), time: time.clone(), backend: Run::IMPORT.into(), ..batch.run };
            if known.insert(run.id.clone()) {
                profile.add_run(run, batch.measurements);
            }
        }
        profile.validate()?;
        Ok(Imported { format: self.format, profile, warnings })
    }

    fn warnings(&self) -> Vec<String> {
        let describe = |(text, &(line, rows)): (&String, &(usize, usize))| match rows {
            1 => format!("line {line}: {text}"),
            _ => format!("{rows} rows, from line {line}: {text}"),
        };
        self.remarks.iter().map(describe).collect()
    }

    /// An empty profile of the system that was given or is certain.
    fn heading(&self, options: &Options) -> Result<Profile, InputError> {
        let mut hardware: Vec<String> = self.batches.iter().map(Batch::hardware).collect();
        hardware.dedup();
        if let Some(system) = &options.system {
            hardware.iter().try_for_each(|description| device::check(description, &system.gpu.kind))?;
            return Ok(Profile::new(&system.name, &system.gpu.kind));
        }
        let certain =
            hardware.iter().map(|description| device::kinds(description)).find(|kinds| kinds.len() == 1);
        let Some(kind) = self.system.as_deref().or(certain.map(|kinds| kinds[0])) else {
            return Ok(Profile::default());
        };
        if let Some(other) = hardware.iter().find(|description| device::check(description, kind).is_err()) {
            return Err(whole_file(format!("has results of both {kind} and {other}"), "split the file"));
        }
        Ok(Profile::new(kind, kind))
    }
}
