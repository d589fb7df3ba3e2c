//! Flat JSON records as a table, since several tools write the same rows in either form.

use serde_json::{Map, Value};

use crate::document::starts_with_json;

type Record = Map<String, Value>;

/// The CSV of a list of records, or of one record to a line. The first record's keys are the header.
pub fn to_csv(text: &str) -> Option<String> {
    let records: Vec<Record> = match text.trim_start().chars().next().filter(|_| starts_with_json(text))? {
        '[' => serde_json::from_str(text).ok()?,
        _ => serde_json::Deserializer::from_str(text).into_iter().collect::<Result<_, _>>().ok()?,
    };
    let header: Vec<&String> = records.first()?.keys().collect();
    let cell = |value: Option<&Value>| match value {
        None | Some(Value::Null) => String::new(),
        Some(Value::String(text)) => text.clone(),
        Some(value) => value.to_string(),
    };
    let mut table = csv::Writer::from_writer(Vec::new());
    table.write_record(&header).ok()?;
    for record in &records {
        table.write_record(header.iter().map(|&key| cell(record.get(key)))).ok()?;
    }
    String::from_utf8(table.into_inner().ok()?).ok()
}
