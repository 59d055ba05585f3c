#!/usr/bin/env python3
"""Assembles the PTX of each rung and tuned kernel, and checks what ptxas generated for each card.

Prints kernels/ptx/README.md, for scripts/regenerate.sh. Exits with 1 if a check fails.
"""

import argparse
import hashlib
import os
import pickle
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

# For one SM: kilobytes of shared memory, and warps.
CARDS = {70: (96, 64), 75: (64, 32), 80: (164, 64), 86: (100, 48), 89: (100, 48), 90: (228, 64)}
FIRST_VECTOR_RUNG = 6
# Sorts the tuned kernels after the ladder.
TUNED = 1000
MIN_FFMA_SHARE = {"double_buffer": 0.85}
MIN_FFMA_PER_CYCLE = {"tuned_simt": 0.87, "tuned_simt_medium": 0.87}
# For the files with several types: those whose row is named after the file alone.
FIRST_TYPES = {"tuned_gemv": ["f32"], "tuned_hopper": ["f16", "bf16"], "tuned_tf32": ["tf32"]}
# These can start an FFMA in every cycle, so each cycle that issues anything else is lost.
FULL_RATE_CARDS = [86, 90]
# `auto` does not use the f64 tensor cores on these.
CARDS_WITH_SLOW_DMMA = [86, 89]
# A name, what asks for it in PTX, and the machine instruction that must then appear.
FEATURES = [
    ("multicast", ".multicast::cluster", r"UTMALDG.*\.MULTICAST"),
    ("TMA store", ".bulk_group", "UTMASTG"),
    ("setmaxnreg", "setmaxnreg.", "USETMAXREG"),
    ("TF32", ".tf32.tf32", r"HG?MMA.*\.TF32"),
    ("m16n8k8 on sm_90", "m16n8k8.row.col.f64", r"DMMA\.16x8x8"),
]
INTRODUCTION = """\
# What ptxas generates

`scripts/regenerate.sh` writes this page, and the PTX beside it, with nvcc 12.2. Do not edit them.

Each card's column gives the registers per thread and the blocks per SM. A share counts instructions, not time:
one `HGMMA` is up to 262,144 multiply-adds, and one `DMMA` is 256 before sm_90 and 1,024 on it.
Issue cycles are the sum of the stall counts that ptxas gives the main loop's instructions. They leave out
waits for memory and conflicts between register banks, so they are no claim of speed.
"""


@dataclass
class Ptx:
    path: Path
    text: str
    name: str
    precision: str
    rung: int
    target: str
    cards: list[int]
    threads: int
    dynamic_shared_bytes: int
    intended_blocks: int

    @property
    def is_gemv(self) -> bool:
        return self.name == "tuned_gemv"

    @property
    def math_opcode(self) -> str:
        """The instruction that does the multiply-adds."""
        if self.is_gemv:
            return "DFMA" if self.precision == "f64" else "FFMA"
        if self.precision == "f32":
            return "FFMA"
        if self.precision == "f64":
            return "DMMA"
        return "HGMMA" if self.target == "sm_90a" else "HMMA"


@dataclass
class Instruction:
    opcode: str
    # The cycles until the warp may issue its next one, as ptxas scheduled it.
    cycles: int


