"""Threads, signals, forks, and a cap on memory."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import gemmlab as np


def test_threads_share_arrays_and_the_device():
    base = np.arange(36.0).reshape(6, 6) + 50 * np.eye(6)
    rows = base @ base

    def work(index):
        x = np.linalg.solve(base, base @ np.full(6, index))
        rows[index % 6] = index % 6
        return np.allclose(x, index)

    with ThreadPoolExecutor(6) as threads:
        assert all(threads.map(work, range(24)))
    assert (rows @ np.ones(6)).tolist() == [0, 6, 12, 18, 24, 30]


@pytest.mark.cpu
@pytest.mark.parametrize(
    "call",
    [
        "a[:8000] @ a[:8000].T",
        "np.linalg.solve(systems, np.ones(3000))",
        "np.matmul(a[:, :3000], a[:3000, :3000], kernel='cpu_naive')",
    ],
)
def test_another_thread_runs_meanwhile_and_ctrl_c_stops_the_call(script, call):
    # The timer can send the signal only if the call has released the GIL. A call that then went on
    # to its end would take many minutes, and the script would time out.
    script(f"""
        import os, signal, threading, gemmlab as np, pytest
        a = np.broadcast_to(np.float32(1), (30_000, 3_000_000))
        systems = np.broadcast_to(np.eye(3000), (100_000, 3000, 3000))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            {call}
        assert np.ones(3) @ np.ones(3) == 3
    """)


@pytest.mark.gpu
@pytest.mark.stand_in
def test_hopper_is_the_default_and_its_hang_is_an_error(script, tmp_path):
    product = """
        import gemmlab as np, pytest
        a = np.ones((64, 64), "float32")
        product = lambda: np.matmul(a, a, kernel="auto_bf16").sum()
    """
    script(product + "    assert product() == 64**3", STAND_IN_LOG="log")
    assert "launch tuned_hopper" in (tmp_path / "log").read_text()
    script(
        product + '    pytest.raises(np.Error, product).match("tuned_hopper.*still running")',
        STAND_IN_FAULTS="hang:tuned_hopper",
    )


@pytest.mark.gpu
@pytest.mark.stand_in
def test_a_gpu_that_fails_is_an_error_and_only_a_missing_one_means_the_cpu(script):
    script(
        """
        import gemmlab as np, pytest
        a = np.ones((2, 2))
        pytest.raises(np.Error, lambda: a @ a).match("unsupported display driver")
        assert not np.cuda.is_available() and np.matmul(a, a, device="cpu").sum() == 8
        """,
        STAND_IN_INIT="803",
    )
    check = "assert type(np.ones(2)) is np.ndarray and np.device_name() == 'CPU'"
    script(f"import gemmlab as np; {check}", STAND_IN_INIT="100")


@pytest.mark.gpu
@pytest.mark.stand_in
def test_ctrl_c_stops_a_wait_for_a_kernel_that_never_ends(script):
    script(
        """
        import os, signal, threading, gemmlab as np, pytest
        product = np.ones((2, 2, 2)) @ np.ones((2, 2, 2))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            product.sum()
        """,
        STAND_IN_FAULTS="hang:gemm_stack",
    )


@pytest.mark.cpu
def test_a_forked_process_can_multiply(script):
    script(
        """
        import multiprocessing, gemmlab as np
        def work(_):
            a = np.ones((300, 300))
            return (a @ a)[0, 0] + np.matmul(a[:2, :2], a[:2, :2], device="sim")[0, 0]
        assert work(0) == 302
        with multiprocessing.get_context("fork").Pool(2) as pool:
            assert pool.map(work, [0, 1]) == [302, 302]
    """,
        PYTHONWARNINGS="ignore::DeprecationWarning",
    )


@pytest.mark.gpu
@pytest.mark.stand_in
def test_making_arrays_leaves_the_driver_unstarted_for_forked_workers(script):
    script(
        """
        import multiprocessing, gemmlab as np
        a = np.ones((2, 2))
        assert type(a) is np.DeviceArray
        def work(_):
            return (a @ a).device
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.map(work, [0]) == ["gpu"]
    """,
        PYTHONWARNINGS="ignore::DeprecationWarning",
    )


@pytest.mark.cpu
def test_under_any_cap_on_memory_a_call_succeeds_or_raises(script):
    printed = script(
        """
        import os, resource, gemmlab as np
        a = np.random.rand(600, 600)
        calls = [lambda: a @ a, lambda: np.linalg.solve(a, a), lambda: np.layer(a, a, a[:, :1])]
        for spare in [*range(0, 48), 4000]:
            for call in calls:
                if os.fork() == 0:
                    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
                    resource.setrlimit(resource.RLIMIT_AS, (used + (spare << 20),) * 2)
                    try:
                        call()
                    except MemoryError:
                        os._exit(1)
                    os._exit(0)
                print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
    """,
        PYTHONWARNINGS="ignore::DeprecationWarning",
        MATMUL_NUM_THREADS="2",
    )
    assert set(printed.split()) == {"0", "1"}


@pytest.mark.cpu
def test_the_command_is_installed_beside_the_module():
    for command in [[Path(sys.executable).with_name("gemmlab")], [sys.executable, "-m", "gemmlab"]]:
        version = subprocess.check_output([*command, "--version"], text=True)
        assert version == f"gemmlab {np.__version__}\n"
