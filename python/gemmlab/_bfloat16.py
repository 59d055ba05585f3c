"""Arrays of bf16, a type that NumPy lacks. Inside gemmlab they are their bits, as `uint16`."""

from __future__ import annotations

import sys
from typing import Any

import numpy

from ._arrays import DeviceArray, host_of
from ._exchange import from_dlpack, is_in_gpu_memory, retyped
from ._storage import Host, Storage

BITS = numpy.dtype(numpy.uint16)
# Two values of DLDataTypeCode, from dlpack.h.
_UNSIGNED, _BFLOAT = 1, 4


def is_bfloat16(a: Any) -> bool:
    """Whether it is another library's tensor of bf16, or a NumPy array with the type of ml_dtypes."""
    dtype = getattr(a, "dtype", None)
    if isinstance(dtype, numpy.dtype) and dtype.kind != "V":
        return False
    return str(dtype).endswith("bfloat16")


class _Retyped:
    """Exports `array` through DLPack as if its elements were of another kind."""

    def __init__(self, array: Any, code: int) -> None:
        self.array, self.code = array, code

    def __dlpack_device__(self) -> Any:
        return self.array.__dlpack_device__()

    def __dlpack__(self, **options: Any) -> Any:
        return retyped(self.array.__dlpack__(**options), self.code)


def bits_of(a: Any) -> Any:
    """With no copy."""
    if isinstance(a, numpy.ndarray):
        return numpy.asarray(a).view(BITS)
    return from_dlpack(_Retyped(a, _UNSIGNED))


def like(model: Any, bits: Any) -> Any:
    """`bits` as an array of the library that made `model`, on the host or the GPU as that is."""
    if isinstance(model, numpy.ndarray):
        return numpy.array(host_of(bits)).view(model.dtype)
    if not is_in_gpu_memory(model):
        bits = numpy.array(host_of(bits))
    elif type(bits) is not DeviceArray:
        bits = numpy.array(bits)
        bits = DeviceArray(bits, Storage(bits))
    if hasattr(model, "__array_namespace__"):
        library = model.__array_namespace__()
    else:
        packages = (sys.modules[kind.__module__.partition(".")[0]] for kind in type(model).mro())
        library = [package for package in packages if hasattr(package, "from_dlpack")][-1]
    return library.from_dlpack(_Retyped(bits, _BFLOAT))


def widened(bits: Any) -> Host:
    return (host_of(bits).astype(numpy.uint32) << 16).view(numpy.float32)


def narrowed(values: Any) -> Host:
    """Rounds f32 to nearest even."""
    wide = numpy.asarray(host_of(values), numpy.float32)
    nan, bits = numpy.isnan(wide), wide.view(numpy.uint32).astype(numpy.uint64)
    return numpy.where(nan, 0x7FFF, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(BITS)
