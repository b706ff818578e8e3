"""What the library takes from the process that it runs in."""

import io
import sys
import threading

import pytest
from oracles import run_python
from threadpoolctl import threadpool_info, threadpool_limits

from phuber_jax.numerics import devices, host

VERSION_2 = {"job/memory.max": "1000000", "job/step/memory.max": "max", "job/cpu.max": "5 10"}
VERSION_1 = {
    "memory/memory.limit_in_bytes": "1000000",
    "cpu,cpuacct/cpu.cfs_quota_us": "5",
    "cpu,cpuacct/cpu.cfs_period_us": "10",
}


@pytest.mark.parametrize(
    ("own", "files"),
    [("0::/job/step\n", VERSION_2), ("4:memory:/docker/a\n3:cpu,cpuacct:/docker/a\n", VERSION_1)],
)
def test_a_containers_limits_count(monkeypatch, tmp_path, own, files):
    for name, text in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(host, "CGROUPS", tmp_path)
    monkeypatch.setattr(host, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(host, "memory", host.memory.__wrapped__)
    assert (host.cores.__wrapped__(), host.memory()) == (1, 10**6)
    if devices.profile() is devices.CPU:
        with pytest.raises(MemoryError):
            devices.require_memory(2 * 10**6, "This", "")


def blas_threads():
    return {info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"}


@pytest.mark.parametrize("limit", [1, 3])
def test_another_threads_limit_is_left_as_it_was(limit):
    ours, theirs, done = threading.Event(), threading.Event(), threading.Event()

    def hold():
        ours.wait()
        with threadpool_limits(limit, "blas"):
            theirs.set()
            done.wait()

    with host.serial_lapack():  # an earlier call must not keep control of the limit either
        pass
    before, other = blas_threads(), threading.Thread(target=hold, daemon=False)
    other.start()
    with host.serial_lapack():
        ours.set()
        theirs.wait()
    during = blas_threads()
    done.set()
    other.join()
    assert (during, blas_threads()) == ({limit}, before)


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(("stream", "shown"), [(io.StringIO, False), (Terminal, True)])
def test_progress_shows_on_a_terminal_only(monkeypatch, stream, shown):
    monkeypatch.setattr(sys, "stderr", stream())
    list(host.progress_bar("sweep", range(3), delay=0))
    assert bool(sys.stderr.getvalue()) == shown


def test_tqdm_disable_is_obeyed(monkeypatch):
    monkeypatch.setenv("TQDM_DISABLE", "1")
    run_python("""
import io, sys
from phuber_jax.numerics.host import progress_bar
sys.stderr = type("Terminal", (io.StringIO,), {"isatty": lambda self: True})()
assert progress_bar("sweep", range(3)).disable
""")
