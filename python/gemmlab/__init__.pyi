# To a type checker, gemmlab is NumPy with more names, and its arrays are NumPy's. Where a name is
# imported twice mypy takes the first and pyright the last, so our own stand on both sides.
# ruff: noqa: F811, I001
from . import cuda as cuda, fft as fft, linalg as linalg, random as random
from ._exchange import array as array, asarray as asarray, from_dlpack as from_dlpack
from ._products import dot as dot, matmul as matmul

from numpy import *  # type: ignore[no-redef, assignment]

from . import fft as fft, linalg as linalg, random as random
from ._arrays import DeviceArray as DeviceArray
from ._devices import device_name as device_name, simulated_counts as simulated_counts
from ._exchange import array as array, asarray as asarray, asnumpy as asnumpy
from ._exchange import from_dlpack as from_dlpack
from ._products import FallbackWarning as FallbackWarning, dot as dot, layer as layer
from ._products import matmul as matmul
from ._native import Error as Error
from ._notebook import Page as Page, explain as explain, lab as lab
from ._storage import Transfer as Transfer, transfers as transfers
from .cuda import get_default_memory_pool as get_default_memory_pool
