"""16-bit arrays, transposed views and stacks go to the tuned kernels as they lie."""

import ctypes

import numpy
import pytest

import gemmlab as np

UNSIGNED, BFLOAT = 1, 4
pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def recoded(capsule, old, new):
    """The code of the elements' type is byte 20 of a DLTensor."""
    code = ctypes.c_uint8.from_address(pointer_of(capsule, b"dltensor") + 20)
    assert code.value == old
    code.value = new
    return capsule


class Exported:
    def __init__(self, source, old, new):
        self.source, self.codes = source, (old, new)

    def __dlpack_device__(self):
        return self.source.__dlpack_device__()

    def __dlpack__(self, **_):
        return recoded(self.source.__dlpack__(), *self.codes)


class Tensor(Exported):
    """Plays another library's tensor of bf16, on the host or on the GPU."""

    dtype = "library.bfloat16"

    def __init__(self, bits):
        super().__init__(bits, UNSIGNED, BFLOAT)

    def __array_namespace__(self):
        return Tensor

    @staticmethod
    def from_dlpack(x):
        return Tensor(np.from_dlpack(Exported(x, BFLOAT, UNSIGNED)))

    def values(self):
        return (np.asnumpy(self.source).astype("uint32") << 16).view("float32")


def integers(*shape):
    return numpy.random.default_rng(sum(shape)).integers(-4, 5, shape).astype("float32")


def bits(values):
    return (values.view("uint32") >> 16).astype("uint16")


def on_gpu(values):
    """gemmlab keeps only floats there, so the bits travel as f16."""
    return np.from_dlpack(Exported(np.array(bits(values).view("float16")), 2, UNSIGNED))


@pytest.mark.parametrize("device", ["auto", "sim"])
@pytest.mark.parametrize(
    "shapes", [((5, 9), (7, 9)), ((2, 33, 9), (7, 9)), ((9,), (7, 9)), ((0, 9), (7, 9))]
)
def test_a_product_of_bf16_tensors_is_one_of_the_same_library(device, shapes):
    x, w = (integers(*shape) for shape in shapes)
    y = np.matmul(Tensor(bits(x)), Tensor(bits(w).T), device=device)
    assert type(y) is Tensor and y.__dlpack_device__()[0] == 1
    assert numpy.array_equal(y.values(), x @ w.T)


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_bf16_is_rounded_once_to_nearest_even(device):
    a = numpy.array([[256, 1, 0], [256, 1, 2], [256, 1, 1], [numpy.nan, 0, 0]], "float32")
    y = np.matmul(Tensor(bits(a)), Tensor(bits(numpy.ones(3, "float32"))), device=device)
    assert numpy.array_equal(y.values(), [256, 260, 258, numpy.nan], equal_nan=True)


def test_bf16_is_not_mixed_with_another_type():
    a = Tensor(bits(integers(3, 3)))
    with pytest.raises(TypeError, match="only one of the arrays is in bf16"):
        np.matmul(a, np.ones((3, 3)))
    with pytest.raises(TypeError, match="multiplies f32, not bf16"):
        np.matmul(a, a, kernel="naive", device="sim")
    with pytest.raises(ValueError, match="mismatch"):
        np.matmul(a, Tensor(bits(integers(4, 3))))


@pytest.mark.gpu
def test_bf16_tensors_on_the_gpu_stay_there():
    x, w = integers(40, 16), integers(48, 16)
    tensors = Tensor(on_gpu(x)), Tensor(on_gpu(w).T)
    np.transfers()
    y = np.matmul(*tensors)
    assert y.__dlpack_device__()[0] == 2 and not np.transfers()
    assert numpy.array_equal(y.values(), x @ w.T)


def test_f16_arrays_use_the_tensor_cores_and_their_views_are_not_copied():
    x, w = integers(128, 256).astype("float16"), integers(128, 256).astype("float16")
    np.matmul(x, w.T, device="sim")
    np.simulated_counts()
    y = np.matmul(x, w.T, device="sim")
    counts = np.simulated_counts()
    assert y.dtype == "float16" and numpy.array_equal(y, x @ w.T)
    assert counts["tensor_flops"] == 2 * 128 * 128 * 256
    assert 32 * counts["global_store_sectors"] == y.nbytes


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_stacks_of_any_strides_agree_with_numpy(dtype):
    a, b = integers(2, 3, 34, 35).astype(dtype), integers(2, 3, 35, 33).astype(dtype)
    for left, right in [
        (a, b),
        (a[:, :1], b[:1]),
        (b.swapaxes(2, 3), a.swapaxes(2, 3)[0]),
        (a[::-1, ::2, ::-1], b[0, 0]),
        (a.swapaxes(0, 1), b.swapaxes(0, 1)[..., :1]),
    ]:
        assert numpy.array_equal(np.matmul(left, right, device="sim"), left @ right)


@pytest.mark.gpu
@pytest.mark.stand_in
def test_a_stack_of_views_and_a_layer_each_take_one_tuned_launch(script, tmp_path):
    script(
        """
        import gemmlab as np
        q, w = np.ones((3, 4, 64, 32), "float16"), np.ones((64, 32), "float16")
        b = np.ones((64, 1), "float32")
        for step in range(2):
            print(file=open("log", "w"))
            q @ q.swapaxes(2, 3)
            np.layer(w, w.T, b, "gelu")
        np.cuda.Device().synchronize()
        """,
        STAND_IN_LOG="log",
    )
    log = (tmp_path / "log").read_text()
    assert log.count("launch tuned_") == 2 and "repack" not in log, log
