"""Programs that mix gemmlab's arrays with other kinds. Each must give what it gives with NumPy's."""

import ctypes
import pickle
import warnings

import numpy
import pandas
import pytest
import scipy.linalg
import scipy.optimize
import scipy.sparse.linalg

import gemmlab as np


class Tagged(numpy.ndarray):
    pass


def outcome(source, xp):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", PendingDeprecationWarning)
        names = {"xp": xp, "pd": pandas, "scipy": scipy, "numpy": numpy, "Tagged": Tagged}
        a, v = xp.array([[4.0, 1, 0], [1, 3, 1], [0, 1, 5]]), xp.array([1.0, 2, 3])
        frame = pandas.DataFrame(numpy.tri(3), list("xyz"), list("pqr"))
        masked = numpy.ma.masked_equal(numpy.arange(9.0).reshape(3, 3), 4)
        names |= {"a": a, "v": v, "df": frame, "masked": masked, "m": numpy.matrix(numpy.tri(3))}
        result = eval(source.strip(), names)
        kind = numpy.ndarray if type(result) in (np.ndarray, np.DeviceArray) else type(result)
        return kind, repr(result)


def lines(text):
    return text.strip().replace("\n", ";").split(";")


@pytest.mark.parametrize(
    "source",
    lines("""
    pd.Series([10, 20, 30]).iloc[xp.array([True, False, True])]; df.iloc[v > 1]; df[v > 1]
    df.loc[xp.isin(v, [1, 3]), "p"]; df.iloc[:, xp.argsort(-v)]; df.groupby(xp.array([0, 1, 0])).sum()
    df.assign(s=v); df.p.where(v > 1, 0); pd.DataFrame(a); df * v; v * df.p; v < df.p; xp.exp(df)
    a @ df; df @ a; df.p @ a; xp.matmul(df, v); xp.dot(a, df.p); xp.linalg.solve(a, df.p)
    m * a; a * m; m * a.astype(int); a.astype(int) * m; a @ m; m @ a; a.dot(m); xp.linalg.solve(a, m)
    a @ masked; masked @ a; xp.dot(masked, a); xp.matmul(a, masked); a / masked; a == masked; masked - a
    xp.ma.array(v, mask=v > 2).sum(); xp.ma.dot(masked, a); xp.add(a, masked)
    a + numpy.eye(3).view(Tagged); a @ a.view(Tagged); xp.add(a, a.view(Tagged))
    scipy.sparse.csr_array(a) @ v; a @ scipy.sparse.csr_array(a); a * scipy.sparse.csr_matrix(a)
    scipy.sparse.linalg.cg(scipy.sparse.csr_array(a), v)[0].round(4)
    scipy.optimize.least_squares(lambda x: a @ x - v, xp.zeros(3)).x.round(4)
    scipy.optimize.minimize(lambda x: x @ a @ x - v @ x, xp.zeros(3)).x.round(3)
    a.sum(); a.mean(0); (v > 1).any(); xp.array(2) + 1; xp.arange(3).std(); xp.array(["a", "b"]) == "a"
    isinstance(df.values, xp.ndarray); isinstance(a, xp.ndarray); isinstance([], xp.ndarray)
    """),
)
def test_it_gives_what_numpy_gives(source):
    assert outcome(source, np) == outcome(source, numpy)


@pytest.mark.cpu
@pytest.mark.parametrize(
    "source",
    lines("""
    scipy.sparse.linalg.cg(a, v)[0].round(4); df.groupby(v % 2).sum(); bytes(memoryview(v))
    a.base; (a + 1).base; (a @ a).flags.owndata; (v * 2).resize(5)
    """),
)
def test_with_no_gpu_so_does_code_that_needs_a_real_array(source):
    assert outcome(source, np) == outcome(source, numpy)


def test_only_floats_on_a_gpu_are_not_numpys_arrays():
    for dtype in ["?", "i8", "u1", "c16", "O", "U3", "M8[s]", ">f8", "f8,i4", "f4"]:
        is_numpys = isinstance(np.zeros(2, dtype), numpy.ndarray)
        assert is_numpys == (dtype != "f4" or not np.cuda.is_available())


