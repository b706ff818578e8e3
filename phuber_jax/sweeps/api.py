"""`sweep` and `cross_validate`."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict, Unpack

import jax
import numpy as np
from jaxtyping import ArrayLike

from ..kernels import Gaussian, KernelLike
from ..losses import LossLike, PHuber, scale_field
from ..numerics import checks
from ..numerics.devices import Placement, placed
from ..numerics.tracing import ScalarLike, is_traced
from ..solver.method import MAX_STEPS, budget_of, stopping_rule
from ..solver.surrogate import COARSE_TOL
from . import schedule
from .folds import Folds
from .grid import Grid
from .job import Sample
from .result import SweepResult
from .scores import Score, score_names


class Options(TypedDict, total=False):
    """The keywords that both sweeps take; `sweep` describes them."""

    loss: LossLike | type
    kernel: KernelLike | type
    lam: ScalarLike
    score: Score | Sequence[Score]
    tol: ScalarLike
    max_steps: int
    rank: int | None
    memory_budget: int | None
    devices: Sequence[Any] | None
    progress: bool


def sweep(
    x: ArrayLike,
    y: ArrayLike,
    x_test: ArrayLike,
    y_test: ArrayLike,
    *,
    grid: Mapping[str, Any],
    sample_weight: ArrayLike | None = None,
    **options: Unpack[Options],
) -> SweepResult:
    """Fit every cell of a grid, and score it on test data.

    One factorisation per kernel and seed serves every ``lam`` and every setting of the loss. Each
    cell starts where `fit` does, and stops by the same rule.

    Parameters
    ----------
    x, y, sample_weight
        As in `fit`, or with a leading seed axis: ``(seeds, n, d)`` and ``(seeds, n)``.
    x_test, y_test
        With that seed axis too, or shared by all seeds.
    grid
        Values for ``lam`` and for any fields of the loss and the kernel.
    loss, kernel, lam : default PHuber, Gaussian and 1e-3
        A class, or an instance or number that holds whatever the grid does not vary. With one of
        our classes, a ``delta``, ``sigma`` or ``bandwidth`` that is not in the grid is taken from
        each fold's training rows, as `fit` takes it.
    score : default "mae"
        ``"mae"``, ``"mse"``, ``"rsse"``, or a function ``(predictions, targets)`` that returns a
        number or one per row, lower being better. A tuple gives a dict of scores.
    tol, max_steps, rank
        As in `fit`, except that ``tol`` defaults to 1e-4.
    memory_budget : default 1 GiB on a CPU, and a third of a GPU's memory
        Bytes per device to spend on fits that run side by side. It does not change the result.
    devices : default as in `fit`
        They divide the seeds, folds and kernels. Pass ``jax.devices()`` to use several hosts.
    progress : default True
        Show a bar on stderr after two seconds, if that is a terminal and the call is not traced.

    Examples
    --------
    >>> x = np.linspace(-3, 3, 50)
    >>> result = sweep(x, np.sinc(x), x, np.sinc(x), grid={"lam": [1.0, 2**-10], "p": [0.5, 1.0]})
    >>> result.axes, result.scores.shape, float(result.best()["lam"]) == 2**-10
    (('lam', 'p'), (2, 2), True)
    """
    with placed(
        options.get("devices"), x, y, x_test, y_test, sample_weight, grid, options
    ) as place:
        train, seeded = _sample(x, y, sample_weight)
        test, _ = _sample(x_test, y_test, None, ("x_test", "y_test"), train.y.dtype)
        if (features := test.x.shape[-1]) != train.x.shape[-1]:
            raise ValueError(f"x_test has {features} features, but x has {train.x.shape[-1]}.")
        if len(test.y) not in (1, len(train.y)):
            raise ValueError(f"y_test has {len(test.y)} seeds, but y has {len(train.y)}.")
        return _run(train, test, grid, seeded, False, place, **options)


def cross_validate(
    x: ArrayLike,
    y: ArrayLike,
    *,
    grid: Mapping[str, Any],
    folds: int | ArrayLike = 10,
    key: Any = None,
    sample_weight: ArrayLike | None = None,
    **options: Unpack[Options],
) -> SweepResult:
    """Score every cell of a grid on held-out folds, pooled so that each row counts once.

    Parameters
    ----------
    folds
        How many shuffled folds to make, or each row's fold label. It cannot be traced.
    key
        A JAX key or an integer seed for the shuffle. The default is 0.
    sample_weight
        Weighs a row both when it trains and when it is scored.
    x, y, grid, **options
        As in `sweep`.

    Examples
    --------
    >>> x = np.linspace(-3, 3, 50)
    >>> result = cross_validate(x, np.sinc(x), grid={"bandwidth": [0.01, 1.0, 100.0]}, folds=5)
    >>> float(result.best()["bandwidth"])
    1.0
    """
    with placed(options.get("devices"), x, y, sample_weight, key, grid, options) as place:
        train, seeded = _sample(x, y, sample_weight)
        split = Folds.of(folds, train.y.shape[1], key)
        return _run(train, split, grid, seeded, sample_weight is not None, place, **options)


def _sample(
    x: Any, y: Any, weight: Any, names: tuple[str, str] = ("x", "y"), dtype: Any = None
) -> tuple[Sample, bool]:
    """Check the data and give it a seed axis. Also say whether it had one."""
    x, y = checks.as_array(names[0], x), checks.as_array(names[1], y)
    if y.ndim not in (1, 2) or y.shape[1:] == (1,):
        raise ValueError(f"{names[1]} must have shape (n,) or (seeds, n), but has {y.shape}.")
    seeded = y.ndim == 2
    if not seeded:
        x = checks.as_rows(names[0], x)
    elif x.shape[:2] != y.shape or x.ndim > 3 or 0 in x.shape:
        raise ValueError(
            f"{names[1]} has shape {y.shape}, so {names[0]} must have (seeds, n, features) or "
            f"(seeds, n) to match, but has {x.shape}."
        )
    arrays = checks.as_data(x[..., None] if x.ndim == y.ndim else x, y, weight, names, dtype)
    shapes = (-1, *arrays[0].shape[-2:]), (-1, y.shape[-1]), (-1, y.shape[-1])
    return Sample(*(a.reshape(shape) for a, shape in zip(arrays, shapes, strict=True))), seeded


def _run(
    train: Sample,
    held_out: Sample | Folds,
    values: Mapping[str, Any],
    seeded: bool,
    has_weights: bool,
    place: Placement,
    /,
    *,
    loss: LossLike | type = PHuber,
    kernel: KernelLike | type = Gaussian,
    lam: ScalarLike = 1e-3,
    score: Score | Sequence[Score] = "mae",
    tol: ScalarLike = None,
    max_steps: int = MAX_STEPS,
    rank: int | None = None,
    memory_budget: int | None = None,
    devices: Sequence[Any] | None = None,  # `place` has seen to them
    progress: bool = True,
) -> SweepResult:
    dtype, budget, scores = train.y.dtype, budget_of(memory_budget), score_names(score)
    grid = Grid.of(values, kernel, loss, lam, dtype)
    kind, method, block = schedule.plan_cells(train, held_out, grid, rank, budget, place.traced)
    stopping = stopping_rule(tol, max_steps, COARSE_TOL, dtype)
    job = kind(train, held_out, grid, *stopping, tuple(scores.values()), has_weights, method, block)
    outcome = schedule.run(job, budget, place, progress)
    if not seeded:
        outcome = jax.tree.map(lambda array: array[0], outcome)
    axes = dict(sorted((grid.kernel_axes | grid.cell_axes).items()))
    several = isinstance(score, tuple | list)
    result = SweepResult(
        grid=axes,
        scores=dict(zip(scores, outcome.scores, strict=True)) if several else outcome.scores[0],
        converged=outcome.failures == 0,
        steps=outcome.steps,
        ranking=outcome.ranking,
        axes=("seed",) * seeded + tuple(axes),
        score_names=tuple(scores),
    )
    if is_traced(outcome.failures):
        return result
    if outcome.saturated.all():
        checks.warn_saturated("Every cell", scale_field(grid.loss))
    elif failures := np.sum(~result.converged):
        checks.warn(
            f"{failures} of {result.converged.size} cells did not converge, and cannot win. See "
            "result.converged; a larger lam or max_steps, or float64, usually helps."
        )
    return result if place.traced else jax.device_put(result, place.home)
