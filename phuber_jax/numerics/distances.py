"""Squared distances that survive a large offset, or wild rows, in the inputs."""

from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient
from jaxtyping import Array, Float

from .linalg import Matrix, Vector, dot
from .tracing import any_in_batch, varying_like

Window = tuple[slice, slice]  # of rows and of columns


def squared_distances(
    x: Float[Array, "n d"], z: Float[Array, "m d"], bandwidth: Array, windows: list[Window]
) -> list[Matrix]:
    """These parts of the matrix ``|(x_i - z_j) / bandwidth|^2``.

    Subtracting first is always right. A matrix product is quicker with many features, but its
    cancellation costs digits, so it serves only where all rows lie near each other.
    """
    features, double = x.shape[1], x.dtype == jnp.float64
    inverse = jnp.broadcast_to(1 / bandwidth, (features,))
    if features <= (4 if double else 32):
        return [reduce(jnp.add, map(_along_one, x[i].T, z[j].T, inverse)) for i, j in windows]
    a, b, c = z[0], z[len(z) // 2], z[-1]
    origin = stop_gradient(jnp.clip(c, jnp.minimum(a, b), jnp.maximum(a, b)))  # one may be wild
    left, right = factors((x - origin) * inverse, (z - origin) * inverse)

    def by_feature() -> list[Matrix]:
        @jax.checkpoint  # or a derivative would hold an (n, m, d) array
        def add(totals: list[Matrix], column: Any) -> tuple[list[Matrix], None]:
            a, b, scale = column
            squares = [_along_one(a[i], b[j], scale) for i, j in windows]
            return jax.tree.map(jnp.add, totals, squares), None

        zeros = [jnp.zeros((len(x[i]), len(z[j])), x.dtype) for i, j in windows]
        return jax.lax.scan(add, varying_like(zeros, left, right), (x.T, z.T, inverse))[0]

    # Within this many squared bandwidths, rounding moves a kernel by about 1e-10 or 3e-6.
    near = (jnp.concatenate([left[:, -2], right[:, -1]]) < (2**18 if double else 8)).all()
    far = any_in_batch(~near)  # or vmap would compute both
    parts = jax.lax.cond(far, by_feature, lambda: [dot(left[i], right[j].T) for i, j in windows])
    return [not_negative(part) for part in parts]


def by_product(x: Array, z: Array, bandwidth: Array, windows: list[Window]) -> list[Matrix]:
    """As `squared_distances`, for rows that are known to lie near the origin."""
    left, right = factors(x / bandwidth, z / bandwidth)
    return [not_negative(dot(left[i], right[j].T)) for i, j in windows]


def factors(u: Matrix, v: Matrix) -> tuple[Matrix, Matrix]:
    """Rows whose inner products are ``-2 u.v + |u|^2 + |v|^2``."""
    (left, ones), (right, others) = (
        ((rows**2).sum(1, keepdims=True), jnp.ones_like(rows[:, :1])) for rows in (u, v)
    )
    return jnp.hstack([-2 * u, left, ones]), jnp.hstack([v, others, right])


def _along_one(a: Vector, b: Vector, inverse_bandwidth: Array) -> Matrix:
    return ((a[:, None] - b) * inverse_bandwidth) ** 2


def not_negative(square: Matrix) -> Matrix:
    return square - stop_gradient(jnp.minimum(square, 0))
