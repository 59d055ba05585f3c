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
        assert np.isnan(np.full((*stack, 2, 2), np.inf) @ np.zeros((*stack, 2, 2))).all()


def test_out_and_dtype():
    a, out = np.arange(4).reshape(2, 2), numpy.zeros((3, 2, 2))
    assert np.matmul(a, a, out=out) is out and (out == [[2, 3], [6, 11]]).all()
    rounded = np.matmul([[2049.0, -2048]], [[1.0], [1]], dtype="f2")
    assert (rounded.dtype, rounded.item()) == (np.float16, 0)
    with pytest.raises(TypeError):
        a @= np.eye(2)
    with pytest.raises(ValueError, match="shape"):
        np.matmul(a, a[0], out=np.zeros((2, 3)))
    with pytest.raises(ValueError, match="not acceptable"):
        np.dot(a, a, out=out[0])


def test_every_spelling_of_a_product_runs_on_our_kernels(monkeypatch):
    calls, run = [], np._linalg.run
    monkeypatch.setattr(np._linalg, "run", lambda *args: (calls.append(args[0]), run(*args))[1])
    a, theirs = np.eye(2), numpy.eye(2)
    products = [a @ theirs, theirs @ a, [[1, 2]] @ a, a.dot(a), np.dot(theirs, theirs)]
    products += [numpy.dot(a, a), numpy.matmul(a, a), np.linalg.matmul(a, a)]
    assert calls == ["matmul"] * len(products) and {type(each) for each in products} == {np.ndarray}
    numpy.linalg.solve(a, a)
    assert calls[-1] == "solve"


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
        assert product.device == "sim" and product.tolist() == expected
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
        for n in range(500, 508):
            wide(n)
        with pytest.raises(MemoryError, match="too little free memory"):
            wide(1000)
        assert wide(2).sum() == 256
        """,
        STAND_IN_MEMORY="1000000",
    )
