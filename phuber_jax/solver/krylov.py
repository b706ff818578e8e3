"""Generalised conjugate residuals (Eisenstat, Elman and Schultz, 1983).

Unlike JAX's GMRES, it bears a preconditioner that rounding makes slightly nonlinear.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from ..numerics.linalg import Matrix, Vector, dot, safe_norm

MARGIN = 0.01  # the carried residual drifts from the true one, so it must fall further

Linear = Callable[[Vector], Vector]


class Search(NamedTuple):
    solution: Vector
    residual: Vector
    moves: Matrix
    effects: Matrix  # of the moves on the residual; orthonormal
    steps: Array


def conjugate_residuals(
    times: Linear, precondition: Linear, v: Vector, allowed: Callable[[Vector], Array], steps: int
) -> tuple[Vector, Array]:
    """Solve ``times(u) = v``, and say whether the residual's norm is within ``allowed(u)``."""

    def running(now: Search) -> Array:
        return (safe_norm(now.residual) > MARGIN * allowed(now.solution)) & (now.steps < steps)

    def step(now: Search) -> Search:
        move = precondition(now.residual)
        effect = times(move)
        known = dot(now.effects, effect)
        move, effect = move - dot(known, now.moves), effect - dot(known, now.effects)
        move, effect = move / safe_norm(effect), effect / safe_norm(effect)
        length = dot(effect, now.residual)
        rows = now.moves.at[now.steps].set(move), now.effects.at[now.steps].set(effect)
        return Search(
            now.solution + length * move, now.residual - length * effect, *rows, now.steps + 1
        )

    u, blank = precondition(v), jnp.zeros((steps, len(v)), v.dtype)
    first = Search(u, v - times(u), blank, blank, jnp.zeros((), jnp.int32))
    u = jax.lax.while_loop(running, step, first).solution
    return u, (safe_norm(v - times(u)) <= allowed(u)) & jnp.isfinite(u).all()
