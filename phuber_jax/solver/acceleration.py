"""The default optimisers, as Optax transformations.

Each expects a preconditioned gradient, on which a unit step is safe, so none has a learning rate.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import optax
from jaxtyping import Array

from ..numerics.linalg import Matrix, Vector, dot, norm

# Anderson's memory is cleared where the gradient changes by less than this share of the step.
MIN_CHANGE = 1e-4


class MomentumState(NamedTuple):
    velocity: Vector
    streak: Array  # steps since the last restart


def restarted_momentum() -> optax.GradientTransformation:
    """Nesterov's momentum, reset whenever it points uphill (O'Donoghue and Candes, 2015)."""

    def init(params: Any) -> MomentumState:
        return MomentumState(jnp.zeros_like(params), jnp.zeros((), params.dtype))

    def update(updates: Any, state: Any, params: Any = None) -> tuple[Vector, MomentumState]:
        move = state.velocity - updates
        streak = jnp.where((updates * move).sum() > 0, 0, state.streak + 1)
        velocity = jnp.maximum(streak - 1, 0) / (streak + 2) * move
        return velocity - updates, MomentumState(velocity, streak)

    return optax.GradientTransformation(init, update)


class SwitchState(NamedTuple):
    first: optax.OptState
    second: optax.OptState
    switched: Array


def switch_below(
    size: Array, first: optax.GradientTransformation, second: optax.GradientTransformation
) -> optax.GradientTransformation:
    """Follow ``first`` until the gradient's norm is below ``size``, and ``second`` from there."""

    def init(params: Any) -> SwitchState:
        return SwitchState(first.init(params), second.init(params), jnp.zeros((), bool))

    def update(updates: Any, state: Any, params: Any = None) -> tuple[Vector, SwitchState]:
        switched = state.switched | (norm(updates) < size)
        early, first_state = first.update(updates, state.first)
        # Until then it sees zeros, and so has nothing to remember.
        late, second_state = second.update(jnp.where(switched, updates, 0), state.second)
        change = jnp.where(switched, jnp.asarray(late), jnp.asarray(early))
        return change, SwitchState(first_state, second_state, switched)

    return optax.GradientTransformation(init, update)


class AndersonState(NamedTuple):
    gradient_changes: Matrix  # orthonormalised; rows from ``used`` on are stale
    step_changes: Matrix  # the change in a plain step's destination that goes with each
    used: Array
    gradient: Vector
    change: Vector


def anderson(
    memory: int, relaxation: float = 1, mixing: Array | bool = True
) -> optax.GradientTransformation:
    """Step from the mix of the last ``memory`` iterates whose gradient is least (Anderson, 1965).

    ``relaxation`` is the step's length. Without ``mixing`` these are plain steps of that length.
    A mix that did not shrink the gradient is taken back. The memory is cleared then, when it is
    full, and when the gradient hardly changes.
    """

    def init(params: Any) -> AndersonState:
        zero, rows = jnp.zeros_like(params), jnp.zeros((memory, len(params)), params.dtype)
        return AndersonState(rows, rows, jnp.zeros((), jnp.int32), zero, zero)

    def along(gradient_changes: Matrix, used: Array, v: Vector) -> Vector:
        return jnp.where(jnp.arange(memory) < used, dot(gradient_changes, v), 0)

    def update(updates: Any, state: Any, params: Any = None) -> tuple[Vector, AndersonState]:
        gradient_changes, step_changes, used = (
            state.gradient_changes,
            state.step_changes,
            state.used % memory,
        )
        gradient_change = updates - state.gradient
        known = along(gradient_changes, used, gradient_change)
        move = state.change - relaxation * gradient_change - dot(known, step_changes)
        gradient_change -= dot(known, gradient_changes)
        shrunk, size = norm(updates) < norm(state.gradient), norm(gradient_change)
        useful = mixing & shrunk & (size > MIN_CHANGE * norm(move))
        gradient_changes, step_changes = (
            rows.at[used].set(jnp.where(useful, new / size, 0))
            for rows, new in ((gradient_changes, gradient_change), (step_changes, move))
        )
        used = jnp.where(useful, used + 1, 0)
        onward = -relaxation * updates - dot(along(gradient_changes, used, updates), step_changes)
        back = -relaxation * state.gradient - state.change
        change = jnp.where(shrunk | (state.used == 0), onward, back)
        return change, AndersonState(gradient_changes, step_changes, used, updates, change)

    return optax.GradientTransformation(init, update)
