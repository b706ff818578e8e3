"""The posterior of ``f``: a fitted `Model` gives its mean, and `Uncertainty` its variance."""

from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..fitting import Model
from ..kernels import KernelLike, diagonal, gram
from ..numerics.compilation import jitted, may_be_quick
from ..numerics.devices import profile
from ..numerics.linalg import Matrix, Vector, dot, eigh, panels
from ..numerics.padding import pad_inputs, rounded_up
from ..numerics.tracing import ScalarLike
from ..solver.data import Data
from ..solver.operators.nystrom import Features
from .arrays import Leaf
from .batching import map_compiled_blocks, use_float64
from .inputs import Inputs
from .likelihood import GaussianFit, factorize
from .predictive import Normal


class Uncertainty(NamedTuple):
    """With ``k`` the kernel between a row and the centers, and ``u = basis k``, the variance is

    ``amplitude (K(x, x) - explained . u^2) + intercept_variance (1 - constant . k)^2``.
    """

    amplitude: ScalarLike
    basis: Float[Leaf, "m m"]
    explained: Float[Leaf, " m"]  # the share of each direction's variance that the data explain
    constant: Float[Leaf, " m"]
    intercept_variance: ScalarLike


class Local(NamedTuple):
    """The mean and variance of a long series' rough terms, tabulated so that predicting is cheap.

    Between the knots it interpolates by a parabola through each even knot and the next two.
    """

    knots: Float[Leaf, " k"]
    mean: Float[Leaf, " k"]
    variance: Float[Leaf, " k"]  # that of the whole of f

    def interpolate(self, t: Vector) -> Normal:
        first = 2 * jnp.searchsorted(self.knots[2:-1:2], t)
        u = jnp.clip((t - self.knots[first]) / (self.knots[first + 2] - self.knots[first]), 0, 1)
        shares = jnp.stack([(1 - u) * (1 - 2 * u), 4 * u * (1 - u), u * (2 * u - 1)])
        mean, variance = (
            (values[first + jnp.arange(3)[:, None]] * shares).sum(0)
            for values in (self.mean, self.variance)
        )
        return Normal(mean, jnp.maximum(variance, 0))


class Posterior(NamedTuple):
    model: Model
    uncertainty: Uncertainty
    local: Local | None = None  # is added to both
    # Of each center's observation, in an exact fit. `condition_exact` derives the uncertainty,
    # whose basis is then lower triangular, so a file holds these n numbers in place of its n^2.
    precision: Float[Leaf, " m"] | None = None

    def predict(self, x: Inputs) -> tuple[Normal, Vector]:
        """The posterior of ``f`` at the rows ``x``, and the part of its variance outside the basis.

        In a low-rank fit the landmarks cannot represent that part, so no row has leverage on it.
        """
        centers = self.model.centres
        model = replace(self.model, centres=pad_inputs(centers, len(centers)), loss=None)
        shared, rows = self._replace(model=model), pad_inputs(x, len(x))
        return map_compiled_blocks(_predict_latent, shared, rows, profile().predicted_rows)


def _predict_latent(posterior: Posterior, x: Inputs) -> tuple[Normal, Vector]:
    model, (amplitude, basis, explained, constant, intercept_variance) = posterior[:2]
    k = gram(model.kernel, model.centres, x)
    if posterior.precision is None:
        u = dot(basis, k)
    else:
        u = jnp.vstack([dot(basis[i:j, :j], k[:j]) for i, j in panels(len(k), 4)])
    shares = jnp.stack([explained, jnp.ones_like(explained)])
    variance, outside = amplitude * jnp.maximum(diagonal(model.kernel, x) - dot(shares, u**2), 0)
    variance += intercept_variance * (1 - dot(constant, k)) ** 2
    f = Normal(dot(model.alpha, k) + model.intercept, variance)
    if posterior.local is not None:
        f = jax.tree.map(jnp.add, f, posterior.local.interpolate(x[:, 0]))
    return f, outside


def get_matrix_size(row_count: int) -> int:
    """The size to which an exact fit is padded, so that few sizes are compiled."""
    return 256 if row_count <= 256 else rounded_up(row_count, 512)


@use_float64()
def compute_gram(kernel: KernelLike, x: np.ndarray, z: np.ndarray) -> Matrix:
    """The kernel between ``x`` and ``z``, each padded to the rows of ``z``: a square matrix."""
    return jitted(gram)(kernel, pad_inputs(x, len(z)), pad_inputs(z, len(z)))


def predict_mean(model: Model, x: np.ndarray) -> np.ndarray:
    """``model.predict(x)``, by the program that `compute_gram` has compiled for its centers."""
    centers, size = np.asarray(model.centres), len(model.centres)
    blocks = (x[start : start + size] for start in range(0, len(x), size))
    sums = [np.asarray(compute_gram(model.kernel, rows, centers)) @ model.alpha for rows in blocks]
    return np.concatenate(sums)[: len(x)] + model.intercept


@use_float64()
def condition_exact(
    matrix: Matrix, amplitude: ScalarLike, z: np.ndarray, precision: np.ndarray
) -> tuple[Uncertainty, GaussianFit]:
    """Condition on observations ``z`` with these precisions; ``matrix`` is the kernel's there."""
    program = jitted(_condition_exact, may_be_quick(len(z)))
    return jax.device_get(program(matrix, np.float64(amplitude), z, precision))


def _condition_exact(
    matrix: Matrix, amplitude: Array, z: Vector, precision: Vector
) -> tuple[Uncertainty, GaussianFit]:
    root = jnp.sqrt(precision)
    cholesky = factorize(matrix, root * jnp.sqrt(amplitude))
    fit = GaussianFit.from_factorization(cholesky, z, root)
    basis, constant = (
        cholesky.inverse() * root * jnp.sqrt(amplitude),
        amplitude * root * fit.constant,
    )
    return Uncertainty(amplitude, basis, jnp.ones_like(z), constant, fit.intercept_variance), fit


def condition_low_rank(
    kernel: KernelLike, amplitude: Array, centers: Inputs, x: Inputs, precision: Vector
) -> Uncertainty:
    """The posterior's `Uncertainty` where ``f`` is expanded on ``centers`` only (Nystrom)."""
    features = Features.of(kernel, Data.of(x, jnp.zeros_like(precision), precision), centers, None)
    second, means = features.moments(jnp.ones_like(precision), keep=False)[1]
    values, vectors = eigh(second)
    ridge, basis = 1 / (amplitude * precision.sum()), dot(vectors.T, features.whitener)
    means = dot(means, vectors)
    constant = means / (values + ridge)
    unexplained = jnp.maximum(1 - dot(constant, means), 1e-12)
    explained, intercept_variance = values / (values + ridge), amplitude * ridge / unexplained
    return Uncertainty(amplitude, basis, explained, dot(constant, basis), intercept_variance)
