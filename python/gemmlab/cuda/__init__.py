"""The part of `cupy.cuda` that a timing loop uses. With no GPU, there is nothing to wait for."""

from .. import _devices
from . import stream
from .stream import Stream, get_current_stream

__all__ = ["Device", "MemoryPool", "Stream", "get_current_stream", "is_available", "stream"]


def is_available() -> bool:
    """Whether there is a GPU that runs gemmlab's kernels."""
    return _devices.has_usable_gpu()


class Device:
    """The one GPU that gemmlab uses. GEMMLAB_GPU_INDEX chooses it, and `id` must agree."""

    def __init__(self, id: int | None = None) -> None:
        gpu = _devices.gpu()
        self.id = (gpu.ordinal if gpu else None) or 0
        if id not in (None, self.id):
            raise ValueError(
                f"gemmlab uses GPU {self.id}: to choose another, set GEMMLAB_GPU_INDEX"
            )

    def synchronize(self) -> None:
        Stream.null.synchronize()

    def __enter__(self) -> "Device":  # noqa: PYI034 - Python 3.10 has no `Self`
        return self

    def __exit__(self, *exception: object) -> None:
        pass


class MemoryPool:
    """The GPU memory of arrays that are gone, which is kept for new ones."""

    def free_all_blocks(self) -> None:
        if gpu := _devices.gpu():
            gpu.free_idle()


def get_default_memory_pool() -> MemoryPool:
    return MemoryPool()
