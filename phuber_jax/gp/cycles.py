"""A cycle along one column: a term of the kernel that repeats, and whose shape may drift."""

from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from ..kernels import Kernel, Matern32, Periodic, Transformed
from ..numerics.tracing import ScalarLike
from . import priors
from .arrays import Leaf, Numbers, namespace
from .inputs import Select

INITIAL_DRIFT = 6  # spans of the data for which a cycle's shape is at first assumed to last


class CycleScales(NamedTuple):
    """A cycle's hyperparameters, as logarithms of ratios to the values in its `Cycle`."""

    size: ScalarLike
    bandwidth: ScalarLike
    drift: ScalarLike
    period: ScalarLike  # in units of `Cycle.leeway`

    @classmethod
    def start(cls) -> Self:
        return cls(*np.zeros(4))

    def log_prior(self) -> Array:
        return priors.student(jnp.stack(self), np.array([1.5, 1, 3, 3]))


class Cycle(NamedTuple):
    """A seasonal term's initial values. Its kernel is ``size^2 Periodic Matern32(drift)``.

    The periodic factor repeats a shape, and the Matern factor lets that shape change slowly.
    """

    column: Int[Leaf, " 1"]
    period: ScalarLike
    size: ScalarLike
    bandwidth: ScalarLike
    span: ScalarLike
    least_drift: ScalarLike  # a shape that changed faster would be no cycle
    leeway: ScalarLike  # about the period's relative error; 0 for one of the calendar

    def kernel(self, scales: CycleScales) -> Kernel:
        shape = Periodic(self.learnt_period(scales), self.bandwidth * jnp.exp(scales.bandwidth))
        drift = Matern32(self.least_drift + INITIAL_DRIFT * self.span * jnp.exp(scales.drift))
        return Transformed(shape * drift, Select(self.column)) * self.variance(scales)

    def learnt_period(self, scales: CycleScales) -> Numbers:
        return self.period * namespace(scales.period).exp(self.leeway * scales.period)

    def variance(self, scales: CycleScales) -> Numbers:
        return (self.size * namespace(scales.size).exp(scales.size)) ** 2