def test_a_program_can_subclass_the_array_type():
    class Own(np.ndarray):
        def __array_finalize__(self, source):
            self.unit = getattr(source, "unit", "m")

    own = np.eye(2).view(Own)
    for result in [own + 1, own @ own, numpy.eye(2) * own, np.eye(2) @ own, np.arange(2) + own]:
        assert (type(result), result.unit) == (Own, "m")
    assert repr(own).startswith("Own(") and not isinstance(np.eye(2), Own)


def test_a_write_through_asarray_reaches_its_source(tmp_path):
    mapped = np.memmap(tmp_path / "file", float, "w+", shape=(2, 2))
    for source in [mapped, numpy.zeros((2, 2)), numpy.ma.zeros((2, 2)), bytearray(4)]:
        a = np.asarray(source)
        a @ a
        a[:] = 5
        assert numpy.all(numpy.asarray(source) == 5) and np.all(a @ a == 25 * len(a))
    assert numpy.fromfile(tmp_path / "file").tolist() == [5] * 4


@pytest.mark.parametrize(
    ("take", "write"),
    [
        ("a.view([('x', float), ('y', float)])[0]", "kept['x'] = 3"),
        ("a.view(np.recarray)", "kept[0] = 3"),
        ("a.view(numpy.ma.MaskedArray)", "kept[0] = 3"),
        ("a.view(complex)", "kept[0] = 3 + 1j"),
        ("np.array([a, a[:1]], object)", "kept[0][0] = 3"),
        ("np.empty(1, object)", "kept[0] = a; a @ a; kept[0][0] = 3"),
        ("np.nditer(a, op_flags=['readwrite'])", "kept[0] = 3"),
        ("a.data", "kept[0] = 3"),
        ("a.ctypes.data", "ctypes.c_double.from_address(kept).value = 3"),
    ],
)
@pytest.mark.parametrize("multiplies_between", [False, True])
def test_a_product_sees_a_write_through_any_view(take, write, multiplies_between):
    a = np.ones(2) @ np.eye(2)
    names = {"a": a, "np": np, "numpy": numpy, "ctypes": ctypes}
    exec(f"kept = {take}; {'a @ a; ' * multiplies_between}{write}; del kept", names)  # noqa: S102
    assert a @ a == 10


def test_an_array_that_an_earlier_version_pickled_still_loads():
    numpys = pickle.dumps(numpy.arange(2.0), 0).removesuffix(b".")
    loaded = pickle.loads(b"cgemmlab._exchange\nasarray\n(" + numpys + b"tR.")
    assert loaded.get().tolist() == [0, 1]


@pytest.mark.parametrize(
    ("n", "dtype"), [(4, "f4"), (7, "f4"), (7, "f8"), (10, "f8"), (13, "f8"), (13, "c16")]
)
def test_an_ill_conditioned_system_warns_as_in_scipy(n, dtype, reaction):
    a, b = scipy.linalg.hilbert(n).astype(dtype), numpy.ones(n, dtype)
    for system in [a, numpy.stack([a, numpy.eye(n, dtype=dtype)])]:
        assert reaction(np.linalg.solve, system, b) == reaction(scipy.linalg.solve, a, b)


def test_scipys_filter_catches_the_warning_at_the_callers_line():
    with pytest.warns(scipy.linalg.LinAlgWarning, match="rcond = 1e-20") as caught:
        assert np.linalg.solve(np.diag([1e-20, 1]), [1e-20, 1]).tolist() == [1, 1]
    assert caught[0].filename == __file__ and issubclass(
        caught[0].category, np.linalg.LinAlgWarning
    )


@pytest.mark.gpu
def test_numpys_own_shuffle_is_refused_where_it_would_duplicate_rows(script):
    script("""
        import numpy, gemmlab as np
        a = np.eye(9)
        np.random.shuffle(a)
        try:
            numpy.random.default_rng(0).shuffle(a)
        except UserWarning:
            assert (a.sum(0) == 1).all()
        else:
            raise SystemExit("it was not refused")
    """)
