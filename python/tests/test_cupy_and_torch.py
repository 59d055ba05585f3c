"""Real CuPy and PyTorch, on a real GPU. Every product is of small integers, and so is exact."""

import gc

import cupy
import numpy
import pytest
import torch

import gemmlab as np

# About 20 ms, in which a call that does not wait would read the old values.
DELAY_CYCLES = 40_000_000


class CuPy:
    array, to_numpy = staticmethod(cupy.array), staticmethod(cupy.asnumpy)
    from_dlpack, from_interface = staticmethod(cupy.from_dlpack), staticmethod(cupy.asarray)
    spin = cupy.RawKernel(
        'extern "C" __global__ void spin(long long cycles) {'
        "for (long long start = clock64(); clock64() - start < cycles;) {} }",
        "spin",
    )

    def address(self, a):
        return a.data.ptr

    def non_blocking_stream(self):
        return cupy.cuda.Stream(non_blocking=True)

    def delay(self):
        self.spin((1,), (1,), (numpy.int64(DELAY_CYCLES),))


class Torch:
    from_dlpack = staticmethod(torch.from_dlpack)

    def array(self, values):
        return torch.tensor(values, device="cuda")

    def to_numpy(self, a):
        return a.cpu().numpy()

    def from_interface(self, a):
        return torch.as_tensor(a, device="cuda")

    def address(self, a):
        return a.data_ptr()

    def non_blocking_stream(self):
        return torch.cuda.stream(torch.cuda.Stream())

    def delay(self):
        torch.cuda._sleep(DELAY_CYCLES)


@pytest.fixture(params=[CuPy, Torch])
def other(request):
    return request.param()


@pytest.fixture(params=["from_dlpack", "asarray"])
def imported(request):
    return getattr(np, request.param)


@pytest.fixture(params=["from_dlpack", "from_interface"])
def exported(request, other):
    return getattr(other, request.param)


def integers(*shape, dtype="float32"):
    return numpy.random.default_rng(sum(shape)).integers(-2, 3, shape).astype(dtype)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_we_multiply_their_arrays_where_they_lie(other, imported, dtype):
    x, w = integers(3, 70, 90, dtype=dtype), integers(50, 90, dtype=dtype)
    their_x, their_w = other.array(x), other.array(w)
    np.transfers()
    ours = imported(their_x[:, 1::2])
    y = ours @ imported(their_w.T)
    assert not np.transfers() and numpy.array_equal(y.get(), x[:, 1::2] @ w.T)
    assert ours.__cuda_array_interface__["data"][0] == other.address(their_x[:, 1::2])


def test_their_array_is_an_operand_of_a_product_and_of_a_system(other):
    a, x = integers(40, 40, dtype="float64") + 50 * numpy.eye(40), integers(40, 3, dtype="float64")
    b = np.array(a) @ other.array(x)
    assert numpy.array_equal(b.get(), a @ x)
    assert numpy.allclose(np.linalg.solve(other.array(a), b).get(), x)


def test_each_side_sees_what_the_other_writes(other, exported):
    ours = np.eye(3) @ np.eye(3)
    theirs = exported(ours.T)
    theirs[0, 1] = 5
    ours[2, 2] = 7
    assert (ours @ ours).tolist() == [[1, 0, 0], [10, 1, 0], [0, 0, 49]]
    assert other.to_numpy(theirs).tolist() == [[1, 5, 0], [0, 1, 0], [0, 0, 7]]


def test_shared_memory_outlives_the_array_that_owned_it(other, imported, exported):
    values = integers(64, 64)
    ours, theirs = imported(other.array(values)), exported(np.array(values))
    gc.collect()
    # These would be given the same memory if it had been freed.
    zeros = [(other.array(0 * values), np.array(0 * values) @ ours) for _ in range(4)]
    assert not any(product.any() for _, product in zeros)
    assert numpy.array_equal(ours.get(), values)
    assert numpy.array_equal(other.to_numpy(theirs), values)


def test_we_wait_for_their_non_blocking_stream(other, imported):
    values = integers(64, 64)
    theirs = other.array(values)
    ours = imported(theirs)
    with other.non_blocking_stream():
        # The first round may wait only because it loads the kernels.
        for imports_again in (False, False, True):
            other.delay()
            theirs += 1
            values += 1
            ours = imported(theirs) if imports_again else ours
            assert numpy.array_equal((ours @ ours).get(), values @ values)


def test_their_non_blocking_stream_waits_for_us(other, exported):
    n = 2048
    a = np.ones((n, n), "float32")
    with other.non_blocking_stream():
        for factor in (1, 2, 3):
            b = np.full((n, n), factor, "float32")
            theirs = exported(np.matmul(a, b, kernel="naive"))
            assert other.to_numpy(theirs[-1]).tolist() == [factor * n] * n


def test_they_may_overwrite_an_operand_as_soon_as_our_call_returns(other, imported):
    n = 2048
    theirs = other.array(numpy.ones((n, n), "float32"))
    ours = imported(theirs)
    with other.non_blocking_stream():
        for value in (1, 2, 3):
            product = np.matmul(ours, ours, kernel="naive")
            theirs += 1
            assert (product.get() == n * value**2).all()


@pytest.mark.parametrize("device", ["cuda", "cpu"])
def test_a_product_of_bf16_tensors_is_torchs_own(device):
    x, w = (torch.tensor(integers(rows, 520), device=device).bfloat16() for rows in (300, 200))
    y = np.matmul(x, w.T)
    assert (type(y), y.dtype, y.device) == (torch.Tensor, torch.bfloat16, x.device)
    assert torch.equal(y, (x.double() @ w.double().T).bfloat16())


def test_their_integers_and_empty_arrays_are_taken(other, imported):
    values = integers(5, 5, dtype="int32")
    ours = imported(other.array(values))
    assert (ours @ ours).tolist() == (values @ values).tolist()
    assert (imported(other.array(integers(0, 5))) @ np.ones((5, 2))).shape == (0, 2)
