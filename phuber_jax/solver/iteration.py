"""The iteration: a preconditioned gradient step in the pseudo-labels ``z``, then a ridge fit.

    z <- z - gradient,  that is  z <- f + loss'(y - f) / c;      f <- ridge fit to z

`surrogate` says why this descends. In the coordinates ``z`` the preconditioned gradient costs no
solve, so any Optax transformation can accelerate it, and the `Operator` solves once a step.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array

from ..numerics.linalg import Vector, safe_norm
from ..numerics.tracing import any_in_batch, varying_like
from .data import Data
from .operators.protocol import Iterate, Operator
from .surrogate import Surrogate


class State[Params](NamedTuple):
    params: Params
    optimizer: optax.OptState
    error: Array  # the last step's size, in units of the threshold; NaN once a fit has failed
    steps: Array

    def running(self, max_steps: Array) -> Array:
        return (self.error > 1) & (self.steps < max_steps)


def step(
    optimizer: optax.GradientTransformation,
    operator: Operator,
    data: Data,
    surrogate: Surrogate,
    state: State[Iterate],
) -> State[Iterate]:
    """One preconditioned step."""
    gradient, error = _gradient_and_error(data, surrogate, state.params)
    change, inner = optimizer.update(gradient, state.optimizer)
    # The last step is not accelerated, so it moves the fit by less than the threshold.
    change = jnp.where(error > 1, jnp.asarray(change), -gradient)
    refitted = operator.refit(state.params, change, surrogate.ridge)
    return State(refitted, inner, error, state.steps + 1)


def _gradient_and_error(data: Data, surrogate: Surrogate, params: Iterate) -> tuple[Vector, Array]:
    fitted, dual, correction = params
    undamped, damping = surrogate.gradient(data, fitted, dual)
    rounding = 2 * jnp.finfo(fitted.dtype).eps * (damping * jnp.abs(fitted) + jnp.abs(dual))
    error = jnp.linalg.norm(jnp.maximum(jnp.abs(undamped) - rounding, 0) / surrogate.threshold)
    if correction is not None:  # what the operator has yet to correct must be small too
        uncorrected = correction.remaining_error - safe_norm(rounding)
        error = jnp.maximum(error, uncorrected / surrogate.threshold)
    return undamped / damping, error


def start(
    optimizer: optax.GradientTransformation,
    operator: Operator,
    data: Data,
    surrogate: Surrogate,
    guess: Vector | None = None,
) -> State[Iterate]:
    """Start at the median, or from guessed fitted values."""
    first = _zero(operator) if guess is None else plain_step_from(guess, operator, data, surrogate)
    return first_state(first, optimizer.init(first.dual), surrogate)


def first_state[P](params: P, optimizer: optax.OptState, surrogate: Surrogate) -> State[P]:
    error = jnp.where(jnp.isnan(surrogate.threshold), jnp.nan, jnp.inf)
    return State(params, optimizer, error.astype(surrogate.threshold.dtype), jnp.zeros((), "int32"))


def plain_step_from(
    fitted: Vector, operator: Operator, data: Data, surrogate: Surrogate
) -> Iterate:
    """Refit once from any fitted values, which need not be a function that the kernel can make."""
    zero = _zero(operator)
    undamped, damping = surrogate.gradient(data, fitted, zero.dual)
    return operator.refit(zero, fitted - undamped / damping, surrogate.ridge)


def iterate[P](
    step: Callable[[State[P]], State[P]], state: State[P], max_steps: Array, *inputs: Any
) -> State[P]:
    """Step until the fit converges, fails or runs out of steps. The step reads ``inputs``."""
    state = varying_like(state, max_steps, *inputs)
    return jax.lax.while_loop(lambda state: state.running(max_steps).any(), step, state)


def iterate_cells(
    operator: Operator,
    data: Data,
    cells: Surrogate,
    batch: int,
    max_steps: Array,
    earlier: State[Iterate] | None = None,
) -> State[Iterate]:
    """Iterate a sweep's cells on one operator. Each round steps the ``batch`` furthest from done.

    Batching makes a step two matrix products. A plain ``vmap`` of the loop would carry every cell
    for as long as the slowest, which takes five to ten times the mean.

    Given ``earlier`` states, which a rougher operator reached, it goes on from their pseudo-labels.
    """
    count, optimizer = len(cells.ridge), cells.sweep_optimizer()

    def advance(states: State[Iterate]) -> State[Iterate]:
        running = states.running(max_steps)
        urgency = jnp.where(running, states.error, 0).astype(jnp.float32)
        chosen = jax.lax.top_k(urgency + running, batch)[1]
        stepped = jax.vmap(partial(step, optimizer, operator, data))(
            *jax.tree.map(lambda leaf: leaf[chosen], (cells, states))
        )
        target = jnp.where(running[chosen], chosen, count)  # finished cells write nowhere
        return jax.tree.map(lambda old, new: old.at[target].set(new, mode="drop"), states, stepped)

    def first(cell: Surrogate, earlier: State[Iterate] | None) -> State[Iterate]:
        state = start(optimizer, operator, data, cell)
        if earlier is None:
            return state
        labels = earlier.params.fitted + earlier.params.dual
        refitted = operator.refit(state.params, labels, cell.ridge)
        error = _gradient_and_error(data, cell, refitted)[1]
        return State(refitted, state.optimizer, error, earlier.steps)

    states = varying_like(jax.vmap(first)(cells, earlier), max_steps, operator, data, cells)
    # A round leaves finished cells alone, so under vmap no select need guard their states.
    return jax.lax.while_loop(lambda now: any_in_batch(now.running(max_steps)), advance, states)


def _zero(operator: Operator) -> Iterate:
    zero = jnp.zeros_like(operator.root)
    return Iterate(zero, zero, operator.first_correction)
