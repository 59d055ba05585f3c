"""Seeded comparisons with NumPy, over shapes, strides and types."""

import math

import numpy
import pytest

import gemmlab as np

TYPES = "f8 f8 f8 f4 f4 f4 f2 >f8 >f4 ? i1 u1 i2 i4 u4 i8 u8 c8 c16".split()
ACTIVATIONS = {
    "relu": lambda y: numpy.maximum(y, 0),
    "gelu": lambda y: y * (1 + numpy.vectorize(math.erf, "d")(y / math.sqrt(2))) / 2,
    "sigmoid": lambda y: 1 / (1 + numpy.exp(-y)),
    "tanh": numpy.tanh,
}


class Cases:
    def __init__(self, seed):
        self.random = numpy.random.default_rng(seed)

    def one_of(self, choices):
        return choices[self.random.integers(len(choices))]

    def size(self):
        return self.one_of([0, 1, 1, 2, 3, 4, 5, 7, 8, 12, 16, 19, 32, 33, 45])

    def stacks(self):
        """Two shapes that usually broadcast."""
        whole = self.random.integers(1, 4, self.one_of([0, 0, 0, 1, 1, 2, 3]))
        return [
            [
                self.one_of([size] * 12 + [1] * 4 + [0, 2])
                for size in whole[self.one_of([0, 0, 1]) :]
            ]
            for _ in range(2)
        ]

    def values(self, shape, dtype):
        """Small integers, so that any order of summation gives the same product."""
        real, imaginary = self.random.integers(-3, 4, (2, *shape))
        return numpy.asarray(real + 1j * imaginary if "c" in dtype else real).astype(dtype)

    def laid_out(self, values):
        """The same values, as a view of a larger array in any order: gemmlab's, or NumPy's."""
        order = self.one_of([range(values.ndim), self.random.permutation(values.ndim)])
        steps = [self.one_of([1, 1, 1, 1, -1, 2, -3]) for _ in order]
        margins = [self.one_of([0, 0, 0, 1, 4]) for _ in order]
        sizes = [values.shape[axis] * abs(step) for axis, step in zip(order, steps)]
        module = self.one_of([np, np, np, numpy])
        whole = module.full(
            [size + margin for size, margin in zip(sizes, margins)], 7, values.dtype
        )
        view = whole[(*(slice(margin, None) for margin in margins), ...)]
        view = view[(*(slice(None, None, step) for step in steps), ...)]
        view = view.transpose(numpy.argsort(order))
        view[...] = values
        return view


def outcome(function, *arrays):
    try:
        return function(*arrays)
    except (TypeError, ValueError) as error:
        return error


def assert_agrees(ours, theirs, tolerance=0.0):
    if isinstance(theirs, Exception):
        assert (type(ours), str(ours)) == (type(theirs), str(theirs))
        return
    is_array = isinstance(theirs, numpy.ndarray)
    assert type(ours) in ((np.ndarray, np.DeviceArray) if is_array else (type(theirs),)), ours
    numpy.testing.assert_allclose(np.asnumpy(ours), theirs, 0, tolerance, strict=True)


@pytest.mark.parametrize("seed", range(200))
def test_products(seed):
    cases = Cases(seed)
    (left, right), k = cases.stacks(), cases.size()
    other_k = cases.one_of([k] * 15 + [k + 1])
    shapes = [
        cases.one_of([[*left, cases.size(), k]] * 20 + [[k]] * 4 + [[]]),
        cases.one_of([[*right, other_k, cases.size()]] * 20 + [[other_k]] * 4 + [[]]),
    ]
    first = cases.one_of(TYPES)
    types = first, cases.one_of([first, cases.one_of(TYPES)])
    a, b = map(cases.values, shapes, types)
    name = cases.one_of(["matmul"] * 4 + ["dot"] * (a.size < 200))
    ours = outcome(getattr(np, name), cases.laid_out(a), cases.laid_out(b))
    assert_agrees(ours, outcome(getattr(numpy, name), a, b))


@pytest.mark.parametrize("seed", range(100))
def test_systems(seed):
    cases = Cases(seed)
    (left, right), n = cases.stacks(), cases.size()
    a = cases.values([*left, n, cases.one_of([n] * 20 + [n + 1])], cases.one_of(TYPES))
    if a.dtype.kind in "ub":
        a[...] = 0
    # The large entries are off the diagonal, so that it needs pivots.
    a[..., cases.random.permutation(n), range(n)] = 100
    rows = cases.one_of([n] * 20 + [n + 1])
    shape = cases.one_of([[*right, rows, cases.size()]] * 3 + [[rows]])
    b = cases.values(shape, cases.one_of(TYPES))
    theirs = outcome(numpy.linalg.solve, a, b)
    is_array = isinstance(theirs, numpy.ndarray)
    tolerance = is_array and 50 * numpy.finfo(theirs.dtype).eps * abs(theirs).max(initial=1)
    assert_agrees(outcome(np.linalg.solve, cases.laid_out(a), cases.laid_out(b)), theirs, tolerance)


