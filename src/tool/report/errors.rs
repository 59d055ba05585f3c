//! An error as text or JSON.

use serde_json::{Value, json};

use crate::Error;

/// `label: message`, and the help on a line below.
pub fn problem(label: &str, error: &Error) -> String {
    error
        .help()
        .into_iter()
        .fold(format!("{label}: {error}\n"), |text, help| format!("{text}help: {help}\n"))
}

/// Formats an error for a submission's feedback, without the help, which is about flags and tools.
pub fn error_line(error: &Error) -> String {
    format!("error: {error}\n")
}

pub fn error_json(error: &Error) -> Value {
    json!({ "error": error })
}
