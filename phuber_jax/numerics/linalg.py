"""Matrix products and factorisations, arranged for speed and accuracy under XLA."""

import itertools
from typing import NamedTuple, Protocol, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

Vector = Float[Array, " n"]
Matrix = Float[Array, "n m"]
Spans = list[tuple[int, int]]


def dot(a: Array, b: Array) -> Array:
    """A matrix product at full precision; a GPU would otherwise round float32 to TF32."""
    # This names the algorithm, since "highest" costs JAX 0.12 its fast CPU kernel for vectors.
    single = jnp.result_type(a, b) == jnp.float32
    return jnp.matmul(a, b, precision="F32_F32_F32" if single else None)


def total(v: Vector) -> Float[Array, ""]:
    """A sum. XLA compiles this to one kernel on a CPU, and ``v.sum()`` to two or three."""
    return dot(v, jnp.ones_like(v))


def norm(v: Vector) -> Float[Array, ""]:
    return jnp.sqrt(dot(v, v))


def peak(v: Vector) -> Float[Array, ""]:
    """The largest magnitude, but never zero: a unit in which products of ``v`` cannot overflow."""
    return jnp.maximum(jnp.abs(v).max(), jnp.finfo(v.dtype).tiny)


def safe_norm(v: Vector) -> Float[Array, ""]:
    """`norm`, where the squares might overflow or vanish."""
    largest = peak(v)
    return largest * norm(v / largest)


def eigh(matrix: Matrix) -> tuple[Vector, Matrix]:
    """Eigenvalues and vectors of a positive semi-definite matrix, from its lower triangle."""
    values, vectors = jnp.linalg.eigh(matrix, symmetrize_input=False)
    return jnp.maximum(values, 0), vectors


def inverse_factor(matrix: Matrix) -> Matrix:
    """The inverse of the lower Cholesky factor; NaN where the matrix is not positive definite."""
    factor = jax.lax.linalg.cholesky(matrix, symmetrize_input=False)
    # XLA copies a panel's identity quicker than it computes one.
    identity = (np if len(matrix) <= 512 else jnp).eye(len(matrix), dtype=matrix.dtype)
    return jax.lax.linalg.triangular_solve(factor, identity, left_side=True, lower=True)


