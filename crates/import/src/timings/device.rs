//! Telling the GPU from what a tool prints about it.

use flopcast_core::InputError;

use super::whole_file;

/// Words in a device's name or architecture, and the kinds of GPU that they can mean. The first match counts.
#[rustfmt::skip]
const KINDS: &[(&[&str], &[&str])] = &[
    (&["mi250x/mi250"], &["mi250x", "mi250"]), (&["mi250x / mi250"], &["mi250x", "mi250"]),
    (&["mi250x"], &["mi250x"]), (&["mi250"], &["mi250"]), (&["mi300a"], &["mi300a"]), (&["mi300x"], &["mi300x"]),
    (&["mi325x"], &["mi325x"]), (&["mi350x"], &["mi350x"]), (&["mi355x"], &["mi355x"]),
    (&["a100", "40gb"], &["a100-40gb"]), (&["a100", "80gb"], &["a100-80gb"]),
    (&["h100", "80gb hbm3"], &["h100-sxm"]), (&["h100"], &["h100-sxm", "h100-96gb"]),
    (&["gb200"], &["gb200"]), (&["b200"], &["b200"]), (&["nvidia h200"], &["h200"]),
    (&["gfx90a"], &["mi250x", "mi250"]), (&["gfx942"], &["mi300x", "mi325x", "mi300a"]),
    (&["gfx950"], &["mi355x", "mi350x"]),
];

/// The name that a tool prints, unless it is what drivers call every GPU whose name they lack.
pub fn name(printed: &str) -> Option<String> {
    Some(printed.trim().to_owned()).filter(|name| !["", "AMD Radeon Graphics"].contains(&name.as_str()))
}

/// The kinds of GPU that `description` can mean; none if it is unknown.
pub fn kinds(description: &str) -> &'static [&'static str] {
    let description = description.to_ascii_lowercase();
    let found = KINDS.iter().find(|(words, _)| words.iter().all(|word| description.contains(word)));
    found.map_or(&[], |(_, kinds)| kinds)
}

/// Refuses `kind` if the file names another GPU. A kind of the user's own making is taken on trust.
pub fn check(description: &str, kind: &str) -> Result<(), InputError> {
    let possible = kinds(description);
    let is_known = KINDS.iter().any(|(_, kinds)| kinds.contains(&kind));
    match possible.first() {
        Some(likely) if is_known && !possible.contains(&kind) => Err(whole_file(
            format!("was measured on {}, but --system is {kind}", description.trim()),
            format!("use `--system {likely}`, or leave the file out"),
        )),
        _ => Ok(()),
    }
}
