"""The two array types, and which one a NumPy array becomes. `_members` gives them their methods."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from typing import Any

import numpy

from . import _devices, _native
from ._storage import Host, Storage

KERNEL_TYPES = frozenset(map(numpy.dtype, "efd"))

ndarray = _native.subclass()
ArrayType = type(ndarray)
ndarray.__doc__ = "A NumPy array whose `@` runs on gemmlab's kernels."


class DeviceArray:
    """An array of floats that can stay on the GPU. It has the methods of NumPy's.

    It is not a NumPy array, since the elements of one can be read and written without notice.
    """

    __slots__ = ("__weakref__", "_base", "_host", "_storage", "_token")
    __module__ = "gemmlab"
    __array_priority__ = 100
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, host: Host, storage: Storage, base: DeviceArray | None = None) -> None:
        # Its elements may be stale, and it is never handed out: see `_read` and `_expose`.
        self._host = host.view()
        self._storage, self._token, self._base = storage, storage.token, base

    def _describe(self) -> Host:
        """A view whose elements may be stale."""
        return self._host.view()

    def _read(self) -> Host:
        """A current view, for something that does not change it."""
        self._storage.fetch(self._host)
        return self._host.view()

    def _expose(self) -> Host:
        """A current view, for something that may."""
        view = self._read()
        self._storage.host_may_change()
        return view


# NumPy's own `shuffle` would swap views, and so duplicate rows, with only this warning.
warnings.filterwarnings("error", "you are shuffling a 'DeviceArray'")


def host_of(array: Any) -> Host:
    """A plain NumPy view of an array of either type, for reading at once."""
    return array._read() if type(array) is DeviceArray else numpy.asarray(array)


def adopt(host: Host, relatives: Iterable[DeviceArray] = (), is_new: bool = False) -> Any:
    """`host` as a gemmlab array. It may be a view of one of `relatives`.

    One that `is_new` has no other user, and is changed in place, so that it still owns its memory.
    """
    if _devices.expects_gpu():
        root = host
        while type(root.base) is numpy.ndarray:
            root = root.base
        for relative in relatives:
            storage = relative._storage
            stays = host.dtype in (*KERNEL_TYPES, relative._host.dtype) or storage.mirror_is_shared
            if storage.root is root and stays:
                base = relative if relative._base is None else relative._base
                return DeviceArray(host, storage, base)
        if {host.dtype, root.dtype} <= KERNEL_TYPES and root.flags.owndata:
            return DeviceArray(host, Storage(root))
    return _native.adopt_new(host) if is_new else host.view(ndarray)
