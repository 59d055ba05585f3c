"""Errors, options, and where the arrays are."""

import numpy
import pytest

import gemmlab as np


def test_a_singular_matrix_raises_and_nan_passes_through():
    hollow = np.random.default_rng(1).random((40, 40))
    hollow[:, 35] = 0
    for a in [np.ones((2, 2)), hollow, np.stack([np.eye(40), hollow]), np.ones((3, 3)) * 1j]:
        with pytest.raises(np.linalg.LinAlgError, match="Singular matrix"):
            np.linalg.solve(a, np.ones(a.shape[-1]))
    assert np.linalg.LinAlgError is numpy.linalg.LinAlgError
    for stack in [(), (2,)]:
        assert np.isnan(np.linalg.solve(np.full((*stack, 2, 2), np.nan), np.ones(2))).all()
        with np.errstate(invalid="ignore"):
            assert np.isnan(np.full((*stack, 2, 2), np.inf) @ np.zeros((*stack, 2, 2))).all()


@pytest.mark.parametrize("seed", range(40))
def test_a_singular_system_raises_wherever_numpy_does_and_else_warns(seed, reaction):
    random = numpy.random.default_rng(seed)
    n = random.choice([2, 2, 3, 3, 4, 7, 70])
    a = random.integers(-4, 5, (n, n - 1)) @ random.integers(-4, 5, (n - 1, n))
    a = a * [1 + 2j, 1, 1, 0.5][seed % 4]
    a, b = np.array([[1, 2], [3, 6]]) if seed == 0 else a, random.normal(size=n)
    for system in [a, numpy.stack([numpy.eye(len(a)), a])]:
        numpys = reaction(numpy.linalg.solve, numpy.asarray(system), b[: len(a)])
        ours = reaction(np.linalg.solve, system, b[: len(a)])
        assert ours == {"raises": "raises", "solves": "warns"}[numpys]


@pytest.mark.parametrize("shape", [(60, 60), (100, 100), (2, 60, 60)])
def test_wilkinsons_growth_matrix_is_solved(shape):
    a = numpy.broadcast_to(numpy.eye(shape[-1]) - numpy.tri(shape[-1], k=-1), shape).copy()
    a[..., -1] = 1
    x = numpy.random.default_rng(0).normal(size=(*shape[:-1], 2))
    np.testing.assert_allclose(np.linalg.solve(a, a @ x), x, 0, 1e-12)


@pytest.mark.parametrize("shape", [(2, 2), (3, 2, 2), (40, 40)])
@pytest.mark.parametrize(
    ("left", "right", "kind"),
    [(1e30, 1e30, "over"), (np.inf, 0, "invalid"), (1e-30, 1e-30, "under")],
)
def test_a_product_obeys_errstate(shape, left, right, kind):
    a, b = (np.full(shape, value, np.float32) for value in (left, right))
    # NumPy's own `dot` obeys it only from 2.3.
    for multiply in [np.matmul] + [np.dot] * (numpy.lib.NumpyVersion(numpy.__version__) >= "2.3.0"):
        with np.errstate(all="ignore", **{kind: "raise"}):
            with pytest.raises(FloatingPointError, match=kind):
                multiply(a, b)
            multiply(np.ones_like(a), np.ones_like(b))
        with np.errstate(**{kind: "ignore"}):
            multiply(a, b)


@pytest.mark.cpu
def test_an_overflow_warns_and_an_infinite_input_does_not():
    with pytest.warns(RuntimeWarning, match="overflow encountered in matmul"):
        np.full((2, 2), 1e200) @ np.full(2, 1e200)
    assert np.isinf(np.full((5, 5), np.inf) @ np.ones((5, 5))).all()


def test_a_layer_refuses_an_ambiguous_bias_and_a_mask():
    w, b = np.eye(2), np.array([1.0, 2])
    with pytest.raises(ValueError, match=r"ambiguous(.|\n)*b\[:, None\]"):
        np.layer(w, w, b)
    assert np.layer(w, w, b[:, None]).tolist() == (w + b[:, None]).tolist()
    with pytest.raises(TypeError, match="MaskedArray"):
        np.layer(w, np.ma.array(b, mask=[1, 0]), b)


def test_out_and_dtype():
    a, out = np.arange(4).reshape(2, 2), numpy.zeros((3, 2, 2))
    assert np.matmul(a, a, out=out) is out and (out == [[2, 3], [6, 11]]).all()
    rounded = np.matmul([[2049.0, -2048]], [[1.0], [1]], dtype="f2")
    assert (rounded.dtype, rounded.item()) == (np.float16, 0)
    with pytest.raises(TypeError):
        a @= np.eye(2)
    with pytest.raises(ValueError, match="mismatch"):
        np.matmul(a, a[0], out=np.zeros((2, 3)))
    with pytest.raises(ValueError, match="not acceptable"):
        np.dot(a, a, out=out[0])


def test_every_spelling_of_a_product_runs_on_our_kernels(monkeypatch):
    calls, run = [], np._products.run
    monkeypatch.setattr(np._products, "run", lambda *args: (calls.append(args[0]), run(*args))[1])
    a, theirs = np.eye(33), numpy.eye(33)
    products = [a @ theirs, theirs @ a, [[1] * 33] @ a, a.dot(a), np.dot(theirs, theirs)]
    products += [np.linalg.matmul(a, a), a.astype(int) @ a]
    assert calls == ["matmul"] * len(products) and {type(each) for each in products} == {type(a)}


def test_a_product_that_numpy_computes_says_so():
    a = np.array([[10**30]])
    with pytest.warns(np.FallbackWarning, match="the type object") as caught:
        assert (a @ a)[0, 0] == 10**60
    assert caught[0].filename == __file__


