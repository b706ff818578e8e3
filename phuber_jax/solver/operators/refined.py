"""The low-rank operator for one large fit on a CPU: mixed-precision iterative refinement.

Nearly all the cost of `Nystrom` is whitening the features and forming their covariance. Here only
the leading landmarks are whitened, which takes out the large eigenvalues, and the covariance is
formed in float32. That is only a preconditioner: each solve also corrects the error of the last,
in float64, so the fit is the same. Where rounding would swamp the covariance, it is formed again
as `Nystrom` does it.
"""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ...kernels import KernelLike, gram
from ...numerics.linalg import (
    Cholesky,
    Matrix,
    Vector,
    dot,
    inverse_factor,
    lower_of,
    panels,
    safe_norm,
)
from ...numerics.tracing import only_if, varying_like
from ..data import Data
from .nystrom import Features, Nystrom, landmark_gram
from .protocol import Correction, Iterate, centred

BLOCK = 2048  # rows at a time: enough for quick products, and few enough to stay in the cache
LEADING = 256  # landmarks that are whitened. More cost time; fewer leave float32 too much to hold.
MAX_ERROR = 0.5  # of a rough solve, relative to the solution; above it, refining is too slow


def pays(n: int, rank: int) -> bool:
    """Whether the products saved outweigh the work that `Refined` adds."""
    return rank >= 3 * LEADING and n >= 2 * rank


class Refined(NamedTuple):
    root: Vector
    stored: Float[Array, "m n"]  # K(landmarks, x) * root
    penalty: Matrix  # the landmarks' own Gram matrix
    inverse_root: Matrix  # R, where R'R is about (covariance + ridge * penalty)^-1
    error: Float[Array, ""]  # of that inverse, relatively

    @classmethod
    def of(cls, kernel: KernelLike, data: Data, landmarks: Array, ridge: Array) -> Self:
        penalty = landmark_gram(kernel, landmarks)
        stored, inverse_root = _float32_preconditioner(kernel, data, landmarks, penalty, ridge)
        rough = cls(data.root, stored, penalty, inverse_root, jnp.ones_like(ridge))
        error = 2 * rough._contraction(ridge)  # the estimate falls short of the truth

        def exactly() -> tuple[Matrix, Array]:
            exact = Nystrom.of(Features.of(kernel, data, landmarks, None), False, ridge)
            return dot(exact.inverse.vectors.T, exact.features.whitener), jnp.zeros_like(error)

        inverse_root, error = only_if(~(error < MAX_ERROR), exactly, (inverse_root, error))
        return rough._replace(inverse_root=inverse_root, error=error)

    @property
    def first_correction(self) -> Correction:
        zero = jnp.zeros_like(self.inverse_root[0])
        return Correction(zero, zero, jnp.zeros_like(self.root), zero[0])

    def refit(self, iterate: Iterate, change: Vector, ridge: Array) -> Iterate:
        assert iterate.correction is not None
        return iterate.plus(change, *self._refine(change, ridge, iterate.correction))

    def alpha(self, iterate: Iterate, ridge: Array) -> Vector:
        assert iterate.correction is not None
        return iterate.correction.alpha

    def _refine(self, z: Vector, ridge: Array, correction: Correction) -> tuple[Vector, Correction]:
        """What a ridge fit leaves of ``z``, while it makes good the error of the fit before."""
        z = centred(z, self.root)
        spare = self.stored.shape[1] - len(z)
        rhs = correction.rhs + dot(self.stored, jnp.pad(z - correction.explained, (0, spare)))
        coordinates = dot(self.inverse_root, rhs)
        step = dot(coordinates, self.inverse_root)
        explained = centred(dot(step, self.stored)[: len(z)], self.root)
        rhs -= ridge * dot(self.penalty, step)
        remaining_error = self.error * safe_norm(coordinates)
        return z - explained, Correction(correction.alpha + step, rhs, explained, remaining_error)

    def _contraction(self, ridge: Array) -> Float[Array, ""]:
        """The share of an error that outlives a solve, by power iteration; NaN if it failed."""

        def solve_again(correction: Correction, _: None) -> tuple[Correction, Array]:
            correction = self._refine(jnp.zeros_like(self.root), ridge, correction)[1]
            return correction, correction.remaining_error

        noise = np.random.default_rng(0).normal(size=len(self.inverse_root))
        first = varying_like(self.first_correction._replace(rhs=noise), self)
        sizes = jax.lax.scan(solve_again, first, length=4)[1]
        return sizes[-1] / sizes[-2]


def _float32_preconditioner(
    kernel: KernelLike, data: Data, landmarks: Array, penalty: Matrix, ridge: Array
) -> tuple[Matrix, Matrix]:
    """`Refined`'s ``stored`` and ``inverse_root``.

    The features ``F = K(landmarks, x)`` are taken to the basis in which the leading landmarks are
    whitened and removed from the rest. There ``cov(F) + ridge * penalty`` is summed in float32 and
    factorised, and the inverse factor is taken back to the landmarks' own basis.
    """
    k, m, single = LEADING, len(landmarks), jnp.float32
    whitener = inverse_factor(penalty[:k, :k])
    overlap = dot(penalty[k:, :k], whitener.T)
    spans = panels(m, 4)
    count = -(-len(data.x) // BLOCK)
    size = -(-len(data.x) // count)
    spare = count * size - len(data.x)
    x, root = jnp.pad(data.x, [(0, spare), (0, 0)], "edge"), jnp.pad(data.root, (0, spare))

    def add_block(index: Array, carry: Any) -> Any:
        stored, sums = carry
        rows, scale = (jax.lax.dynamic_slice_in_dim(a, index * size, size) for a in (x, root))
        values = gram(kernel, landmarks, rows) * scale
        leading = dot(whitener, values[:k]).astype(single)
        rest = values[k:].astype(single) - dot(overlap.astype(single), leading)
        parts = jnp.vstack([leading, rest])
        moments = dot(parts, scale.astype(single)), [dot(parts[i:j], parts[:j].T) for i, j in spans]
        stored = jax.lax.dynamic_update_slice_in_dim(stored, values, index * size, 1)
        return stored, jax.tree.map(jnp.add, sums, moments)

    start = jnp.zeros((m, len(x))), (jnp.zeros(m), [jnp.zeros((j - i, j)) for i, j in spans])
    stored, (means, strips) = jax.lax.fori_loop(
        0, count, add_block, varying_like(start, kernel, data)
    )
    second = lower_of(strips)
    remaining = jax.scipy.linalg.block_diag(jnp.eye(k), penalty[k:, k:] - dot(overlap, overlap.T))
    matrix = second - jnp.outer(means, means) + ridge * remaining
    inverse = Cholesky.of([matrix[i:, i:j].T for i, j in spans], jnp.zeros_like(ridge)).inverse()
    inverse_root = inverse.at[:, :k].set(
        dot(inverse[:, :k] - dot(inverse[:, k:], overlap), whitener)
    )
    return stored, inverse_root
