"""Which device a call runs on. Here `None` is the CPU."""

import functools
import json
import os
import subprocess
import sys
import threading
from typing import Literal

from . import _native
from ._native import Device, Error, Method, NoGpu

Choice = Literal["auto", "gpu", "sim", "cpu"]

# Held while a device is opened, or an array moves to or from one.
lock = threading.RLock()
# What came of opening each, the first time that it was needed.
_opened: dict[str, Device | Error] = {}


def _open(name: str) -> Device | Error:
    if name not in _opened:
        with lock:
            if name not in _opened:
                try:
                    _opened[name] = Device(simulated=name == "sim")
                    if name == "gpu":
                        # It may have been busy when another process looked for it.
                        expects_gpu.cache_clear()
                except Error as error:
                    # Its traceback would keep the callers' arrays alive.
                    _opened[name] = error.with_traceback(None)
    return _opened[name]


def _after_fork() -> None:
    global lock
    lock = threading.RLock()
    _opened.pop("sim", None)


os.register_at_fork(after_in_child=_after_fork)


@functools.cache
def has_no_gpu() -> bool:
    return isinstance(_open("gpu"), NoGpu)


def gpu() -> Device | None:
    """`None` if there is no GPU. One that is there and fails raises its error."""
    return None if has_no_gpu() else require("gpu")


def has_usable_gpu() -> bool:
    return isinstance(_open("gpu"), Device)


_OPEN_THE_GPU = """
import importlib.util, sys
spec = importlib.util.spec_from_file_location("_native", sys.argv[1])
spec.loader.exec_module(native := importlib.util.module_from_spec(spec))
native.Device(simulated=False)
"""


@functools.cache
def expects_gpu() -> bool:
    """Whether new arrays of floats should be able to stay on a GPU.

    Another process finds out. If this one started the driver, it could no longer fork workers that
    use the GPU, although it had only made arrays.
    """
    if "gpu" in _opened or not Device.has_driver() or not sys.executable:
        return has_usable_gpu()
    command = [sys.executable, "-I", "-S", "-c", _OPEN_THE_GPU, _native.__file__]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    return done.returncode == 0


def require(name: Literal["gpu", "sim"]) -> Device:
    opened = _open(name)
    if isinstance(opened, Error):
        raise Error(*opened.args)
    return opened


def choose(choice: Choice, method: Method | None = None) -> Device | None:
    """`method` is the kernel that the call has named, if any."""
    if choice not in ("auto", "gpu", "sim", "cpu"):
        raise ValueError(f'the device is "auto", "gpu", "sim" or "cpu", not {choice!r}')
    if method and method.needs_cpu:
        if choice in ("gpu", "sim"):
            raise ValueError(f'this kernel is a CPU rung, so it cannot run on device="{choice}"')
        return None
    if choice == "gpu" or choice == "sim":
        return require(choice)
    device = gpu() if choice == "auto" else None
    if method and method.needs_device and not device:
        # The simulator is never the default, since its time would be taken for a GPU's.
        why = "there is none" if choice == "auto" else "the call asks for the CPU"
        raise Error(f'this kernel needs a GPU, and {why}\nhelp: pass device="sim" to simulate it')
    return device


def device_name() -> str:
    """Where `@`, `solve` and `layer` run: the GPU's name, or "CPU"."""
    device = gpu()
    return device.name if device else "CPU"


def simulated_counts() -> dict[str, int]:
    """The memory traffic and arithmetic of the calls with `device="sim"` since the last such query."""
    counts: dict[str, int] = json.loads(require("sim").take_counts())
    return counts
