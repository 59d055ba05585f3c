"""`numpy.linalg`, with `solve` and `matmul` on gemmlab's kernels."""

import numpy

from ._modules import lend_names
from ._products import matmul
from ._systems import LinAlgWarning, solve

__all__ = ["LinAlgWarning", "matmul", "solve"]
lend_names(numpy.linalg, globals())
