"""From a tuned process to a member of the ensemble: a p-Huber fit to all the rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from ..fitting import Model, solve_model
from ..gp.arrays import Numbers
from ..gp.batching import take_rows
from ..gp.inputs import Inputs
from ..gp.posterior import (
    Posterior,
    compute_gram,
    condition_exact,
    condition_low_rank,
    get_matrix_size,
)
from ..gp.predictive import Normal
from ..gp.process import Family, Hyperparameters, Process
from ..gp.sites import MIN_WEIGHT
from ..kernels import Kernel, KernelLike, Precomputed, expand
from ..losses import PHuber, compute_irls_weight
from ..numerics.compilation import jitted, may_be_quick
from ..numerics.devices import Placement, default_budget
from ..numerics.padding import padded, size_class
from ..solver.data import priority
from ..solver.method import MAX_STEPS, plan
from ..solver.operators.statespace import StateSpace, markov_and_smooth
from .long import tabulated
from .optimizer import Task

PROCESS_BATCH = 8  # so that one program builds the processes of any ensemble
MAX_RANK = 2048
RANK_COST = 2e11  # bounds rows * rank^2 by default, and so trades accuracy for time
# A rank costs its square. Beyond the usual one, it gains little unless there are many rows for it.
USUAL_RANK, ROWS_PER_LANDMARK = 1024, 12
MAX_SERIES_CELLS = 3.3e7  # bounds rows * rank for a series, which holds that matrix in memory
VARIANCE_ROWS = 32768  # enough to estimate the landmarks' covariance, and all that can be afforded
MIN_SIGNAL = 0.01  # signal-to-noise ratio for an eigenvector to count: lower raises the rank


class Observations(NamedTuple):
    """The arguments of the fit that have one value for each row."""

    z: Numbers  # the pseudo-label
    precision: Numbers  # its weight; 0 for a rejected row
    delta: Numbers  # the loss's threshold, which follows the row's noise
    guess: Numbers  # of f


class Regressor(NamedTuple):
    """All but the observations that a member's fit needs."""

    process: Process
    x: np.ndarray
    p: float
    lam: float | None  # as the user gave it
    rank: int | None
    matrix: Array | None  # the kernel's, for an exact fit
    is_series: bool
    has_groups: bool


class Regression(NamedTuple):
    """The result of `fit_regression`."""

    posterior: Posterior
    lam: float
    fitted: np.ndarray
    z: np.ndarray
    precision: np.ndarray  # including the loss's IRLS weight
    exact_held_out: Normal | None

    def predict_held_out(self, x: np.ndarray, index: np.ndarray) -> Normal:
        """The LOO distribution of ``f`` at the training rows ``x[index]``."""
        if self.exact_held_out is not None:
            return take_rows(self.exact_held_out, index)
        f, outside = self.posterior.predict(x[index])
        variance, z = np.maximum(f.variance - outside, 0), self.z[index]
        complement = np.maximum(1 - self.precision[index] * variance, 1e-6)
        return Normal(z - (z - f.mean) / complement, variance / complement + outside)


def build_processes(tasks: Sequence[Task]) -> list[Process]:
    """The process at each task's hyperparameters, in NumPy. The tasks share their family."""
    each = [task.state.hyperparameters for task in tasks]
    batch = jax.tree.map(lambda *leaves: padded(np.stack(leaves), PROCESS_BATCH), *each)
    family = jax.tree.map(np.asarray, tasks[0].objective.family)
    processes = jax.device_get(jitted(_build_processes, True)(family, batch))
    return [take_rows(processes, index) for index in range(len(tasks))]


def _build_processes(family: Family, batch: Hyperparameters) -> Process:
    return jax.vmap(family.build_process)(batch)


def condition_on_rows(
    process: Process, x: np.ndarray, z: np.ndarray, precision: np.ndarray
) -> Posterior:
    """The exact posterior given Gaussian observations ``z`` of ``f(x)``."""
    size, kernel = get_matrix_size(len(x)), process.kernel
    x, z, precision = padded(x, size), padded(z, size), _pad_precision(precision, size)
    uncertainty, fit = condition_exact(compute_gram(kernel, x, x), process.amplitude, z, precision)
    alpha = process.amplitude * np.sqrt(precision) * fit.residual
    leaves: tuple[Numbers, ...] = x, alpha, fit.intercept, np.zeros(()), np.True_, np.int32(0)
    model = Model(kernel, *leaves)
    return Posterior(model, uncertainty, precision=precision)


