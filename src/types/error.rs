//! The crate's one error type: what happened, what caused it, and what to do next.

use serde::{Deserialize, Serialize};

/// A result whose error is gemmlab's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of thing went wrong.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// There is no usable GPU.
    NoGpu,
    /// This kernel or library cannot run here, though others may.
    Unavailable,
    /// The matrices do not fit.
    OutOfMemory,
    /// The kernel ran, and its answer is wrong.
    WrongResult,
    /// The kernel crashed, or the simulator found a fault in it.
    Fault,
    /// The kernel did not finish.
    Timeout,
    /// The matrix of a linear system has no inverse.
    Singular,
    /// A linear system holds a NaN or an infinity.
    NotFinite,
    /// The arguments or an input file caused the error.
    Usage,
    /// The driver, a tool or the operating system failed.
    System,
    /// The caller asked the operation to stop.
    Interrupted,
}

/// Something that went wrong, in words meant for the user.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    help: Option<String>,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), help: None }
    }

    pub(crate) fn usage(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    pub(crate) fn unavailable(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unavailable, message)
    }

    pub(crate) fn system(error: impl ToString) -> Self {
        Self::new(ErrorKind::System, error.to_string())
    }

    pub(crate) fn out_of_memory(what: impl std::fmt::Display) -> Self {
        Self::new(ErrorKind::OutOfMemory, format!("{what} does not fit in memory"))
    }

    pub(crate) fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Puts the circumstances before the message.
    pub(crate) fn during(self, circumstances: impl std::fmt::Display) -> Self {
        Self { message: format!("{circumstances}: {}", self.message), ..self }
    }

    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// What to do about it, if there is anything to suggest.
    pub fn help(&self) -> Option<&str> {
        self.help.as_deref()
    }
}

impl ErrorKind {
    pub(crate) fn is_caused_by_kernel(self) -> bool {
        matches!(self, Self::WrongResult | Self::Fault | Self::Timeout)
    }
}

impl std::fmt::Display for ErrorKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}
