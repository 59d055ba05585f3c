"""Arrays to and from other libraries: NumPy, DLPack and the CUDA array interface.

NumPy writes and parses the DLPack capsules. For GPU memory it is given an array at the device's
address, which it describes but never reads, and only the capsule's device is changed here.
"""

from __future__ import annotations

import ctypes
from types import SimpleNamespace
from typing import Any

import numpy
from numpy.lib.array_utils import byte_bounds

from . import _array, _delegation, _devices
from ._native import Device
from ._storage import Host, Mirror, address_of

# From dlpack.h: two values of DLDeviceType, and where `device` is in the struct that a capsule holds.
_CPU, _CUDA = 1, 2
_DEVICE_OFFSETS = {b"dltensor": 8, b"dltensor_versioned": 40}
# CUDA's legacy default stream, in both protocols. Our own stream waits for it.
_DEFAULT_STREAM = 1

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _moved_to(device: tuple[int, int], capsule: Any) -> Any:
    name = _capsule_name(capsule)
    field = _capsule_pointer(capsule, name) + _DEVICE_OFFSETS[name]
    (ctypes.c_int32 * 2).from_address(field)[:] = list(device)
    return capsule


class _Producer:
    def __init__(self, capsule: Any) -> None:
        self.capsule = capsule

    def __dlpack__(self, **_: Any) -> Any:
        return self.capsule


def _unreadable_view(interface: dict[str, Any], owner: object) -> Host:
    """An array at a device's address. Reading an element of it would crash the process."""
    return numpy.asarray(SimpleNamespace(__array_interface__=interface, owner=owner))


def asnumpy(a: Any) -> Host:
    """A NumPy array of the same values. That of a gemmlab array is a copy."""
    return as_operand(a).get() if _is_on_gpu(a) or type(a) is _array.ndarray else numpy.asarray(a)


def _is_on_gpu(a: Any) -> bool:
    """Whether it is another library's array in GPU memory."""
    return type(a) not in (_array.ndarray, numpy.ndarray) and hasattr(a, "__cuda_array_interface__")


def as_operand(a: Any) -> Any:
    """As a gemmlab array, with no copy."""
    if type(a) is _array.ndarray:
        return a
    if _is_on_gpu(a):
        interface = dict(a.__cuda_array_interface__)
        if interface.pop("mask", None) is not None:
            raise BufferError("gemmlab does not take a GPU array that has a mask")
        if 0 in interface["shape"]:
            return _array.ndarray._adopt(numpy.empty(interface["shape"], interface["typestr"]))
        return _import(_idle_gpu(), _unreadable_view(interface, a), interface["data"][1])
    return _array.ndarray._adopt(numpy.asarray(a))


def array(object: Any, *args: Any, **kwargs: Any) -> Any:
    """As `numpy.array`. It also takes another library's array in GPU memory."""
    source = as_operand(object) if _is_on_gpu(object) else object
    return _delegation.call(numpy.array, args, kwargs, only_read=(source,))


def asarray(
    a: Any, dtype: Any = None, order: Any = None, *, copy: bool | None = None, **kwargs: Any
) -> Any:
    """As `numpy.asarray`. But, as in CuPy, a NumPy array is copied unless `copy` is False.

    Only an array that nothing else can change stays on the GPU from one call to the next. Another
    library's array in GPU memory is not copied.
    """
    if type(a) is not _array.ndarray and not _is_on_gpu(a):
        copy = copy is not False
    else:
        a = as_operand(a)
        if not copy and order is None and (dtype is None or a.dtype == dtype):
            return a
    return _delegation.call(numpy.asarray, (dtype, order), {"copy": copy, **kwargs}, (a,))


