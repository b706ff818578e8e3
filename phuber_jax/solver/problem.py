"""The objective (2.3), its optimality condition, and what solves it."""

from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Float, Int

from ..kernels import KernelLike, expand
from ..losses import LossLike, influence
from ..numerics.linalg import Vector, dot, total
from .data import Data, weighted
from .operators.nystrom import landmark_gram, project


class Solution(NamedTuple):
    alpha: Float[Array, " m"]
    intercept: Float[Array, ""]  # of the centred labels
    objective: Float[Array, ""]


class Status(NamedTuple):
    converged: Bool[Array, ""]
    settled: Bool[Array, ""]  # the steps became small; rounding may still have spoilt the fit
    steps: Int[Array, ""]
    saturated: Bool[Array, ""]  # the loss's scale is far below most residuals


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Problem:
    """All that (2.3) depends on. A solution can be differentiated in any of its leaves."""

    data: Data
    kernel: KernelLike
    loss: LossLike
    lam: Array
    landmarks: Int[Array, " m"] | None  # rows of the data, or None for the exact problem
    mesh: Mesh | None = field(metadata={"static": True})

    @property
    def centres(self) -> Float[Array, "m d"]:
        return self.data.x if self.landmarks is None else self.data.x[self.landmarks]

    def expansion(self, alpha: Vector) -> Vector:
        """The function at the training rows, without its intercept."""
        return expand(self.kernel, self.data.x, self.centres, alpha, self.mesh)

    def objective(self, alpha: Vector, intercept: Array, expansion: Vector) -> Array:
        """Equation (2.3): ``sum_i weight_i loss(y_i - f(x_i)) + lam alpha' K alpha``."""
        r = self.data.y - expansion - intercept
        misfit = total(weighted(self.data.weight, self.loss(jnp.zeros_like(r), r)))
        return misfit + self.lam * dot(alpha, self._at_centres(alpha, expansion))

    def condition(self, alpha: Vector, intercept: Array, expansion: Vector) -> Vector:
        """Zero at a stationary point: one equation for each coefficient, and the intercept's.

        For the exact problem they are ``2 lam alpha = weight loss'(r)`` and ``sum(alpha) = 0``.
        """
        psi = weighted(self.data.weight, influence(self.loss, self.data.y - expansion - intercept))
        if self.landmarks is None:  # the gradient is K times this, and K may be singular
            return jnp.append(2 * self.lam * alpha - psi, alpha.sum())
        projected = project(self.kernel, self.data.x, self.centres, psi, self.mesh)
        return jnp.append(2 * self.lam * self._at_centres(alpha, expansion) - projected, -psi.sum())

    def _at_centres(self, alpha: Vector, expansion: Vector) -> Vector:
        if self.landmarks is None:
            return expansion
        return dot(landmark_gram(self.kernel, self.centres), alpha)
