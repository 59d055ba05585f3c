"""The build backend: maturin's, with the `gemmlab` command added to the wheel.

maturin builds a module or a program, and not both. The command must be a real program, since it
starts copies of itself to own the GPU and to confine a student's code.
"""

import contextlib
import json
import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import maturin  # type: ignore[import-not-found]
from maturin import (
    build_sdist,
    get_requires_for_build_sdist,
    prepare_metadata_for_build_wheel,
)

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_sdist",
    "prepare_metadata_for_build_wheel",
]

# maturin adds a folder of this name to the wheel, and pip installs its scripts.
DATA = Path("gemmlab._native.data")


@contextlib.contextmanager
def commands() -> Iterator[None]:
    if not shutil.which("cargo"):
        raise SystemExit(
            "error: building gemmlab needs Rust, from https://rustup.rs; a wheel does not"
        )
    # The committed PTX is the one that the most drivers and cards load.
    os.environ.setdefault("NVCC", "none")
    os.environ.setdefault("CARGO_PROFILE_RELEASE_STRIP", "symbols")
    # Naming both packages gives the library the features that the module needs, so it is built once.
    build = "cargo build --package gemmlab --package gemmlab-python --bin gemmlab"
    flags = "--release --locked --message-format=json-render-diagnostics"
    messages = map(json.loads, subprocess.check_output(f"{build} {flags}".split()).splitlines())
    (program,) = filter(None, (message.get("executable") for message in messages))
    (DATA / "scripts").mkdir(parents=True, exist_ok=True)
    try:
        shutil.copy(program, DATA / "scripts/gemmlab")
        shutil.copy("scripts/install-nvcc.sh", DATA / "scripts/gemmlab-install-nvcc")
        yield
    finally:
        shutil.rmtree(DATA)


def build_wheel(*args: Any, **kwargs: Any) -> str:
    with commands():
        return str(maturin.build_wheel(*args, **kwargs))


def build_editable(*args: Any, **kwargs: Any) -> str:
    with commands():
        return str(maturin.build_editable(*args, **kwargs))
