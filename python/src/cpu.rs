//! The operations on the CPU. Each writes its last array, which is new, and returns its warnings.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use gemmlab::linalg::Element;
use gemmlab::linalg::strided::{interruptible, layer_on_cpu, matmul_on_cpu, solve_on_cpu};
use numpy::ndarray::{ArrayView, ArrayViewMut, Dimension, Ix2, IxDyn};
use numpy::{PyArray, PyArrayMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::errors::to_python;
use crate::method::{Method, activation_named};

/// Fewer multiply-adds than this take less time than handing the GIL to another thread.
const BRIEF: usize = 1 << 16;
/// Looking for a signal needs the GIL, which may take some milliseconds to get.
const SIGNAL_PERIOD: Duration = Duration::from_millis(100);

type Array<'py> = Bound<'py, PyUntypedArray>;

fn view<'a, T: numpy::Element, D: Dimension + 'a>(
    array: &'a Array<'_>,
) -> PyResult<ArrayView<'a, T, D>> {
    // SAFETY: the caller's reference keeps the memory alive, and Python has checked its alignment.
    // As in NumPy itself, a program that writes to it meanwhile gets a mixture of old and new values.
    Ok(unsafe { array.cast::<PyArray<T, D>>()?.as_array() })
}

fn view_mut<'a, T: numpy::Element, D: Dimension + 'a>(
    array: &'a Array<'_>,
) -> PyResult<ArrayViewMut<'a, T, D>> {
    // SAFETY: the array is new, so nothing else refers to its memory.
    Ok(unsafe { array.cast::<PyArray<T, D>>()?.as_array_mut() })
}

fn is_f64(array: &Array<'_>) -> bool {
    array.cast::<PyArray<f64, IxDyn>>().is_ok()
}

/// Runs `work` without the GIL, until a signal's handler raises an exception. Each element of
/// `result` takes a row of `left`.
fn compute<T: Send>(
    [left, result]: [&Array<'_>; 2],
    work: impl FnOnce() -> gemmlab::Result<T> + Send,
) -> PyResult<T> {
    let depth = left.shape().last().copied().unwrap_or(1);
    if left.len().max(result.len()).saturating_mul(depth) < BRIEF {
        return work().map_err(to_python);
    }
    let ((raise, raised), mut looked) = (mpsc::channel(), Instant::now());
    let should_stop = move || {
        if looked.elapsed() < SIGNAL_PERIOD {
            return false;
        }
        let exception = Python::try_attach(|py| py.check_signals().err()).flatten();
        looked = Instant::now();
        exception.is_some_and(|exception| raise.send(exception).is_ok())
    };
    let outcome = result.py().detach(|| interruptible(should_stop, work));
    outcome.map_err(|error| raised.try_recv().unwrap_or_else(|_| to_python(error)))
}

#[pyfunction]
pub fn matmul(
    a: &Array<'_>,
    b: &Array<'_>,
    c: &Array<'_>,
    method: &Method,
) -> PyResult<Vec<String>> {
    fn typed<T: Element + numpy::Element>(
        [a, b, c]: [&Array<'_>; 3],
        method: &Method,
    ) -> PyResult<Vec<String>> {
        let (factors, product) = ([view::<T, _>(a)?, view(b)?], view_mut(c)?);
        compute([a, c], || matmul_on_cpu(method.input, method.rung, factors, product))
    }
    if is_f64(c) { typed::<f64>([a, b, c], method) } else { typed::<f32>([a, b, c], method) }
}

#[pyfunction]
pub fn solve(a: &Array<'_>, b: &Array<'_>, x: &Array<'_>) -> PyResult<Vec<String>> {
    let (system, solution) = ([view(a)?, view(b)?], view_mut(x)?);
    compute([a, x], || solve_on_cpu(system, solution)).map(|()| Vec::new())
}

#[pyfunction]
pub fn layer(
    w: &Array<'_>,
    x: &Array<'_>,
    bias: &Array<'_>,
    y: &Array<'_>,
    activation: &str,
) -> PyResult<Vec<String>> {
    fn typed<T: Element + numpy::Element>(
        [w, x, bias, y]: [&Array<'_>; 4],
        name: &str,
    ) -> PyResult<()> {
        let (inputs, result) = ([view::<T, Ix2>(w)?, view(x)?, view(bias)?], view_mut(y)?);
        let activation = activation_named(name)?;
        compute([w, y], || layer_on_cpu(inputs, activation, result))
    }
    let typed = if is_f64(y) { typed::<f64> } else { typed::<f32> };
    typed([w, x, bias, y], activation).map(|()| Vec::new())
}
