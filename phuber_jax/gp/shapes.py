"""The density of ``e``, the inliers' standardized noise: p-Huber, for a batch of shapes."""

from functools import cache
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtr
from jaxtyping import Array, Float

from ..density import log_normaliser
from ..losses import PHuber, compute_irls_weight
from .arrays import Leaf


class NoiseShape(Protocol):
    """A symmetric density. Its leaves have shape ``(k, 1)``, and ``u`` has shape ``(k, n)``."""

    def compute_log_density(self, u: Array) -> Array: ...

    def compute_survival(self, u: Array) -> Array:
        """The probability of exceeding ``u``, which is not negative."""
        ...

    def compute_tail_weight(self, u: Array) -> Array:
        """The weight in iteratively reweighted least squares (IRLS)."""
        ...


class PHuberShape(NamedTuple):
    """The density of `p_huber_nll` at scale 1."""

    p: Float[Leaf, "k 1"]
    delta: Float[Leaf, "k 1"]
    log_normalizer: Float[Leaf, "k 1"]

    def compute_log_density(self, u: Array) -> Array:
        return -PHuber(self.p, self.delta).of_residual(u) / 2 - self.log_normalizer

    def compute_survival(self, u: Array) -> Array:
        """The tail's mass is by Mills' ratio, which is exact at ``p`` of 0 and 1."""
        edge = jnp.maximum(u, self.delta)
        decay = edge**2 * self.compute_tail_weight(edge) - (1 - self.p)
        core = np.sqrt(2 * np.pi) * (ndtr(-jnp.minimum(u, self.delta)) - ndtr(-self.delta))
        tail = jnp.exp(self.compute_log_density(edge)) * edge / decay
        return core * jnp.exp(-self.log_normalizer) + tail

    def compute_tail_weight(self, u: Array) -> Array:
        return compute_irls_weight(PHuber(self.p, self.delta), u)


@cache
def make_shapes(pairs: tuple[tuple[float, float], ...]) -> PHuberShape:
    """The shapes with these ``(p, delta)``, as NumPy arrays."""
    p, delta = np.array(pairs, float).T[..., None]
    with jax.enable_x64(True):
        return PHuberShape(p, delta, np.asarray(jax.jit(log_normaliser)(p, delta)))
