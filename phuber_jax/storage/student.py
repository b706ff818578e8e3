"""Student's t, the noise shape by which models of formats 2 to 5 judge new rows."""

from typing import NamedTuple

import jax.numpy as jnp
from jax.scipy import stats
from jax.scipy.special import betainc
from jaxtyping import Array, Float

from ..gp.arrays import Leaf


class StudentShape(NamedTuple):
    """A `NoiseShape`."""

    degrees_of_freedom: Float[Leaf, "k 1"]

    def compute_log_density(self, u: Array) -> Array:
        return stats.t.logpdf(u, self.degrees_of_freedom)

    def compute_survival(self, u: Array) -> Array:
        nu = self.degrees_of_freedom
        return betainc(nu / 2, 0.5, nu / (nu + u**2)) / 2

    def compute_tail_weight(self, u: Array) -> Array:
        return (self.degrees_of_freedom + 1) / (self.degrees_of_freedom + jnp.square(u))
