//! PyTorch TunableOp's results: `operation,problem,solution,milliseconds`.

use flopcast_core::{DType, Gemm, InputError, Kernel, Load};
use flopcast_store::{Measurement, Method, Selection};

use super::findings::{Batch, Findings};
use super::words::{self, Format};
use super::{TimeUnit, on_line};
use crate::text::excerpt;

pub fn recognises(text: &str) -> bool {
    (text.contains("Validator") || text.contains("TunableOp_"))
        && text.lines().any(
            |line| matches!(&cells(line, 2)[..], [first, _] if first == "Validator" || is_operation(first)),
        )
}

fn is_operation(word: &str) -> bool {
    word.contains("TunableOp_") && !word.contains(' ')
}

fn cells(line: &str, count: usize) -> Vec<String> {
    // A spreadsheet that saves with semicolons writes decimal commas too.
    let delimiter = line.chars().find(|letter| ",;\t".contains(*letter)).unwrap_or(',');
    let clean = |cell: &str| cell.trim().trim_matches('"').replace(',', ".");
    line.split(delimiter).take(count).map(clean).collect()
}

pub fn read(text: &str) -> Result<Findings, InputError> {
    let mut findings = Findings::new("PyTorch TunableOp");
    let mut batch = Batch::default();
    for (line, content) in (1..).zip(text.lines()) {
        match &cells(content, 4)[..] {
            [first, name, value, ..] if first == "Validator" => {
                if !batch.measurements.is_empty() {
                    findings.batches.push(std::mem::take(&mut batch));
                }
                validator(&mut batch, name, value);
            }
            [operation, problem, solution, time] if is_operation(operation) && !time.is_empty() => {
                match result(operation, problem, solution, time).map_err(|error| on_line(line, error))? {
                    Ok(measurement) => batch.add(line, measurement)?,
                    Err(reason) => findings.remark(line, reason),
                }
            }
            [operation, ..] if is_operation(operation) => findings.remark(line, "left out, with no time"),
            [_, problem, _, _] if !problem.is_empty() => findings.remark(line, "left out, not an operation"),
            _ => {}
        }
    }
    findings.batches.push(batch);
    Ok(findings)
}

fn validator(batch: &mut Batch, name: &str, value: &str) {
    match name {
        "GCN_ARCH_NAME" => drop(batch.run.about.insert("architecture".into(), value.into())),
        "PT_VERSION" => batch.set_version("torch", value),
        "ROCM_VERSION" => batch.set_version("rocm", words::short_version(value)),
        _ => batch.set_version(&name.trim_end_matches("_VERSION").to_ascii_lowercase(), value),
    }
}

/// One row, or why it is left out.
fn result(
    operation: &str,
    problem: &str,
    solution: &str,
    time_ms: &str,
) -> Result<Result<Measurement, &'static str>, InputError> {
    let (name, formats) = operation.split_once("TunableOp_").unwrap_or_default();
    let formats: Vec<&str> = formats.split('_').collect();
    let (dtype, is_tf32) = match words::format(formats[0])? {
        Format::Known(dtype) => (dtype, false),
        Format::Tf32 => (DType::Fp32, true),
        Format::Unsupported => return Ok(Err("left out, in a number format that flopcast does not time")),
    };
    let time_ms: f64 = words::parse("time", time_ms)?;
    if time_ms == 0.0 || time_ms == f64::INFINITY {
        return Ok(Err("left out, with no time"));
    }
    let traits =
        [(is_tf32, Method::TF32), (name == "GemmAndBias", "bias"), (problem.contains("_rw_1"), "row scales")];
    let traits: Vec<&str> = traits.iter().filter(|(applies, _)| *applies).map(|&(_, word)| word).collect();
    let method = Method {
        selection: Selection::Tuned,
        variant: (!traits.is_empty()).then(|| traits.join(", ")),
        ..Method::new("pytorch", Load::Burst)
    };
    let time_us = TimeUnit::Milliseconds.to_microseconds(time_ms);
    let measurement = Measurement::new(Kernel::Gemm(shape(dtype, problem)?), method, vec![time_us]);
    Ok(Ok(Measurement { chosen_kernel: Some(solution.to_owned()), ..measurement }))
}

/// Reads `tn_M_N_K`, which `_B_batch` and leading dimensions may follow.
fn shape(dtype: DType, problem: &str) -> Result<Gemm, InputError> {
    let [layout, m, n, k, rest @ ..] = &problem.split('_').collect::<Vec<_>>()[..] else {
        let fix = "use a problem such as tn_4096_512_1024";
        return Err(InputError::new("problem", format!("`{}` has no shape", excerpt(problem)), fix));
    };
    Ok(words::from_blas(Gemm {
        batch: if let ["B", batch, ..] = rest { words::parse("batch", batch)? } else { 1 },
        layout: words::keyword("layout", layout)?,
        ..Gemm::new(dtype, words::parse("m", m)?, words::parse("n", n)?, words::parse("k", k)?)
    }))
}
