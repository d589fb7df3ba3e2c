//! Hugging Face `config.json`.

use std::path::Path;

use flopcast_core::InputError;

use super::Draft;

pub(super) fn read_path(path: &Path) -> Result<Draft, InputError> {
    Err(InputError::of_file(path.display(), "is not a model preset", "use a preset or a [model] table"))
}
