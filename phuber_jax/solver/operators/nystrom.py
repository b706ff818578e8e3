"""Nystrom's method, for large n: functions are expanded on a few landmark rows only."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jaxtyping import Array, Float

from ...kernels import KernelLike, expand, gram
from ...numerics.blocks import over_blocks
from ...numerics.linalg import Matrix, RidgeInverse, Vector, dot, inverse_factor, lower_of, panels
from ..data import Data
from .protocol import Iterate, centred


def landmark_gram(kernel: KernelLike, landmarks: Float[Array, "m d"]) -> Matrix:
    """The landmarks' own Gram matrix, with just enough on its diagonal to factorise."""
    matrix = gram(kernel, landmarks, landmarks)
    jitter = 4 * (len(matrix) + 16) * jnp.finfo(matrix.dtype).eps
    return matrix * (1 + jitter * jnp.eye(len(matrix), dtype=matrix.dtype))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Features:
    """``root * K(x, landmarks) L^-T``, on which the kernel's penalty is a plain ridge."""

    kernel: KernelLike
    x: Float[Array, "n d"]
    root: Vector
    landmarks: Float[Array, "m d"]
    whitener: Matrix  # L^-1, for the Cholesky factor L of `landmark_gram`
    stored: Matrix | None  # the matrix, or None to recompute it at each use
    mesh: Mesh | None = field(metadata={"static": True})

    @classmethod
    def of(cls, kernel: KernelLike, data: Data, landmarks: Array, mesh: Mesh | None) -> Self:
        whitener = inverse_factor(landmark_gram(kernel, landmarks))
        return cls(kernel, data.x, data.root, landmarks, whitener, None, mesh)

    def moments(self, weight: Vector, keep: bool) -> tuple[Matrix | None, tuple[Matrix, Vector]]:
        """The matrix ``F`` if it is kept, ``F' diag(weight) F`` and ``F' (weight * root)``.

        The second is right in its lower triangle only, which is all that a factorisation reads;
        mirroring it ahead of `eigh` takes XLA minutes to compile.
        """
        m = len(self.landmarks)
        spans = panels(m, min(-(-m // 256), 4))  # so products skip the zero or mirrored triangles

        def block(rows: Any, shared: Any) -> tuple[Any, Any]:
            (x, root, weight), (kernel, landmarks, whitener) = rows, shared
            values = gram(kernel, landmarks, x) * root
            parts = jnp.vstack([dot(whitener[i:j, :j], values[:j]) for i, j in spans])
            strips = [dot(parts[i:j] * weight, parts[:j].T) for i, j in spans]
            return parts.T if keep else None, (strips, dot(parts, weight * root))

        rows, shared = (self.x, self.root, weight), (self.kernel, self.landmarks, self.whitener)
        stored, (strips, first) = over_blocks(
            block, rows, shared, width=m, least=1024, mesh=self.mesh
        )
        return stored, (lower_of(strips), first)

    def times(self, w: Float[Array, " m"]) -> Vector:
        if self.stored is not None:
            return dot(self.stored, w)[: len(self.x)]
        alpha = dot(w, self.whitener)
        return self.root * expand(self.kernel, self.x, self.landmarks, alpha, self.mesh)

    def transposed_times(self, z: Vector) -> Float[Array, " m"]:
        if self.stored is not None:
            return dot(jnp.pad(z, (0, len(self.stored) - len(z))), self.stored)
        sums = project(self.kernel, self.x, self.landmarks, self.root * z, self.mesh)
        return dot(self.whitener, sums)


def project(kernel: KernelLike, x: Array, landmarks: Array, v: Vector, mesh: Mesh | None) -> Vector:
    """``K(landmarks, x) v``, without holding the whole matrix."""

    def block(rows: Any, shared: Any) -> tuple[None, Array]:
        return None, dot(rows[1], gram(shared[0], rows[0], shared[1]))

    return over_blocks(block, (x, v), (kernel, landmarks), width=len(landmarks), mesh=mesh)[1]


class Nystrom(NamedTuple):
    """Ridge regression on centred `Features`."""

    features: Features
    means: Vector
    inverse: RidgeInverse  # of their covariance

    @classmethod
    def of(cls, features: Features, keep: bool, ridge: Array | None) -> Self:
        stored, (second, means) = features.moments(jnp.ones_like(features.root), keep)
        inverse = RidgeInverse.of(second - jnp.outer(means, means), ridge)
        return cls(replace(features, stored=stored), means, inverse)

    first_correction = None

    @property
    def root(self) -> Vector:
        return self.features.root

    @property
    def values(self) -> Vector | None:
        return self.inverse.values

    def refit(self, iterate: Iterate, change: Vector, ridge: Array) -> Iterate:
        z = centred(change, self.root)
        return iterate.plus(change, z - self._times(self._regress(z, ridge)))

    def alpha(self, iterate: Iterate, ridge: Array) -> Vector:
        w = self._regress(centred(iterate.fitted + iterate.dual, self.root), ridge)
        return dot(w, self.features.whitener)

    def synthesise(self, coordinates: Vector) -> Vector:
        return self._times(dot(self.inverse.vectors, coordinates))

    def _times(self, w: Vector) -> Vector:
        return self.features.times(w) - self.root * dot(self.means, w)

    def _regress(self, z: Vector, ridge: Array) -> Vector:
        return self.inverse.solve(self.features.transposed_times(z), ridge)
