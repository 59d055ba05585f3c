"""Writes the PTX of Triton kernels into the folder named on the command line. Needs no GPU."""

import sys
from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def product(a, b, c, m, n, k, TILE: tl.constexpr, STEP: tl.constexpr):
    rows = tl.program_id(1) * TILE + tl.arange(0, TILE)[:, None]
    cols = tl.program_id(0) * TILE + tl.arange(0, TILE)[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for first in range(0, k, STEP):
        depth = first + tl.arange(0, STEP)
        left = tl.load(a + rows * k + depth[None, :], (rows < m) & (depth[None, :] < k), 0.0)
        right = tl.load(b + depth[:, None] * n + cols, (depth[:, None] < k) & (cols < n), 0.0)
        total = tl.dot(left, right, total)
    tl.store(c + rows * n + cols, total, (rows < m) & (cols < n))


@triton.jit
def tma_product(a, b, c, k, TILE: tl.constexpr, STEP: tl.constexpr):
    row0, col0 = tl.program_id(1) * TILE, tl.program_id(0) * TILE
    total = tl.zeros((TILE, TILE), tl.float32)
    for first in range(0, k, STEP):
        total = tl.dot(a.load([row0, first]), b.load([first, col0]), total)
    c.store([row0, col0], total)


@triton.jit
def softmax(x, y, n, WIDTH: tl.constexpr):
    cols = tl.arange(0, WIDTH)
    row = tl.load(x + tl.program_id(0) * n + cols, cols < n, -float("inf"))
    powers = tl.exp(row - tl.max(row, 0))
    tl.store(y + tl.program_id(0) * n + cols, powers / tl.sum(powers, 0), cols < n)


def save(name, kernel, types, constants, sm=80, aligned=False):
    signature = dict(zip(kernel.arg_names, types + ["constexpr"] * len(constants)))
    hints = {(index,): [["tt.divisibility", 16]] for index in range(len(types)) if aligned}
    source = ASTSource(kernel, signature, constants, hints)
    compiled = triton.compile(source, GPUTarget("cuda", sm, 32), {"num_warps": 4, "num_stages": 3})
    text = f"// shared bytes: {compiled.metadata.shared}\n{compiled.asm['ptx']}"
    Path(sys.argv[1], f"{name}.ptx").write_text(text)


TILING = {"TILE": 64, "STEP": 32}
for element in ["fp16", "bf16", "fp32"]:
    types = [f"*{element}", f"*{element}", "*fp32", "i32", "i32", "i32"]
    for sm in [80, 90]:
        # Only with aligned sizes does Triton pipeline its loads, through cp.async.
        save(f"aligned_{element}_{sm}", product, types, TILING, sm, aligned=True)
        save(f"unaligned_{element}_{sm}", product, types, TILING, sm)
for element in ["fp16", "bf16"]:
    maps = [f"tensordesc<{element}[64,32]>", f"tensordesc<{element}[32,64]>"]
    save(f"tma_{element}", tma_product, [*maps, "tensordesc<fp32[64,64]>", "i32"], TILING, 90)
save("softmax", softmax, ["*fp32", "*fp32", "i32"], {"WIDTH": 1024})
