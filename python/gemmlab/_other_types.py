"""Integers and complex numbers, by way of operations on real ones. Their results are on the host."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy

from ._storage import Host

Operation = Callable[[Any, Any], Any]
# The significant bits of f64.
_EXACT_BITS = 53


def multiply(a: Host, b: Host, dtype: numpy.dtype[Any], real_product: Operation) -> Host:
    def product(left: Host, right: Host) -> Host:
        return numpy.asarray(real_product(left, right))

    in_parts = _multiply_complex if dtype.kind == "c" else _multiply_integers
    left, right = (each.astype(dtype, copy=False) for each in (a, b))
    return numpy.asarray(in_parts(left, right, product)).astype(dtype, copy=False)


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


def real_system(a: Host, b: Host) -> tuple[Host, Host]:
    """A complex system as a real one of twice the size, in which each number is a 2 x 2 block."""
    a, b, n = a.astype(complex, copy=False), b.astype(complex, copy=False), a.shape[-1]
    matrix = numpy.empty((*a.shape[:-2], 2 * n, 2 * n))
    matrix[..., ::2, ::2] = matrix[..., 1::2, 1::2] = a.real
    matrix[..., ::2, 1::2], matrix[..., 1::2, ::2] = -a.imag, a.imag
    return matrix, numpy.stack([b.real, b.imag], -2).reshape(*b.shape[:-2], 2 * n, -1)


def complex_solution(parts: Host, shape: tuple[int, ...], dtype: numpy.dtype[Any]) -> Host:
    """From the solution of its `real_system`."""
    x = numpy.empty(shape, dtype)
    x.real, x.imag = parts[..., ::2, :].reshape(shape), parts[..., 1::2, :].reshape(shape)
    return x
