"""Puts operands where a device can read them, and calls the native operation."""

from __future__ import annotations

import warnings
from typing import Any

import numpy

from . import _array, _native
from ._native import Device
from ._storage import Host, Mirror, Storage, users_frame


def _place(array: _array.ndarray, device: Device) -> tuple[_array.ndarray, Mirror]:
    """The array and its mirror, or else a copy of it and that copy's."""
    mirror = array._storage.mirror_on(device)
    if mirror:
        return array, mirror
    return _place(array._adopt(array._read().copy("K")), device)


class Operand:
    """An array in a type that the kernels read. In `view`, a vector is a column."""

    __slots__ = ("mirror", "storage", "view")
    storage: Storage
    mirror: Mirror
    view: Host

    def __init__(self, array: _array.ndarray, working: numpy.dtype[Any], device: Device | None):
        host = array._host
        # A device converts between the floats itself.
        is_readable = host.dtype == working or (device and host.dtype.str[1:] in ("f2", "f4", "f8"))
        if not (is_readable and host.dtype.isnative and host.flags.aligned):
            array = array._adopt(array._read().astype(working))
        if device:
            array, self.mirror = _place(array, device)
        else:
            array._storage.fetch()
        self.storage = array._storage
        self.view = array._host[:, None] if host.ndim == 1 else array._host


def run(
    name: str,
    device: Device | None,
    operands: list[Operand],
    stack: tuple[int, ...],
    matrix: tuple[int, ...],
    shape: tuple[int, ...],
    result_type: numpy.dtype[Any],
    *options: Any,
) -> _array.ndarray:
    """The result has `shape`, and is computed as a `stack` of `matrix`."""
    views = [operand.view for operand in operands]
    if stack:
        # Without its axes of size 1, a stack that fits in memory has few enough for the kernels.
        ones = tuple(axis for axis, size in enumerate(stack) if size == 1)
        views = [numpy.broadcast_to(view, stack + view.shape[-2:]).squeeze(ones) for view in views]
        stack = views[0].shape[:-2]

    if device:
        result = _array.ndarray._adopt(numpy.empty(shape, result_type))
        storage = result._storage
        mirror = storage.allocate_on(device)
        layouts = [each.storage.layout_in(each.mirror, view) for each, view in zip(operands, views)]
        layouts.append(storage.layout_in(mirror, result._host.reshape(stack + matrix)))
        messages = getattr(device, name)(*layouts, *options)
        storage.mirror, storage.host_is_stale = mirror, True
    else:
        host = numpy.empty(shape, views[0].dtype)
        messages = getattr(_native, name)(*views, host.reshape(stack + matrix), *options)
        result = _array.ndarray._adopt(host.astype(result_type, copy=False))

    for message in messages:
        warnings.warn(message, RuntimeWarning, stacklevel=users_frame()[0])
    return result
