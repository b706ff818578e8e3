"""Where the work runs, and the sizes that depend on the device."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from . import host
from .tracing import is_staging, is_traced, standard_promotion

AXIS = "phuber"


def current_device() -> Any:
    """The device that takes work whose data is committed to none."""
    chosen = jax.default_device.value
    return jax.local_devices(backend=chosen)[0] if isinstance(chosen, str | None) else chosen


class Profile(NamedTuple):
    """All that the library does differently on a CPU and on an accelerator."""

    block_elements: int  # kernel values to compute at once: a cache's worth, or enough to fill it
    largest_budget: int  # bytes to spend on going faster, by default
    flops_are_dear: bool  # whether saving a factorisation is worth extra steps, or float32
    task_per_core: bool  # whether independent tasks run in threads, or else under one ``vmap``
    quick_rows: int  # up to which programs are compiled with `compilation.QUICK`
    predicted_rows: int  # that the estimator predicts at once
    cholesky_panels: Callable[[int], int]  # for so many rows
    cells_per_step: Callable[[int], int]  # out of so many that share a factorisation


CPU = Profile(
    block_elements=2**19,
    largest_budget=2**30,
    flops_are_dear=True,
    task_per_core=True,
    quick_rows=4096,
    predicted_rows=256,
    # Narrow panels waste fewer products, but each takes a fifth of a second to compile.
    cholesky_panels=lambda n: 1 if n < 460 else min(max((n - 200) // 130, 4), 16),
    # It multiplies nearly as well by 8 vectors as by more, and a small batch idles less at the end.
    cells_per_step=lambda cells: min(cells, 8 * max(1, min(cells // 48, 16))),
)
ACCELERATOR = Profile(
    block_elements=2**27,
    largest_budget=2**62,
    flops_are_dear=False,
    task_per_core=False,
    quick_rows=-1,
    predicted_rows=4096,
    cholesky_panels=lambda n: min(-(-n // 2048), 4),
    cells_per_step=lambda cells: cells,
)


def profile() -> Profile:
    return CPU if current_device().platform == "cpu" else ACCELERATOR


def total_memory() -> int:
    """Bytes of memory on one device."""
    return (current_device().memory_stats() or {}).get("bytes_limit") or host.memory()


def default_budget() -> int:
    """Bytes that a call may spend, beyond what one fit needs, in order to go faster."""
    return min(total_memory() // 3, profile().largest_budget)


def require_memory(needed: int, job: str, remedy: str) -> None:
    """Refuse a job that cannot fit, before the system kills the process for trying."""
    if needed > total_memory():
        raise MemoryError(
            f"{job} needs {needed / 2**30:,.1f} GiB, and this device has "
            f"{total_memory() / 2**30:,.1f} GiB. {remedy}"
        )


class Placement(NamedTuple):
    mesh: Mesh | None  # the devices to divide the work among, or None to stay on one
    home: object  # the device or sharding that the caller expects results on, or None for any
    traced: bool

    def hand_back[T](self, result: T) -> T:
        return result if self.home is None else jax.device_put(result, self.home)


@contextmanager
def placed(devices: Sequence[Any] | None, *inputs: Any) -> Iterator[Placement]:
    """Run an entry point on the devices that its caller chose, in whichever way.

    The first of these counts: ``devices``, those that the inputs are committed to, those of
    ``jax.set_mesh``, ``jax.default_device``, and all local ones. A traced call is divided only
    among ``devices`` and outside a mesh, and otherwise stays where the caller's program runs.
    """
    if devices is not None and not len(devices):
        raise ValueError("devices is empty. Leave it out to use all local devices.")
    traced = is_traced(inputs) or is_staging()
    chosen = list(_committed(inputs) if devices is None else devices)
    home = chosen[0] if len(chosen) == 1 and not traced else None
    with ExitStack() as stack:
        stack.enter_context(standard_promotion())
        meshless = jax.sharding.get_abstract_mesh().empty
        if not traced and not meshless:
            theirs = jax.sharding.get_mesh()
            stack.enter_context(jax.set_mesh(None))
            chosen = chosen or list(theirs.local_devices)
            home = home or NamedSharding(theirs, PartitionSpec())
        if local := [device for device in chosen if device.process_index == jax.process_index()]:
            stack.enter_context(jax.default_device(local[0]))
        elif jax.default_device.value is None:
            chosen = jax.local_devices()
        divided = len(chosen) > 1 and (not traced or (devices is not None and meshless))
        yield Placement(Mesh(np.array(chosen), (AXIS,)) if divided else None, home, traced)


def _committed(inputs: Any) -> list[Any]:
    """The devices of the first input that is committed to any."""
    for leaf in jax.tree.leaves(inputs):
        if isinstance(leaf, jax.Array) and not is_traced(leaf) and leaf.committed:
            return sorted(leaf.sharding.device_set, key=lambda device: device.id)
    return []
