//! Why a measurement, or a whole back end, gave no result.

use flopcast_core::{InputError, keyword_enum};
use serde::{Deserialize, Serialize};

keyword_enum! {
    pub enum FaultKind {
        /// No device or no library.
        Missing = "missing",
        Unsupported = "unsupported",
        OutOfMemory = "out_of_memory",
        WrongResult = "wrong_result",
        AbovePeak = "above_peak",
        /// An error of a library, a crash or an exit.
        Failed = "failed",
        TimedOut = "timed_out",
        Interrupted = "interrupted",
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{reason}")]
pub struct Fault {
    pub kind: FaultKind,
    pub reason: String,
}

impl Fault {
    pub fn new(kind: FaultKind, reason: impl Into<String>) -> Self {
        Self { kind, reason: reason.into() }
    }

    pub(crate) fn failed(reason: impl Into<String>) -> Self {
        Self::new(FaultKind::Failed, reason)
    }

    pub(crate) fn unsupported(reason: impl Into<String>) -> Self {
        Self::new(FaultKind::Unsupported, reason)
    }

    /// Whether the process that met this fault can be trusted with another measurement.
    pub(crate) fn spares_worker(&self) -> bool {
        matches!(self.kind, FaultKind::Unsupported | FaultKind::OutOfMemory)
    }
}

/// What ends a whole session.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Input(#[from] InputError),
    #[error(transparent)]
    Device(#[from] Fault),
}
