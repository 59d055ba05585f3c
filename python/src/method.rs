//! What a call can name: a kernel, and an activation.

use gemmlab::linalg::Activation;
use gemmlab::{Contender, CpuRung, Kernel, Precision};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::errors::to_python;

/// A rung, a tuned kernel or `auto`, by the name that `gemmlab bench` gives it.
#[pyclass(frozen, module = "gemmlab._native")]
pub struct Method {
    /// The type of A and B.
    pub input: Precision,
    pub rung: Option<CpuRung>,
    pub kernel: Option<&'static Kernel>,
}

#[pymethods]
impl Method {
    #[new]
    fn new(name: &str) -> PyResult<Self> {
        let contender: Contender = name.parse().map_err(to_python)?;
        let (rung, kernel) = match contender {
            Contender::Cpu(rung, _) => (Some(rung), None),
            Contender::Kernel(kernel) => (None, Some(kernel)),
            Contender::Auto(_) => (None, None),
            _ => {
                return Err(PyValueError::new_err(format!(
                    "`{name}` is not a kernel of gemmlab's"
                )));
            }
        };
        Ok(Self { input: contender.precision(), rung, kernel })
    }

    #[getter]
    fn input(&self) -> String {
        self.input.to_string()
    }

    #[getter]
    fn needs_cpu(&self) -> bool {
        self.rung.is_some()
    }

    #[getter]
    fn needs_device(&self) -> bool {
        self.kernel.is_some()
    }
}

pub fn activation_named(name: &str) -> PyResult<Activation> {
    Ok(match name {
        "relu" => Activation::Relu,
        "gelu" => Activation::Gelu,
        "sigmoid" => Activation::Sigmoid,
        "tanh" => Activation::Tanh,
        _ => {
            let message = format!("the activation is relu, gelu, sigmoid or tanh, not {name:?}");
            return Err(PyValueError::new_err(message));
        }
    })
}
