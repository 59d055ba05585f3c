"""The tests run on whatever `import gemmlab` finds: the CPU, a GPU, or the stand-in for one."""

import importlib.util
import os
import subprocess
import sys
import textwrap
import warnings

import pytest

import gemmlab

HAS_GPU = gemmlab.cuda.is_available()
# Those libraries do not run on the stand-in.
HAS_REAL_GPU = HAS_GPU and "GEMMLAB_LIBCUDA" not in os.environ
if not (HAS_REAL_GPU and all(map(importlib.util.find_spec, ["cupy", "torch"]))):
    collect_ignore = ["test_cupy_and_torch.py"]


def pytest_addoption(parser):
    parser.addoption("--on", choices=["cpu", "gpu"], required=True, help="the expected device")


def pytest_configure(config):
    config.addinivalue_line("markers", "cpu: only for a run with no GPU")
    config.addinivalue_line("markers", "gpu: only for a run with one")
    config.addinivalue_line("markers", "stand_in: only where that one is the stand-in driver")
    config.addinivalue_line("filterwarnings", "error")
    config.addinivalue_line("filterwarnings", "ignore:numpy.dot received:DeprecationWarning")
    if HAS_GPU != (config.getoption("--on") == "gpu"):
        raise pytest.UsageError(f"gemmlab runs on the {gemmlab.device_name()}")


def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if not item.get_closest_marker("cpu" if HAS_GPU else "gpu")]


@pytest.fixture
def script(tmp_path):
    """Runs a program in a new process, and returns what it printed."""

    def run(source, **variables):
        done = subprocess.run(
            [sys.executable, "-c", textwrap.dedent(source)],
            cwd=tmp_path,
            env=os.environ | variables,
            capture_output=True,
            text=True,
            timeout=240,
            check=False,
        )
        assert (done.returncode, done.stderr) == (0, ""), done.stdout
        return done.stdout

    return run


@pytest.fixture
def reaction():
    """What a `solve` does about a system."""

    def react(solve, a, b):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                solve(a, b)
            except gemmlab.linalg.LinAlgError:
                return "raises"
        return (
            "warns"
            if any(each.category.__name__ == "LinAlgWarning" for each in caught)
            else "solves"
        )

    return react
