"""The losses that are compared."""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array

from ..losses import MCCR, Huber, Loss, PHuber
from ..numerics.tracing import ScalarLike

# Section 3.3 tunes one scale per loss, so p is fixed: at the value of the paper's Figure 2, and
# at one outside the paper's range, which is shown beside the others and decides no claim.
SMOOTH = {
    "Huber": Huber,
    "MCCR": MCCR,
    "p-Huber": partial(PHuber, 0.5),
    "p-Huber (p=-2)": partial(PHuber, -2.0),
}
RIVALS = ("L1", "Huber", "MCCR")
IN_PAPER = (*RIVALS, "p-Huber")


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Smooth(Loss):
    """The loss at place ``member`` of `SMOOTH`. As a grid axis, it lets them share a sweep."""

    member: ScalarLike
    scale: ScalarLike

    def of_residual(self, r: Array) -> Array:
        values = [make(self.scale).of_residual(r) for make in SMOOTH.values()]
        return sum(
            (jnp.where(self.member == k, value, 0) for k, value in enumerate(values)),
            jnp.zeros_like(r),
        )
