"""NumPy's rules for `solve`, and SciPy's warning."""

from __future__ import annotations

import functools
import sys
from typing import Any

import numpy

from . import _devices, _other_types
from ._arrays import adopt, host_of
from ._delegation import call
from ._devices import Choice
from ._dispatch import F64, TOO_MANY_AXES, DType, Shape, run, stack_shape, type_of_result, warn
from ._exchange import as_operand, is_foreign
from ._native import Device


class LinAlgWarning(RuntimeWarning):
    """A matrix is so ill-conditioned that its solution may be meaningless."""

    __module__ = "gemmlab.linalg"


@functools.cache
def _warning_type(scipys: type[Warning] | None) -> type[Warning]:
    """A program that filters SciPy's warning filters ours too."""
    return type("LinAlgWarning", (LinAlgWarning, scipys), {}) if scipys else LinAlgWarning


@functools.cache
def _solution_type(a: DType, b: DType) -> tuple[DType, float]:
    """Also the condition number from which SciPy warns in that type."""
    dtype = type_of_result(numpy.linalg.solve, a, b)
    return dtype, 1 / float(numpy.finfo(dtype).eps)


def solve(a: Any, b: Any, *, device: Choice = "auto") -> Any:
    """As `numpy.linalg.solve`, on the GPU if there is one and on the CPU if not.

    As in SciPy, an ill-conditioned matrix gives a `LinAlgWarning`.
    """
    if is_foreign(a) or is_foreign(b):
        if any(map(_overrides_functions, (a, b))):
            return call(numpy.linalg.solve, (a, b), {}, 2)
        x = solve(as_operand(a), as_operand(b), device=device)
        is_wrapped = is_foreign(b) and hasattr(b, "__array_wrap__")
        return b.__array_wrap__(x.get()) if is_wrapped else x

    a, b = as_operand(a), as_operand(b)
    left, right = a.shape, b.shape
    stack, chosen = stack_shape(left, right), _devices.choose(device)
    fits = len(left) > 1 and right and left[-1] == left[-2] == right[-2:][0]
    if not fits or stack is None or 0 in left + right or len(stack) + 2 >= TOO_MANY_AXES:
        # This is also how a bad call gets NumPy's own error.
        return call(numpy.linalg.solve, (a, b), {}, 2)
    return _solve(a, b if len(right) > 1 else b[:, None], stack, stack + right[-2:], chosen)


def _overrides_functions(array: Any) -> bool:
    numpys = numpy.ndarray.__array_function__
    return is_foreign(array) and getattr(type(array), "__array_function__", numpys) is not numpys


def _solve(a: Any, b: Any, stack: Shape, shape: Shape, device: Device | None) -> Any:
    """`b` is a matrix or a stack. NumPy too solves in f64, whatever it returns."""
    (result_type, limit), computed = _solution_type(a.dtype, b.dtype), stack + b.shape[-2:]
    if result_type.kind == "c":
        system = _other_types.real_system(host_of(a), host_of(b))
        doubled = stack + system[1].shape[-2:]
        parts, doubts = run("solve", device, system, F64, doubled, doubled, F64, limit)
        x = adopt(_other_types.complex_solution(host_of(parts), shape, result_type), (), True)
    else:
        x, doubts = run("solve", device, (a, b), F64, computed, shape, result_type, limit)
    if doubts:
        _settle(doubts, a, b, x.reshape(computed), limit, device)
    return x


def _settle(
    doubts: list[tuple[int, float]], a: Any, b: Any, x: Any, limit: float, device: Device | None
) -> None:
    """Raises, warns or completes `x`, for the systems that are nearly singular or were not solved."""
    indices, conditions = map(numpy.array, zip(*doubts))
    stack, unsolved = x.shape[:-2], numpy.isnan(conditions)
    places = numpy.unravel_index(indices, stack) if stack else None
    a, b = (numpy.broadcast_to(host_of(each), stack + each.shape[-2:])[places] for each in (a, b))
    if device and unsolved.any():
        x[places] = _solve(a, b, (len(a),), b.shape, None)
        return

    # Rounding decides whether a pivot is exactly zero, so only LAPACK knows whether NumPy raises.
    numpys = numpy.linalg.solve(a, b)
    if unsolved.any():
        x[places] = numpy.where(unsolved[:, None, None], numpys, host_of(x)[places])
        finite = unsolved & numpy.isfinite(a).all((1, 2))
        conditions[finite] = numpy.linalg.cond(a[finite], 1) if finite.any() else 0
    if (conditions > limit).any():
        scipys = getattr(sys.modules.get("scipy.linalg"), "LinAlgWarning", None)
        warn(
            f"ill-conditioned matrix (rcond = {1 / numpy.nanmax(conditions):.3g}): "
            "the solution may not be accurate",
            _warning_type(scipys),
        )
