"""The log marginal likelihood, and the leave-one-out (LOO) predictive distribution."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from ..kernels import gram
from ..numerics.devices import profile
from ..numerics.linalg import Cholesky, Factorization, Matrix, Vector, dot, panels
from .inputs import Inputs
from .predictive import Normal
from .process import Process, RowNoise
from .sites import Sites


class Marginal(NamedTuple):
    """The by-products of `log_marginal_likelihood`, which are not differentiable."""

    held_out: Normal  # the LOO distribution of f at each row
    trace: Array  # of the matrix that was factorized, which bounds its condition number


def log_marginal_likelihood(
    process: Process, x: Inputs, row_noise: RowNoise, sites: Sites, is_censored: Array
) -> tuple[Array, Marginal]:
    """The log marginal likelihood ``log p(y)``, and the LOO distribution of ``f`` at each row.

        log integral N(f | 0, K) prod_i (N(z_i | f_i + b, v_i) g'(y_i))^w_i df db

    ``K`` is the process's covariance at the rows ``x``, and the intercept ``b`` has a flat prior.
    ``sites`` gives each row's pseudo-label ``z``, variance ``v`` and weight ``w``. The labels are
    measured in spreads. It is differentiable in reverse mode. The matrices have the dtype of ``x``.
    """
    z, variance = sites.compute_labels(process), sites.compute_variance(process, row_noise)
    leaves = process.kernel, process.amplitude, z, jnp.log(sites.weight / variance)
    kernel, amplitude, z, log_precision = jax.tree.map(lambda a: jnp.asarray(a, x.dtype), leaves)
    integral, marginal = _integrate(amplitude * gram(kernel, x, x), z, log_precision)
    jacobian = jnp.where(is_censored, 0, process.target.log_slope(sites.y))
    value = integral + dot(sites.weight, jacobian - jnp.log(2 * np.pi * variance) / 2)
    marginal = marginal._replace(held_out=marginal.held_out.add_variance(row_noise.gap_variance))
    return value, jax.lax.stop_gradient(marginal)


def factorize(covariance: Matrix, root: Vector) -> Cholesky:
    """Factorize ``B = I + R K R``, where the diagonal ``R`` holds the precisions' square roots.

    Unlike ``K`` plus the noise, ``B`` stays finite when a row has no weight.
    """
    spans = panels(len(root), profile().cholesky_panels(min(len(root), 720)))
    strips = [root[i:j, None] * covariance[i:j, i:] * root[i:] for i, j in spans]
    return Cholesky.of(strips, jnp.ones((), root.dtype))


class GaussianFit(NamedTuple):
    """Regression on ``z`` with Gaussian noise and a free intercept, from any `Factorization`."""

    constant: Vector  # B^-1 R 1
    intercept_variance: Array
    intercept: Array
    residual: Vector  # B^-1 R (z - intercept); the coefficients alpha are R times this
    complement: Vector  # 1 - h, where h is the leverage
    held_out: Normal  # of f + b at each row, given the other rows

    @classmethod
    def from_factorization(cls, factorization: Factorization, z: Vector, root: Vector) -> Self:
        """With the posterior ``N(m, c)`` and ``h = c root^2``, the LOO distribution is

        ``N(z - (z - m) / (1 - h), c / (1 - h))``.
        """
        constant, solved = jax.vmap(factorization.solve)(jnp.stack([root, root * z]))
        variance = 1 / dot(constant, root)
        intercept = variance * dot(constant, root * z)
        residual = solved - intercept * constant
        complement = jnp.clip(factorization.inverse_diagonal() - variance * constant**2, 1e-12, 1)
        held_out = Normal(z - residual / (root * complement), (1 / complement - 1) / root**2)
        return cls(constant, variance, intercept, residual, complement, held_out)


@jax.custom_vjp
def _integrate(covariance: Matrix, z: Vector, log_precision: Vector) -> tuple[Array, Marginal]:
    """``log E exp(-sum(precision (z - f - b)^2) / 2)`` over ``f``, integrated over ``b``.

    The LOO distribution needs the inverse of ``B``, from which the gradient follows in closed form,
    so the factorization is not differentiated.
    """
    return _integrate_with_gradient(covariance, z, log_precision)[0]


def _integrate_with_gradient(
    covariance: Matrix, z: Vector, log_precision: Vector
) -> tuple[tuple[Array, Marginal], tuple[Matrix, Vector, Vector]]:
    root = jnp.exp(log_precision / 2)
    cholesky = factorize(covariance, root)
    fit = GaussianFit.from_factorization(cholesky, z, root)
    alpha, ones, variance = root * fit.residual, root * fit.constant, fit.intercept_variance
    value = (jnp.log(2 * np.pi * variance) - cholesky.log_determinant() - dot(alpha, z)) / 2
    precision_matrix = root[:, None] * cholesky.invert_matrix() * root
    by_covariance = jnp.outer(alpha, alpha) + variance * jnp.outer(ones, ones) - precision_matrix
    gradients = by_covariance / 2, -alpha, -(fit.residual**2 + 1 - fit.complement) / 2
    return (value, Marginal(fit.held_out, dot(root**2, jnp.diag(covariance)))), gradients


_integrate.defvjp(
    _integrate_with_gradient, lambda gradients, seed: tuple(seed[0] * g for g in gradients)
)
