"""All of gemmlab's work is on one stream."""

from typing import ClassVar

from .. import _devices


class Stream:
    null: ClassVar["Stream"]

    def synchronize(self) -> None:
        """Waits until the GPU has finished. A call may return before that, so a timer needs this."""
        if gpu := _devices.gpu():
            gpu.synchronize()


Stream.null = Stream()


def get_current_stream() -> Stream:
    return Stream.null
