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


def command_ms(binary: str, task: str, size: int, on_gpu: bool) -> float:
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


def module_ms(module: str, task: str, size: int, on_gpu: bool) -> float:
    xp = importlib.import_module(module)
    a, b = xp.random.random((size, size)), xp.random.random((size, size))
    column, bias = b[0].copy(), b[:, :1].copy()
    device = {"device": "gpu" if on_gpu else "cpu"} if module == "gemmlab" else {}
    tasks: dict[str, Callable[[], object]] = {
        "matmul": lambda: xp.matmul(a, b, **device),
        "solve": lambda: xp.linalg.solve(a, column, **device),
        "layer": lambda: xp.layer(a, b, bias, **device) if device else xp.maximum(a @ b + bias, 0),
    }
    # This run is also the warm-up. The check goes by way of a vector, which NumPy multiplies.
    left, right, result = (xp.array(each) for each in (a, b, tasks[task]()))
    if task == "solve":
        got, expected = (left * result).sum(1), column
    else:
        got, expected = result.sum(1), (left * right.sum(1)).sum(1)
        expected += size * bias[:, 0] * (task == "layer")
    if not xp.allclose(got, expected, rtol=1e-9, atol=1e-6):
        sys.exit(f"error: {module} gave a wrong {task} at {size}")
    del left, right, result

    # Tiny calls are timed by the thousand.
    repeats, times = 1000 if size < 16 else 1, []
    for _ in range(ITERATIONS):
        start = time.perf_counter()
        for _ in range(repeats):
            tasks[task]()
        if on_gpu:
            xp.cuda.Device().synchronize()
        times.append(1e3 * (time.perf_counter() - start) / repeats)
    # OpenBLAS's threads spin for a moment, and would slow gemmlab's next turn.
    time.sleep(0.2)
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", nargs="?", help="a gemmlab to time [default: the Python package]")
    parser.add_argument("--gpu", action="store_true")
    tasks = ["matmul", "solve", "layer"]
    parser.add_argument("--tasks", nargs="+", choices=tasks, default=tasks)
    parser.add_argument("--sizes", nargs="+", type=int, default=[1000, 3000])
    parser.add_argument("--rounds", type=int, choices=range(1, 100), default=5, metavar="N")
    arguments = parser.parse_args()
    module = "cupy" if arguments.gpu else "numpy"
    own_ms = command_ms if arguments.binary else module_ms

    print(f"| task, in f64 | size | gemmlab ms | {module} ms | time, to {module}'s |")
    print("|---|---|---|---|---|")
    for task in arguments.tasks:
        for size in arguments.sizes:
            pairs = [
                (
                    own_ms(arguments.binary or "gemmlab", task, size, arguments.gpu),
                    module_ms(module, task, size, arguments.gpu),
                )
                for _ in range(arguments.rounds)
            ]
            ours, theirs = map(statistics.median, zip(*pairs))
            ratio = statistics.median(own / peer for own, peer in pairs)
            print(f"| {task} | {size} | {ours:.4g} | {theirs:.4g} | {ratio:.2f} |", flush=True)


if __name__ == "__main__":
    main()
