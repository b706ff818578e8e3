"""The compiled tuner: `init_state`, and `update_state` under ``lax.scan``.

Each step takes one block of rows, of a fixed size, so the program does not depend on the table's
length. Adam moves the hyperparameters along the gradient of the block's log marginal likelihood
plus the log prior. The mixture is refitted to the block's LOO residuals, which gives new sites.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, Float, Int

from ..gp.arrays import Leaf, Numbers
from ..gp.batching import take_rows
from ..gp.covariance import SPARE
from ..gp.inputs import Inputs
from ..gp.labels import Labels
from ..gp.likelihood import Marginal, log_marginal_likelihood
from ..gp.mixture import Contamination, Evidence, Mixture
from ..gp.predictive import Normal, Predictive
from ..gp.process import Family, Hyperparameters, Process, RowNoise
from ..gp.shapes import NoiseShape
from ..gp.sites import MIN_WEIGHT, Sites, compute_robustness, update_sites
from ..gp.target import MIN_ABS_POWER, MIN_POWER
from ..numerics.linalg import Vector
from ..numerics.tracing import ScalarLike
from ..solver.data import weighted_quantile

# Short memories, since the sites change under it and there are only a few dozen steps.
ADAM = optax.scale_by_adam(b1=0.7, b2=0.85, eps=0.1)
MAX_LOG_VALUE = -SPARE  # of each hyperparameter, so that nothing overflows
MIN_FLOAT32_WEIGHT = 1e-3  # lower rejects outliers more fully, but rounds their LOO predictions
MAX_STEP_COUNT = 24  # in one call


class Objective(NamedTuple):
    """What stays fixed while one start or member is tuned."""

    family: Family
    contamination: Contamination
    labels: Labels


class RowState(NamedTuple):
    """One value for each row, from the last step whose block held that row."""

    sites: Sites
    robustness: Numbers
    held_out: Normal
    log_odds: Numbers
    log_score: Numbers


class TuningState(NamedTuple):
    hyperparameters: Hyperparameters
    adam: optax.OptState
    mixture: Mixture
    rows: RowState
    max_trace: ScalarLike  # of any matrix so far; infinite once a step has failed


class Steps(NamedTuple):
    """The schedule of one call. Each field has a first axis of steps."""

    rows: Int[Leaf, "steps block"]  # -1 pads a block
    rate: Float[Leaf, " steps"]  # 0 only evaluates the rows
    is_warmup: Bool[Leaf, " steps"]  # the robustness weights stay as they are
    is_protected: Bool[Leaf, "steps block"]  # the row keeps its full weight


class Task(NamedTuple):
    """One element of a batch: a start, or a member."""

    objective: Objective
    learning_rates: Hyperparameters  # factors on `Steps.rate`; 0 holds a value fixed
    state: TuningState


def init_state(
    hyperparameters: Hyperparameters, shapes: NoiseShape, sites: Sites, robustness: np.ndarray
) -> TuningState:
    moments = np.zeros(sum(map(np.size, jax.tree.leaves(hyperparameters))))
    adam, zero = optax.ScaleByAdamState(np.zeros((), np.int32), moments, moments), 0 * sites.y
    rows = RowState(sites, zero + robustness, Normal(sites.expected, zero + 1), zero, zero)
    return TuningState(hyperparameters, adam, Mixture.init(shapes), rows, np.zeros(()))


def run_steps(task: Task, steps: Steps, x: Inputs, step_count: Array) -> TuningState:
    """Apply `update_state` for the first ``step_count`` of the ``steps``, in the dtype of ``x``."""

    def scan_step(state: TuningState, item: tuple[Array, Steps]) -> tuple[TuningState, None]:
        index, step = item
        current = task._replace(state=state)
        return jax.lax.cond(
            index < step_count, lambda: update_state(current, step, x), lambda: state
        ), None

    return jax.lax.scan(scan_step, task.state, (jnp.arange(len(steps.rate)), steps))[0]


def update_state(task: Task, step: Steps, x: Inputs) -> TuningState:
    """One step on the rows ``step.rows``. If it fails numerically, only ``max_trace`` changes."""
    (family, contamination, labels), state = task.objective, task.state
    is_row, x = step.rows >= 0, x[jnp.maximum(step.rows, 0)]
    labels, old = take_rows((labels, state.rows), jnp.maximum(step.rows, 0))
    labels = labels._replace(weight=labels.weight * is_row)
    min_weight = MIN_FLOAT32_WEIGHT if x.dtype == jnp.float32 else MIN_WEIGHT
    weight = jnp.where(is_row, jnp.maximum(old.sites.weight, min_weight), MIN_WEIGHT)
    vector, unravel = ravel_pytree(state.hyperparameters)

    def compute_log_posterior(vector: Vector) -> tuple[Array, tuple[Process, RowNoise, Marginal]]:
        process = family.build_process(unravel(vector))
        row_noise, sites = process.compute_row_noise(x), old.sites._replace(weight=weight)
        value, marginal = log_marginal_likelihood(process, x, row_noise, sites, labels.side != 0)
        return value + family.log_prior(unravel(vector)), (process, row_noise, marginal)

    gradient, (process, row_noise, marginal) = jax.grad(compute_log_posterior, has_aux=True)(vector)
    direction, adam = ADAM.update(gradient, state.adam)
    vector += step.rate * ravel_pytree(task.learning_rates)[0] * jnp.asarray(direction)
    hyperparameters = unravel(jnp.clip(vector, -MAX_LOG_VALUE, MAX_LOG_VALUE))
    power = jnp.clip(hyperparameters.power, MIN_POWER, 1)
    power = jnp.where(jnp.abs(power) < MIN_ABS_POWER, MIN_ABS_POWER, power)

    held_out = Normal(*(jnp.where(is_row, values, 1).astype(float) for values in marginal.held_out))
    residuals = Predictive.from_latent(held_out, process, row_noise).compute_residuals(labels.y)
    evidence = Evidence.from_residuals(contamination.outliers, labels, residuals)
    mixture, classification = state.mixture.update(evidence, contamination)
    # A block that is a sample of the rows may hold more than their share of outliers.
    margin = 3 * jnp.sqrt(contamination.max_share / len(is_row)) * is_row.all()
    level = jnp.maximum(1 - contamination.max_share - margin, 0.5)
    offset = weighted_quantile(jnp.maximum(classification.log_odds, 0), labels.weight, level)
    classification = classification._replace(log_odds=classification.log_odds - offset)
    robustness = jnp.maximum(compute_robustness(classification), step.is_protected)
    robustness = jnp.where(step.is_warmup, old.robustness, robustness)
    is_quadratic = jnp.logical_or(
        jnp.logical_or(step.is_protected, step.is_warmup), contamination.is_gross_only
    )
    tail_weight = jnp.where(is_quadratic, 1, classification.tail_weight)
    sites = update_sites(old.sites, process, row_noise, labels, held_out, robustness, tail_weight)
    new = RowState(sites, robustness, held_out, classification.log_odds, classification.log_score)

    is_finite = jnp.isfinite(gradient.sum() + held_out.mean.sum() + mixture.scale.sum())
    index = jnp.where(is_row & is_finite, step.rows, len(state.rows.robustness))
    rows = jax.tree.map(lambda a, b: a.at[index].set(b, mode="drop"), state.rows, new)
    adam = _select_tree(step.rate > 0, adam, state.adam)
    learnt = _select_tree(
        is_finite, (hyperparameters._replace(power=power), adam, mixture), state[:3]
    )
    trace = jnp.where(is_finite, marginal.trace, jnp.inf)
    return TuningState(*learnt, rows, jnp.maximum(state.max_trace, trace))


def _select_tree[T](condition: Array, first: T, second: T) -> T:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), first, second)
