"""NumPy's rules for `matmul` and `dot`, and `layer`."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy

from . import _bfloat16, _devices, _native, _other_types
from ._arrays import adopt, host_of, ndarray
from ._delegation import call, unbound
from ._devices import Choice
from ._dispatch import (
    F16,
    F32,
    F64,
    TOO_MANY_AXES,
    DType,
    Shape,
    run,
    stack_shape,
    type_of_result,
    warn,
)
from ._exchange import as_operand, is_foreign
from ._native import Method

Activation = Literal["relu", "gelu", "sigmoid", "tanh"]

_method_named = functools.cache(Method)
_product_type = functools.cache(functools.partial(type_of_result, numpy.matmul))
_ON_HOST = {ndarray, numpy.ndarray}
_OTHER_TYPES = "?bBhHiIlLqQFD"
_AUTO = {F16: Method("auto_f16"), F32: Method("auto_f32"), F64: Method("auto_f64")}


class FallbackWarning(RuntimeWarning):
    """NumPy has computed a product, because gemmlab's kernels cannot."""

    __module__ = "gemmlab"


def _warn_of_fallback(why: str) -> None:
    warn(f"gemmlab's kernels do not take {why}, so NumPy computes this product", FallbackWarning)


@unbound
def matmul(
    x1: Any,
    x2: Any,
    /,
    out: Any = None,
    *,
    kernel: str | int | None = None,
    device: Choice = "auto",
    **options: Any,
) -> Any:
    """As `numpy.matmul`, on the GPU if there is one and on the CPU if not.

    `kernel` is a rung or a tuned kernel, by its name or number, such as "shared_tile", or a type for
    the tensor cores, such as "auto_bf16". `device` is "auto", "gpu", "cpu", or "sim" for the simulator.

    It also takes two tensors of bf16, such as PyTorch's, and returns one of the same library.
    """
    is_plain = kernel is None and device == "auto" and not options
    if is_plain and (product := _shortcut(numpy.matmul, x1, x2, out)) is not None:
        return product
    if _bfloat16.is_bfloat16(x1) or _bfloat16.is_bfloat16(x2):
        if out is not None or options:
            raise TypeError("a product of bf16 takes only `kernel` and `device`")
        return _multiply_bfloat16(x1, x2, kernel, device)
    if type(out) is tuple and len(out) == 1:
        (out,) = out
    if options and (others := options.keys() - {"dtype", "casting"}):
        _warn_of_fallback(f"`{min(others)}`")
    elif not _is_for_their_type((x1, x2, out), kernel, device):
        x1, x2 = as_operand(x1), as_operand(x2)
        result_type = _product_type(x1.dtype, x2.dtype, **options)
        a, b = (x1.astype(result_type), x2.astype(result_type)) if options else (x1, x2)
        product = _multiply(numpy.matmul, a, b, result_type, kernel, device)
        if product is not None and out is None:
            return product
        casting = options.get("casting", "same_kind")
        if _fits(product, out) and numpy.can_cast(result_type, out.dtype, casting):
            return _store(product, out)
    # This is also how a bad call gets NumPy's own error.
    return call(numpy.matmul, (x1, x2), {"out": (out,), **options}, 2)


def dot(
    a: Any, b: Any, out: Any = None, *, kernel: str | int | None = None, device: Choice = "auto"
) -> Any:
    """As `numpy.dot`. It takes the `kernel` and `device` of `matmul`."""
    is_plain = kernel is None and device == "auto"
    if is_plain and (product := _shortcut(numpy.dot, a, b, out)) is not None:
        return product
    if not _is_for_their_type((a, b, out), kernel, device):
        a, b = as_operand(a), as_operand(b)
        if a.ndim and b.ndim and a.dtype.kind in "biufcO" and b.dtype.kind in "biufcO":
            result_type = _product_type(a.dtype, b.dtype)
            if b.ndim <= 2 or a.ndim == 1:
                product = _multiply(numpy.dot, a, b, result_type, kernel, device)
            else:
                # Each row of `a` meets each matrix of `b`.
                rows = a[(..., *[None] * (b.ndim - 1), slice(None))]
                product = _multiply(numpy.dot, rows, b, result_type, kernel, device)
                product = None if product is None else product[..., 0, :]
            if product is not None and out is None:
                return product
            if _fits(product, out) and out.dtype == result_type and out.flags.carray:
                return _store(product, out)
    return call(numpy.dot, (a, b), {"out": out}, 2)


