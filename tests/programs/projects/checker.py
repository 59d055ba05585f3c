"""Runs a program at three sizes at once, with an empty environment, and times a plug-in."""

import ctypes
import subprocess
import sys
import time

program, plugin = sys.argv[1:]
runs = {
    n: subprocess.Popen([program, str(n), str(n)], env={}, stdout=subprocess.PIPE)
    for n in (10, 100, 1000)
}
for n, run in runs.items():
    assert run.communicate()[0].decode() == f"scale.cu factor.cu {3 * n * (n - 1) // 2}\n"

count_threads = ctypes.CDLL(plugin).count_threads
start = time.perf_counter()
assert count_threads(50) == 1600
print(f"checked in {1e3 * (time.perf_counter() - start)} ms")
