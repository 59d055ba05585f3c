"""The memory behind an array and its views, and its copy on a device.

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

from . import _devices
from ._native import Device

Host = numpy.ndarray[Any, Any]
# Of an array on a device: its address, the bytes of an element, its shape and its strides.
Layout = tuple[int, int, tuple[int, ...], tuple[int, ...]]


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
    __slots__ = ("host_is_stale", "mirror", "mirror_is_shared", "root", "token")

    def __init__(self, root: Host) -> None:
        self.root = root
        # Each gemmlab array holds this, and one view of the root.
        self.token = object()
        self.mirror: Mirror | None = None
        self.host_is_stale = False
        # Whether another library has the mirror's address, and so may change it at any time.
        self.mirror_is_shared = False

    def is_private(self) -> bool:
        """Whether only gemmlab arrays refer to the host block, so that no change goes unnoticed."""
        return self.root.flags.owndata and sys.getrefcount(self.root) == sys.getrefcount(self.token)

    def allocate_on(self, device: Device) -> Mirror:
        memory = device.allocate(self.root.nbytes)
        return Mirror(device, memory.address, memory)

    def layout_in(self, mirror: Mirror, view: Host) -> Layout:
        address = mirror.address + address_of(view) - address_of(self.root)
        return address, view.itemsize, view.shape, view.strides

    def mirror_on(self, device: Device) -> Mirror | None:
        """`None` if the block holds Python objects, or the mirror could not be kept current."""
        with _devices.lock:
            if self.mirror and self.mirror.device is device:
                return self.mirror
            if self.mirror_is_shared or self.root.dtype.hasobject or not self.is_private():
                return None
            self.fetch()
            self.mirror = mirror = self.allocate_on(device)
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

    def share_on(self, device: Device) -> Mirror:
        """From now on the mirror has the elements, and the host block is only a copy."""
        with _devices.lock:
            mirror = self.mirror
            if not mirror or mirror.device is not device:
                self.fetch()
                self.upload(mirror := self.allocate_on(device))
            self.mirror, self.mirror_is_shared, self.host_is_stale = mirror, True, True
            return mirror

    def fetch(self) -> None:
        """Makes the host block current."""
        if self.host_is_stale:
            with _devices.lock:
                if self.host_is_stale and self.mirror:
                    self.mirror.device.download(self.mirror.address, self._bytes_to("host"))
                    self.host_is_stale = self.mirror_is_shared

    def host_may_change(self) -> None:
        if not self.mirror_is_shared:
            self.mirror = None

    def host_has_changed(self) -> None:
        if self.mirror and self.mirror_is_shared and self.root.flags.writeable:
            with _devices.lock:
                self.upload(self.mirror)

    def upload(self, mirror: Mirror) -> None:
        mirror.device.upload(self._bytes_to("device"), mirror.address)

    def _bytes_to(self, destination: Literal["host", "device"]) -> Host:
        _transfers.append(Transfer(destination, self.root.nbytes, *users_frame()[1:]))
        return self.root.ravel("K").view(numpy.uint8)