def _shortcut(reference: Callable[..., Any], a: Any, b: Any, out: Any) -> Any:
    """What `_multiply` would come to on the CPU, where its own time would count, or else `None`."""
    if not (type(a) in _ON_HOST and type(b) in _ON_HOST and _devices.has_no_gpu()):
        return None
    kinds = a.dtype.kind + b.dtype.kind
    is_large = a.size > 1024 or b.size > 1024
    if kinds != "ff":
        if kinds.strip("biufc") or (is_large and "c" not in kinds):
            return None
        result_type = _product_type(a.dtype, b.dtype)
        if result_type.char in _OTHER_TYPES:
            product = reference(numpy.asarray(a), numpy.asarray(b), out)
            return _native.adopt_new(product) if out is None else product
        a, b = a.astype(result_type, copy=False), b.astype(result_type, copy=False)
    if is_large or (reference is numpy.dot and b.ndim > 2):
        return None
    product = _native.brief_product(a, b)
    if product is None or out is None:
        return product if product is None or product.ndim else product[()]
    is_simple = type(out) in _ON_HOST and out.flags.carray
    if not (is_simple and (out.shape, out.dtype) == (product.shape, product.dtype)):
        return None
    out[...] = product
    return out


def _is_for_their_type(arrays: tuple[Any, ...], kernel: Any, choice: Choice) -> bool:
    """A type with masks, labels or units has its own rules, which NumPy lets it apply."""
    for array in arrays:
        if is_foreign(array):
            if kernel is not None or choice not in ("auto", "cpu"):
                raise _loses_its_meaning(array)
            return True
    return False


def _loses_its_meaning(array: Any) -> TypeError:
    return TypeError(
        f"gemmlab's kernels would ignore what a {type(array).__name__} adds to an array\n"
        "help: pass np.asarray of it, if its elements are all that matters"
    )


def _fits(product: Any, out: Any) -> bool:
    return product is not None and hasattr(out, "fill") and out.shape == product.shape


def _store(product: Any, out: Any) -> Any:
    call(lambda product, out: numpy.copyto(out, product, "unsafe"), (product, out), {}, 1)
    return out


def _multiply(
    reference: Callable[..., Any],
    a: Any,
    b: Any,
    result_type: DType,
    kernel: str | int | None,
    choice: Choice,
) -> Any:
    """a @ b, or `None` if that is left to NumPy, whose function for it is `reference`."""
    left, right = a.shape, b.shape
    stack = _stack_of_product(left, right)
    if stack is None:
        return None
    method = None if kernel is None else _method_for(kernel, result_type)
    if result_type.char not in "dfe" + _OTHER_TYPES:
        _warn_of_fallback(f"the type {result_type}")
        return None
    device = _devices.choose(choice, method)
    if 0 in left or 0 in right or len(stack) + 2 >= TOO_MANY_AXES:
        return None

    shape, matrix = _shapes_of_product(left, right, stack)
    if result_type.kind != "f":
        sizes = (*matrix, left[-1])
        is_large = min(sizes) >= 32 and math.prod(stack + sizes) >= 1 << 18
        # On the CPU, four real products are slower than NumPy's complex one.
        pays = is_large and (device or result_type.kind != "c")
        if not (pays or choice in ("gpu", "sim")):
            return None
        real_product = functools.partial(matmul, device=choice)
        product = _other_types.multiply(host_of(a), host_of(b), result_type, real_product)
        return adopt(product, (), True) if shape else product[()]

    factors, computed = _as_stacks(a, b, stack + matrix)
    working = F64 if result_type.itemsize == 8 else F32
    # Products of f16 are exact in f32, so the tensor cores lose nothing by taking them as they are.
    method = method or _AUTO[F16 if device and a.dtype == b.dtype == F16 else working]
    product, exceptions = run(
        "matmul", device, factors, working, computed, shape, result_type, method
    )
    if (device or exceptions) and _errstate_may_apply(a, b, product, exceptions):
        # NumPy then warns, raises or calls, as it has been told to.
        reference(host_of(a), host_of(b))
    return product if shape else product[()]


def _stack_of_product(left: Shape, right: Shape) -> Shape | None:
    """`None` if arrays of these shapes have no product."""
    return stack_shape(left, right) if left and right and left[-1] == right[-2:][0] else None


def _shapes_of_product(left: Shape, right: Shape, stack: Shape) -> tuple[Shape, Shape]:
    """That of the result, and that of each of its matrices, where a vector counts as one."""
    rows, cols = left[-2:-1], right[-1:] if len(right) > 1 else ()
    return stack + rows + cols, (rows or (1,)) + (cols or (1,))


