"""What is settled before compiling: the operator, its memory, and when to stop."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import optax
from jax.sharding import Mesh

from ..kernels import KernelLike
from ..losses import LossLike
from ..numerics.checks import as_parameters, check_count
from ..numerics.compilation import jitted, may_be_quick
from ..numerics.devices import Placement, default_budget, profile, require_memory
from ..numerics.tracing import ScalarLike, is_traced
from .admm import surrogate_for
from .operators.refined import pays
from .operators.sketched import factorisation_steps
from .operators.statespace import StateSpace

MAX_STEPS = 10_000
# The square matrices that each operator holds at its peak: of the rows, or of the landmarks.
SQUARES = {"kalman": 0, "cholesky": 1.5, "spectral": 5, "nystrom": 10, "refined": 10}

type OperatorName = Literal["kalman", "cholesky", "spectral", "nystrom", "refined"]


@dataclass(frozen=True)
class Method:
    """The choices that fix shapes and code paths."""

    operator: OperatorName
    sketch_steps: int  # a sketch is tried first if it would add fewer steps than this; 0 for none
    any_ridge: bool  # whether one factorisation must serve several ridges
    rank: int | None
    keep: bool  # hold the n-by-rank matrix in memory
    footprint: int  # bytes that the operator takes on each device, about
    quick: bool  # compile with `QUICK`, which suits every table short enough to solve exactly
    mesh: Mesh | None  # the devices that share a low-rank fit's rows
    optimizer: optax.GradientTransformation | None  # the user's own
    batch: int | None  # a sweep's cells to step at once, or None for a single fit


def choose_operator(
    series: bool, rank: int | None, any_ridge: bool, refining_pays: bool
) -> OperatorName:
    """The first row that applies."""
    table: list[tuple[bool, OperatorName]] = [
        (series, "kalman"),
        (rank is None and any_ridge, "spectral"),
        (rank is None, "cholesky"),
        (refining_pays and not any_ridge, "refined"),
        (True, "nystrom"),
    ]
    return next(name for applies, name in table if applies)


def plan(
    n: int,
    dtype: np.dtype,
    kernel: KernelLike,
    loss: LossLike,
    rank: int | None,
    budget: int,
    place: Placement | None = None,
    optimizer: optax.GradientTransformation | None = None,
    sweep: tuple[int, int] | None = None,
) -> Method:
    """The method for ``n`` rows, or a refusal of a problem that is too large.

    A fit gives its ``place``. A ``sweep`` gives its number of cells, and how many to step at once.
    """
    cells, batch = sweep or (None, None)
    if rank is not None:
        check_count("rank", rank)
        rank = min(rank, n)
    mesh = place.mesh if place and rank else None
    tall = n * (rank or 0) * dtype.itemsize // (mesh.size if mesh else 1)
    keep = tall <= budget
    any_ridge = optimizer is not None or sweep is not None  # an optimiser works in the eigenbasis
    plain = keep and mesh is None and dtype == np.float64 and profile().flops_are_dear
    refining_pays = plain and rank is not None and pays(n, rank)
    operator = choose_operator(isinstance(kernel, StateSpace), rank, any_ridge, refining_pays)

    squares = int(SQUARES[operator] * (rank or n) ** 2 * dtype.itemsize)
    if rank is None:
        remedy = "Pass rank=, such as rank=2000, to fit on that many landmark rows."
        require_memory(squares, f"An exact fit of {n:,} rows", remedy)
    else:
        require_memory(squares, f"A fit of rank {rank:,}", "Pass a smaller rank.")
    may_sketch = operator == "cholesky" or (operator == "spectral" and optimizer is None)
    may_sketch &= sweep is None or surrogate_for(loss).sweeps_may_sketch
    return Method(
        operator=operator,
        sketch_steps=factorisation_steps(n, cells) if may_sketch else 0,
        any_ridge=any_ridge,
        rank=rank,
        keep=keep,
        footprint=squares + keep * tall,
        quick=not (place and place.traced) and may_be_quick(n if rank else 0),
        mesh=mesh,
        optimizer=optimizer,
        batch=batch,
    )


def run_compiled(function: Callable[..., Any], *arguments: Any, method: Method) -> Any:
    """Call as a program of its own from the host, and as a part of the caller's under a trace."""
    quick = method.quick and not is_traced(arguments)
    return jitted(function, quick)(*arguments, method=method)


def stopping_rule(
    tol: ScalarLike | None, max_steps: ScalarLike, default: float, dtype: np.dtype
) -> tuple[ScalarLike, ScalarLike]:
    """Check ``tol`` and ``max_steps``. Both stay traced, so changing them compiles nothing."""
    if not is_traced(max_steps):
        check_count("max_steps", max_steps)
        max_steps = np.int32(min(max_steps, np.iinfo(np.int32).max))
    return as_parameters("tol", default if tol is None else tol, dtype), max_steps


def budget_of(requested: int | None) -> int:
    if requested is not None:
        check_count("memory_budget", requested)
    return requested or default_budget()
