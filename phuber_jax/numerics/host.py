"""The cores, memory and threads that this process may use, and its progress bars."""

import importlib
import math
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cache
from pathlib import Path
from typing import Any

import jax
import psutil
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from .tracing import standard_promotion

CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


@cache
def cores() -> int:
    """Those that the process may run on, or fewer if its container has a quota."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = _limits("cpu.max") + _limits("cpu.cfs_quota_us", "cpu.cfs_period_us")
    return min([usable or 1] + [math.ceil(quota / period) for quota, period in limits])


@cache
def memory() -> int:
    """The machine's bytes, or fewer if the process's container has a limit."""
    limits = _limits("memory.max") + _limits("memory.limit_in_bytes")
    return min([psutil.virtual_memory().total] + [limit for (limit,) in limits])


def _limits(*names: str) -> list[list[int]]:
    """The numbers in these files, for each Linux control group over this process that sets them."""
    found = []
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else ():
        _, controller, path = line.split(":", 2)  # version 2 has no controller in its paths
        for group in (Path(path), *Path(path).parents):
            folder = CGROUPS / controller / group.relative_to("/")
            with suppress(OSError, ValueError):  # no such file, or "max"
                words = [word for name in names for word in (folder / name).read_text().split()]
                found.append(list(map(int, words)))
    return [numbers for numbers in found if numbers[0] > 0]  # version 1 writes -1 for no limit


def in_threads[T, R](function: Callable[[T], R], items: Iterable[T], count: int) -> Iterator[R]:
    """Map in order. XLA spreads a small program poorly over a CPU, so each core takes its own."""
    if count == 1:
        yield from map(function, items)
        return
    # Settings of the calling thread, which the others must share.
    x64, device, eager = jax.enable_x64.value, jax.default_device.value, jax.config.jax_disable_jit

    def call(item: T) -> R:
        with jax.enable_x64(x64), jax.default_device(device), jax.disable_jit(eager):
            return standard_promotion()(function)(item)

    with serial_lapack(), ThreadPoolExecutor(count) as workers:
        yield from workers.map(call, items)


def serial_lapack() -> AbstractContextManager[Any]:
    """Hold LAPACK to one thread meanwhile. Its idle threads spin, on the cores that XLA needs.

    The limit is the whole process's. So it is left alone in a program with working threads of its
    own, any of which may set a limit; a notebook's or a debugger's threads are daemons.
    """
    working = [thread for thread in threading.enumerate() if not thread.daemon]
    return _blas().limit(limits=1) if working == [threading.current_thread()] else nullcontext()


@cache
def _blas() -> ThreadpoolController:
    importlib.import_module("scipy.linalg")  # JAX calls SciPy's LAPACK, and loads it late
    return ThreadpoolController().select(user_api="blas")


def progress_bar(
    label: str, items: Any = None, *, wanted: bool = True, delay: float = 2, **options: Any
) -> tqdm:
    """A bar on stderr, if that is a terminal and ``TQDM_DISABLE`` is not set."""
    if not (wanted and sys.stderr and sys.stderr.isatty()):
        options["disable"] = True  # never False, which would overrule that variable
    return tqdm(items, label, leave=False, delay=delay, **options)