def from_dlpack(x: Any, /, *, device: Any = None, copy: bool | None = None) -> Any:
    """An array that shares the memory of `x`, on the host or on the GPU."""
    if type(x) is _array.ndarray:
        shared = x[...]
    elif x.__dlpack_device__()[0] != _CUDA:
        shared = _array.ndarray._adopt(numpy.from_dlpack(x))
    else:
        theirs, ours = x.__dlpack_device__()[1], _devices.require("gpu").ordinal
        if theirs != ours:
            raise BufferError(
                f"the array is on GPU {theirs}, and gemmlab uses GPU {ours}\n"
                "help: set GEMMLAB_GPU_INDEX before the first call"
            )
        capsule = _moved_to((_CPU, 0), x.__dlpack__(stream=_DEFAULT_STREAM))
        shared = _import(_idle_gpu(), numpy.from_dlpack(_Producer(capsule)))
    if device not in (None, "cpu"):
        raise ValueError(f'the device is None or "cpu", not {device!r}')
    return shared.copy() if copy or (device and shared.device != device) else shared


def _idle_gpu() -> Device:
    """The GPU, once nothing on any stream is still writing the array that is to be exchanged."""
    gpu = _devices.require("gpu")
    gpu.synchronize()
    return gpu


def _import(gpu: Device, unreadable: Host, read_only: bool = False) -> _array.ndarray:
    """Nothing here may raise, since a debugger or a test runner would print the argument."""
    shape, dtype, strides = unreadable.shape, unreadable.dtype, unreadable.strides
    if unreadable.size == 0:
        return _array.ndarray._adopt(numpy.empty(shape, dtype))
    (low, high), start = byte_bounds(unreadable), address_of(unreadable)
    block = numpy.empty(high - low, numpy.uint8)
    block.flags.writeable = not read_only
    imported = _array.ndarray._adopt(numpy.ndarray(shape, dtype, block, start - low, strides))
    storage = imported._storage
    storage.mirror = Mirror(gpu, low, unreadable)
    storage.host_is_stale = storage.mirror_is_shared = True
    return imported


def dlpack_device() -> tuple[int, int]:
    gpu = _devices.gpu()
    return (_CUDA, gpu.ordinal or 0) if gpu else (_CPU, 0)


def _export(a: _array.ndarray) -> tuple[dict[str, Any], Mirror]:
    """Its array interface in GPU memory."""
    gpu = _devices.require("gpu")
    if not (a._storage.root.flags.owndata or a._storage.mirror_is_shared):
        # Its host memory is another library's. An array can share with only one, so it moves.
        a._become(a._adopt(a.get()))
    mirror = a._storage.share_on(gpu)
    gpu.synchronize()
    address = a._storage.layout_in(mirror, a._host)[0]
    return {**a._host.__array_interface__, "data": (address, not a._host.flags.writeable)}, mirror


def to_dlpack(
    a: _array.ndarray,
    *,
    stream: Any = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    # NumPy 2.0 has no options, and a consumer knows what to do about the TypeError.
    options: Any = {} if max_version is None else {"max_version": max_version}
    own = dlpack_device()
    wanted = own if dl_device is None else (int(dl_device[0]), dl_device[1])
    if wanted == (_CPU, 0):
        if copy is False and a._storage.mirror_is_shared:
            raise BufferError("the array is in GPU memory, so the host needs a copy of it")
        return a.__array__(copy=copy or None).__dlpack__(**options)
    if wanted != own:
        raise BufferError(f"the array cannot be exported to the DLPack device {dl_device}")
    # NumPy refuses a type or strides that DLPack lacks, and this frame then holds nothing unreadable.
    a._host.__dlpack__(**options)
    interface, mirror = _export(a._adopt(a.get()) if copy else a)
    return _moved_to(own, _unreadable_view(interface, mirror).__dlpack__(**options))


def cuda_array_interface(a: _array.ndarray) -> dict[str, Any]:
    if not _devices.has_usable_gpu() or a._host.dtype.kind not in "biufc":
        raise AttributeError("only an array of numbers, with a GPU, has __cuda_array_interface__")
    interface, _ = _export(a)
    data = interface["data"] if a._host.size else (0, False)
    return {**interface, "data": data, "version": 3, "stream": None}
