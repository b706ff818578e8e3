"""All that differs for the L1 loss (1.3), which has no slope at zero and no curvature elsewhere.

With the loss's proximal map in place of its slope, the same iteration is the alternating direction
method of multipliers (ADMM), and the surrogate's curvature is ADMM's penalty parameter.
"""

from dataclasses import dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array

from ..losses import L1, LossLike
from ..numerics.linalg import Vector
from .acceleration import anderson
from .data import Data
from .surrogate import Surrogate

RELAXATION = 1.6  # the length of a step. Longer ones are quicker, and at 2 they diverge.
GROWING_ROWS = 1000, 9000
MEMORY = 20  # Anderson's iterates. ADMM converges slowly, so a long memory pays.


def surrogate_for(loss: LossLike) -> type[Surrogate]:
    return Admm if isinstance(loss, L1) else Surrogate


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Admm(Surrogate):
    ridge_follows_labels: ClassVar[bool] = True
    sweeps_may_sketch: ClassVar[bool] = False  # a sketch needs Anderson's steps

    @staticmethod
    def curvature_for(loss: LossLike, lam: Array, data: Data) -> Array:
        """ADMM's penalty: ``2 / spread``, growing as ``sqrt(n)`` over `GROWING_ROWS`.

        This is empirical, and within a factor of three of the best on the tables tried.
        """
        least, most = GROWING_ROWS
        return 2 * (min(max(len(data.y), least), most) / least) ** 0.5 / data.spread

    @staticmethod
    def require_smooth(purpose: str) -> None:
        raise ValueError(
            f"{purpose} needs a smooth loss, and the L1 loss cannot be differentiated at the rows "
            "that the fit passes through. Use Huber with a small delta."
        )

    def gradient(self, data: Data, fitted: Vector, dual: Vector) -> tuple[Vector, Array]:
        r, limit = data.residual(fitted), data.root / self.curvature
        return dual - jnp.clip(data.root * r + dual, -limit, limit), jnp.ones((), r.dtype)

    def margin(self, data: Data, fitted: Vector, dual: Vector) -> Vector:
        """How far each row is from leaving its bound; negative where the fit passes through it."""
        distance = jnp.abs(data.residual(fitted - dual)) - 1 / self.curvature
        return jnp.where(data.weight > 0, distance, jnp.inf)

    def sweep_optimizer(self) -> optax.GradientTransformation:
        """Momentum makes ADMM spiral outwards; over-relaxation is its safe acceleration."""
        return optax.sgd(RELAXATION)

    def fit_optimizer(self, sketched: bool) -> optax.GradientTransformation:
        # A sketch slows plain ADMM as much as tenfold.
        return anderson(MEMORY, RELAXATION, (self.threshold < self.coarse) | sketched)