def test_a_call_can_name_a_rung_and_ask_for_the_simulator():
    a = np.arange(32 * 32, dtype=np.float32).reshape(32, 32) % 5
    expected, sectors = numpy.dot(a.get(), a.get()).tolist(), []
    for kernel in ["naive", 3, "multistage_bf16"]:
        np.simulated_counts()
        product = np.matmul(a, a, kernel=kernel, device="sim")
        assert type(product) is type(a) and product.tolist() == expected
        sectors.append(np.simulated_counts()["global_load_sectors"])
    assert sectors[0] > 20 * sectors[1] > 0
    for each in [a, a.astype(float)]:
        assert np.matmul(each.T, each.T, kernel="cpu_loop_order").T.tolist() == expected
    assert np.linalg.solve(np.eye(32) * 2, product, device="sim")[1, 1] == expected[1][1] / 2


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"kernel": "niave"}, ValueError, "no kernel named `niave`"),
        ({"kernel": "cublas_f32"}, ValueError, "not a kernel of gemmlab's"),
        ({"kernel": "auto_f64"}, TypeError, "multiplies float64"),
        ({"kernel": "naive", "device": "cpu"}, np.Error, 'pass device="sim"'),
        ({"kernel": "cpu_naive", "device": "sim"}, ValueError, "CPU rung"),
        ({"device": "cuda"}, ValueError, '"auto", "gpu", "sim" or "cpu"'),
        ({"device": "sim"}, ValueError, "too large to simulate"),
    ],
)
def test_a_bad_request_says_what_is_wrong(options, error, words):
    a = np.zeros((1100, 1100), np.float32)
    with pytest.raises(error, match=words):
        np.matmul(a, a, **options)


@pytest.mark.cpu
def test_with_no_gpu_a_rung_is_never_simulated_unasked():
    a = np.eye(2, dtype=np.float32)
    with pytest.raises(np.Error, match="needs a GPU, and there is none"):
        np.matmul(a, a, kernel="naive")
    with pytest.raises(np.Error, match="no NVIDIA driver"):
        np.matmul(a, a, device="gpu")
    assert np.device_name() == "CPU"


def test_rounding_to_f16_warns_when_it_overflows():
    a = np.array([[70000]], np.float32)
    with pytest.warns(RuntimeWarning, match="overflowed to infinity .* f16"):
        assert np.isinf(np.matmul(a, a, kernel="auto_f16"))
    assert np.isinf(np.matmul(a * np.inf, a / 2, kernel="auto_f16"))


@pytest.mark.gpu
def test_results_stay_on_the_gpu_until_they_are_read():
    a, b = np.random.default_rng(2).random((8, 8)), np.ones(8)
    np.transfers()
    for _ in range(3):
        y = np.layer(a, np.linalg.solve((a @ a).T, b), b) @ (a @ a)[:, ::2]
        assert (y.device, np.shape(y), y.dtype, a.sum() > 0) == ("gpu", (4,), float, True)
    assert [(each.to, each.bytes) for each in np.transfers()] == [("device", 512), ("device", 64)]
    assert y.sum() > 0 and y[0] > 0
    ((to, size, file, _),) = np.transfers()
    assert (to, size, file, y.device) == ("host", 32, __file__, "cpu")


@pytest.mark.gpu
@pytest.mark.parametrize(
    "step",
    [
        "x[t + 1] = m @ x[t]",
        "x[t + 1] += xp.tanh(m @ x[t])",
        "xp.matmul(m, x[t], out=x[t + 1])",
        "x.T[:, t + 1] = x.T[:, t] @ m",
    ],
)
def test_a_loop_over_rows_copies_only_rows(step):
    worlds = [{"xp": xp, "x": xp.ones((500, 4)), "m": xp.eye(4)[::-1] / 2} for xp in (np, numpy)]
    np.transfers()
    for world in worlds:
        exec(f"for t in range(10): {step}", world)  # noqa: S102
    assert max(each.bytes for each in np.transfers()) == worlds[0]["m"].nbytes
    np.testing.assert_allclose(worlds[0]["x"], worlds[1]["x"])


@pytest.mark.gpu
def test_an_array_whose_slices_keep_being_multiplied_moves_to_the_gpu():
    x, w = np.ones((8, 4)), np.ones(4)
    for _ in range(2):
        np.transfers()
        products = [row @ w[:, None] for row in x]
    assert np.transfers() == [] and products[-1][0] == 4


@pytest.mark.gpu
@pytest.mark.stand_in
def test_a_stack_takes_one_launch_and_a_loop_allocates_once(script, tmp_path):
    script(
        """
        import gemmlab as np
        a = np.random.rand(3, 1, 5, 5) + 5 * np.eye(5)
        for step in range(3):
            print(file=open("log", "w"))
            a @ a.swapaxes(0, 1)
            np.linalg.solve(a, a)
        np.cuda.Device().synchronize()
        """,
        STAND_IN_LOG="log",
    )
    log = (tmp_path / "log").read_text()
    assert log.count("gemm") == log.count("gemm_stack") == log.count("solve_stack") == 1, log
    assert "allocate" not in log and "free" not in log


@pytest.mark.gpu
@pytest.mark.stand_in
def test_a_full_gpu_gives_memory_error_and_the_pool_gives_way(script):
    script(
        """
        import gemmlab as np, pytest
        wide = lambda n: np.ones((2, n, 1)) @ np.ones((2, 1, 64))
        for n in range(2000, 2008):
            wide(n)
        with pytest.raises(MemoryError, match="too little free memory"):
            wide(4000)
        assert wide(2).sum() == 256
        """,
        STAND_IN_MEMORY="4000000",
    )
