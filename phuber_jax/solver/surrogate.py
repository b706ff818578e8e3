"""The quadratic that stands in for the loss, so that each step is a ridge regression.

For ``p <= 2`` a loss curves nowhere more than at zero. A parabola with that curvature ``c``, laid
tangent at a row's residual ``r``, lies above the loss, so minimising the parabolas descends
(majorisation-minimisation). That is ridge regression, with ``ridge = 2 lam / c``, on the
pseudo-labels ``z = f + loss'(r) / c``. Unlike IRLS, which changes the weights, it needs only one
factorisation.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array

from ..kernels import KernelLike
from ..losses import L2, MCCR, Huber, LossLike, PHuber, curvature, influence
from ..numerics.checks import parameters_valid
from ..numerics.linalg import Vector
from .acceleration import anderson, restarted_momentum, switch_below
from .data import Data

COARSE_TOL = 1e-4  # the default in sweeps and in float32, and where momentum hands over to Anderson
ENDING_MEMORY = 5  # Anderson's iterates. More save few steps, and each costs two vectors.
# At zero, whatever the parameters. JAX can then see that a batch of them shares one factorisation.
CURVATURES = {PHuber: 2, MCCR: 2, L2: 2, Huber: 1}


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Surrogate:
    """For one loss and one ``lam``: the ridge, the gradient, and when to stop."""

    loss: LossLike
    curvature: Array
    ridge: Array
    threshold: Array  # the step size at which to stop; NaN for invalid input
    coarse: Array  # the same, at `COARSE_TOL`

    ridge_follows_labels: ClassVar[bool] = False  # so that targets cannot share a Cholesky factor
    sweeps_may_sketch: ClassVar[bool] = True

    @classmethod
    def of(cls, loss: LossLike, lam: Array, kernel: KernelLike, data: Data, tol: Array) -> Self:
        c = cls.curvature_for(loss, lam, data)
        # The residuals' scale: about delta, unless the labels vary less than that.
        largest_step = jnp.abs(influence(loss, data.residual(jnp.zeros_like(data.y)))).max() / c
        scale = jnp.minimum(largest_step, data.spread)
        threshold = jnp.maximum(tol * scale, jnp.finfo(lam).tiny)
        valid = parameters_valid(loss=loss, lam=lam, kernel=kernel, tol=tol, data=(data.x, data.y))
        return cls(loss, c, 2 * lam / c, jnp.where(valid, threshold, jnp.nan), COARSE_TOL * scale)

    @staticmethod
    def curvature_for(loss: LossLike, lam: Array, data: Data) -> Array:
        """``loss''(0)``, or the slope at 1 for a loss that is flat or pointed at zero."""
        if type(loss) in CURVATURES:
            return jnp.full_like(lam, CURVATURES[type(loss)])
        at_zero, secant = curvature(loss, jnp.zeros_like(lam)), influence(loss, jnp.ones_like(lam))
        return jnp.where(jnp.isfinite(at_zero) & (at_zero > 0), at_zero, secant)

    @staticmethod
    def require_smooth(purpose: str) -> None:
        """Refuse what needs the loss to have a slope everywhere, if it has not."""

    def stiffened(self, factor: Array) -> Self:
        """Narrower parabolas, which lie above the loss too: a smaller ridge, the same minimum."""
        shrunk = {name: getattr(self, name) / factor for name in ("ridge", "coarse")}
        threshold = jnp.maximum(self.threshold / factor, jnp.finfo(self.threshold).tiny)
        return replace(self, curvature=self.curvature * factor, threshold=threshold, **shrunk)

    def coarsely(self) -> Self:
        """Stop at `COARSE_TOL`, unless the tolerance is wider still."""
        return replace(self, threshold=jnp.maximum(self.threshold, self.coarse))

    def gradient(self, data: Data, fitted: Vector, dual: Vector) -> tuple[Vector, Array]:
        """The preconditioned gradient, ``dual - sqrt(w) loss'(r) / c``, and the step's damping.

        Damping is 1 unless the loss curves more in its tails than at zero, as for ``p > 2``.
        """
        r = data.residual(fitted)
        extremes = jnp.abs(r).max() * jnp.array([[-1], [1]], r.dtype)  # delta may be per row
        damping = jnp.maximum(curvature(self.loss, extremes).max() / self.curvature, 1)
        return dual - data.root * influence(self.loss, r) / self.curvature, damping

    def sweep_optimizer(self) -> optax.GradientTransformation:
        """A sweep's steps are too cheap to gain by a longer memory."""
        return restarted_momentum()

    def fit_optimizer(self, sketched: bool) -> optax.GradientTransformation:
        """The same steps as a sweep's at its usual tolerance, and fewer at a finer one."""
        below = jnp.where(self.threshold < self.coarse, self.coarse, 0)
        return switch_below(below, restarted_momentum(), anderson(ENDING_MEMORY))
