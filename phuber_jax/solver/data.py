"""Training data as the solver wants it: centred, with weights that sum to one."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from ..numerics.linalg import Vector, total
from ..numerics.tracing import varying_like

GOLDEN = (5**0.5 - 1) / 2  # its multiples spread more evenly over [0, 1) than any other number's

type Arrays = tuple[Array, Array, Array]  # x, y and the weights, as they were given


class Data(NamedTuple):
    x: Float[Array, "n d"]
    y: Vector  # less its centre
    weight: Vector  # NaN if any was negative or all were zero, so that the fit fails at once
    centre: Float[Array, ""]  # the median label, where every fit starts
    spread: Float[Array, ""]  # the median deviation of the labels that differ from the centre

    @classmethod
    def of(cls, x: Float[Array, "n d"], y: Vector, weight: Vector) -> Self:
        absent = weight == 0
        x = jnp.where(absent[:, None] & ~jnp.isfinite(x), 0, x)
        y = jnp.where(absent & ~jnp.isfinite(y), 0, y)
        centre, spread = centre_and_spread(*jax.lax.stop_gradient((y, weight)))
        spread = jnp.where(spread > 0, spread, 1)
        return cls(
            x, y - centre, weight / total(jnp.where(weight < 0, jnp.nan, weight)), centre, spread
        )

    @property
    def root(self) -> Vector:
        """The solver scales each row by this, which turns weighted means into inner products."""
        return jnp.sqrt(self.weight)

    def unscaled(self, scaled: Vector) -> Vector:
        """``f`` from ``root * f``. Rows without weight are taken to be fitted exactly."""
        absent = self.weight == 0
        return jnp.where(absent, self.y, scaled * jax.lax.rsqrt(self.weight + absent))

    def residual(self, scaled_fit: Vector) -> Vector:
        return self.y - self.unscaled(scaled_fit)

    def sample(self, count: int) -> Int[Array, " count"] | slice:
        """So many rows, or all. They are spread over those that have weight, while these last."""
        if count >= len(self.y):
            return slice(None)
        turn = priority(jnp.arange(len(self.y), dtype=jnp.uint32))
        return jax.lax.top_k(jnp.where(self.weight > 0, turn, -1), count)[1]


def priority(position: Any) -> Any:
    """`Data.sample` takes the rows for which this is highest. Positions are ``uint32``.

    Multiples of the golden ratio fall evenly, and keep step with no pattern in the rows.
    """
    return (position * np.uint32(GOLDEN * 2**32)).astype(np.float32)


def weighted(weight: Vector, values: Vector) -> Vector:
    """``weight * values``, where a row without weight counts for nothing even if it overflowed."""
    return weight * jnp.where((weight == 0) & ~jnp.isfinite(values), 0, values)


def weighted_quantile(values: Vector, weight: Vector, level: Array) -> Float[Array, ""]:
    """The value below which lies this share of the weight; on a boundary, the mean of two."""
    values, weight = jax.lax.sort((values, weight), num_keys=1, is_stable=False)
    below = jnp.cumsum(weight)
    cut, slack = level * below[-1], 4 * jnp.finfo(weight.dtype).eps * below[-1]
    lower, upper = jnp.argmax(below >= jnp.stack([cut - slack, cut + slack])[:, None], axis=1)
    return values[lower] / 2 + values[upper] / 2


def centre_and_spread(y: Vector, weight: Vector, level: float = 0.5) -> tuple[Array, Array]:
    """The median, and a quantile of the distances from it among the values not tied with it.

    The second is zero only if all values are the same.
    """

    def quantile_then_distances(sample: tuple[Vector, Vector], level: Array) -> tuple[Any, Array]:
        quantile = weighted_quantile(*sample, level)
        return (jnp.abs(y - quantile), weight * (y != quantile)), quantile

    # A loop of two, so that the sort compiles once: it is a tenth of a small fit's first call.
    first, levels = varying_like((y, weight), y, weight), jnp.array([0.5, level], y.dtype)
    centre, spread = jax.lax.scan(quantile_then_distances, first, levels)[1]
    return centre, spread
