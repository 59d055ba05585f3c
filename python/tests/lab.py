"""The lab that courses run with NumPy and with CuPy. Only its import is gemmlab's."""

import time

import gemmlab as np

N = 1000
A: np.ndarray = np.random.rand(N, N)
B = np.random.rand(N, N)
b = np.random.rand(N)

start = time.perf_counter()
C = A @ B
np.cuda.stream.get_current_stream().synchronize()
print(f"A @ B: {time.perf_counter() - start:.4f} s")

start = time.perf_counter()
x = np.linalg.solve(A, b)
np.cuda.stream.get_current_stream().synchronize()
print(f"solve: {time.perf_counter() - start:.4f} s")

assert np.allclose(C[:3], np.einsum("ik,kj", A[:3], B))
assert np.linalg.norm(np.dot(A, x) - b) < 1e-8
print(type(np.asnumpy(x)))
