"""The exact problem without its factorisation, where the Gram matrix is nearly of low rank.

A low-rank sketch of the Gram matrix stands in for it in each solve, and one product with the true
matrix gives the step's real effect. So the solution is the same, and costs ``n^2`` a step in place
of ``n^3`` at the start.
"""

import math
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ...kernels import KernelLike, gram, symmetric_gram
from ...numerics.devices import profile
from ...numerics.linalg import Matrix, RidgeInverse, Symmetric, Vector, dot, norm, peak
from ...numerics.tracing import varying_like
from ..data import Data
from .exact import exact_alpha
from .landmarks import pivoted_cholesky
from .protocol import Iterate, centred

LEAST_ROWS = 2049  # below this a factorisation costs no more than a few dozen steps
PROBED_ROWS = 768  # on which the missing part is measured; more is surer, and costs their square
# Measured costs of a factorisation, in steps for each row. A sweep's batched steps are cheap, but
# only where there are many cells to batch.
CHOLESKY_COST, EIGH_COST, LONE_EIGH_COST = 1 / 80, 2, 1 / 8
RANK_FACTOR = 64 / 11  # times the root of the rows, so that the sketch costs a fifth of the fit
PLAIN_STEPS = 12  # that a fit takes, as far as a shift multiplies them
SHARE = 0.6  # of the missing part that the shift covers; the rest lies along the sketch


def factorisation_steps(n: int, cells: int | None) -> int:
    """How many steps cost as much as a factorisation: for a fit, or each of a sweep's ``cells``."""
    if n < LEAST_ROWS or not profile().flops_are_dear:
        return 0
    return int(n * (CHOLESKY_COST if cells is None else min(EIGH_COST / cells, LONE_EIGH_COST)))


class Sketch(NamedTuple):
    """A pivoted Cholesky factor of low rank, which serves as a preconditioner."""

    factor: Float[Array, "m n"]  # the Gram matrix is about factor' factor
    shift: Float[Array, ""]  # added to the ridge, so that no step overshoots for what is missing

    @classmethod
    def of(cls, kernel: KernelLike, data: Data) -> Self:
        rank = 64 * round(RANK_FACTOR * math.sqrt(len(data.y)) / 64)
        _, factor, unexplained = pivoted_cholesky(kernel, data.x, data.weight, rank)
        missing = SHARE * _norm_missing(kernel, data, factor)
        return cls(factor, jnp.maximum(missing, (data.weight * unexplained).max()))

    def extra_steps(self, ridge: Array) -> Array:
        """About how many steps the shift adds to a fit, as measured on a range of tables."""
        return PLAIN_STEPS * (jnp.sqrt(1 + self.shift / ridge) - 1)


def _norm_missing(kernel: KernelLike, data: Data, factor: Matrix) -> Float[Array, ""]:
    """Of what the sketch leaves off the diagonal, by power iteration on a sample of rows."""
    rows = data.sample(PROBED_ROWS)
    x, part, weight = data.x[rows], factor[:, rows], data.weight[rows]
    root = jnp.sqrt(weight / weight.sum())
    missing = (gram(kernel, x, x) - dot(part.T, part)) * (1 - jnp.eye(len(x), dtype=x.dtype))

    def multiply(_: Array, v: Vector) -> Vector:
        return root * dot(missing, root * v) / (norm(v) + jnp.finfo(v.dtype).tiny)

    first = np.random.default_rng(0).normal(size=len(x)).astype(x.dtype)
    return norm(jax.lax.fori_loop(0, 8, multiply, varying_like(first, missing)))


class Sketched(NamedTuple):
    root: Vector
    matrix: Symmetric  # the Gram matrix, unscaled
    sketch: Sketch  # scaled by the root
    inverse: RidgeInverse  # of the centred sketch's covariance

    @classmethod
    def of(cls, kernel: KernelLike, data: Data, sketch: Sketch, ridge: Array | None) -> Self:
        sketch = sketch._replace(factor=sketch.factor * data.root)
        means = dot(sketch.factor, data.root)
        covariance = dot(sketch.factor, sketch.factor.T) - jnp.outer(means, means)
        inverse = RidgeInverse.of(covariance, None if ridge is None else ridge + sketch.shift)
        return cls(data.root, symmetric_gram(kernel, data.x), sketch, inverse)

    def refit(self, iterate: Iterate, change: Vector, ridge: Array) -> Iterate:
        (factor, shift), root = self.sketch, self.root
        varying = centred(change, root)
        unit = peak(varying)
        z = varying / unit  # or tiny and huge labels would spoil the products
        roughly = dot(self.inverse.solve(dot(factor, z), ridge + shift), factor)
        solved = centred(z - roughly, root) / (ridge + shift)
        explained, dual = self.times(solved), ridge * solved
        # The shift is an estimate. Where it is too small, stop at the best point along the step.
        best = dot(solved, z) / dot(solved, explained + dual)
        length = unit * jnp.where(best < 1, best, 1)
        fitted = iterate.fitted + (change - varying) + length * explained
        return Iterate(fitted, iterate.dual + length * dual)

    def times(self, v: Vector) -> Vector:
        """The product with the scaled Gram matrix, less what an intercept explains."""
        return centred(self.root * self.matrix.times(self.root * v), self.root)

    first_correction = None
    alpha = exact_alpha
