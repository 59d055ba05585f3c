"""Puts operands where the CPU or a device can read them, and calls the native operation."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import numpy

from . import _native
from ._arrays import KERNEL_TYPES, DeviceArray, adopt, host_of
from ._native import Device
from ._storage import Host, Mirror, Storage, users_frame

DType = numpy.dtype[Any]
Shape = tuple[int, ...]
F16, F32, F64 = map(numpy.dtype, "efd")
# More than the native operations take.
TOO_MANY_AXES = 33


def warn(message: str, category: type[Warning]) -> None:
    warnings.warn(message, category, stacklevel=users_frame()[0])


def stack_shape(a: Shape, b: Shape) -> Shape | None:
    """What the axes before the last two broadcast to, if they do."""
    left, right = a[:-2], b[:-2]
    if left == right or not left or not right:
        return left or right
    try:
        return numpy.broadcast_shapes(left, right)
    except (ValueError, RuntimeError):
        return None


def type_of_result(function: Callable[..., Any], a: DType, b: DType, **options: Any) -> DType:
    """NumPy works it out from empty stacks, without starting its BLAS, which may abort."""
    dtype: DType = function(numpy.empty((0, 1, 1), a), numpy.empty((0, 1, 1), b), **options).dtype
    return dtype


def run(
    name: str,
    device: Device | None,
    operands: tuple[Any, ...],
    working: DType,
    computed: Shape,
    shape: Shape,
    result_type: DType,
    option: Any,
) -> tuple[Any, Any]:
    """Returns the result, and what the operation reports about it.

    The operands are matrices, or stacks that broadcast. The arithmetic is in the type `working`.
    The result is a stack of the shape `computed`, and is given `shape`.
    """
    if device:
        result, (messages, report) = _run_on(
            device, name, operands, working, computed, numpy.empty(shape, result_type), option
        )
    else:
        views = []
        for array in operands:
            view = array._read() if type(array) is DeviceArray else array
            is_readable = view.dtype == working and view.flags.aligned
            views.append(view if is_readable else view.astype(working))
        host = numpy.empty(shape, working)
        stack = host if shape == computed else host.reshape(computed)
        messages, report = getattr(_native, name)(*views, stack, option)
        result = adopt(host if working == result_type else host.astype(result_type), (), True)
    for message in messages:
        warn(message, RuntimeWarning)
    return result, report


def _place(array: Any, working: DType, device: Device) -> tuple[Host, Storage, Mirror]:
    """A view of the array's elements, or of a copy, whose storage has a mirror on the device."""
    # A device converts between the floats itself.
    is_readable = (array.dtype in KERNEL_TYPES or array.dtype == working) and array.flags.aligned
    if is_readable and type(array) is DeviceArray and device.ordinal is not None:
        mirror = array._storage.mirror_for(array._host, device)
        if mirror:
            return array._host, array._storage, mirror
    host = host_of(array)
    if not (is_readable and host.flags.forc):
        host = host.astype(host.dtype if is_readable else working)
    storage = Storage(host)
    mirror = storage.allocate_on(device)
    storage.upload(mirror)
    return host, storage, mirror


def _run_on(
    device: Device,
    name: str,
    operands: tuple[Any, ...],
    working: DType,
    computed: Shape,
    host: Host,
    option: Any,
) -> tuple[Any, Any]:
    """`host` is the result's block."""
    placed = [_place(array, working, device) for array in operands]
    layouts = [
        storage.layout_in(mirror, numpy.broadcast_to(view, computed[:-2] + view.shape[-2:]))
        for view, storage, mirror in placed
    ]
    result = Storage(host)
    result.mirror, result.host_is_stale = result.allocate_on(device), True
    layouts.append(result.layout_in(result.mirror, host.reshape(computed)))

    # Another library may write its array on any stream: before this call, and right after it.
    is_shared = any(storage.mirror_is_shared for _, storage, _ in placed)
    if is_shared:
        device.synchronize()
    reports = getattr(device, name)(*layouts, option)
    if is_shared:
        device.synchronize()

    if device.ordinal is not None:
        return DeviceArray(host, result), reports
    result.fetch(host)
    return adopt(host, (), True), reports