@dataclass
class Assembled:
    ptx: Ptx
    card: int
    report: str
    instructions: list[Instruction]
    main_loop: list[Instruction]

    @property
    def registers(self) -> int:
        return int(find(r"Used (\d+) registers", self.report))

    @property
    def shared_bytes(self) -> int:
        return int(find(r"(\d+) bytes smem", self.report, "0")) + self.ptx.dynamic_shared_bytes

    @property
    def blocks(self) -> int:
        """How many fit on an SM, by the rules of cuda_occupancy.h."""
        shared_kb, max_warps = CARDS[self.card]
        warps = min(max_warps, 16384 // (round_up(self.registers, 8) * 32) * 4)
        shared = round_up(max(1, self.shared_bytes + (1024 if self.card >= 80 else 0)), 256)
        return min(warps * 32 // self.ptx.threads, shared_kb * 1024 // shared)

    @property
    def share(self) -> float:
        return count(self.ptx.math_opcode, self.main_loop) / max(1, len(self.main_loop))

    @property
    def ffma_per_cycle(self) -> float:
        cycles = sum(instruction.cycles for instruction in self.main_loop)
        return count("FFMA", self.main_loop) / max(1, cycles)

    @property
    def features(self) -> list[str]:
        return [name for name, _, opcode in FEATURES if count(opcode, self.instructions)]

    @property
    def setmaxnreg_fits(self) -> bool:
        """`setmaxnreg.inc` waits for ever for registers that the block was never given."""
        kept, claimed = (
            int(find(rf"setmaxnreg\.{way}\S* (\d+)", self.ptx.text, "0")) for way in ("dec", "inc")
        )
        warpgroups = self.ptx.threads // 128
        return not claimed or kept + (warpgroups - 1) * claimed <= warpgroups * self.registers


def find(pattern: str, text: str, default: str = "") -> str:
    match = re.search(pattern, text, re.MULTILINE)
    return match[1] if match else default


def round_up(value: int, unit: int) -> int:
    return -(-value // unit) * unit


def opcodes_like(pattern: str, instructions: list[Instruction]) -> list[str]:
    return list(filter(re.compile(pattern).match, (each.opcode for each in instructions)))


def count(pattern: str, instructions: list[Instruction]) -> int:
    return len(opcodes_like(pattern, instructions))


def read_ptx(path: Path) -> Ptx:
    text = path.read_text()
    name, _, precision, _ = path.name.split(".")
    # The initial value of `struct Launch`, less its trailing zeros.
    launch = bytes(map(int, find(r"_launch\[\d+\] = \{(.*)\}", text).split(",")))
    words = [int.from_bytes(launch[at : at + 4], "little") for at in range(0, 20, 4)]
    cards = re.findall(r"sm_(\d+)=", find(r"^// registers:(.*)", text))
    origin = find(r"^// Made from kernels/(\d+|tuned)", text, "0")
    return Ptx(
        path,
        text,
        name,
        precision,
        rung=TUNED if origin == "tuned" else int(origin),
        target=find(r"^\.target (\w+)", text),
        cards=list(map(int, cards)),
        threads=words[0] * words[1],
        dynamic_shared_bytes=words[4],
        intended_blocks=int(find(r"^\.minnctapersm (\d+)", text, "1")),
    )


def output_of(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"error: {' '.join(map(str, command))} failed:\n{done.stderr}")
    return done.stdout + done.stderr


def assemble(tools: Path, ptx: Ptx, card: int) -> Assembled:
    arch = ptx.target if ptx.target.endswith("a") else f"sm_{card}"
    with tempfile.NamedTemporaryFile() as cubin:
        report = output_of(tools / "ptxas", "-v", f"-arch={arch}", "-o", cubin.name, ptx.path)
        flags = ["--print-code", "--print-instruction-encoding"]
        listing = output_of(tools / "nvdisasm", *flags, cubin.name)

    instructions: list[Instruction] = []
    labels: dict[str, int] = {}
    loops: list[range] = []
    for line, next_line in pairwise(listing.splitlines()):
        if label := find(r"^(\.L\w+):", line):
            labels[label] = len(instructions)
        elif opcode := find(r"^\s+/\*\w+\*/\s+(?:@\S+\s+)?([\w.]+)", line):
            # The next line has the instruction's upper word, whose bits 41 to 44 are the stall count.
            stall = int(find(r"0x(\w+)", next_line), 16) >> 41 & 15
            # ptxas pads with loads that never run.
            instructions.append(Instruction("NOP" if "@!PT " in line else opcode, max(1, stall)))
            if opcode.startswith("BRA") and (start := find(r"(\.L\w+)", line)) in labels:
                loops.append(range(labels[start], len(instructions)))
    # The loop along k has arithmetic and no such loop inside it, unlike a loop over tiles.
    math = [loop for loop in loops if count(ptx.math_opcode, instructions[loop.start : loop.stop])]
    innermost = [
        instructions[loop.start : loop.stop]
        for loop in math
        if not any(other != loop and other.start in loop and other[-1] in loop for other in math)
    ]
    # The matrix-vector kernel also has loops for rows that are not aligned.
    wanted = r"LDG.*\.128" if ptx.is_gemv else ptx.math_opcode
    main_loop = max(innermost, key=lambda loop: (count(wanted, loop), -len(loop)), default=[])
    return Assembled(ptx, card, report, instructions, main_loop)


def assemble_cached(cache: Path, tools: Path, ptx: Ptx, card: int) -> Assembled:
    inputs = repr((Path(__file__).read_text(), output_of(tools / "ptxas", "--version"), ptx, card))
    saved = cache / hashlib.sha256(inputs.encode()).hexdigest()
    if not saved.exists():
        draft = saved.with_suffix(".part")
        draft.write_bytes(pickle.dumps(assemble(tools, ptx, card)))
        draft.replace(saved)
    assembled: Assembled = pickle.loads(saved.read_bytes())
    return assembled


def failed_checks(build: Assembled) -> list[str]:
    ptx, loop = build.ptx, build.main_loop
    global_loads, shared_loads = opcodes_like("LDG(?!DEPBAR)", loop), opcodes_like(r"LDS\b", loop)
    loads = global_loads + (shared_loads if ptx.precision.endswith(("32", "64")) else [])
    if ptx.name.startswith("tuned_simt"):
        # It copies a K-major operand an element at a time, to transpose it.
        loads = [load for load in loads if re.search(r"^LDS|\.128", load)]
    if ptx.is_gemv:
        loads = global_loads
    wide = bool(global_loads and loads) and all(".128" in load for load in loads)
    by_tma = count("UTMALDG", build.instructions) > 0 and not global_loads + shared_loads
    lost = [name for name, asks, _ in FEATURES if asks in ptx.text and name not in build.features]
    no_spills = " 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads"
    checks = {
        "it spills": no_spills in build.report,
        f"ptxas says {find(r'(C75.*)', build.report)}": "C75" not in build.report,
        f"its main loop has no {ptx.math_opcode}": build.share > 0,
        f"not all its loads are 128 bits wide: {' '.join(sorted(set(loads)))}": (
            ptx.rung < FIRST_VECTOR_RUNG or wide or by_tma
        ),
        f"FFMA is only {build.share:.1%} of its main loop": (
            build.share >= MIN_FFMA_SHARE.get(ptx.name, 0)
        ),
        f"its main loop has only {build.ffma_per_cycle:.3f} FFMA for each issue cycle": (
            build.card not in FULL_RATE_CARDS
            or build.ffma_per_cycle >= MIN_FFMA_PER_CYCLE.get(ptx.name, 0)
        ),
        "its main loop has a branch besides the one that closes it": (
            ptx.rung != TUNED or by_tma or count("BRA", loop) == 1
        ),
        f"its machine code lacks {' and '.join(lost)}": not lost,
        f"setmaxnreg claims more than {build.registers} registers a thread allow": build.setmaxnreg_fits,
        f"{build.blocks} blocks fit on an SM, and __launch_bounds__ asks for {ptx.intended_blocks}": (
            build.blocks >= ptx.intended_blocks
            or (ptx.math_opcode == "DMMA" and build.card in CARDS_WITH_SLOW_DMMA)
        ),
    }
    return [message for message, passed in checks.items() if not passed]


def span(values: list[int]) -> str:
    low, high = min(values), max(values)
    return str(low) if low == high else f"{low}–{high}"


def row_name(ptx: Ptx) -> str:
    """f16 and bf16 share a row. Each other type has its own, as the command line names it."""
    family = "_".join(ptx.name.split("_")[:2])
    if ptx.rung != TUNED or ptx.precision in FIRST_TYPES.get(family, [ptx.precision]):
        return ptx.name
    precision = "f16" if ptx.precision == "bf16" else ptx.precision.replace("-", "_")
    return ptx.name.replace(family, f"{family}_{precision}")


def table(assembled: list[Assembled]) -> str:
    per_cycle = f"FFMA per issue cycle, {' / '.join(f'sm_{card}' for card in FULL_RATE_CARDS)}"
    rows = [["kernel", "share of the main loop", per_cycle, "also has", "shared KB"]]
    rows[0] += [f"sm_{card}" for card in CARDS]
    rows.append(["---"] * len(rows[0]))
    for _, name in sorted({(build.ptx.rung, row_name(build.ptx)) for build in assembled}):
        mine = [build for build in assembled if row_name(build.ptx) == name]
        shares = f"`{mine[0].ptx.math_opcode}` {span([int(100 * build.share) for build in mine])}%"
        rates = " / ".join(
            f"{build.ffma_per_cycle:.3f}"
            for build in mine
            if build.ptx.precision == "f32" and build.card in FULL_RATE_CARDS
        )
        shared = span([build.shared_bytes // 1024 for build in mine])
        rows.append([f"`{name}`", shares, rates, ", ".join(mine[0].features), shared])
        for card in CARDS:
            here = [build for build in mine if build.card == card]
            figures = [build.registers for build in here], [build.blocks for build in here]
            rows[-1].append(" / ".join(map(span, figures)) if here else "")
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tools", type=Path, help="the folder with ptxas and nvdisasm")
    snapshot = Path(__file__).parent.parent / "kernels" / "ptx"
    parser.add_argument("--ptx", type=Path, default=snapshot, help="default: kernels/ptx")
    parser.add_argument("--cache", type=Path, help="a folder that keeps results between runs")
    arguments = parser.parse_args()
    if not all((arguments.tools / tool).is_file() for tool in ["ptxas", "nvdisasm"]):
        parser.error(f"{arguments.tools} lacks ptxas or nvdisasm: see install-nvcc.sh --full")

    kernels = [ptx for ptx in map(read_ptx, sorted(arguments.ptx.glob("*.ptx"))) if ptx.rung]
    known = output_of(arguments.tools / "ptxas", "--help")
    jobs = [
        (ptx, card)
        for ptx in kernels
        for card in ptx.cards
        if f"sm_{card}" in known and ptx.dynamic_shared_bytes < CARDS[card][0] * 1024
    ]
    if not jobs:
        parser.error(f"{arguments.ptx} holds no PTX of a rung")
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(os.cpu_count()) as pool:
        cache = arguments.cache or Path(scratch)
        cache.mkdir(parents=True, exist_ok=True)
        assembled = list(pool.map(lambda job: assemble_cached(cache, arguments.tools, *job), jobs))

    print(INTRODUCTION, table(assembled), sep="\n")
    failures = [(build, message) for build in assembled for message in failed_checks(build)]
    for build, message in failures:
        print(f"error: {build.ptx.path.name} on sm_{build.card}: {message}", file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
