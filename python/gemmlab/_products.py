"""NumPy's rules for the operations that run on gemmlab's kernels."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from typing import Any, Literal

import numpy

from . import _array, _delegation, _devices, _exchange, _other_types
from ._devices import Choice
from ._dispatch import Operand, run
from ._native import Method
from ._storage import users_frame

DType = numpy.dtype[Any]
Activation = Literal["relu", "gelu", "sigmoid", "tanh"]

F16, F32, F64 = map(numpy.dtype, "efd")
_method_named = functools.cache(Method)
_AUTO = {F32: Method("auto_f32"), F64: Method("auto_f64")}


class FallbackWarning(RuntimeWarning):
    """NumPy has computed a product, because gemmlab's kernels cannot."""

    __module__ = "gemmlab"


def _no_matrices(dtype: DType) -> Any:
    """NumPy works out a result's type from this without starting its BLAS, which may abort."""
    return numpy.empty((0, 1, 1), dtype)


@functools.cache
def _product_type(a: DType, b: DType, asked: Any, casting: Any) -> DType:
    options: Any = {"dtype": asked, "casting": casting}
    dtype: DType = numpy.matmul(_no_matrices(a), _no_matrices(b), **options).dtype
    return dtype


@functools.cache
def _solution_type(a: DType, b: DType) -> DType:
    dtype: DType = numpy.linalg.solve(_no_matrices(a), _no_matrices(b)).dtype
    return dtype


def _stack_shape(a: tuple[int, ...], b: tuple[int, ...]) -> tuple[int, ...] | None:
    """What the axes before the last two broadcast to, if they do."""
    if a[:-2] == b[:-2]:
        return a[:-2]
    try:
        return numpy.broadcast_shapes(a[:-2], b[:-2])
    except ValueError:
        return None


def _refuse(function: Callable[..., Any], a: _array.ndarray, b: _array.ndarray) -> Exception:
    """Has NumPy raise its own error for these shapes. It reads no element first."""
    function(a._host, b._host)
    return ValueError(f"the shapes {a._host.shape} and {b._host.shape} do not match")


def _by_numpy(why: str, *args: Any, **kwargs: Any) -> Any:
    message = f"gemmlab's kernels do not take {why}, so NumPy computes this product"
    warnings.warn(message, FallbackWarning, stacklevel=users_frame()[0])
    return _delegation.call(numpy.matmul, args, kwargs)


def matmul(
    x1: Any,
    x2: Any,
    /,
    out: Any = None,
    *,
    kernel: str | int | None = None,
    device: Choice = "auto",
    dtype: Any = None,
    casting: Any = "same_kind",
    **others: Any,
) -> Any:
    """As `numpy.matmul`, on the GPU if there is one and on the CPU if not.

    `kernel` is a rung or a tuned kernel, by its name or number, such as "shared_tile", or a type for
    the tensor cores, such as "auto_bf16". `device` is "auto", "gpu", "cpu", or "sim" for the simulator.
    """
    a, b = _exchange.as_operand(x1), _exchange.as_operand(x2)
    left, right = a._host.shape, b._host.shape
    if others:
        why = f"`{next(iter(others))}`"
        return _by_numpy(why, a, b, out=out, dtype=dtype, casting=casting, **others)
    result_type = _product_type(a._host.dtype, b._host.dtype, dtype, casting)
    stack = _stack_shape(left, right)
    if not left or not right or left[-1] != right[-2:][0] or stack is None:
        raise _refuse(numpy.matmul, a, b)
    if result_type.char not in "?bBhHiIlLqQefdFD":
        return _by_numpy(f"the type {result_type}", a, b, out=out, dtype=dtype, casting=casting)
    if dtype is not None:
        a, b = (each if each.dtype == result_type else each.astype(result_type) for each in (a, b))
    shape = stack + left[-2:-1] + (right[-1:] if len(right) > 1 else ())

    if kernel is None and result_type.kind != "f":
        product = _other_types.multiply(a, b, result_type, lambda a, b: matmul(a, b, device=device))
    else:
        method = None if kernel is None else _method_for(kernel, result_type)
        product = _multiply(a, b, stack, shape, result_type, method, device)

    if out is None:
        return product if shape else product[()]
    (out,) = out if type(out) is tuple else (out,)
    # As in NumPy, only the axes of the stack broadcast.
    core = len(shape) - len(stack)
    if numpy.shape(out)[max(0, numpy.ndim(out) - core) :] != shape[len(stack) :]:
        raise ValueError(f"the product has the shape {shape}, and `out` has {numpy.shape(out)}")
    _delegation.call(numpy.copyto, (out, product), {"casting": casting})
    return out


def _method_for(kernel: str | int, result_type: DType) -> Method:
    method = _method_named(str(kernel))
    if method.needs_cpu and result_type == F64 and method.input != "f64":
        return _method_named(f"{kernel}_f64")
    needed = [F64] if method.input == "f64" else [F32, F16]
    if result_type not in needed:
        raise TypeError(
            f"the kernel {kernel!r} multiplies {needed[0]}, and this product is in {result_type}\n"
            f'help: convert both arrays with .astype("{needed[0]}")'
        )
    return method


