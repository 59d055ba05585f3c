"""Integers and complex numbers, by way of operations on real ones. Their results are on the host."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy

from . import _array
from ._storage import Host

Operation = Callable[[Any, Any], Any]
# The significant bits of f64.
_EXACT_BITS = 53


def multiply(
    a: _array.ndarray, b: _array.ndarray, dtype: numpy.dtype[Any], real_product: Operation
) -> _array.ndarray:
    def product(left: Host, right: Host) -> Host:
        return numpy.asarray(real_product(left, right))

    in_parts = _multiply_complex if dtype.kind == "c" else _multiply_integers
    left, right = (each._read().astype(dtype, copy=False) for each in (a, b))
    return a._adopt(numpy.asarray(in_parts(left, right, product)).astype(dtype, copy=False))


def _multiply_complex(a: Host, b: Host, product: Operation) -> Host:
    result = numpy.array(product(a.real, b.real) - product(a.imag, b.imag), a.dtype)
    result.imag = product(a.real, b.imag) + product(a.imag, b.real)
    return result


def _multiply_integers(a: Host, b: Host, product: Operation) -> Any:
    """Exact modulo 2^64, so that it wraps round as NumPy's does."""
    k = a.shape[-1]
    left, right = (max(-int(each.min(initial=0)), int(each.max(initial=0))) for each in (a, b))
    if k * left * right <= 2**_EXACT_BITS:
        return product(a.astype(float), b.astype(float)).astype(numpy.int64)

    # Digits so narrow that a sum of k of their products is exact.
    bits = (_EXACT_BITS - k.bit_length()) // 2
    shifts = range(0, 8 * a.itemsize, bits)

    def digit(of: Host, shift: int) -> Host:
        part: Host = (of.astype(numpy.uint64) >> shift & (1 << bits) - 1).astype(float)
        return part

    total: Any = numpy.uint64(0)
    for i, j in ((i, j) for i in shifts for j in shifts if i + j < shifts.stop):
        total = numpy.add(total, product(digit(a, i), digit(b, j)).astype(numpy.uint64) << i + j)
    return total


def solve_complex(
    a: _array.ndarray, b: _array.ndarray, dtype: numpy.dtype[Any], solve_real: Operation
) -> _array.ndarray:
    """As a real system of twice the size, in which each number is a 2 x 2 block."""
    left, right = a._read().astype(complex), b._read().astype(complex)
    sides = right[:, None] if right.ndim == 1 else right
    n = left.shape[-1]
    matrix = numpy.empty((*left.shape[:-2], 2 * n, 2 * n))
    matrix[..., ::2, ::2] = matrix[..., 1::2, 1::2] = left.real
    matrix[..., ::2, 1::2], matrix[..., 1::2, ::2] = -left.imag, left.imag
    parts = numpy.stack([sides.real, sides.imag], -2).reshape(*sides.shape[:-2], 2 * n, -1)

    parts = numpy.asarray(solve_real(matrix, parts))
    x = parts[..., ::2, :].astype(dtype)
    x.imag = parts[..., 1::2, :]
    return a._adopt(x[..., 0] if right.ndim == 1 else x)