def fit_regression(regressor: Regressor, observations: Observations) -> Regression:
    """Minimize the paper's (2.3) on the pseudo-labels, weighted by their precisions.

    Unless the user fixed it, ``lam`` is the value at which the minimum is the posterior mode.
    """
    process, x, p, lam, rank, matrix, is_series, has_groups = regressor
    row_count, total = len(x), max(observations.precision.sum(), MIN_WEIGHT)
    lam = float(lam or 1 / (process.amplitude * total))
    amplitude, size = 1 / (lam * total), size_class(row_count) if matrix is None else len(matrix)
    rows = Observations(*(padded(values, size) for values in observations))
    rows.precision[row_count:], centers, order = 0, padded(x, size), np.arange(size)
    if matrix is None:  # landmarks are the rows of highest priority, so the rare rows go there
        order[np.argsort(-priority(order.astype(np.uint32)))] = np.arange(size)
    kernel, inputs = process.kernel, centers[order]
    if matrix is not None:
        kernel, inputs = Precomputed(matrix), 1.0 * order[:, None]
    program = jitted(_solve_member, may_be_quick(size))
    arguments = kernel, inputs, take_rows(rows, order), np.float64(p), np.float64(lam)
    model, *by_row = jax.device_get(program(*arguments, rank=rank, is_series=is_series))
    fitted, irls_weight = take_rows(by_row, np.argsort(order)[:row_count])
    precision = observations.precision * np.minimum(irls_weight, 1)
    is_used = observations.precision > 0
    model = replace(model, loss=PHuber(p, np.median(observations.delta[is_used | ~is_used.any()])))
    held_out = None
    if matrix is not None:
        floored = _pad_precision(precision, size)
        z = np.where(rows.precision > 0, rows.z, padded(fitted, size))
        uncertainty, fit = condition_exact(matrix, amplitude, z, floored)
        model, held_out = replace(model, kernel=process.kernel, centres=centers), fit.held_out
        posterior = Posterior(model, uncertainty, precision=floored)
    elif is_series:
        in_order = padded(precision, size, "constant")[order]
        posterior = tabulated(model, amplitude, in_order, has_groups)
    else:
        count = min(row_count, VARIANCE_ROWS)
        part = padded(precision[:count] * row_count / count, size_class(count), "constant")
        data = np.float64(amplitude), model.centres, padded(x[:count], len(part)), part
        posterior = Posterior(model, jax.device_get(jitted(condition_low_rank)(kernel, *data)))
    return Regression(posterior, lam, fitted, observations.z, precision, held_out)


def _pad_precision(precision: np.ndarray, size: int) -> np.ndarray:
    """A row without weight keeps a trace of precision, so that it has a LOO distribution."""
    return np.maximum(padded(precision, size, "constant"), MIN_WEIGHT * (precision.mean() or 1))


def _solve_member(
    kernel: KernelLike,
    x: Inputs,
    rows: Observations,
    p: Array,
    lam: Array,
    rank: int | None,
    is_series: bool,
) -> tuple[Model, Array, Array]:
    """The model, its fitted values, and the loss's IRLS weights there."""
    tol = 1e-6 if rank is None else 1e-4 if is_series else 1e-3  # a low-rank step is a full pass
    if is_series and rank is not None:
        kernel, rank = StateSpace.of(cast(Kernel, kernel), x, rows.precision, rank), None
    loss, placement = PHuber(p, rows.delta), Placement(None, None, traced=True)
    method = plan(len(x), x.dtype, kernel, loss, rank, default_budget(), placement)
    arrays, stopping = (x, rows.z, rows.precision), (jnp.array(tol), jnp.array(MAX_STEPS, "int32"))
    model, _ = solve_model(arrays, (kernel, loss, lam), rows.guess, *stopping, method)
    fitted = expand(model.kernel, x, model.centres, model.alpha) + model.intercept
    return model, fitted, compute_irls_weight(loss, rows.z - fitted)


def choose_rank(process: Process, x: np.ndarray, precision: float, is_series: bool) -> int:
    """The rank for a fit to the rows ``x``, which have this mean precision.

    It is twice the number of the kernel's eigenvalues that would stand out from the noise, as
    estimated on the leading rows, within bounds on the cost.
    """
    kernel, unit, min_rank, row_count = process.kernel, 128, 256, len(x)
    max_rank = min(np.sqrt(RANK_COST / row_count), max(USUAL_RANK, row_count / ROWS_PER_LANDMARK))
    if is_series:  # only its smooth terms need landmarks
        kernel, unit, min_rank = markov_and_smooth(kernel)[1], 32, 32
        max_rank = MAX_SERIES_CELLS / row_count
    x = x[:USUAL_RANK]
    signal = np.linalg.eigvalsh(compute_gram(kernel, x, x)) * process.amplitude * precision
    unit_count = np.ceil(2 * np.sum(signal * row_count / len(x) > MIN_SIGNAL) / unit)
    return int(np.clip(unit * min(unit_count, max_rank // unit), min_rank, MAX_RANK))
