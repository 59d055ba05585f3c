#!/usr/bin/env python3
"""Times matmul, solve and layer in gemmlab and in NumPy, or with --gpu in CuPy, in alternating rounds.

With --survey it times thin, small and stacked operations, indexing, and the `matmul` command.
With --torch it times x @ W.T in bf16 beside PyTorch.
"""

import argparse
import functools
import importlib
import json
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy

ITERATIONS = 7
# A statement, the type, the shapes of a and b, and the range from which n is drawn.
SURVEY = [
    ("a @ b", "float64", "n,3,3", "n,3,3", 10_000, 300_000),
    ("a @ b", "float32", "n,4,4", "n,4,1", 10_000, 300_000),
    ("a @ b", "float64", "5000,n,n", "5000,n,n", 5, 24),
    ("solve(a, b)", "float64", "n,3,3", "n,3,1", 10_000, 300_000),
    ("solve(a, b)", "float64", "1000,n,n", "1000,n,1", 5, 24),
    ("a @ b", "float64", "n", "n", 1_000_000, 10_000_000),
    ("a @ b", "float32", "n", "n", 1_000_000, 10_000_000),
    ("a @ b", "float64", "n,3", "3,3", 500_000, 2_000_000),
    ("a @ b", "float64", "n,3", "3", 500_000, 2_000_000),
    ("a.T @ b", "float64", "n,3", "n,3", 500_000, 2_000_000),
    ("a @ b", "float64", "n,n", "n", 1000, 4000),
    ("b @ a", "float64", "n,n", "n", 1000, 4000),
    ("a @ b", "complex128", "n", "n", 100_000, 2_000_000),
    ("a @ b", "complex128", "n,n", "n", 500, 2000),
    ("a @ b", "float32", "n,n", "n,n", 200, 320),
    ("a @ b", "float64", "n,n", "n,n", 800, 1500),
    ("solve(a, b)", "float64", "n,n", "n", 800, 1500),
    ("a[5, 1]", "float64", "n,3", "1", 100, 1000),
    ("a[5, 1] = 2", "float64", "n,3", "1", 100, 1000),
    ("a[5]", "float64", "n,3", "1", 100, 1000),
    ("a[2:9]", "float64", "n", "1", 100, 1000),
    ("for x in a: pass", "float64", "n", "1", 1000, 10_000),
    ("for x in a: pass", "float64", "n,3", "1", 1000, 10_000),
    ("a @ b", "float64", "n,n", "n,n", 2, 4),
    ("a @ b", "int64", "n,n", "n,n", 2, 4),
    ("np.dot(a, b)", "float64", "n", "n", 2, 4),
    ("solve(a, b)", "float64", "n,n", "n", 2, 4),
    ("a + b", "float64", "n", "n", 2, 4),
    ("np.sqrt(a)", "float64", "n", "1", 2, 4),
    ("np.sum(a)", "float64", "n", "1", 2, 4),
]
WITH_NUMPY = "import numpy as np; np.save('c.npy', np.load('a.npy') @ np.load('b.npy'))"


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


def compare(what: str, timers: list[timeit.Timer], rounds: int) -> None:
    """Prints the best round of each, since a busy neighbour only ever slows one down."""
    repeats, times = max(1, int(0.01 / timers[1].timeit(1))), []
    for timer in timers * rounds:
        # The other's threads spin for a moment, and would slow this turn.
        time.sleep(0.15 if rounds > 1 else 0)
        times.append(min(timer.repeat(3, repeats)) / repeats * 1e6)
    ours, theirs = min(times[::2]), min(times[1::2])
    shown = (f"{each:,.0f}" if each >= 100 else f"{each:.3g}" for each in (ours, theirs))
    print(f"| {what} | {' | '.join(shown)} | {ours / theirs:.2f} |", flush=True)


