#!/usr/bin/env python3
"""Times matmul, solve and layer in gemmlab and in NumPy, or with --gpu in CuPy, in alternating rounds."""

import argparse
import importlib
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

ITERATIONS = 7


def gemmlab_ms(binary: str, task: str, size: int, on_gpu: bool) -> float:
    """Of a result that gemmlab has verified, with the inputs already where they are needed."""
    if task == "matmul":
        kernel = "auto_f64" if on_gpu else "cpu_threads_f64"
        call = ["bench", "--kernels", kernel, "--sizes", str(size)]
    else:
        call = ["lab", "--task", task, "--precision", "f64", "--size", str(size)]
    call += ["--device", "gpu" if on_gpu else "cpu", "--iterations", str(ITERATIONS), "--json"]
    done = subprocess.run([binary, *call], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"error: gemmlab {' '.join(call)} failed:\n{done.stderr}{done.stdout}")
    return float(json.loads(done.stdout)["rows"][-1]["timing"]["median_ms"])


def peer_ms(module: str, task: str, size: int) -> float:
    xp = importlib.import_module(module)
    a, b = xp.random.random((2, size, size))
    tasks: dict[str, Callable[[], object]] = {
        "matmul": lambda: a @ b,
        "solve": lambda: xp.linalg.solve(a, b[0]),
        "layer": lambda: xp.maximum(a @ b + b[:, :1], 0),
    }
    times = []
    # The first run is a warm-up.
    for _ in range(1 + ITERATIONS):
        start = time.perf_counter()
        tasks[task]()
        if module == "cupy":
            xp.cuda.Device().synchronize()
        times.append(1e3 * (time.perf_counter() - start))
    # OpenBLAS's threads spin for a moment, and would slow gemmlab's next turn.
    time.sleep(0.2)
    return statistics.median(times[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", help="the gemmlab to time")
    parser.add_argument("--gpu", action="store_true")
    tasks = ["matmul", "solve", "layer"]
    parser.add_argument("--tasks", nargs="+", choices=tasks, default=tasks)
    parser.add_argument("--sizes", nargs="+", type=int, default=[1000, 3000])
    parser.add_argument("--rounds", type=int, choices=range(1, 100), default=5, metavar="N")
    arguments = parser.parse_args()
    module = "cupy" if arguments.gpu else "numpy"

    print(f"| task, in f64 | size | gemmlab ms | {module} ms | time, to {module}'s |")
    print("|---|---|---|---|---|")
    for task in arguments.tasks:
        for size in arguments.sizes:
            pairs = [
                (
                    gemmlab_ms(arguments.binary, task, size, arguments.gpu),
                    peer_ms(module, task, size),
                )
                for _ in range(arguments.rounds)
            ]
            ours, theirs = map(statistics.median, zip(*pairs))
            ratio = statistics.median(own / peer for own, peer in pairs)
            print(f"| {task} | {size} | {ours:.1f} | {theirs:.1f} | {ratio:.2f} |", flush=True)


if __name__ == "__main__":
    main()
