//! Measured runs: JSON lines, one document, or a training log.

use std::path::Path;

use flopcast_core::InputError;
use flopcast_model::Job;
use flopcast_model::job::Run;
use serde_json::Value;

use super::detect::{self, Content};
use super::{Draft, native};
use crate::document::{Document, Source, typed};
use crate::text::MAX_FILE_BYTES;

/// The runs in a file. A log must state its whole job, the system too.
pub fn load_runs(path: &Path) -> Result<Vec<Run>, InputError> {
    load(path, Draft::into_run)
}

/// Runs to anchor `job` on, and warnings. What a log leaves out, such as its system, is taken from `job`.
pub fn load_anchors(path: &Path, job: &Job) -> Result<(Vec<Run>, Vec<String>), InputError> {
    let mut target = Draft::default();
    if let Ok(Value::Object(tables)) = serde_json::to_value(job) {
        target.settings.insert_leaves("", tables, &|_| Source::named("the job"));
    }
    let runs = load(path, |mut draft| {
        target
            .warnings
            .extend(draft.warnings.drain(..).map(|warning| format!("{}: {warning}", path.display())));
        draft.into_run_beside(&mut target)?
    })?;
    Ok((runs, target.warnings))
}

/// The runs in `text`: JSON lines, or one run or a list of them. Errors call it `name`.
pub fn parse_runs(name: &str, text: &str) -> Result<Vec<Run>, InputError> {
    parse(name, text, Path::new(""), &mut Draft::into_run)
}

type Finish<'a> = dyn FnMut(Draft) -> Result<Run, InputError> + 'a;

fn load(
    path: &Path,
    mut finish: impl FnMut(Draft) -> Result<Run, InputError>,
) -> Result<Vec<Run>, InputError> {
    let name = path.display().to_string();
    match detect::open(path, MAX_FILE_BYTES)? {
        Content::Text(text) => parse(&name, &text, path.parent().unwrap_or(path), &mut finish),
        Content::Log(draft) if draft.measured.is_none() => {
            let fix = "give a log with at least one iteration, memory or out-of-memory line";
            Err(InputError::of_file(name, "holds no step time and no memory figure", fix))
        }
        Content::Log(draft) => Ok(vec![finish(Draft { file: Some(name), ..*draft })?]),
    }
}

fn parse(name: &str, text: &str, folder: &Path, finish: &mut Finish<'_>) -> Result<Vec<Run>, InputError> {
    let mut runs = Vec::new();
    for (place, value) in records(name, text)? {
        runs.push(run(&place, value, folder, finish).map_err(|error| error.in_file(&place))?);
    }
    if runs.is_empty() {
        return Err(InputError::of_file(
            name,
            "holds no runs",
            "give at least one, with `job` and `measured`",
        ));
    }
    Ok(runs)
}

pub(super) fn is_json_lines(text: &str) -> bool {
    let is_record = |line: &str| line.starts_with('{') && line.ends_with('}');
    let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    lines.next().is_some_and(is_record) && lines.next().is_some_and(|line| line.starts_with('{'))
}

fn records(name: &str, text: &str) -> Result<Vec<(String, Value)>, InputError> {
    let parse =
        |place: String, text: &str| Ok((Document::parse(&place, text)?.without_repeats()?.value, place));
    if is_json_lines(text) {
        let lines = text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
        let records = lines.map(|(line, number)| parse(format!("{name}, line {number}"), line));
        return records.map(|record| record.map(|(value, place)| (place, value))).collect();
    }
    Ok(match parse(name.to_owned(), text)? {
        (Value::Array(runs), _) => (1..).map(|number| format!("{name}, run {number}")).zip(runs).collect(),
        (run, place) => vec![(place, run)],
    })
}

fn run(place: &str, value: Value, folder: &Path, finish: &mut Finish<'_>) -> Result<Run, InputError> {
    let not_a_run = || {
        let fix = "give a training log, or a `job` and what was `measured`";
        InputError::of_file(place, "is not a measured run: `measured` is missing", fix)
    };
    let Value::Object(table) = value else { return Err(not_a_run()) };
    if table.get("measured").is_none_or(Value::is_null) {
        return Err(not_a_run());
    }
    let field = |key: &str| table.get(key).unwrap_or(&Value::Null);
    let (id, family): (Option<String>, Option<String>) =
        (typed("id", field("id"))?, typed("family", field("family"))?);
    let peer = typed("peer", field("peer"))?;
    let draft = native::read(table, &Source::file(place), folder)?;
    let run = finish(Draft { file: Some(place.to_owned()), ..draft })?;
    Ok(Run { id: id.unwrap_or(run.id), family: family.unwrap_or_default(), peer, ..run })
}
