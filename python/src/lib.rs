//! `gemmlab._native`: gemmlab's `linalg`, for the Python package. NumPy's rules are applied in
//! Python, so nearly every array here is ready to be computed on. `_native.pyi` has the interface.

mod cpu;
mod device;
mod errors;
mod method;
mod subclass;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::cpu::{brief_product, layer, matmul, solve};
    #[pymodule_export]
    use super::device::{Device, Memory};
    #[pymodule_export]
    use super::errors::{Error, NoGpu};
    #[pymodule_export]
    use super::method::Method;
    #[pymodule_export]
    use super::subclass::{adopt_new, subclass};
    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
