"""`matmul`, `solve` and `layer` on files as NumPy saves them. usage: against_numpy.py GEMMLAB"""

import itertools
import json
import math
import resource
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import numpy as np

BINARY = Path(sys.argv.pop(1)).resolve()
DEVICES = ["cpu", "sim"]
ACTIVATIONS = {
    "relu": lambda y: np.maximum(y, 0),
    "gelu": lambda y: y * (1 + np.vectorize(math.erf)(y / math.sqrt(2))) / 2,
    "sigmoid": lambda y: 1 / (1 + np.exp(-y)),
    "tanh": np.tanh,
}


class AgainstNumpy(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="données ")))
        self.out = self.folder / "out.npy"
        self.random = np.random.default_rng(1)

    def run_on(self, command, arrays, flags="", version=None):
        paths = [self.folder / f"in{number}.npy" for number in range(len(arrays))]
        for path, array in zip(paths, arrays):
            with path.open("wb") as file:
                if isinstance(array, bytes):
                    file.write(array)
                else:
                    np.lib.format.write_array(file, np.asanyarray(array), version)
        call = [BINARY, command, *paths, "-o", self.out, "--json", *flags.split()]
        done = subprocess.run(call, capture_output=True, text=True, check=False)
        return done.returncode, json.loads(done.stdout)

    def agrees(self, expected, command, arrays, flags="", version=None):
        for device in DEVICES:
            status, printed = self.run_on(command, arrays, f"{flags} --device {device}", version)
            self.assertEqual(status, 0, printed)
            tolerance = 50 * np.finfo(expected.dtype).eps * np.abs(expected).max(initial=1)
            np.testing.assert_allclose(np.load(self.out), expected, 0, tolerance, strict=True)

    def refuses(self, words, command, arrays, flags=""):
        np.save(self.out, [1, 2, 3])
        status, printed = self.run_on(command, arrays, flags)
        self.assertEqual(status, 2)
        self.assertIn(words, printed["error"]["message"])
        self.assertEqual(np.load(self.out).tolist(), [1, 2, 3])

    def test_every_shape(self):
        shapes = [(35, 19), (19,), (19, 79), (0, 19), (19, 0), (3, 0), (0, 4), (0,)]
        for left, right in itertools.product(shapes, shapes):
            a, b = self.random.normal(size=left), self.random.normal(size=right)
            if left[-1] == right[0]:
                self.agrees(np.asarray(a @ b), "matmul", [a, b])
            else:
                self.refuses(f"{left} by {right}", "matmul", [a, b])

    def test_every_pair_of_types(self):
        types = ["f2", "f4", "f8", "i1", "u1", "i2", "u4", "i8", "u8", "?"]
        for left, right in itertools.combinations_with_replacement(types, 2):
            a = self.random.integers(-9 * (left[0] != "u"), 9, (4, 5)).astype(left)
            b = self.random.integers(-9 * (right[0] != "u"), 9, (5, 3)).astype(right)
            result = np.result_type(a, b) if "f" in left + right else np.float64
            self.agrees((a.astype(float) @ b).astype(result), "matmul", [a, b])

    def test_every_way_to_save(self):
        a, b = self.random.normal(size=(2, 7, 7)).astype("f4")
        for order, element, version in itertools.product("CF", ["<f4", ">f4"], [1, 2, 3]):
            saved = np.asarray(a, element, order)
            self.agrees(a @ b, "matmul", [saved, b], version=(version, 0))

    def test_solve(self):
        for element, sides in itertools.product(["f4", "f8", "i4"], [(), (3,)]):
            a = (self.random.integers(-9, 9, (45, 45)) + 60 * np.eye(45)[::-1]).astype(element)
            b = self.random.integers(-9, 9, (45, *sides)).astype("f4")
            self.agrees(np.linalg.solve(a, b), "solve", [a, b])

    def test_an_ill_conditioned_system_warns_with_the_estimate(self):
        hilbert = 1 / (np.arange(11) + np.arange(1, 12)[:, None])
        status, printed = self.run_on("solve", [hilbert, np.ones(11)])
        self.assertEqual(status, 0)
        self.assertAlmostEqual(printed["condition"] / np.linalg.cond(hilbert, 1), 1, delta=0.1)
        self.assertIn("about 1.2e15", printed["warnings"][0])

    def test_a_hard_system_is_solved_accurately_or_refused(self):
        wilkinson = np.eye(100) - np.tri(100, k=-1)
        wilkinson[:, -1] = 1
        x = self.random.normal(size=100)
        self.agrees(x, "solve", [wilkinson, wilkinson @ x])
        # Its condition number is 2e13, and every number is an exact integer.
        pascal = np.array([[math.comb(i + j, i) for i in range(13)] for j in range(13)], float)
        x = self.random.integers(-9, 9, 13).astype(float)
        self.agrees(x, "solve", [pascal, pascal @ x])
        self.agrees(np.ones(2), "solve", [[[1, 1e20], [1, 1]], [1e20, 2]])

        hilbert = 1 / (np.arange(14) + np.arange(1, 15)[:, None])
        rank_29 = self.random.normal(size=(30, 29)) @ self.random.normal(size=(29, 30))
        for a, device in itertools.product([hilbert, rank_29, [[1, 2], [3, 6]]], DEVICES):
            self.refuses("singular", "solve", [a, np.arange(len(a))], f"--device {device}")

    def test_layer(self):
        for (name, activation), element in itertools.product(ACTIVATIONS.items(), ["f4", "f8"]):
            w, x = self.random.normal(size=(2, 19, 19)).astype(element)
            for inputs, bias in [(x[0], x[1]), (x[:, :5], x[1]), (x, x[1][:, None])]:
                sums = w.astype(float) @ inputs + bias.reshape(19, *[1] * (inputs.ndim - 1))
                expected = activation(sums).astype(element)
                self.agrees(expected, "layer", [w, inputs, bias], f"--activation {name}")

    def test_half_precision_on_request(self):
        a, b = self.random.normal(size=(2, 40, 40)).astype("f4")
        self.agrees(
            a.astype("f2").astype("f4") @ b.astype("f2"), "matmul", [a, b], "--precision f16"
        )

    def test_a_product_of_integers_is_exact_or_refused(self):
        big = 100_000_001
        for a, b, result in [
            ([big], [big], np.int64(big**2)),
            ([big], [-big], np.int64(-(big**2))),
            ([2**32 - 1], [2**32 - 1], np.uint64((2**32 - 1) ** 2)),
            ([big, big - 1], [big, -big - 1], np.float64(1)),
            ([2**60 + 1, 2**60], [1, -1], np.float64(1)),
            ([2**40], [2**40], np.float64(2**80)),
            (np.uint64([2**64 - 1, 0]), np.uint64([1, 2**64 - 1]), np.uint64(2**64 - 1)),
        ]:
            for device in DEVICES:
                _, printed = self.run_on("matmul", [a, b], f"--device {device}")
                np.testing.assert_array_equal(np.load(self.out), result, strict=True)
                self.assertEqual(printed["warnings"], [])
                self.assertEqual(printed["type"], f"{result.dtype.kind}64")
        for a in [[2**40 + 1], np.uint64([2**64 - 1] * 4)]:
            self.refuses("fits none of f64, i64 and u64", "matmul", [a, a])
        _, printed = self.run_on("matmul", [[4097], [4097]], "--precision f32")
        self.assertIn("may be rounded", printed["warnings"][0])

    def test_an_overflow_in_rounding_warns(self):
        for a, flags, words in [
            (np.float32([7e4]), "--precision f16", "an input overflowed to infinity"),
            (np.float64([1e39]), "--precision f32", "rounded to f32"),
            (np.float16([300]), "", "the result overflowed to infinity"),
        ]:
            for device in DEVICES:
                _, printed = self.run_on("matmul", [a, a], f"{flags} --device {device}")
                (warning,) = printed["warnings"]
                self.assertIn(words, warning)

    def test_under_any_cap_on_memory_it_succeeds_or_says_so(self):
        np.save(self.folder / "a.npy", np.asfortranarray(self.random.normal(size=(900, 900))))
        np.save(self.folder / "b.npy", np.ones((900, 1)))

        def status_of(megabytes, *arguments):
            limit = (megabytes << 20,) * 2
            done = subprocess.run(
                [BINARY, *arguments],
                cwd=self.folder,
                preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, limit),
                capture_output=True,
                check=False,
            )
            return "does not fit in memory" if b"not fit" in done.stderr else done.returncode

        starts = next(size for size in itertools.count(20, 4) if status_of(size, "-V") == 0)
        for call in ["matmul --precision f16", "solve", "layer"]:
            call = [*call.split(), "a.npy", "a.npy", *["b.npy"] * (call == "layer"), "-o", "c.npy"]
            caps = [*range(starts + 8, starts + 100, 5), 1 << 16]
            statuses = {status_of(size, *call, "--device", "cpu") for size in caps}
            self.assertEqual(statuses, {0, "does not fit in memory"})
        call = ["matmul", "a.npy", "b.npy", "-o", "c.npy", "--device", "sim"]
        self.assertEqual(status_of(starts + 80, *call), "does not fit in memory")

    def test_refusals_leave_the_old_output(self):
        eye = np.eye(2)
        np.save(self.out, eye)
        whole = self.out.read_bytes()
        lying = whole.replace(b"(2, 2), }        ", b"(99999, 99999), }")
        for words, first in [
            ("not plain numbers", np.array([[None, 1]])),
            ("is complex", eye * 1j),
            ("needs 32 bytes", whole[:-1]),
            ("needs 79998400008 bytes", lying),
            ("not a .npy file", b"1,0\n0,1\n"),
            ("only vectors and matrices", np.ones((2, 2, 2))),
            ("only vectors and matrices", np.float64(1)),
        ]:
            self.refuses(words, "matmul", [first, eye])
        self.refuses("GB of main memory", "matmul", [np.ones((10**9, 0)), np.ones((0, 10**9))])
        self.refuses("singular", "solve", [np.ones((2, 2)), eye])
        self.refuses("not finite", "solve", [eye * np.nan, eye])
        self.refuses("A of (2,) and b of (2, 2)", "solve", [eye[0], eye])
        self.refuses("only matmul", "solve", [eye, eye], "--precision bf16")
        self.refuses("b of (3,)", "layer", [eye, eye[0], np.ones(3)])
        self.refuses("its rows or for its columns", "layer", [eye, eye, eye[0]])


unittest.main()
