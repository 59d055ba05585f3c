"""`import gemmlab as np`: NumPy, with `@`, `dot` and `linalg.solve` on gemmlab's own kernels.

They run on the GPU if there is one, and on the CPU if not. NumPy computes everything else.
"""

import sys as _sys

import numpy as _numpy

from . import _members, _modules, _notebook, cuda, fft, linalg, random  # noqa: F401
from ._arrays import DeviceArray, ndarray
from ._devices import device_name, simulated_counts
from ._exchange import array, asarray, asnumpy, from_dlpack
from ._native import VERSION, Error
from ._notebook import Page, explain, lab, load_ipython_extension
from ._products import FallbackWarning, dot, layer, matmul
from ._storage import Transfer, transfers
from .cuda import get_default_memory_pool

__version__ = VERSION
__all__ = [
    "DeviceArray",
    "Error",
    "FallbackWarning",
    "Page",
    "Transfer",
    "array",
    "asarray",
    "asnumpy",
    "cuda",
    "device_name",
    "dot",
    "explain",
    "fft",
    "from_dlpack",
    "get_default_memory_pool",
    "lab",
    "layer",
    "linalg",
    "load_ipython_extension",
    "matmul",
    "ndarray",
    "random",
    "simulated_counts",
    "transfers",
]
_modules.lend_names(_numpy, globals())
_sys.meta_path.append(_modules.Importer())
_notebook.register_in_running_shell()