def panels(n: int, count: int) -> Spans:
    """Divide ``range(n)`` about evenly, at multiples of the processor's vector length."""
    return list(itertools.pairwise([*(n * k // count // 8 * 8 for k in range(count)), n]))


def scaled_strips(strips: list[Matrix], scale: Vector) -> list[Matrix]:
    """Scale the rows and the columns of a matrix whose strips each start at the diagonal."""
    tails = [scale[-strip.shape[1] :] for strip in strips]
    return [t[: len(strip), None] * strip * t for strip, t in zip(strips, tails, strict=True)]


def lower_of(strips: list[Matrix]) -> Matrix:
    """The square whose rows are these strips, each of which ends at the diagonal."""
    size = strips[-1].shape[1]
    return jnp.vstack([jnp.pad(strip, [(0, 0), (0, size - strip.shape[1])]) for strip in strips])


class Symmetric(NamedTuple):
    """A symmetric matrix as blocks on its diagonal, and what lies right of each but the last."""

    corners: list[Matrix]
    rests: list[Matrix]

    def times(self, v: Vector) -> Vector:
        parts = jnp.split(v, np.cumsum([len(rest) for rest in self.rests]))
        product = jnp.concatenate(list(map(dot, self.corners, parts)))
        for rest, part in zip(self.rests, parts, strict=False):
            both = jnp.concatenate([dot(rest, v[-rest.shape[1] :]), dot(part, rest)])
            product += jnp.pad(both, (len(v) - len(both), 0))
        return product


class Factorization(Protocol):
    """A factorized positive definite matrix ``A``: the interface of the solver and the GP."""

    def solve(self, v: Vector) -> Vector:
        """``A^-1 v``."""
        ...

    def log_determinant(self) -> Float[Array, ""]:
        """``log det A``."""
        ...

    def inverse_diagonal(self) -> Vector:
        """The diagonal of ``A^-1``, from which every leave-one-out residual follows."""
        ...


class Cholesky(NamedTuple):
    """The dense `Factorization`: a lower factor ``L`` in row panels, with diagonal blocks inverted.

    A solve is then a few matrix-vector products, several times quicker than LAPACK's triangular
    solve of one vector, and the upper half of the matrix is never formed.
    """

    inverses: tuple[Matrix, ...]
    rows: tuple[Matrix, ...]  # what lies left of each diagonal block

    @classmethod
    def of(cls, strips: list[Matrix], ridge: Array) -> Self:
        """Factorise ``A + ridge I``, given as strips of rows that each start at the diagonal."""
        inverses, rows = [], []
        done = strips[0][:0].T  # the finished columns, in the rows that remain
        for strip in strips:
            width = len(strip)
            rows.append(done[:width])
            panel = strip - dot(rows[-1], done.T)  # XLA is quickest with the short side first
            corner = panel[:, :width].T + ridge * jnp.eye(width, dtype=panel.dtype)
            inverses.append(inverse_factor(corner))
            new = dot(inverses[-1], panel[:, width:])
            done = jnp.hstack([done[width:], new.T])
        return cls(tuple(inverses), tuple(rows))

    def forward(self, v: Vector) -> Vector:
        """``L^-1 v``."""
        solved = v[:0]
        for inverse, row in zip(self.inverses, self.rows, strict=True):
            part = v[len(solved) : len(solved) + len(inverse)] - dot(row, solved)
            solved = jnp.concatenate([solved, dot(inverse, part)])
        return solved

    def inverse(self) -> Matrix:
        """``L^-1``."""
        done = self.rows[0][:0]
        for inverse, row in zip(self.inverses, self.rows, strict=True):
            panel = jnp.hstack([-dot(inverse, dot(row, done)), inverse])
            done = jnp.vstack([jnp.pad(done, [(0, 0), (0, len(inverse))]), panel])
        return done

    def backward(self, v: Vector) -> Vector:
        """``L^-T v``."""
        parts = []
        for inverse, row in zip(self.inverses[::-1], self.rows[::-1], strict=True):
            parts.append(dot(v[-len(inverse) :], inverse))
            v = v[: -len(inverse)] - dot(parts[-1], row)
        return jnp.concatenate(parts[::-1])

    def solve(self, v: Vector) -> Vector:
        return self.backward(self.forward(v))

    def log_determinant(self) -> Float[Array, ""]:
        return -2 * jnp.log(jnp.concatenate(list(map(jnp.diag, self.inverses)))).sum()

    def inverse_diagonal(self) -> Vector:
        return dot(jnp.ones_like(self.inverse()[0]), self.inverse() ** 2)

    def invert_matrix(self) -> Matrix:
        """``A^-1 = L^-T L^-1``, summed by panel to skip the zeros above the diagonal."""
        inverse, result = self.inverse(), self.rows[0][:0]
        for block in self.inverses:
            panel = inverse[len(result) :, : len(result) + len(block)][: len(block)]
            result = jnp.pad(result, (0, len(block))) + dot(panel.T, panel)
        return result


class RidgeInverse(NamedTuple):
    """The inverse of a matrix plus a ridge, as ``vectors diag(1 / (values + ridge)) vectors'``.

    Where it serves one ridge only, ``values`` is None and ``vectors`` is a Cholesky factor of it.
    """

    values: Vector | None
    vectors: Matrix

    @classmethod
    def of(cls, lower: Matrix, ridge: Array | None) -> Self:
        if ridge is None:
            return cls(*eigh(lower))
        return cls(None, inverse_factor(lower + ridge * jnp.eye(len(lower), dtype=ridge.dtype)).T)

    def solve(self, side: Vector, ridge: Array) -> Vector:
        coordinates = dot(side, self.vectors)
        scaled = coordinates if self.values is None else coordinates / (self.values + ridge)
        return dot(self.vectors, scaled)
