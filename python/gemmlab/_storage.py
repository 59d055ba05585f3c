"""The memory behind a `DeviceArray` and its views, and its copy on a device.

NumPy always owns a block of host memory, and works out every view's shape and strides in it. A
device may hold a mirror of that block, byte for byte. The host block of a result that was computed
on a device is not touched, and so takes no physical memory, until something reads it.
"""

import collections
import os
import sys
import traceback
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy
from numpy.lib.array_utils import byte_bounds

from . import _devices
from ._native import Device

Host = numpy.ndarray[Any, Any]
# Of an array on a device: its address, the bytes of an element, its shape and its strides.
Layout = tuple[int, str, tuple[int, ...], tuple[int, ...]]


class Transfer(NamedTuple):
    """One copy between the host and a device."""

    to: Literal["host", "device"]
    bytes: int
    # The line of the program that caused it.
    file: str
    line: int


_transfers: collections.deque[Transfer] = collections.deque(maxlen=1000)


def transfers() -> list[Transfer]:
    """The copies to and from a device since the last call, oldest first. At most 1000 are kept."""
    with _devices.lock:
        taken = list(_transfers)
        _transfers.clear()
    return taken


_LIBRARIES = tuple(os.path.dirname(path) + os.sep for path in (__file__, numpy.__file__))


def users_frame() -> tuple[int, str, int]:
    """The innermost caller outside gemmlab and NumPy: its `stacklevel`, file and line."""
    for level, (frame, line) in enumerate(traceback.walk_stack(sys._getframe(1)), start=1):
        if not frame.f_code.co_filename.startswith(_LIBRARIES):
            return level, frame.f_code.co_filename, line
    return 1, "", 0


def address_of(host: Host) -> int:
    address: int = host.__array_interface__["data"][0]
    return address


@dataclass
class Mirror:
    device: Device
    address: int
    # Keeps the device memory alive. It may be an array that cannot be read.
    owner: object = field(repr=False)


class Storage:
    __slots__ = (
        "copied_in_parts",
        "host_is_stale",
        "lent_for_good",
        "mirror",
        "mirror_is_shared",
        "root",
        "token",
    )

    def __init__(self, root: Host) -> None:
        self.root = root
        # Each gemmlab array holds this, and one view of the root.
        self.token = object()
        self.mirror: Mirror | None = None
        self.host_is_stale = False
        # Whether another library has the mirror's address, and so may change it at any time.
        self.mirror_is_shared = False
        self.lent_for_good: Host | None = None
        # The bytes that products have copied without a mirror, since the last change.
        self.copied_in_parts = 0

    def outsiders(self) -> int:
        """The references to the host block that are not those of gemmlab's arrays."""
        return sys.getrefcount(self.root) - sys.getrefcount(self.token)

    def is_private(self) -> bool:
        """Whether no change to the host block can go unnoticed."""
        return self.outsiders() == 0

    def allocate_on(self, device: Device) -> Mirror:
        memory = device.allocate(self.root.nbytes)
        return Mirror(device, memory.address, memory)

    def layout_in(self, mirror: Mirror, view: Host) -> Layout:
        address = mirror.address + address_of(view) - address_of(self.root)
        return address, view.dtype.char, view.shape, view.strides

    def mirror_for(self, view: Host, gpu: Device) -> Mirror | None:
        """As `mirror_on`, but a small view is copied alone until such copies add up.

        So a loop that writes one row and multiplies the next copies only rows.
        """
        if not self.mirror:
            self.copied_in_parts += view.nbytes
            if 2 * self.copied_in_parts < self.root.nbytes:
                return None
        return self.mirror_on(gpu)

    def mirror_on(self, gpu: Device) -> Mirror | None:
        """`None` if the mirror could not be proven current."""
        with _devices.lock:
            if self.mirror and (self.host_is_stale or self.is_private()):
                return self.mirror
            self.mirror = None
            if not self.is_private():
                return None
            self.mirror = mirror = self.allocate_on(gpu)
            try:
                # From here on, a thread that changes the host block drops the mirror.
                if not self.is_private():
                    self.mirror = None
                    return None
                self.upload(mirror)
            except BaseException:
                self.mirror = None
                raise
            return mirror

    def share(self, mirror: Mirror) -> None:
        """From now on this mirror has the elements, and the host block is only a copy."""
        with _devices.lock:
            if not (self.mirror is mirror and self.mirror_is_shared):
                if self.mirror_is_shared or not self.is_private():
                    raise BufferError("the array's GPU address is out of date: ask for it again")
                if self.mirror is not mirror:
                    self.fetch(self.root)
                    self.upload(mirror)
                self.mirror, self.mirror_is_shared, self.host_is_stale = mirror, True, True
            mirror.device.synchronize()

    def fetch(self, view: Host) -> None:
        """Makes the host block current, or of a shared one the part that `view` covers."""
        if self.host_is_stale:
            with _devices.lock:
                if self.host_is_stale and self.mirror:
                    if self.mirror_is_shared:
                        self.mirror.device.synchronize()
                    start, part = self._bytes_to("host", view if self.mirror_is_shared else None)
                    self.mirror.device.download(self.mirror.address + start, part)
                    self.host_is_stale = self.mirror_is_shared

    def host_may_change(self) -> None:
        if not self.host_is_stale:
            self.mirror, self.copied_in_parts = None, 0

    def host_has_changed(self, view: Host) -> None:
        if self.mirror and self.mirror_is_shared and view.flags.writeable:
            with _devices.lock:
                self.upload(self.mirror, view)
                self.mirror.device.synchronize()

    def upload(self, mirror: Mirror, view: Host | None = None) -> None:
        start, part = self._bytes_to("device", view)
        mirror.device.upload(part, mirror.address + start)

    def _bytes_to(self, to: Literal["host", "device"], view: Host | None) -> tuple[int, Host]:
        """The offset and the bytes that `view` covers, or those of the whole block."""
        start, part = 0, self.root.ravel("K").view(numpy.uint8)
        if view is not None:
            start, end = (bound - address_of(self.root) for bound in byte_bounds(view))
            start, part = (start, part[start:end]) if view.size else (0, part[:0])
        _transfers.append(Transfer(to, part.nbytes, *users_frame()[1:]))
        return start, part
