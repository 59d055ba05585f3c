//! gemmlab's errors as Python's exceptions, and its doubts as Python's values.

use gemmlab::ErrorKind;
use gemmlab::linalg::strided::Doubt;
use pyo3::PyErr;
use pyo3::exceptions::{PyMemoryError, PyRuntimeError, PyValueError};

pyo3::create_exception!(gemmlab, Error, PyRuntimeError, "The GPU, its driver or a kernel failed.");
pyo3::create_exception!(gemmlab, NoGpu, Error, "There is no GPU that runs gemmlab's kernels.");

/// The index of each system, and its condition number, which is NaN if it was not solved.
pub type Doubts = Vec<(usize, f64)>;

pub fn doubts(doubts: Vec<Doubt>) -> Doubts {
    doubts.into_iter().map(|doubt| (doubt.index, doubt.condition.unwrap_or(f64::NAN))).collect()
}

pub fn to_python(error: gemmlab::Error) -> PyErr {
    let message = error.help().map_or(error.to_string(), |help| format!("{error}\nhelp: {help}"));
    // Some advice names the command's flag.
    let message = message.replace("--device sim", "device=\"sim\"");
    match error.kind() {
        ErrorKind::OutOfMemory => PyMemoryError::new_err(message),
        ErrorKind::NoGpu => NoGpu::new_err(message),
        ErrorKind::Usage => PyValueError::new_err(message),
        _ => Error::new_err(message),
    }
}
