"""DLPack and the CUDA array interface. On the GPU, the other library is played by the driver."""

import ctypes
import gc
import os
import weakref
from types import SimpleNamespace

import numpy
import pytest

import gemmlab as np


@pytest.mark.cpu
def test_host_memory_is_shared_both_ways():
    ours, theirs = np.zeros((2, 3)), numpy.zeros(4)
    assert ours.__dlpack_device__() == (1, 0) and not hasattr(ours, "__cuda_array_interface__")
    exported, imported = numpy.from_dlpack(ours.T), np.from_dlpack(theirs[::2])
    ours[0, 1], theirs[2] = 5, 3
    assert exported[1, 0] == 5 and imported @ imported == 9


@pytest.fixture
def driver():
    library = ctypes.CDLL(os.environ.get("GEMMLAB_LIBCUDA", "libcuda.so.1"))
    context = ctypes.c_void_p()
    assert library.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert library.cuCtxSetCurrent(context) == 0

    def copy(function, to, source, size):
        assert function(*map(ctypes.c_uint64, (to, source, size))) == 0

    def read(address, count):
        values = numpy.empty(count)
        copy(library.cuMemcpyDtoH_v2, values.ctypes.data, address, values.nbytes)
        return values.tolist()

    def write(address, values):
        values = numpy.array(values, float)
        copy(library.cuMemcpyHtoD_v2, address, values.ctypes.data, values.nbytes)

    def allocate(values):
        address = ctypes.c_uint64()
        assert library.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(8 * len(values))) == 0
        write(address.value, values)
        return address.value

    return SimpleNamespace(read=read, write=write, allocate=allocate)


class Tensor(ctypes.Structure):
    """DLTensor, from dlpack.h."""

    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("dtype", ctypes.c_uint8 * 4),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


@pytest.mark.gpu
def test_another_library_reads_and_writes_our_gpu_memory(driver):
    a = np.arange(4.0).reshape(2, 2) @ np.eye(2)
    interface = a.T.__cuda_array_interface__
    address = interface["data"][0]
    assert [interface[key] for key in ("shape", "strides", "typestr")] == [(2, 2), (8, 16), "<f8"]
    assert driver.read(address, 4) == [0, 1, 2, 3]
    driver.write(address, [1, 1])
    assert (a @ a).tolist() == [[3, 4], [8, 11]] and a[0, 0] == 1
    a[1] = 9
    assert driver.read(address, 4) == [1, 1, 9, 9]
    assert numpy.asarray(a).tolist() == [[1, 1], [9, 9]]
    frozen = np.asarray(
        SimpleNamespace(__cuda_array_interface__={**interface, "data": (address, True)})
    )
    for refused in (a.flat, frozen, numpy.asarray(a)):
        with pytest.raises(ValueError, match="read-only"):
            refused[0] = 5
    with pytest.raises(BufferError, match="could not be kept current"):
        a.view(np.matrix)
    assert frozen.tolist() == [[1, 9], [1, 9]]


@pytest.mark.gpu
def test_a_capsule_describes_gpu_memory_and_keeps_it_alive(driver):
    a = np.arange(6.0).reshape(2, 3)[:, 1:]
    assert a.__dlpack_device__() == (2, 0)
    assert numpy.from_dlpack(a, device="cpu").tolist() == [[1, 2], [4, 5]]
    capsules = {
        (b"dltensor", 0): a.__dlpack__(stream=1),
        (b"dltensor_versioned", 32): a.__dlpack__(max_version=(1, 0)),
    }
    del a
    assert (np.ones((2, 3)) @ np.ones((3, 3))).sum() == 18
    for (name, offset), capsule in capsules.items():
        tensor = Tensor.from_address(np._exchange._capsule_pointer(capsule, name) + offset)
        assert (tensor.device[:], tensor.dtype[:]) == ([2, 0], [2, 64, 1, 0])
        assert (tensor.shape[: tensor.ndim], tensor.strides[:2]) == ([2, 2], [3, 1])
        assert driver.read(tensor.data + tensor.byte_offset, 5) == [1, 2, 3, 4, 5]