def _multiply(
    a: _array.ndarray,
    b: _array.ndarray,
    stack: tuple[int, ...],
    shape: tuple[int, ...],
    result_type: DType,
    method: Method | None,
    choice: Choice,
) -> _array.ndarray:
    device = _devices.choose(choice, method)
    if not (a._host.size and b._host.size):
        return _array.ndarray._adopt(numpy.zeros(shape, result_type))
    working = F64 if result_type == F64 else F32
    left, right = Operand(a, working, device), Operand(b, working, device)
    if a._host.ndim == 1:
        left.view = left.view.T
    elif stack and b._host.ndim == 2 and left.view.flags.c_contiguous:
        # The whole stack is one tall matrix.
        left.view, stack = left.view.reshape(-1, left.view.shape[-1]), ()
    matrix = left.view.shape[-2], right.view.shape[-1]
    options = method or _AUTO[working]
    return run("matmul", device, [left, right], stack, matrix, shape, result_type, options)


def dot(a: Any, b: Any, out: Any = None, **options: Any) -> Any:
    """As `numpy.dot`. It takes the `kernel` and `device` of `matmul`."""
    a, b = _exchange.as_operand(a), _exchange.as_operand(b)
    if a.ndim == 0 or b.ndim == 0:
        return _delegation.call(numpy.dot, (a, b), {"out": out})
    if a.shape[-1] != b.shape[-min(2, b.ndim)]:
        raise _refuse(numpy.dot, a, b)
    if b.ndim <= 2:
        product = matmul(a, b, **options)
    else:
        # Each row of `a` meets each matrix of `b`.
        product = matmul(a[(..., *[None] * (b.ndim - 1), slice(None))], b, **options)[..., 0, :]
    if out is None:
        return product
    if (out.shape, out.dtype, out.flags.c_contiguous) != (product.shape, product.dtype, True):
        raise ValueError(
            "output array is not acceptable: it must be C-contiguous, and like the result"
        )
    _delegation.call(numpy.copyto, (out, product), {})
    return out


def solve(a: Any, b: Any, *, device: Choice = "auto") -> Any:
    """As `numpy.linalg.solve`, on the GPU if there is one and on the CPU if not."""
    a, b = _exchange.as_operand(a), _exchange.as_operand(b)
    left, right = a._host.shape, b._host.shape
    stack = _stack_shape(left, right)
    fits = len(left) > 1 and right and left[-1] == left[-2] == right[-2:][0]
    if not fits or stack is None:
        raise _refuse(numpy.linalg.solve, a, b)
    result_type, shape = _solution_type(a._host.dtype, b._host.dtype), stack + right[-2:]
    chosen = _devices.choose(device)
    if 0 in shape:
        return _array.ndarray._adopt(numpy.empty(shape, result_type))
    if result_type.kind == "c":
        return _other_types.solve_complex(
            a, b, result_type, functools.partial(solve, device=device)
        )

    # NumPy too solves in f64, whatever it returns.
    matrices, sides = Operand(a, F64, chosen), Operand(b, F64, chosen)
    matrix = sides.view.shape[-2:]
    return run("solve", chosen, [matrices, sides], stack, matrix, shape, result_type)


def layer(
    w: Any, x: Any, b: Any, activation: Activation = "relu", *, device: Choice = "auto"
) -> Any:
    """activation(w @ x + b), in one kernel.

    `x` is a vector, or a matrix with a column for each input. `b` has a value for each row of `w`.
    The activation is "relu", "gelu", "sigmoid" or "tanh". Integers give float64.
    """
    w, x, b = map(_exchange.as_operand, (w, x, b))
    fits = w.ndim == 2 and x.ndim in (1, 2) and w.shape[1] == len(x)
    if not fits or b.shape not in (w.shape[:1], (len(w), 1)):
        raise ValueError(
            f"a layer takes w of (m, k), x of (k,) or (k, n), and b of (m,) or (m, 1), "
            f"not {w.shape}, {x.shape} and {b.shape}"
        )
    result_type = numpy.result_type(w.dtype, x.dtype, b.dtype, 1.0)
    if result_type not in (F16, F32, F64):
        raise TypeError(f"a layer takes real numbers of up to 64 bits, not {result_type}")
    shape, chosen = w.shape[:1] + x.shape[1:], _devices.choose(device)
    if 0 in shape:
        return _array.ndarray._adopt(numpy.empty(shape, result_type))
    if len(x) == 0:
        zeros = numpy.zeros((len(w), 1), result_type), numpy.zeros((1, *shape[1:]), result_type)
        return layer(*zeros, b, activation, device=device)

    operands = [Operand(each, F64 if result_type == F64 else F32, chosen) for each in (w, x, b)]
    matrix = len(w), operands[1].view.shape[1]
    return run("layer", chosen, operands, (), matrix, shape, result_type, activation)


REPLACEMENTS: dict[Any, Callable[..., Any]] = {
    numpy.dot: dot,
    numpy.linalg.matmul: matmul,
    numpy.linalg.solve: solve,
}
