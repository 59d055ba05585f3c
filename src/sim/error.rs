//! Why the simulator cannot run something. What a kernel does wrong is a `Finding` instead.

/// An input that the simulator rejects. It says nothing about whether the kernel is correct.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("line {line} of the PTX: {message}")]
    Malformed { line: u32, message: String },
    #[error("the simulator does not support {what} (line {line} of the PTX{})",
        source_line.as_ref().map_or(String::new(), |at| format!(", from {at}")))]
    Unsupported { what: String, line: u32, source_line: Option<String> },
    #[error("the simulator does not support {0}")]
    UnsupportedFeature(&'static str),
    #[error("the input is too large for the simulator: it has {what}, and the limit is {limit}")]
    Limit { what: String, limit: u64 },
    #[error("{0}")]
    Call(String),
}

impl Error {
    pub(super) fn malformed(line: u32, message: impl Into<String>) -> Self {
        Self::Malformed { line, message: message.into() }
    }

    /// Refuses `amount` of something, such as "instructions", if it is above `limit`.
    pub(super) fn check_limit(amount: u64, of: &str, limit: u64) -> Result<(), Self> {
        if amount > limit {
            return Err(Self::Limit { what: format!("{amount} {of}"), limit });
        }
        Ok(())
    }
}

impl From<Error> for crate::types::Error {
    fn from(error: Error) -> Self {
        use crate::types::ErrorKind::{Unavailable, Usage};
        let unsupported = matches!(error, Error::Unsupported { .. } | Error::UnsupportedFeature(_));
        Self::new(if unsupported { Unavailable } else { Usage }, error.to_string())
    }
}