def survey(binary: str | None, seed: int, scale: float, rounds: int) -> None:
    sizes, values = random.Random(seed), numpy.random.default_rng(seed)
    modules = importlib.import_module("gemmlab"), numpy

    def draw(low: int, high: int) -> int:
        return sizes.randint(low, high) if low < 200 else int(scale * sizes.randint(low, high)) + 1

    print("| statement | type | a, b | gemmlab µs | NumPy µs | time, to NumPy's |")
    print("|---|---|---|---|---|---|")
    for statement, dtype, left, right, low, high in SURVEY:
        n = str(draw(low, high))
        shapes = [[int(size) for size in each.replace("n", n).split(",")] for each in (left, right)]
        a, b = (values.uniform(1, 9, shape).astype(dtype) for shape in shapes)
        worlds: list[dict[str, Any]] = [
            {"np": xp, "solve": xp.linalg.solve, "a": xp.array(a), "b": xp.array(b)}
            for xp in modules
        ]
        if "b" in statement:
            ours, theirs = (eval(statement, world) for world in worlds)
            if not numpy.allclose(ours, theirs, 1e-3):
                sys.exit(f"error: gemmlab gave a wrong {statement} at {n}")
        written = ", ".join("×".join(map(str, shape)) for shape in shapes[: 1 + ("b" in statement)])
        timers = [timeit.Timer(statement, globals=world) for world in worlds]
        compare(f"`{statement}` | {dtype} | {written}", timers, rounds)

    command = binary or shutil.which("gemmlab", path=Path(sys.executable).parent) or "gemmlab"
    for dtype in ("float32", "float64"):
        size = draw(3800, 4400)
        with tempfile.TemporaryDirectory() as folder:
            for name in "ab":
                numpy.save(f"{folder}/{name}.npy", values.random((size, size)).astype(dtype))
            calls = [
                [command, *"matmul a.npy b.npy -o c.npy --device cpu".split()],
                [sys.executable, "-c", WITH_NUMPY],
            ]
            runs = [functools.partial(subprocess.check_output, each, cwd=folder) for each in calls]
            what = f"`gemmlab matmul` | {dtype} | {size}×{size} files"
            compare(what, [timeit.Timer(run) for run in runs], min(rounds, 2))


def beside_torch(size: int, on_gpu: bool, rounds: int) -> None:
    torch, gemmlab = map(importlib.import_module, ("torch", "gemmlab"))
    x, w = torch.randn(2, size, size, dtype=torch.bfloat16, device="cuda" if on_gpu else "cpu")

    def product(module: Any) -> Any:
        result = module.matmul(x, w.T)
        if on_gpu:
            torch.cuda.synchronize()
        return result

    if not torch.allclose(product(gemmlab), product(torch), rtol=2**-6, atol=size**0.5 / 64):
        sys.exit(f"error: gemmlab gave a wrong product at {size}")
    timers = [timeit.Timer(functools.partial(product, module)) for module in (gemmlab, torch)]
    compare(f"`x @ W.T` | {size}", timers, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", nargs="?", help="a gemmlab to time [default: the Python package]")
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--torch", action="store_true")
    tasks = ["matmul", "solve", "layer"]
    parser.add_argument("--tasks", nargs="+", choices=tasks, default=tasks)
    parser.add_argument("--sizes", nargs="+", type=int, default=[1000, 3000])
    parser.add_argument("--rounds", type=int, choices=range(1, 100), default=5, metavar="N")
    parser.add_argument("--survey", type=int, metavar="SEED", help="draws the survey's sizes")
    parser.add_argument("--scale", type=float, default=1, help="of the survey's large sizes")
    arguments = parser.parse_args()
    if arguments.survey is not None:
        binary = arguments.binary and str(Path(arguments.binary).resolve())
        return survey(binary, arguments.survey, arguments.scale, arguments.rounds)
    if arguments.torch:
        print("| in bf16 | size | gemmlab µs | PyTorch µs | time, to PyTorch's |")
        print("|---|---|---|---|---|")
        for size in arguments.sizes:
            beside_torch(size, arguments.gpu, arguments.rounds)
        return None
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