def _as_stacks(a: Any, b: Any, computed: Shape) -> tuple[tuple[Any, Any], Shape]:
    """The factors as a device takes them, and the shape of their product."""
    b = b if b.ndim > 1 else b[:, None]
    if a.ndim > 2 and b.ndim == 2 and a.flags.c_contiguous:
        # The whole stack is one tall matrix.
        a = a.reshape(-1, a.shape[-1])
        return (a, b), (len(a), computed[-1])
    return (a if a.ndim > 1 else a[None], b), computed


def _multiply_bfloat16(x1: Any, x2: Any, kernel: str | int | None, choice: Choice) -> Any:
    """The sums are in f32, and are rounded once."""
    if not (_bfloat16.is_bfloat16(x1) and _bfloat16.is_bfloat16(x2)):
        raise TypeError("only one of the arrays is in bf16\nhelp: convert both to the same type")
    method = _method_named(str("auto_bf16" if kernel is None else kernel))
    if method.input != "bf16":
        raise TypeError(f"the kernel {kernel!r} multiplies {method.input}, not bf16")
    a, b, device = _bfloat16.bits_of(x1), _bfloat16.bits_of(x2), _devices.choose(choice, method)
    stack = _stack_of_product(a.shape, b.shape)
    if not device or stack is None or 0 in a.shape + b.shape or len(stack) + 2 >= TOO_MANY_AXES:
        wide = matmul(_bfloat16.widened(a), _bfloat16.widened(b), device="cpu")
        return _bfloat16.like(x1, _bfloat16.narrowed(wide))
    shape, matrix = _shapes_of_product(a.shape, b.shape, stack)
    (factors, computed), bits = _as_stacks(a, b, stack + matrix), _bfloat16.BITS
    product, _ = run("matmul", device, factors, bits, computed, shape, bits, method)
    return _bfloat16.like(x1, product)


def _errstate_may_apply(a: Any, b: Any, product: Any, exceptions: Sequence[str]) -> bool:
    """The CPU has recorded `exceptions`. A device records none, and is not waited for only to warn."""
    modes: Any = numpy.geterr()
    if exceptions:
        return any(modes[name] != "ignore" for name in exceptions)
    is_strict = not {modes["over"], modes["invalid"]} <= {"ignore", "warn"}
    if is_strict and not numpy.isfinite(host_of(product)).all():
        return True
    if modes["under"] == "ignore":
        return False
    sizes = (abs(host_of(each).astype(float)) for each in (a, b))
    smallest = math.prod(float(size.min(initial=1, where=size > 0)) for size in sizes)
    limits = numpy.finfo(product.dtype)
    return smallest * float(limits.eps) ** 2 < float(limits.tiny)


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


def layer(
    w: Any, x: Any, b: Any, activation: Activation = "relu", *, device: Choice = "auto"
) -> Any:
    """activation(w @ x + b) in one kernel, where b[i] is added to row i.

    `x` is a vector, or a matrix with a column for each input. `b` is a column or a vector. If w @ x
    is square it must be a column, since NumPy's `+` would add a vector along the other axis.
    The activation is "relu", "gelu", "sigmoid" or "tanh". Integers give float64.
    """
    for array in filter(is_foreign, (w, x, b)):
        raise _loses_its_meaning(array)
    w, x, b = map(as_operand, (w, x, b))
    fits = w.ndim == 2 and x.ndim in (1, 2) and w.shape[1] == len(x)
    if not fits or b.shape not in (w.shape[:1], (len(w), 1)):
        raise ValueError(
            f"a layer takes w of (m, k), x of (k,) or (k, n), and b of (m,) or (m, 1), "
            f"not {w.shape}, {x.shape} and {b.shape}"
        )
    if b.shape == x.shape[1:] and len(b) > 1:
        raise ValueError(
            f"w @ x is square, so b of {b.shape} is ambiguous: it could be meant for its rows or "
            "for its columns\nhelp: to add b[i] to row i, pass b[:, None]"
        )
    result_type = numpy.result_type(w.dtype, x.dtype, b.dtype, 1.0)
    if result_type not in (F16, F32, F64):
        raise TypeError(f"a layer takes real numbers of up to 64 bits, not {result_type}")
    shape, chosen = w.shape[:1] + x.shape[1:], _devices.choose(device)
    if 0 in shape:
        return adopt(numpy.empty(shape, result_type), (), True)
    if len(x) == 0:
        w, x = numpy.zeros((len(w), 1), result_type), numpy.zeros((1, *shape[1:]), result_type)

    w, x, b = (each[:, None] if each.ndim == 1 else each for each in (w, x, b))
    working, matrix = F64 if result_type == F64 else F32, (len(w), x.shape[1])
    return run("layer", chosen, (w, x, b), working, matrix, shape, result_type, activation)[0]
