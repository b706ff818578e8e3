"""Kalman filtering and smoothing of a Markov process that is observed with noise.

The backward passes are those of de Jong (1989), which invert no matrix, so rows may coincide or
have no weight.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax.scipy.linalg import block_diag
from jaxtyping import Array, Float

from ...numerics.linalg import Matrix, Vector


class Chain(NamedTuple):
    """``state_i = transition_i state_(i-1) + innovation_i``, and ``f_i = reading . state_i``."""

    transition: Float[Array, "n d d"]
    innovation: Float[Array, "n d d"]  # its covariance
    reading: Float[Array, " d"]

    @classmethod
    def joined(cls, chains: list["Chain"]) -> Self:
        """The sum of independent processes."""
        transitions, innovations, readings = zip(*chains, strict=True)
        diagonal = jax.vmap(block_diag)
        return cls(diagonal(*transitions), diagonal(*innovations), jnp.concatenate(readings))

    def times(self, alpha: Vector) -> Vector:
        """The covariance matrix of ``f``, times a vector."""

        def gather(later: Matrix, row: tuple[Matrix, Array]) -> tuple[Matrix, Matrix]:
            transition, value = row
            total = later + value * self.reading[:, None]
            return _times(transition.T, total), total

        def spread(state: Matrix, row: tuple[Matrix, Matrix, Matrix]) -> tuple[Matrix, Array]:
            transition, innovation, total = row
            state = _times(transition, state) + _times(innovation, total)
            return state, _times(self.reading[None], state)[0, 0]

        zero = jnp.zeros_like(self.reading[:, None])
        totals = jax.lax.scan(gather, zero, (self.transition, alpha), reverse=True)[1]
        return jax.lax.scan(spread, zero, (self.transition, self.innovation, totals))[1]


class Smoother(NamedTuple):
    """What the filter needs that does not depend on the labels."""

    transition: Float[Array, "n d d"]
    reading: Float[Array, " d"]
    precision: Vector  # of each row's noise
    cross: Float[Array, "n d"]  # the covariance of the state with f, given the earlier rows
    noise_share: Vector  # of the label's variance, given the earlier rows

    @classmethod
    def of(cls, chain: Chain, precision: Vector) -> Self:
        def step(covariance: Matrix, row: tuple[Array, ...]) -> tuple[Matrix, tuple[Vector, Array]]:
            transition, innovation, precision = row
            covariance = _times(_times(transition, covariance), transition.T) + innovation
            cross = (covariance * chain.reading).sum(1)
            share = 1 / (1 + precision * (cross * chain.reading).sum())
            return covariance - share * precision * jnp.outer(cross, cross), (cross, share)

        rows = chain.transition, chain.innovation, precision
        cross, share = jax.lax.scan(step, jnp.zeros_like(chain.innovation[0]), rows)[1]
        return cls(chain.transition, chain.reading, precision, cross, share)

    def residuals(self, labels: Float[Array, "n m"]) -> Float[Array, "n m"]:
        """Each column less its posterior mean."""
        reading = self.reading[:, None]

        def forward(state: Matrix, row: tuple[Array, ...]) -> tuple[Matrix, Vector]:
            transition, cross, precision, share, label = row
            state = _times(transition, state)
            miss = label - (reading * state).sum(0)
            return state + cross * share * precision * miss, miss

        def backward(later: Matrix, row: tuple[Array, ...]) -> tuple[Matrix, Vector]:
            transition, cross, precision, share, miss = row
            residual = share * (miss - (cross * later).sum(0))
            return _times(transition.T, later + reading * precision * residual), residual

        rows = self.transition, self.cross[..., None], self.precision, self.noise_share
        zero = jnp.zeros_like(reading * labels[0])
        misses = jax.lax.scan(forward, zero, (*rows, labels))[1]
        return jax.lax.scan(backward, zero, (*rows, misses), reverse=True)[1]

    def variances(self) -> Vector:
        """The posterior variance of ``f`` at each row."""
        reading = self.reading

        def backward(later: Matrix, row: tuple[Array, ...]) -> tuple[Matrix, Array]:
            transition, cross, precision, share = row
            variance = share * (cross * (reading - share * (later * cross).sum(1))).sum()
            gain = share * precision * reading
            kept = jnp.eye(len(cross), dtype=cross.dtype) - jnp.outer(cross, gain)
            total = jnp.outer(reading, gain) + _times(_times(kept.T, later), kept)
            return _times(_times(transition.T, total), transition), variance

        rows = self.transition, self.cross, self.precision, self.noise_share
        variances = jax.lax.scan(backward, jnp.zeros_like(self.transition[0]), rows, reverse=True)[
            1
        ]
        return jnp.maximum(variances, 0)


def _times(a: Matrix, b: Matrix) -> Matrix:
    """A product of tiny matrices, which XLA fuses with its neighbours in place of calling BLAS."""
    return sum((a[:, k, None] * b[k] for k in range(1, len(b))), a[:, 0, None] * b[0])
