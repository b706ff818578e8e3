"""The operator for a long series, in time and memory that grow with its length.

Along one column, a Matern-3/2 or Brownian term is a Markov process with a state of one or two
numbers, so a Kalman smoother solves with it exactly, however fine its detail. The kernel's other
terms are smooth or repeat, and are expanded on a few landmarks.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from ...kernels import Brownian, Kernel, Matern32, Scaled, Sum, Transformed, expand, gram
from ...numerics.linalg import Matrix, Vector, dot, inverse_factor
from ...numerics.tracing import ScalarLike
from ..data import Data
from .exact import exact_alpha
from .kalman import Chain, Smoother
from .landmarks import choose_landmarks
from .nystrom import landmark_gram, project
from .protocol import Iterate


def markov_and_smooth(kernel: Kernel) -> tuple[tuple[Scaled, ...], Kernel]:
    """The Markov terms of a sum, whose transforms must rise with the first column; and the rest."""

    def terms(part: Any, amplitude: ScalarLike) -> Iterator[Scaled]:
        if isinstance(part, Sum):
            yield from (*terms(part.left, amplitude), *terms(part.right, amplitude))
        elif isinstance(part, Scaled):
            yield from terms(part.kernel, amplitude * part.amplitude)
        else:
            yield Scaled(part, amplitude)

    def is_markov(term: Scaled) -> bool:
        inner = term.kernel
        return isinstance(inner, Transformed) and isinstance(inner.kernel, Matern32 | Brownian)

    each = list(terms(kernel, 1.0))
    smooth: list[Kernel] = [term for term in each if not is_markov(term)]
    return tuple(filter(is_markov, each)), reduce(Sum, smooth)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class StateSpace:
    """A kernel that is known by its products only, since its matrix would be too large."""

    markov: tuple[Scaled, ...]
    smooth: Kernel
    landmarks: Float[Array, "m d"]
    whitener: Matrix  # the inverse Cholesky factor of the smooth terms' matrix there

    @classmethod
    def of(cls, kernel: Kernel, x: Float[Array, "n d"], weight: Vector, rank: int) -> Self:
        markov, smooth = markov_and_smooth(kernel)
        landmarks = x[choose_landmarks(smooth, Data.of(x, jnp.zeros_like(weight), weight), rank)]
        return cls(markov, smooth, landmarks, inverse_factor(landmark_gram(smooth, landmarks)))

    def chain(self, x: Float[Array, "n d"]) -> Chain:
        """The Markov terms at rows that are in order."""
        return Chain.joined([_chain(term, x) for term in self.markov])

    def on_landmarks(self, centres: Float[Array, "n d"], alpha: Vector) -> Float[Array, " m"]:
        """The coefficients there of the smooth part of an expansion."""
        sums = project(self.smooth, centres, self.landmarks, alpha, None)
        return dot(dot(self.whitener, sums), self.whitener)

    def markov_part(self, x: Float[Array, "k d"], centres: Array, alpha: Vector) -> Vector:
        # A walk starts at the first row. That has no effect only if alpha sums to zero exactly.
        alpha -= jnp.abs(alpha) * alpha.sum() / (jnp.abs(alpha).sum() + jnp.finfo(alpha).tiny)
        rows = jnp.concatenate([x, centres])
        order = jnp.argsort(rows[:, 0])
        product = self.chain(rows[order]).times(jnp.pad(alpha, (len(x), 0))[order])
        return _restored(product, order)[: len(x)]

    def expand(self, x: Float[Array, "k d"], centres: Array, alpha: Vector) -> Vector:
        """As `kernels.expand`, for coefficients that sum to zero."""
        smooth = expand(self.smooth, x, self.landmarks, self.on_landmarks(centres, alpha))
        return smooth + self.markov_part(x, centres, alpha)


class Sequential(NamedTuple):
    """Ridge regression with a `StateSpace` kernel, for one ridge.

    The smooth terms and the intercept are a linear model, fitted by generalised least squares to
    what the Markov terms cannot explain.
    """

    root: Vector
    order: Int[Array, " n"]
    smoother: Smoother
    unexplained: Float[Array, "n m"]  # what the smoother leaves of the linear features; in order
    inverse: Matrix  # the inverse Cholesky factor of its coefficients' precision

    @classmethod
    def of(cls, kernel: StateSpace, x: Float[Array, "n d"], root: Vector, ridge: Array) -> Self:
        order = jnp.argsort(x[:, 0])
        x, precision = x[order], root[order] ** 2 / ridge
        smoother = Smoother.of(kernel.chain(x), precision)
        features = dot(gram(kernel.smooth, x, kernel.landmarks), kernel.whitener.T)
        features = jnp.pad(features, [(0, 0), (1, 0)], constant_values=1)
        unexplained = smoother.residuals(features)
        prior = jnp.diag(jnp.ones_like(unexplained[0]).at[0].set(0))  # the intercept's is flat
        information = dot(features.T, precision[:, None] * unexplained)
        return cls(root, order, smoother, unexplained, inverse_factor(prior + information))

    first_correction = None
    alpha = exact_alpha

    def refit(self, iterate: Iterate, change: Vector, ridge: Array) -> Iterate:
        root, inverse = self.root[self.order], self.inverse
        labels = change[self.order] / jnp.where(root > 0, root, 1)
        sums = dot(self.smoother.precision * labels, self.unexplained)
        explained = dot(self.unexplained, dot(dot(inverse, sums), inverse))
        residuals = self.smoother.residuals(labels[:, None])[:, 0] - explained
        return iterate.plus(change, _restored(root * residuals, self.order))

    def variances(self) -> Vector:
        """The posterior variance of ``f`` at each row, where the noise's is ``ridge / weight``."""
        linear = (dot(self.unexplained, self.inverse.T) ** 2).sum(1)
        return _restored(self.smoother.variances() + linear, self.order)


def _chain(term: Scaled, x: Float[Array, "n d"]) -> Chain:
    assert isinstance(term.kernel, Transformed)
    kernel, u = term.kernel.kernel, term.kernel.transform(x)[:, 0]
    gaps = jnp.maximum(jnp.diff(u, prepend=u[:1]), 0)[:, None, None]
    if isinstance(kernel, Brownian):
        return Chain(jnp.ones_like(gaps), term.amplitude * gaps, jnp.ones(1, x.dtype))
    assert isinstance(kernel, Matern32)
    # The state is the value and the scaled slope. The first is drawn as if after a long gap.
    s = (3**0.5 * gaps / kernel.bandwidth).at[0].set(100)
    transition = jnp.exp(-s) * (np.eye(2) + s * np.array([[1, 1], [-1, -1]]))
    kept = (transition[:, :, None] * transition[:, None]).sum(-1)
    return Chain(transition, term.amplitude * (np.eye(2) - kept), jnp.array([1, 0], x.dtype))


def _restored(values: Vector, order: Int[Array, " n"]) -> Vector:
    return jnp.zeros_like(values).at[order].set(values)
