"""The rest of NumPy, through gemmlab."""

import copy
import pickle

import numpy
import pytest

import gemmlab as np


@pytest.mark.parametrize("name", ["", "linalg", "random", "fft", "testing", "ma"])
def test_every_name_is_reachable(name):
    ours, theirs = (getattr(module, name) if name else module for module in (np, numpy))
    public = [each for each in theirs.__all__ if not each.startswith("_")]
    assert [each for each in public if not hasattr(ours, each) or each not in dir(ours)] == []


@pytest.mark.parametrize(
    "source",
    """
    xp.zeros((2, 3), xp.float32); xp.ones_like(a); xp.full(2, 7); xp.eye(3); xp.arange(5)
    xp.linspace(0, 1, 4, retstep=True)[0]; xp.array([a[0], a[1]]); xp.meshgrid(v, v)[1]
    xp.r_[v, 1]; xp.mgrid[:2, :3]; xp.ogrid[:2, :3][0]; xp.fromfunction(lambda i: i, (3,))
    xp.random.rand(2, 2); xp.random.randint(9, size=3); xp.random.permutation(v)
    xp.random.default_rng(1).normal(size=3); xp.random.RandomState(1).rand(2)
    xp.random.default_rng(1).spawn(2)[1].random(2)
    xp.random.Generator(xp.random.PCG64(1)).random(2); xp.vectorize(abs)(v)
    a.astype("f4"); a[1:]; a[:, 0]; a[a > 2]; a[[0, 1], v[:2].astype(int)]; a.T; a.real; next(iter(a))
    a + 1; 1 - a; a * v; a**2; -a; abs(a); a // 2; divmod(a, 2)[1]; a == 2; ~(a > 1) | (a < 1)
    numpy.ones(3) + a; numpy.float32(2) * a; xp.sqrt(a); xp.add.outer(v, v); xp.add.reduce(a)
    a.sum(axis=0); a.reshape(-1); a.copy(); a.conj(); a.view("i8"); a.view(xp.ndarray); a.nonzero()[0]
    xp.concatenate([a, a]); xp.vstack((a, v)); xp.block([[a, a]]); xp.where(a > 1, a, 0)
    xp.split(v, 3)[1]; xp.linalg.svd(a).S; xp.linalg.inv(a); xp.einsum("ij,j", a, v); xp.fft.fft(v)
    copy.copy(a); copy.deepcopy([a])[0]; pickle.loads(pickle.dumps(a)); xp.asarray([1, 2])
    xp.ndarray(3, float, v); xp.apply_along_axis(xp.sort, 0, a); xp.emath.sqrt(-v)
    """.replace("\n", ";").split(";")[1:-1],
)
def test_numpy_computes_it_and_the_array_is_ours(source):
    results, modules = [], {"copy": copy, "numpy": numpy, "pickle": pickle}
    for xp in (np, numpy):
        xp.random.seed(1)
        a, v = xp.arange(9.0).reshape(3, 3) + xp.eye(3), xp.arange(3.0)
        results.append(eval(source.strip(), modules | {"xp": xp, "a": a, "v": v}))
    is_float = np.cuda.is_available() and results[1].dtype.kind == "f"
    assert type(results[0]) in ((np.ndarray, np.DeviceArray) if is_float else (np.ndarray,))
    numpy.testing.assert_array_equal(results[0].get(), results[1], strict=True)


def test_it_behaves_as_an_array_in_an_ordinary_script(tmp_path):
    a = np.arange(6.0).reshape(2, 3)
    assert (repr(a), str(a), len(a), 4 in a) == (repr(a.get()), str(a.get()), 2, True)
    assert (f"{a[1, 1, ...]:.1f}", "ab"[np.array(1)], float(a.sum())) == ("4.0", "b", 15)
    with pytest.raises(ValueError, match="ambiguous"):
        bool(a)

    frozen = np.ones(2)
    frozen.setflags(write=False)
    with pytest.raises(ValueError, match="read-only"):
        frozen += 1
    assert not numpy.iterable(np.sqrt)

    row = same = a[1]
    row += 1
    assert row is same and row.base is a.base and a[1, 0] == 4 and np.shares_memory(a, row)
    assert np.asarray(a) is a and np.add(a, 1, out=a) is a and a.astype(float, copy=False) is a
    theirs = kept = numpy.zeros(3)
    theirs += row
    assert theirs is kept and np.shares_memory(np.asarray(theirs), theirs)

    np.save(tmp_path / "a.npy", a)
    np.savez(tmp_path / "b.npz", b=a)
    with np.load(tmp_path / "b.npz") as saved:
        assert list(saved) == ["b"] and dict(saved.items())["b"].get().shape == (2, 3)
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), a)

    cards = [a[0], a[1], 3, 4, 5, 6]
    generator = np.random.default_rng(3)
    generator.shuffle(cards)
    assert cards[2:] != [3, 4, 5, 6] and isinstance(generator, np.random.Generator)
    assert pickle.loads(pickle.dumps(generator)).random() == generator.random()
    assert np.random.rand(2, dtype=np.float32).dtype == np.float32


def test_a_function_that_a_class_holds_gets_no_instance_where_numpys_gets_none():
    class Backend:
        matmul, array, zeros, rand = np.matmul, np.array, np.zeros, np.random.rand

    own = Backend()
    assert own.matmul(own.array([1.0, 2]), own.zeros(2) + 1) == 3 and own.rand(2).shape == (2,)


def test_modules_and_functions_can_be_imported_and_pickled():
    from gemmlab.lib.stride_tricks import sliding_window_view
    from gemmlab.typing import NDArray

    from gemmlab.linalg import norm

    assert NDArray[np.float64] and norm(sliding_window_view(np.ones(4), 4)) == 2
    for function in [np.mean, np.sin, norm, np.matmul, np.random.rand, np.random.choice]:
        assert type(pickle.loads(pickle.dumps(function))) is type(function)