@pytest.mark.parametrize("seed", range(30))
def test_layers(seed):
    cases = Cases(seed)
    m, n, k = (cases.size() for _ in range(3))
    dtype, name = cases.one_of(["f8", "f4", "f2", "i4"]), cases.one_of(list(ACTIVATIONS))
    shapes = [m, k], cases.one_of([[k], [k, n]]), [m, 1]
    if shapes[1][1:] != [m] and cases.one_of([True, False]):
        shapes[2].pop()
    w, x, b = (cases.values(shape, dtype) for shape in shapes)
    sums = w.astype(float) @ x + b.reshape(m, *[1] * (x.ndim - 1))
    theirs = ACTIVATIONS[name](sums).astype(numpy.result_type(w, 1.0))
    tolerance = 4 * numpy.finfo(theirs.dtype).eps * abs(theirs).max(initial=1)
    assert_agrees(np.layer(*map(cases.laid_out, (w, x, b)), name), theirs, tolerance)


@pytest.mark.parametrize("dtype", "i1 u2 i4 u4 i8 u8".split())
def test_integers_of_any_size_are_exact_and_wrap_as_numpys_do(dtype):
    limits = numpy.iinfo(dtype)
    a, b = Cases(0).random.integers(limits.min, limits.max, (2, 2, 9, 9), dtype, endpoint=True)
    for device in ["auto", "sim"]:
        assert_agrees(np.matmul(a, b, device=device), a @ b)
        assert_agrees(np.matmul(a[0, 0], b[0, 0], device=device), a[0, 0] @ b[0, 0])


@pytest.mark.parametrize("dtype", "? i2 i8 c8 c16".split())
def test_large_products_of_other_types_go_through_real_ones(dtype):
    a, b = (Cases(1).values(shape, dtype) for shape in [(2, 70, 45), (45, 50)])
    assert_agrees(np.asarray(a) @ b, a @ b)


@pytest.mark.cpu
@pytest.mark.parametrize("seed", range(40))
def test_thin_products(seed):
    cases = Cases(seed)
    m, n, k = cases.random.permutation([cases.size() + 1, cases.one_of([1, 1, 3, 9]), 9001])
    dtype = cases.one_of(["f4", "f8"])
    a, b = cases.values([m, k], dtype), cases.values([k, n], dtype)
    assert_agrees(np.matmul(cases.laid_out(a), cases.laid_out(b)), a @ b)


@pytest.mark.parametrize("seed", range(25))
def test_a_product_always_sees_the_latest_elements(seed):
    """Whatever has been done to an array, through whichever view, between products."""
    cases, start = Cases(seed), Cases(seed).values([4, 4], "f8")
    steps = [
        "a = xp.clip(b @ b, -2, 2)",
        "a = b @ xp.eye(4)[::-1]",
        "a, b = b, a",
        "b = a.T",
        "b = xp.swapaxes(a, 0, 1)[::-1]",
        "b = a.T.reshape(16).reshape(4, 4)",
        "b = xp.broadcast_to(a[1], (4, 4)).copy()",
        "b = xp.transpose([a[0], a[1], b[0], b[1]])",
        "b = xp.lib.stride_tricks.as_strided(a)",
        "a[1] += 1",
        "b.flat[5] = 3",
        "a.sort()",
        "xp.fill_diagonal(b, 1)",
        "numpy.negative(a, a)",
        "xp.add.at(b, (0, 0), 1)",
        "a.max(0, out=b[2])",
        "b @= xp.eye(4)[::-1]",
        "kept = numpy.asarray(a)",
        "kept = b.flat",
        "kept[2] = -1",
        "kept = numpy.zeros(4)",
        "b = xp.asarray(kept := numpy.ones((4, 4)))",
        "kept = a.view(numpy.matrix)",
        "b.view(numpy.ma.MaskedArray)[1, 2] = 2",
        "a[..., None].view([('x', float)])[0, 1, 0]['x'] = 3",
        "kept = xp.array([a[0], b[1, :2]], object)[0]",
        "hasattr(a, '__cuda_array_interface__')",
        "a[1] = xp.clip(b @ a[0], -2, 2)",
    ]
    worlds = [
        {"xp": xp, "numpy": numpy, "a": xp.array(start), "b": xp.array(start), "kept": [0] * 4}
        for xp in (np, numpy)
    ]
    done = []
    for _ in range(25):
        done.append(cases.one_of(steps))
        for world in worlds:
            exec(done[-1], world)  # noqa: S102
        ours, theirs = (world["a"] @ world["b"] for world in worlds)
        assert ours.tolist() == theirs.tolist(), "; ".join(done)
