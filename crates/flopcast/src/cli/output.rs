//! Writing answers to stdout and to files.

use std::io::{self, ErrorKind, Write};
use std::path::Path;

use flopcast_core::InputError;
use serde::Serialize;

use super::Failure;

#[derive(Debug, Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// Prints `answer` as JSON under `--json`, and otherwise the text for people.
    pub fn print(self, answer: &impl Serialize, text: impl FnOnce() -> String) -> Result<(), Failure> {
        if !self.json {
            return print_text(&text());
        }
        let json =
            serde_json::to_string_pretty(answer).map_err(|error| cannot_write("stdout", &error.into()))?;
        print_text(&json)
    }
}

/// Prints `text` with one final newline. A reader that has gone away is no error.
pub fn print_text(text: &str) -> Result<(), Failure> {
    let mut stdout = io::stdout().lock();
    match writeln!(stdout, "{}", text.trim_end_matches('\n')).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(cannot_write("stdout", &error).into()),
        _ => Ok(()),
    }
}

/// Replaces `path` in one step, so that an interruption leaves the old file or the new one.
pub fn write_file(path: &Path, contents: &str) -> Result<(), Failure> {
    replace(path, contents).map_err(|error| cannot_write(path.display(), &error).into())
}

fn replace(path: &Path, contents: &str) -> io::Result<()> {
    // Links, pipes and devices such as /dev/stdout must be written through, not replaced.
    if path.symlink_metadata().is_ok_and(|metadata| !metadata.is_file()) {
        return std::fs::write(path, contents);
    }
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut file = tempfile::Builder::new().make_in(folder, |path| std::fs::File::create_new(path))?;
    file.write_all(contents.as_bytes())?;
    file.persist(path)?;
    Ok(())
}

fn cannot_write(place: impl std::fmt::Display, error: &io::Error) -> InputError {
    InputError::of_file(
        place,
        format!("cannot write: {error}"),
        "choose an existing, writable folder with free space",
    )
}
