//! Any table with a row for each timing.

pub(super) mod columns;
pub(super) mod record;
pub(super) mod sheet;
mod sources;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use flopcast_core::{InputError, Kernel, Load};
use flopcast_store::{MAX_RUNS, Measurement, Method};

use super::findings::{Batch, Findings};
use super::words::Format;
use super::{Options, on_line, whole_file};
use crate::text::excerpt;
use columns::Columns;
pub use columns::Field;
use record::Record;
use sheet::Sheet;
use sources::{Source, Sources};

/// The library of timings that name none.
const UNKNOWN: &str = "unknown";

pub fn read(text: &str, path: &Path, options: &Options) -> Result<Findings, InputError> {
    let sheet =
        Sheet::find(text, |cells| columns::score(cells, options)).ok_or_else(|| unrecognised(text))?;
    let mut columns = Columns::new(&sheet.header, options)?;
    if columns.kind().is_none() {
        return Err(unrecognised(text));
    }
    columns.find_time(&sheet.header, options)?;
    let sources = if columns.has(Field::Source) { Sources::beside(path)? } else { Sources::default() };
    let mut reader = Reader { findings: Findings::new("table"), sources, runs: BTreeMap::new() };
    let mut systems = BTreeSet::new();
    for row in sheet.rows() {
        let row = row?;
        let record = Record { sheet: &sheet, columns: &columns, row: &row, options };
        if row.cells.iter().skip(sheet.header.len()).any(|cell| !cell.trim().is_empty()) {
            let fix = "quote cells that hold the delimiter, such as numbers with a decimal comma";
            return Err(on_line(row.line, whole_file("has more cells than the header", fix)));
        }
        let system = record.get(Field::System).map(str::to_ascii_lowercase);
        let wanted = options.system.as_ref().zip(system.as_ref());
        if wanted.is_some_and(|(wanted, system)| ![&wanted.name, &wanted.gpu.kind].contains(&system)) {
            reader.findings.has_other_systems = true;
            continue;
        }
        systems.extend(system);
        reader.add(&record)?;
        if reader.runs.len() > MAX_RUNS {
            return Err(whole_file(format!("has over {MAX_RUNS} runs, the limit"), "split the file"));
        }
    }
    if options.system.is_none() && systems.len() > 1 {
        let names: Vec<String> = systems.iter().take(20).map(|name| excerpt(name)).collect();
        let fix = format!("pick one with --system: {}", names.join(", "));
        return Err(whole_file(format!("has rows of {} systems", systems.len()), fix));
    }
    reader.findings.system = systems.pop_first();
    reader.findings.batches = reader.runs.into_values().map(|(batch, _)| batch).collect();
    Ok(reader.findings)
}

struct Reader {
    findings: Findings,
    sources: Sources,
    /// A run and its method for each source, release and run that the rows name.
    runs: BTreeMap<[Option<String>; 3], (Batch, Method)>,
}

impl Reader {
    fn add(&mut self, record: &Record) -> Result<(), InputError> {
        let line = record.row.line;
        let Some((kernel, time_us)) = timing(record, &mut self.findings)? else { return Ok(()) };
        let key =
            [Field::Source, Field::Release, Field::Run].map(|field| record.get(field).map(str::to_owned));
        let (batch, method) = self.runs.entry(key).or_insert_with_key(|[source, release, run]| {
            let described = source.as_ref().and_then(|name| self.sources.get(name));
            let mut batch = Batch::default();
            described.inspect(|described| described.describe(&mut batch));
            batch.run.release.clone_from(release);
            batch.run.about.extend(run.clone().map(|run| ("run".to_owned(), run)));
            let method = described.map_or_else(|| Method::new(UNKNOWN, Load::Burst), Source::method);
            (batch, Method { variant: source.clone(), ..method })
        });
        let mut method = method.clone();
        if let Some(library) = record.get(Field::Library) {
            method.library = library.to_lowercase();
        }
        // An exported table holds each method in full; other tables only name theirs.
        let named = record.get(Field::Method);
        let mut method = named.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_else(|| {
            let tf32 = (record.get(Field::Dtype).is_some() && record.format() == Ok(Format::Tf32))
                .then_some(Method::TF32);
            let traits: Vec<&str> = [method.variant.as_deref(), named, tf32].into_iter().flatten().collect();
            Method { variant: (!traits.is_empty()).then(|| traits.join(", ")), ..method.clone() }
        });
        if let Kernel::Gemm(gemm) = kernel {
            method.output = method.output.filter(|&output| output != gemm.dtype.widened());
        }
        batch.add(line, Measurement::new(kernel, method, vec![time_us]))
    }
}

/// The row's kernel and time, or nothing and a remark on why.
pub(super) fn timing(record: &Record, findings: &mut Findings) -> Result<Option<(Kernel, f64)>, InputError> {
    let line = record.row.line;
    let Some(kernel) = record.kernel().map_err(|error| on_line(line, error))? else {
        findings.remark(line, "left out, in a number format that flopcast does not time");
        return Ok(None);
    };
    let time_us = record.time_us(&kernel).map_err(|error| on_line(line, error))?;
    match kernel {
        _ if time_us.is_none() => findings.remark(line, "left out, with no time"),
        Kernel::Gemm(_) if !record.states_layout() => {
            findings.remark(line, "no layout: took TN, a forward GEMM")
        }
        Kernel::Collective(_) if record.get(Field::GpusPerNode).is_none() => {
            findings.remark(line, "no placement: took full nodes (--gpus-per-node)");
        }
        _ => {}
    }
    Ok(time_us.map(|time_us| (kernel, time_us)))
}

fn unrecognised(text: &str) -> InputError {
    let has = |words: &[&str]| words.iter().any(|word| text.contains(word));
    if has(&["TotalDurationNs", "Total Time (ns)", "Self CPU", "Kernel_Name", "KernelName"]) {
        let fix =
            "time the shapes with `flopcast bench`, or import the output of hipblaslt-bench or TunableOp";
        whole_file(
            "is a profiler summary: it names kernels but has no shapes, so its times match nothing",
            fix,
        )
    } else if has(&["XGMI", "HSA Agents", "HSA System", "Marketing Name"]) {
        whole_file("describes devices or their links, and has no timing results", "name a benchmark's output")
    } else {
        whole_file(
            "has no timing results with shapes in a known format",
            "import rccl-tests, nccl-tests, hipblaslt-bench, rocblas-bench, TunableOp or Primus output, or map a \
             table's columns, as in `--column m=Tokens --column time=Latency`",
        )
    }
}
