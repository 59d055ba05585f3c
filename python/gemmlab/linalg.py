"""`numpy.linalg`, with `solve` and `matmul` on gemmlab's kernels."""

import numpy

from ._linalg import matmul, solve
from ._modules import lend_names

__all__ = ["matmul", "solve"]
lend_names(numpy.linalg, globals())
