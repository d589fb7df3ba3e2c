//! Telling kinds of file apart by their content.

use std::path::Path;

use flopcast_core::InputError;

use super::{Draft, ReadOptions, native};
use crate::document::{Document, MAX_BYTES, Source};
use crate::text::Lines;

pub(super) enum Content {
    Text(String),
    Log(Box<Draft>),
}

pub(super) fn open(path: &Path, limit: usize) -> Result<Content, InputError> {
    Ok(Content::Text(Lines::open(path)?.into_text(limit)?))
}

pub(super) fn read(path: &Path, _options: &ReadOptions) -> Result<Draft, InputError> {
    let name = path.display().to_string();
    match open(path, MAX_BYTES)? {
        Content::Log(draft) => Ok(*draft),
        Content::Text(text) => {
            let table = Document::parse(&name, &text)?.without_repeats()?.into_table()?;
            if super::huggingface::recognizes(&table) {
                return super::huggingface::read(table, path);
            }
            native::read(table, &Source::file(name), path.parent().unwrap_or(path))
        }
    }
}
