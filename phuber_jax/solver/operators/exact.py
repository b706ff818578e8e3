"""Operators that factorise the whole Gram matrix."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

from ...kernels import KernelLike, gram, upper_strips
from ...numerics.devices import profile
from ...numerics.linalg import Cholesky, Matrix, Vector, dot, eigh, norm, panels, scaled_strips
from ...numerics.tracing import any_in_batch
from ..data import Data
from .protocol import Iterate, Operator, centred

LEADING_FACTOR = 5  # times the root of the rows: the eigenvectors that `Leading` keeps
EIGH_ROUNDING = 4  # units in the last place of the largest eigenvalue


def exact_alpha(self: Operator, iterate: Iterate, ridge: Array) -> Vector:
    """`Operator.alpha` for every operator whose centres are the rows themselves."""
    return self.root * iterate.dual / ridge


class Factored(NamedTuple):
    """The exact Gram matrix for one ridge, by Cholesky."""

    root: Vector
    factor: Cholesky
    constant: Vector  # the unit vector along which the intercept acts, after `factor.forward`

    @classmethod
    def of(cls, kernel: KernelLike, data: Data, ridge: Array) -> Self:
        x, root = data.x, data.root
        spans = panels(len(x), profile().cholesky_panels(len(x)))
        factor = Cholesky.of(scaled_strips(upper_strips(kernel, x, spans), root), ridge)
        constant = factor.forward(root)
        return cls(root, factor, constant / norm(constant))

    def refit(self, iterate: Iterate, change: Vector, ridge: Array) -> Iterate:
        half = self.factor.forward(change)
        half -= dot(self.constant, half) * self.constant
        return iterate.plus(change, ridge * self.factor.backward(half))

    first_correction = None
    alpha = exact_alpha


class Leading(NamedTuple):
    """The largest eigenvalues. With a smooth kernel of few features, the rest are rounding."""

    values: Vector
    vectors: Matrix
    suffice: Bool[Array, ""]

    @classmethod
    def of(cls, values: Vector, vectors: Matrix) -> Self | None:
        count = 8 * round(LEADING_FACTOR * len(values) ** 0.5 / 8)
        # Subtracting what they explain costs digits, which float32 cannot spare.
        suits = values.dtype == jnp.float64 and profile().flops_are_dear
        if not (suits and 0 < 2 * count < len(values)):
            return None
        rounding = EIGH_ROUNDING * jnp.finfo(values.dtype).eps * values[-1]
        needed = any_in_batch(values[-count - 1] > rounding)
        return cls(values[-count:], vectors[:, -count:], ~needed)


class Spectral(NamedTuple):
    """The exact Gram matrix for every ridge, by its eigendecomposition after centring."""

    root: Vector
    values: Vector
    vectors: Matrix
    leading: Leading | None  # None where it would save nothing

    @classmethod
    def of(cls, kernel: KernelLike, data: Data) -> Self:
        root, matrix = data.root, gram(kernel, data.x, data.x)
        means = dot(matrix, data.weight)
        centred = matrix - means[:, None] - (means - dot(means, data.weight))
        values, vectors = eigh(root[:, None] * centred * root)
        vectors -= jnp.outer(root, dot(root, vectors))
        return cls(root, values, vectors, Leading.of(values, vectors))

    def refit(self, iterate: Iterate, change: Vector, ridge: Array) -> Iterate:
        def by_all() -> Vector:
            return dot(self.vectors, ridge / (self.values + ridge) * dot(change, self.vectors))

        if self.leading is None:
            return iterate.plus(change, by_all())
        values, vectors, suffice = self.leading

        def by_leading() -> Vector:
            explained = dot(vectors, values / (values + ridge) * dot(change, vectors))
            return centred(change, self.root) - explained

        return iterate.plus(change, jax.lax.cond(suffice, by_leading, by_all))

    first_correction = None
    alpha = exact_alpha

    def synthesise(self, coordinates: Vector) -> Vector:
        """The centred function with these coordinates in an orthonormal basis of the kernel's."""
        return dot(self.vectors, jnp.sqrt(self.values) * coordinates)