@pytest.mark.gpu
def test_we_compute_on_another_librarys_gpu_memory_in_place(driver):
    address = driver.allocate([1, 2, 3, 4])

    class Theirs:
        @property
        def __cuda_array_interface__(self):
            layout = {"shape": (2, 2), "strides": (-16, 8), "typestr": "<f8"}
            return {**layout, "data": (address + 16, False), "version": 3, "stream": 1}

    theirs = Theirs()
    a, alive = np.asarray(theirs), weakref.ref(theirs)
    np.transfers()
    square = np.matmul(theirs, a)
    assert np.transfers() == [] and square.tolist() == [[13, 20], [5, 8]]
    a += 1
    assert driver.read(address, 4) == [2, 3, 4, 5]

    capsules = SimpleNamespace(__dlpack__=a.__dlpack__, __dlpack_device__=a.__dlpack_device__)
    b = np.from_dlpack(capsules)
    assert b.__cuda_array_interface__["data"][0] == address + 16 and b.tolist() == [[4, 5], [2, 3]]
    del theirs, a, capsules
    assert alive()
    del b
    gc.collect()
    assert not alive()


@pytest.mark.gpu
def test_asking_whether_there_is_an_interface_changes_nothing():
    a = np.zeros(3)
    part = a[1:]
    assert hasattr(a, "__cuda_array_interface__")
    view = numpy.asarray(a)
    assert not hasattr(a, "__cuda_array_interface__")
    view[1], a[2] = 2, 3
    assert (a @ a, part.tolist(), view.tolist()) == (13, [2, 3], [0, 2, 3])


@pytest.mark.gpu
def test_an_address_that_is_looked_up_late_or_from_c_is_still_shared(driver):
    a = np.zeros(2)
    interface = a.__cuda_array_interface__
    a[0] = 1
    look_up = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    data = look_up(("PyDict_GetItemString", ctypes.pythonapi))(interface, b"data")
    address = ctypes.cast(data, ctypes.py_object).value[0]
    assert type(interface) is dict and driver.read(address, 2) == [1, 0]
    driver.write(address, [3, 4])
    assert a @ a == 25 and a[1] == 4


@pytest.mark.gpu
def test_an_array_that_numpy_shares_is_exported_from_the_host():
    theirs = numpy.zeros(2)
    a = np.asarray(theirs)
    assert a.__dlpack_device__() == (1, 0) and numpy.shares_memory(numpy.from_dlpack(a), theirs)
    with pytest.raises(BufferError, match="needs a copy"):
        a.__dlpack__(dl_device=(2, 0), copy=False)


def test_a_capsule_says_whether_it_is_a_copy():
    def is_copy(a, **options):
        capsule = a.__dlpack__(max_version=(1, 0), **options)
        start = np._exchange._capsule_pointer(capsule, b"dltensor_versioned")
        return bool(ctypes.c_uint64.from_address(start + 24).value & 2)

    for a in [np.ones(2), np.arange(2)]:
        assert is_copy(a, copy=True) and is_copy(a, copy=True, dl_device=(1, 0))
        assert not is_copy(a)
        # Once its GPU memory is shared, the host can have only a copy.
        assert is_copy(a, dl_device=(1, 0)) == (type(a) is np.DeviceArray)


@pytest.mark.gpu
def test_a_row_of_an_imported_array_is_written_alone_and_a_mask_is_no_index(driver):
    def imported(shape, typestr):
        interface = {"shape": shape, "typestr": typestr, "data": (address, False), "version": 3}
        return np.asarray(SimpleNamespace(__cuda_array_interface__=interface))

    address = driver.allocate([1, 2] + [0] * 98)
    x = imported((50, 2), "<f8")
    np.transfers()
    x[1] = np.eye(2)[::-1] @ x[0]
    assert driver.read(address, 5) == [1, 2, 2, 1, 0]
    assert max(each.bytes for each in np.transfers()) <= 32
    with pytest.raises(TypeError, match="positions"):
        numpy.asarray(imported((3,), "|b1"), int)


@pytest.mark.gpu
@pytest.mark.stand_in
def test_a_call_on_shared_memory_returns_only_when_its_kernels_have_ended(script):
    # This kernel never ends, so only Ctrl-C ends a call that waits for it.
    script(
        """
        import os, signal, threading, types, gemmlab as np, pytest
        owner = np.ones((2, 2, 2))
        theirs = types.SimpleNamespace(__cuda_array_interface__=owner.__cuda_array_interface__)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            np.matmul(theirs, theirs)
        """,
        STAND_IN_FAULTS="hang:gemm_stack",
    )
