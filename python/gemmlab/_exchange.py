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

from . import _devices
from ._arrays import DeviceArray, adopt, ndarray
from ._delegation import call, unbound
from ._native import Device
from ._storage import Host, Mirror, Storage, address_of

_ARRAYS = {ndarray, DeviceArray, numpy.ndarray}
# Types that are no more than their elements.
ORDINARY = frozenset(
    {*_ARRAYS, numpy.memmap, list, tuple, bool, int, float, complex, type(None)}
    | {numpy.dtype(code).type for code in "?" + numpy.typecodes["AllInteger"] + "efdgFDG"}
)
_PROTOCOLS = ("__array_ufunc__", "__array_function__", "__array_wrap__", "__array_priority__")

# From dlpack.h: two values of DLDeviceType, and where `device` is in the struct that a capsule holds.
_CPU, _CUDA = 1, 2
_DEVICE_OFFSETS = {b"dltensor": 8, b"dltensor_versioned": 40}
# From there to the code of the elements' type.
_TYPE_CODE_OFFSET = 12
# Also where a versioned one has its flags, and DLPACK_FLAG_BITMASK_IS_COPIED.
_FLAGS_OFFSET, _IS_COPIED = 24, 2
# CUDA's legacy default stream, in both protocols. Our own stream waits for it.
_DEFAULT_STREAM = 1

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _amended(capsule: Any, device: tuple[int, int], is_copy: bool = False) -> Any:
    name = _capsule_name(capsule)
    start = _capsule_pointer(capsule, name)
    (ctypes.c_int32 * 2).from_address(start + _DEVICE_OFFSETS[name])[:] = list(device)
    if is_copy and name == b"dltensor_versioned":
        ctypes.c_uint64.from_address(start + _FLAGS_OFFSET).value |= _IS_COPIED
    return capsule


def retyped(capsule: Any, code: int) -> Any:
    name = _capsule_name(capsule)
    place = _capsule_pointer(capsule, name) + _DEVICE_OFFSETS[name] + _TYPE_CODE_OFFSET
    ctypes.c_uint8.from_address(place).value = code
    return capsule


def is_in_gpu_memory(x: Any) -> bool:
    """As DLPack says."""
    return bool(x.__dlpack_device__()[0] == _CUDA)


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
    is_ours = type(a) in (ndarray, DeviceArray) or _is_on_gpu(a)
    return as_operand(a).get() if is_ours else numpy.asarray(a)


def _is_on_gpu(a: Any) -> bool:
    """Whether it is another library's array in GPU memory."""
    return type(a) not in ORDINARY and hasattr(a, "__cuda_array_interface__")


def is_foreign(a: Any) -> bool:
    """Whether NumPy lets its type decide a result, as it does a masked array or a data frame."""
    kind = type(a)
    if kind in ORDINARY:
        return False
    return any(hasattr(kind, name) for name in _PROTOCOLS) and not _is_on_gpu(a)


def as_operand(a: Any) -> Any:
    """As an array of gemmlab's or a plain one of NumPy's, with no copy."""
    if type(a) in _ARRAYS:
        return a
    if not _is_on_gpu(a):
        return numpy.asarray(a)
    interface = dict(a.__cuda_array_interface__)
    if interface.pop("mask", None) is not None:
        raise BufferError("gemmlab does not take a GPU array that has a mask")
    if 0 in interface["shape"]:
        return adopt(numpy.empty(interface["shape"], interface["typestr"]))
    return _import(_devices.require("gpu"), _unreadable_view(interface, a), interface["data"][1])


@unbound
def array(object: Any, *args: Any, **kwargs: Any) -> Any:
    """As `numpy.array`. It also takes another library's array in GPU memory."""
    source = as_operand(object) if _is_on_gpu(object) else object
    if type(source) is ndarray:
        kwargs["subok"] = True
    return call(numpy.array, (source, *args), kwargs, 1)


@unbound
def asarray(a: Any, dtype: Any = None, order: Any = None, **kwargs: Any) -> Any:
    """As `numpy.asarray`. It also takes another library's array in GPU memory, with no copy."""
    source = as_operand(a) if _is_on_gpu(a) else a
    is_same = type(source) in (ndarray, DeviceArray) and (dtype is None or source.dtype == dtype)
    if is_same and order is None and not any(kwargs.values()):
        return source
    convert = numpy.asanyarray if type(source) is ndarray else numpy.asarray
    return call(convert, (source, dtype, order), kwargs, 1)


