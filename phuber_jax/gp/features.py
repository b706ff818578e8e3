"""The feature maps inside a table's kernel. `TableFeatures` runs once, and the terms read it."""

from dataclasses import dataclass
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ..numerics.linalg import Matrix, dot
from .arrays import Leaf
from .inputs import Bumps, Embedding, Indicators, Inputs, Select


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class PiecewiseWarp:
    """An increasing piecewise linear map of each feature: ``u`` plus a table of displacements.

    One steep segment is a step, also inside an interaction. The segment count is a power of two.
    """

    knots: Float[Leaf, "segments+1 k"]
    displacements: Float[Leaf, "segments+1 k"]  # constant beyond the knots
    scale: Float[Leaf, " k"]

    @classmethod
    def from_log_slopes(cls, knots: Array, log_slopes: Array) -> Self:
        """The map with these relative slopes that preserves the knots' mean and variance."""
        rises = jnp.expm1(log_slopes) * jnp.diff(knots, axis=0)
        cumulative = jnp.tri(len(knots), len(rises), -1)
        displacements = dot(cumulative - cumulative.mean(0), rises)
        scale = jnp.sqrt((knots.var(0) + 1e-12) / ((knots + displacements).var(0) + 1e-12))
        return cls(knots, displacements, scale)

    def __call__(self, u: Matrix) -> Matrix:
        def look_up(table: Array, index: Array) -> Matrix:
            return jnp.take_along_axis(table, index, axis=0, mode="promise_in_bounds")

        index, segment_count = jnp.zeros(u.shape, "int32"), len(self.knots) - 1
        for bit in reversed(range(segment_count.bit_length() - 1)):  # a binary search, unrolled
            index += (u >= look_up(self.knots, index + 2**bit)).astype("int32") * 2**bit
        low, high = look_up(self.knots, index), look_up(self.knots, index + 1)
        fraction = jnp.clip((u - low) / jnp.maximum(high - low, 1e-12), 0, 1)
        first, last = look_up(self.displacements, index), look_up(self.displacements, index + 1)
        return self.scale * (u + first + fraction * (last - first))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class TableFeatures:
    """In order: the piecewise-warped numbers, the indicators, the numbers before that warp, the
    standardized raw numbers, and the column of the fine-detail term."""

    embedding: Embedding
    piecewise: PiecewiseWarp
    raw: Indicators
    detail: Select

    def __call__(self, x: Inputs) -> Matrix:
        numbers, indicators = jnp.split(self.embedding(x), [len(self.piecewise.scale)], axis=1)
        parts = self.piecewise(numbers), indicators, numbers, self.raw(x), self.detail(x)
        return jnp.hstack(parts)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Metric:
    """``(u * scale) (I + mixing)`` of the first features ``u``. ``mixing`` covers the first k."""

    scale: Float[Leaf, " features"]
    mixing: Float[Leaf, "k k"]
    standardises: ClassVar = True  # so distances may come from a matrix product

    def __call__(self, features: Matrix) -> Matrix:
        scaled = features[:, : len(self.scale)] * self.scale
        mixed, others = jnp.split(scaled, [len(self.mixing)], axis=1)
        return jnp.hstack([mixed + dot(mixed, self.mixing), others])


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class AdditiveFeatures:
    """The basis of the curve per column and of the linear term, from `TableFeatures`."""

    bumps: Bumps
    scale: Float[Leaf, " features"]  # of the indicators, the warped numbers and the raw numbers

    def __call__(self, features: Matrix) -> Matrix:
        linear = features[:, len(self.bumps.width) : -1] * self.scale
        return jnp.hstack([self.bumps(features), linear])
