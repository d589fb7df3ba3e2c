//! Encodings, terminal escapes and the marks of pasting.

use std::io::{self, Cursor, Read};

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flopcast_core::InputError;

const SNIFFED_BYTES: u64 = 256;
const ESCAPE: char = '\x1b';
const NO_BREAK_SPACE: char = '\u{a0}';
const ARCHIVE_MARKS: [&[u8]; 5] = [b"\x1f\x8b", b"PK\x03\x04", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh9"];

/// `source` as UTF-8 without a byte-order mark.
pub fn to_utf8<'a>(name: &str, mut source: impl Read + 'a) -> Result<Box<dyn Read + 'a>, InputError> {
    let mut head = Vec::new();
    source.by_ref().take(SNIFFED_BYTES).read_to_end(&mut head).map_err(|error| cannot_read(name, &error))?;
    if ARCHIVE_MARKS.iter().any(|mark| head.starts_with(mark)) {
        return Err(InputError::of_file(name, "is compressed", "unpack it first, or save it as plain text"));
    }
    let wide = utf16_encoding(&head);
    if wide.is_none() && head.contains(&0) {
        return Err(InputError::of_file(name, "is not a text file", "give text in UTF-8 or UTF-16"));
    }
    let mut decoder = DecodeReaderBytesBuilder::new();
    decoder.encoding(wide).utf8_passthru(true).strip_bom(true);
    Ok(Box::new(decoder.build(Cursor::new(head).chain(source))))
}

/// Without a mark, UTF-16 shows by ASCII characters whose other byte is zero.
fn utf16_encoding(head: &[u8]) -> Option<&'static Encoding> {
    let mostly = |is_ascii: fn(&[u8]) -> bool| {
        head.chunks_exact(2).filter(|pair| is_ascii(pair)).count() * 3 > head.len()
    };
    match head {
        [0xff, 0xfe, 0, 0, ..] => None,
        [0xff, 0xfe, ..] => Some(UTF_16LE),
        [0xfe, 0xff, ..] => Some(UTF_16BE),
        _ if mostly(|pair| pair[0] != 0 && pair[1] == 0) => Some(UTF_16LE),
        _ if mostly(|pair| pair[0] == 0 && pair[1] != 0) => Some(UTF_16BE),
        _ => None,
    }
}

pub fn cannot_read(name: &str, error: &io::Error) -> InputError {
    let (problem, fix) = match error.kind() {
        io::ErrorKind::NotFound => ("no such file".to_owned(), "check the path"),
        io::ErrorKind::IsADirectory => ("is a folder".to_owned(), "name a file in it"),
        _ => (format!("cannot read: {error}"), "check the path and its permissions"),
    };
    InputError::of_file(name, problem, fix)
}

/// Appends `line` to `clean` without its terminal escapes.
pub fn push_without_escapes(clean: &mut String, mut line: &str) {
    while let Some((before, sequence)) = line.split_once(ESCAPE) {
        clean.push_str(before);
        line = after_escape(sequence);
    }
    clean.push_str(line);
}

/// Removes what copying from a web page or a chat adds: no-break spaces, and the fences of a code block.
pub fn undo_pasting(line: &mut String) {
    if line.strip_prefix("```").is_some_and(|language| language.trim_end().chars().all(char::is_alphanumeric))
    {
        line.clear();
    } else if !line.is_ascii() && line.contains(NO_BREAK_SPACE) {
        *line = line.replace(NO_BREAK_SPACE, " ");
    }
}

fn after_escape(sequence: &str) -> &str {
    let rest = if let Some(control) = sequence.strip_prefix('[') {
        control.trim_start_matches(|c| matches!(c, ' '..='?'))
    } else if let Some(title) = sequence.strip_prefix(']') {
        let end = title.trim_start_matches(|c| c != '\x07' && c != ESCAPE);
        return end.strip_prefix('\x07').unwrap_or(end);
    } else {
        sequence.trim_start_matches(|c| matches!(c, ' '..='/'))
    };
    rest.strip_prefix(|c| matches!(c, '0'..='~')).unwrap_or(rest)
}
