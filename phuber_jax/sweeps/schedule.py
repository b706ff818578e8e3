"""Divide a sweep's tasks among memory, cores and devices, and run them."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array, Int

from ..numerics.compilation import jitted
from ..numerics.devices import AXIS, Placement, profile
from ..numerics.host import cores, in_threads, progress_bar
from ..solver.method import Method, plan
from . import joint
from .folds import Folds
from .grid import Grid
from .job import Job, Outcome, Sample

VECTORS_PER_CELL = 12  # the iteration's state and temporaries, each one number per row
FLOPS_PER_CALL = 3e9  # on a CPU, enough to hide the dispatch and little enough to show progress


class Schedule(NamedTuple):
    batch: int  # tasks that run side by side under vmap
    calls: int
    threads: int  # calls in flight
    mesh: Mesh | None


def plan_cells(
    train: Sample, held_out: Sample | Folds, grid: Grid, rank: int | None, budget: int, traced: bool
) -> tuple[type[Job], Method, int]:
    """The kind of job, the solver's method, and the cells in a task."""
    n, dtype = train.y.shape[1], train.y.dtype
    if isinstance(held_out, Folds):
        rows = held_out.train_size, max(held_out.sizes)
    else:
        rows = n, held_out.y.shape[1]
    at_once = budget // 2 // _cell_bytes(sum(rows), dtype)
    # A derivative of a joint job would factorise every fold's Jacobian at once.
    may_share = rank is None and not traced
    if (
        may_share
        and isinstance(held_out, Folds)
        and joint.pays(held_out, grid, np.asarray(train.weight))
    ):
        folds = len(held_out.sizes)
        block = _even(grid.cells_by_lam().shape[1], at_once // folds)
        kind, size, batch = joint.JointJob, n, joint.cells_per_step(block, folds)
    else:
        block = _even(grid.cells, at_once)
        kind, size, batch = Job, rows[0], profile().cells_per_step(block)
    method = plan(size, dtype, grid.kernel, grid.loss, rank, budget // 2, sweep=(grid.cells, batch))
    return kind, method, block


def run(job: Job, budget: int, place: Placement, progress: bool) -> Outcome:
    schedule = _schedule(job, budget, place.mesh, place.traced)
    unit = schedule.batch * (1 if schedule.mesh is None else schedule.mesh.size)
    size = unit * -(-job.tasks // (unit * schedule.calls))
    chunks = np.arange(size * -(-job.tasks // size), dtype=np.int32).reshape(-1, size)
    program = partial(jitted(_run_tasks, job.method.quick and not place.traced), job)
    program = partial(program, batch=schedule.batch, mesh=schedule.mesh)
    if place.traced:
        return job.pool(program(chunks.ravel()))
    results = in_threads(lambda tasks: jax.device_get(program(tasks)), chunks, schedule.threads)
    outcomes = list(progress_bar("sweep", results, wanted=progress, total=len(chunks)))
    return job.pool(jax.tree.map(lambda *parts: np.concatenate(parts), *outcomes))


def _schedule(job: Job, budget: int, mesh: Mesh | None, traced: bool) -> Schedule:
    n, dtype = job.train.y.shape[1], job.train.y.dtype
    each = job.method.footprint + job.fits * _cell_bytes(n + max(job.fold_sizes), dtype)
    at_once, devices = max(budget // each, 1), 1 if mesh is None else mesh.size
    per_device = -(-job.tasks // devices)
    if not profile().task_per_core:
        batch = _even(per_device, at_once)
        return Schedule(batch, -(-per_device // batch), 1, mesh)
    threads = 1 if traced or mesh is not None else min(cores(), at_once, job.tasks)
    m = job.method.rank or n
    flops = per_device * n * m * (10 * m + 100 * job.fits)
    calls = min(threads * -(-int(flops) // int(threads * FLOPS_PER_CALL)), per_device)
    return Schedule(1, calls, threads, mesh)


def _cell_bytes(rows: int, dtype: np.dtype) -> int:
    return VECTORS_PER_CELL * rows * dtype.itemsize


def _even(total: int, most: int) -> int:
    """The size that divides ``total`` into the fewest near-equal parts of at most ``most``."""
    return -(-total // -(-total // max(most, 1)))


def _run_tasks(job: Job, tasks: Int[Array, " tasks"], batch: int, mesh: Mesh | None) -> Outcome:
    """Tasks past the last are padding, and repeat its work."""

    def local(job: Job, tasks: Array) -> Outcome:
        outcomes = jax.lax.map(job.run, tasks, batch_size=batch if batch > 1 else None)
        return outcomes if mesh is None else jax.lax.all_gather(outcomes, AXIS, tiled=True)

    if mesh is None:
        return local(job, tasks)
    specs = PartitionSpec(), PartitionSpec(AXIS)
    return jax.shard_map(local, mesh=mesh, in_specs=specs, out_specs=specs[0], check_vma=False)(
        job, jnp.asarray(tasks)
    )
