"""What mypy must accept, and refuse, with the stubs. In strict mode a needless `ignore` is an error."""

from typing import assert_type

import gemmlab as np
from gemmlab.linalg import norm

a = np.random.rand(4, 4, dtype=np.float32) + np.eye(4)
rows: np.ndarray = np.zeros((2, 4)) @ a
length = float(norm(np.linalg.solve(a, np.ones(4), device="sim")))
np.matmul(a, a, kernel="naive", device="sim")
assert_type(np.transfers()[0].bytes, int)
assert_type(np.zeros(3).ndim, int)
assert_type(np.random.default_rng(1), np.random.Generator)

np.matmul(a, a, device="cuda")  # type: ignore[arg-type]
np.layer(a, a, a[0], "softmax")  # type: ignore[arg-type]
np.zeroes(3)  # type: ignore[attr-defined]
