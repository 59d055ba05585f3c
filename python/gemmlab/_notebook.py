"""The `gemmlab` command from Python, and the IPython magics."""

import html
import importlib.metadata
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from ._native import Error


def command() -> str:
    """The command that was installed with this module, whether or not it is on PATH."""
    installations = importlib.metadata.distributions(name="gemmlab")
    paths = (Path(str(file.locate())) for each in installations for file in each.files or [])
    found = (path for path in paths if path.name == "gemmlab" and path.is_file())
    return os.path.normpath(next(found, "gemmlab"))


def _run(arguments: list[str], scratch: str) -> int:
    """Prints what the command prints, as it comes. A notebook does not show a child's own output."""
    with subprocess.Popen(
        [command(), *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    ) as process:
        try:
            for line in process.stdout or []:
                if not line.startswith(f"The report is in {scratch}"):
                    print(line.replace(scratch + os.sep, ""), end="", flush=True)
        except BaseException:
            process.terminate()
            raise
    return process.returncode


class Page:
    """A report, with its charts. A notebook shows it in place."""

    __module__ = "gemmlab"

    def __init__(self, text: str) -> None:
        self.html = text

    def _repr_html_(self) -> str:
        # In a frame, so that the page's style and script stay its own.
        source = html.escape(self.html)
        return f'<iframe srcdoc="{source}" width="100%" height="900" style="border: 0"></iframe>'

    def __repr__(self) -> str:
        return "<a gemmlab report: a notebook shows it, and `.html` has its text>"


def _page_of(name: str, arguments: tuple[object, ...], flags: dict[str, object]) -> Page:
    words = [str(argument) for argument in arguments]
    for flag, value in flags.items():
        if value is not None and value is not False:
            words += ["--" + flag.replace("_", "-")] + ([] if value is True else [str(value)])
    words = [
        part for word in words for part in (word.split("=", 1) if "--report=" in word else [word])
    ]
    with tempfile.TemporaryDirectory() as scratch:
        if "--report" not in words:
            words += ["--report", os.path.join(scratch, "report.html")]
        status = _run([name, *words], scratch)
        # With status 1 a kernel has failed, and the report may say which.
        if status in (0, 1) and (path := Path(words[words.index("--report") + 1])).is_file():
            return Page(path.read_text(encoding="utf-8"))
    raise Error(f"`gemmlab {name}` made no report: see its output above")


def lab(*arguments: object, **flags: object) -> Page:
    """Runs `gemmlab lab`, and returns its report. A keyword is a flag: `lab(size=1024)`."""
    return _page_of("lab", arguments, flags)


def explain(*arguments: object, **flags: object) -> Page:
    """Runs `gemmlab explain`, and returns its report: `explain("naive", "coalesced", gpu="t4")`."""
    return _page_of("explain", arguments, flags)


def load_ipython_extension(shell: Any) -> None:
    def cuda(line: str, cell: str) -> None:
        """Builds and runs the cell with `gemmlab run`. The line has its flags, as in `-D N=64 -- 3`."""
        with tempfile.TemporaryDirectory() as scratch:
            source = Path(scratch, "cell.cu")
            # The first line stands for the magic's own, so that line numbers are the cell's.
            source.write_text("\n" + cell, encoding="utf-8")
            status = _run(["run", str(source), "-I", ".", *shlex.split(line)], scratch)
        shell.user_ns["_exit_code"] = status

    def lab_magic(line: str) -> Page:
        """Runs `gemmlab lab` with these flags, and shows its report."""
        return lab(*shlex.split(line))

    def explain_magic(line: str) -> Page:
        """Runs `gemmlab explain` with these arguments, and shows its report."""
        return explain(*shlex.split(line))

    shell.register_magic_function(cuda, "cell")
    shell.register_magic_function(lab_magic, "line", "lab")
    shell.register_magic_function(explain_magic, "line", "explain")


def register_in_running_shell() -> None:
    shell = "IPython" in sys.modules and sys.modules["IPython"].get_ipython()
    if shell:
        load_ipython_extension(shell)
