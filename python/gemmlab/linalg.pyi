# ruff: noqa: F811, I001
from ._linalg import matmul as matmul, solve as solve

from numpy.linalg import *  # type: ignore[assignment]

from ._linalg import matmul as matmul, solve as solve
