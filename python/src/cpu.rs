//! The operations on the CPU. Each writes its last array, which is new.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use gemmlab::linalg::Element;
use gemmlab::linalg::strided::{
    Exceptions, interruptible, layer_on_cpu, matmul_on_cpu, solve_on_cpu,
};
use numpy::ndarray::{ArrayView, ArrayViewD, ArrayViewMut, Axis, Dimension, Ix2, IxDyn};
use numpy::{PyArray, PyArrayMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::errors::{Doubts, doubts, to_python};
use crate::method::{Method, activation_named};
use crate::subclass::adopt_new;

/// Fewer multiply-adds than this take less time than handing the GIL to another thread.
const BRIEF: usize = 1 << 16;
/// Looking for a signal needs the GIL, which may take some milliseconds to get.
const SIGNAL_PERIOD: Duration = Duration::from_millis(100);

type Array<'py> = Bound<'py, PyUntypedArray>;
/// The warnings, and what else an operation has found.
type Reports<T> = (Vec<String>, T);
type ExceptionNames = Vec<&'static str>;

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

/// Repeats the matrices of `stack` along the leading axes of `like`.
fn broadcast<'a, T>(stack: &'a ArrayViewD<'_, T>, like: &[usize]) -> PyResult<ArrayViewD<'a, T>> {
    let (mut shape, axes) = (IxDyn(like), like.len());
    shape.slice_mut()[axes - 2..].copy_from_slice(&stack.shape()[stack.ndim() - 2..]);
    stack.broadcast(shape).ok_or_else(|| PyValueError::new_err("the stacks do not broadcast"))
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
) -> PyResult<Reports<ExceptionNames>> {
    fn typed<T: Element + numpy::Element>(
        [a, b, c]: [&Array<'_>; 3],
        method: &Method,
    ) -> PyResult<Reports<ExceptionNames>> {
        let (left, right, product) = (view::<T, _>(a)?, view(b)?, view_mut(c)?);
        let factors = [broadcast(&left, c.shape())?, broadcast(&right, c.shape())?];
        compute([a, c], || {
            Exceptions::take();
            let warnings = matmul_on_cpu(method.input, method.rung, factors, product)?;
            Ok((warnings, Exceptions::take().names()))
        })
    }
    if is_f64(c) { typed::<f64>([a, b, c], method) } else { typed::<f32>([a, b, c], method) }
}

/// a @ b, without the microseconds that NumPy's rules take in Python. It is `None` unless both are
/// f32 or both f64, their stacks are alike, and the product is brief and raises no exception.
#[pyfunction]
pub fn brief_product<'py>(a: &Array<'py>, b: &Array<'py>) -> Option<Bound<'py, PyAny>> {
    fn typed<'py, T: Element + numpy::Element>(
        [a, b]: [&Array<'py>; 2],
    ) -> Option<Bound<'py, PyAny>> {
        let (mut left, mut right) = (view::<T, IxDyn>(a).ok()?, view::<T, IxDyn>(b).ok()?);
        let (stack, (&k, rows)) = (a.ndim().saturating_sub(2), a.shape().split_last()?);
        let (b_stack, matrix) = b.shape().split_at(b.ndim().saturating_sub(2));
        let (&b_rows, cols) = matrix.split_first()?;
        if k != b_rows || !(b_stack.is_empty() || *b_stack == rows[..stack]) {
            return None;
        }
        let product = PyArray::<T, IxDyn>::zeros(a.py(), [rows, cols].concat(), false);
        let mut c = view_mut::<T, IxDyn>(product.as_untyped()).ok()?;
        if rows.is_empty() {
            left.insert_axis_inplace(Axis(0));
            c.insert_axis_inplace(Axis(0));
        }
        if cols.is_empty() {
            right.insert_axis_inplace(Axis(1));
            c.insert_axis_inplace(Axis(c.ndim()));
        }
        Exceptions::take();
        matmul_on_cpu(T::PRECISION, None, [left.view(), broadcast(&right, c.shape()).ok()?], c)
            .ok()?;
        Exceptions::take().names().is_empty().then(|| adopt_new(product.as_any()))
    }
    let is_readable = |array: &Array<'_>| array.is_aligned() && array.ndim() < 32;
    let work =
        a.len().saturating_mul(b.shape().last().copied().filter(|_| b.ndim() > 1).unwrap_or(1));
    if !(is_readable(a) && is_readable(b) && (1..BRIEF).contains(&work)) {
        return None;
    }
    if is_f64(a) { typed::<f64>([a, b]) } else { typed::<f32>([a, b]) }
}

#[pyfunction]
pub fn solve(a: &Array<'_>, b: &Array<'_>, x: &Array<'_>, limit: f64) -> PyResult<Reports<Doubts>> {
    let (matrices, sides, solution) = (view(a)?, view(b)?, view_mut(x)?);
    let system = [broadcast(&matrices, x.shape())?, broadcast(&sides, x.shape())?];
    compute([a, x], || solve_on_cpu(system, solution, limit))
        .map(|found| (Vec::new(), doubts(found)))
}

#[pyfunction]
pub fn layer(
    w: &Array<'_>,
    x: &Array<'_>,
    bias: &Array<'_>,
    y: &Array<'_>,
    activation: &str,
) -> PyResult<Reports<()>> {
    fn typed<T: Element + numpy::Element>(
        [w, x, bias, y]: [&Array<'_>; 4],
        name: &str,
    ) -> PyResult<()> {
        let (inputs, result) = ([view::<T, Ix2>(w)?, view(x)?, view(bias)?], view_mut(y)?);
        let activation = activation_named(name)?;
        compute([w, y], || layer_on_cpu(inputs, activation, result))
    }
    let typed = if is_f64(y) { typed::<f64> } else { typed::<f32> };
    typed([w, x, bias, y], activation).map(|()| (Vec::new(), ()))
}
