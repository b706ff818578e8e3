"""Log prior densities, summed over their argument and without their constants."""

import jax.numpy as jnp
from jaxtyping import Array

from ..numerics.tracing import ScalarLike


def normal(value: Array, deviation: ScalarLike) -> Array:
    return -jnp.sum((value / deviation) ** 2) / 2


def student(value: Array, scale: ScalarLike, freedom: float = 4) -> Array:
    """Student's t, which holds most values near zero and lets a few go far."""
    return -(freedom + 1) / 2 * jnp.sum(jnp.log1p((value / scale) ** 2 / freedom))