@unbound
def from_dlpack(x: Any, /, *, device: Any = None, copy: bool | None = None) -> Any:
    """An array that shares the memory of `x`, on the host or on the GPU."""
    if device not in (None, "cpu"):
        raise ValueError(f'the device is None or "cpu", not {device!r}')
    if type(x) in (ndarray, DeviceArray):
        shared = x[...]
    elif not is_in_gpu_memory(x):
        shared = adopt(numpy.from_dlpack(x))
    else:
        theirs, gpu = x.__dlpack_device__()[1], _devices.require("gpu")
        if theirs != gpu.ordinal:
            raise BufferError(
                f"the array is on GPU {theirs}, and gemmlab uses GPU {gpu.ordinal}\n"
                "help: set GEMMLAB_GPU_INDEX before the first call"
            )
        capsule = _amended(x.__dlpack__(stream=_DEFAULT_STREAM), (_CPU, 0))
        shared = _import(gpu, numpy.from_dlpack(_Producer(capsule)))
    if device and shared.device != device and copy is False:
        raise BufferError("the array is in GPU memory, so the host needs a copy of it")
    return shared.copy() if copy or (device and shared.device != device) else shared


def _import(gpu: Device, unreadable: Host, read_only: bool = False) -> Any:
    """Nothing here may raise, since a debugger or a test runner would print the argument."""
    shape, dtype, strides = unreadable.shape, unreadable.dtype, unreadable.strides
    if unreadable.size == 0:
        return adopt(numpy.empty(shape, dtype))
    (low, high), start = byte_bounds(unreadable), address_of(unreadable)
    storage = Storage(numpy.empty(high - low, numpy.uint8))
    storage.mirror = Mirror(gpu, low, unreadable)
    storage.host_is_stale = storage.mirror_is_shared = True
    host = numpy.ndarray(shape, dtype, storage.root, start - low, strides)
    host.flags.writeable = not read_only
    return DeviceArray(host, storage)


def _can_share_gpu_memory(a: DeviceArray) -> bool:
    """One whose memory a NumPy array shares stays on the host, or the two would part."""
    return a._storage.mirror_is_shared or a._storage.is_private()


def dlpack_device(a: DeviceArray) -> tuple[int, int]:
    return (_CUDA, _devices.require("gpu").ordinal or 0) if _can_share_gpu_memory(a) else (_CPU, 0)


def _interface_on_gpu(a: DeviceArray) -> tuple[dict[str, Any], Mirror]:
    mirror = a._storage.mirror_on(_devices.require("gpu"))
    if not mirror:
        raise BufferError("a NumPy array shares this array's memory, so it stays on the host")
    address = a._storage.layout_in(mirror, a._host)[0]
    return {**a._host.__array_interface__, "data": (address, not a._host.flags.writeable)}, mirror


def to_dlpack(
    a: DeviceArray,
    *,
    stream: Any = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    # NumPy 2.0 has no options, and a consumer knows what to do about the TypeError.
    options: Any = {} if max_version is None else {"max_version": max_version}
    wanted = dlpack_device(a) if dl_device is None else (int(dl_device[0]), dl_device[1])
    to_host = wanted == (_CPU, 0)
    if not to_host and wanted != (_CUDA, _devices.require("gpu").ordinal):
        raise BufferError(f"the array cannot be exported to the DLPack device {dl_device}")
    must_copy = a._storage.mirror_is_shared if to_host else not _can_share_gpu_memory(a)
    if must_copy and copy is False:
        raise BufferError("another library shares the array on another device, so it needs a copy")
    is_copy = bool(copy) or must_copy
    if is_copy:
        host = a._read().copy("K")
        a = DeviceArray(host, Storage(host))
        del host
    if to_host:
        return _amended(a._expose().__dlpack__(**options), wanted, is_copy)
    # NumPy refuses a type or strides that DLPack lacks, and this frame then holds nothing unreadable.
    a._host.__dlpack__(**options)
    interface, mirror = _interface_on_gpu(a)
    a._storage.share(mirror)
    return _amended(_unreadable_view(interface, mirror).__dlpack__(**options), wanted, is_copy)


class _AddressKey(str):
    """The key "data" of the CUDA array interface. Memory is shared only once that is looked up.

    `hasattr` builds the interface too, and must change nothing. Consumers need an exact `dict`,
    but a lookup in one still compares its keys.
    """

    storage: Storage
    mirror: Mirror
    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        is_equal = str.__eq__(self, other) is True
        if is_equal:
            self.storage.share(self.mirror)
        return is_equal


def cuda_array_interface(a: DeviceArray) -> dict[str, Any]:
    if not (_can_share_gpu_memory(a) and _devices.has_usable_gpu()):
        raise AttributeError(
            "the array has no __cuda_array_interface__ while a NumPy array shares its memory, or "
            "without a GPU"
        )
    key = _AddressKey("data")
    (interface, key.mirror), key.storage = _interface_on_gpu(a), a._storage
    data = interface.pop("data")
    return {**interface, key: data if a._host.size else (0, False), "version": 3, "stream": None}
