"""Runs the notebook's cells in IPython, and then fixes its kernel as a student would.

With gemmlab installed and NVCC set, it skips the cell that installs them, and shrinks the lab.
Given a wheel or a git URL, it runs every cell as it is.
"""

import contextlib
import json
import os
import sys
import tempfile
from pathlib import Path

from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from traitlets.config import Config

notebook = json.loads((Path(__file__).parents[2] / "notebooks/lab.ipynb").read_text())
cells = {
    cell["id"]: "".join(cell["source"]) for cell in notebook["cells"] if cell["cell_type"] == "code"
}
assert next(iter(cells.values())).startswith('WHEEL = ""')
if sys.argv[1:]:
    cells["wheel"] = f"WHEEL = {sys.argv[1]!r}"
else:
    del cells["install"], cells["nvcc"]
    cells["lab"] += " --size 128"


def run(source):
    with capture_output() as captured:
        result = shell.run_cell(source)
    assert result.success, captured.stdout
    return " ".join(captured.stdout.split()), shell.user_ns.pop("_exit_code", 0), result.result


with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    os.environ["IPYTHONDIR"] = folder
    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    ran = {name: run(source) for name, source in cells.items()}
    assert {name: status for name, (_, status, _) in ran.items() if status} == {"check": 1}, ran

    assert "solve" in ran["numpy"][0] and "on the CPU" in ran["numpy"][0]
    assert "nvcc 12.2" in ran["doctor"][0]
    assert "Tiling cut the loads" in ran["lab"][0] and Path("lab.html").exists()
    assert "speed-up over the CPU" in ran["lab"][2]._repr_html_()
    assert "&lt;svg" in ran["explain"][2]._repr_html_() and "/tmp" not in ran["explain"][0]
    assert "0 1 4 9" in ran["program"][0]
    assert "error[race]" in ran["check"][0]
    assert Path("exercises/01_first_kernel.cu").exists()

    mistaken = cells["program"].replace(
        "cudaMalloc(&on_gpu, sizeof(squares))", "cudaMalloc(&on_gpu, N)"
    )
    line = 1 + next(n for n, text in enumerate(mistaken.splitlines()) if "out[i] =" in text)
    said, status, _ = run(mistaken)
    assert status == 1 and f"--> cell.cu:{line}:" in said, said

    run(cells["kernel"].replace("b_tile[i][x];", "b_tile[i][x];\n__syncthreads();"))
    said, status, _ = run(cells["check"])
    assert status == 0 and "shared_tile" in said, said
