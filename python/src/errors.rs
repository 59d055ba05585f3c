//! gemmlab's errors as Python's exceptions.

use gemmlab::ErrorKind;
use pyo3::PyErr;
use pyo3::exceptions::{PyMemoryError, PyRuntimeError, PyValueError};

pyo3::create_exception!(gemmlab, Error, PyRuntimeError, "The GPU, its driver or a kernel failed.");
pyo3::create_exception!(gemmlab, NoGpu, Error, "There is no GPU that runs gemmlab's kernels.");
pyo3::import_exception!(numpy.linalg, LinAlgError);

pub fn to_python(error: gemmlab::Error) -> PyErr {
    let message = error.help().map_or(error.to_string(), |help| format!("{error}\nhelp: {help}"));
    // Some advice names the command's flag.
    let message = message.replace("--device sim", "device=\"sim\"");
    match error.kind() {
        ErrorKind::OutOfMemory => PyMemoryError::new_err(message),
        ErrorKind::NoGpu => NoGpu::new_err(message),
        ErrorKind::Usage => PyValueError::new_err(message),
        // NumPy's own words come first, for a program that looks for them.
        ErrorKind::Singular => {
            LinAlgError::new_err(message.replace("the matrix is singular", "Singular matrix"))
        }
        _ => Error::new_err(message),
    }
}
