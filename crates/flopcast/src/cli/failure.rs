//! The ways in which a command fails, one for each exit code.

use flopcast_core::InputError;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// The command worked and its gate did not pass: a regression, or no layout that fits.
    #[error("{0}")]
    Gate(String),
    #[error("error: {0}")]
    Input(#[from] InputError),
    /// A device or library is missing or failed.
    #[error("error: {0}")]
    Device(String),
}

impl Failure {
    pub fn exit_code(&self) -> u8 {
        match self {
            Self::Gate(_) => 1,
            Self::Input(_) => 2,
            Self::Device(_) => 3,
        }
    }
}
