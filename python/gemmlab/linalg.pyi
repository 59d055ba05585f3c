# ruff: noqa: F811, I001
from ._products import matmul as matmul
from ._systems import LinAlgWarning as LinAlgWarning, solve as solve

from numpy.linalg import *  # type: ignore[assignment]

from ._products import matmul as matmul
from ._systems import LinAlgWarning as LinAlgWarning, solve as solve
