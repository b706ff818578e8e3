"""What the tuner needs to know of a family of kernels. A new family subclasses `KernelFamily`."""

from abc import ABC, abstractmethod
from typing import ClassVar, Self

import numpy as np
from jaxtyping import Array

from ..kernels import Kernel
from .arrays import Numbers
from .inputs import Warping


class KernelFamily[S](ABC):
    """Maps hyperparameters of type ``S``, its scales, to the kernel of ``f``.

    There are three: `Blend` for a table, `Curve` for one column, and `Plain` for a kernel that the
    user gave. The defaults here are those of a table.
    """

    ard: ClassVar[bool] = True  # whether each column has scales of its own, which could be tied
    markov: ClassVar[bool] = False  # whether a Kalman smoother can fit its rough terms
    extrapolates: ClassVar[bool] = False  # whether a trend may go on beyond the range of the labels
    linear_prior: ClassVar[float] = 0  # nats in favour of untransformed labels over their logarithm

    @property
    @abstractmethod
    def name(self) -> str:
        """As ``hyperparameters_["kernel"]`` shows it."""

    @abstractmethod
    def start(self, columns: int) -> tuple[Warping, S]:
        """Where tuning starts, for so many columns."""

    @abstractmethod
    def kernel(self, scales: S, warping: Warping) -> tuple[Kernel, Array]:
        """The kernel, and its approximate variance ``K(x, x)`` at a typical row."""

    @abstractmethod
    def effects(self, scales: S) -> Array:
        """The approximate variance of ``f`` along each column, with the others held fixed."""

    @abstractmethod
    def bandwidths(self, scales: S) -> Numbers:
        """For display: each column's bandwidth in a Gaussian kernel that falls off as quickly."""

    def variances(self, scales: S) -> Numbers:
        """The variance of each term at a typical row, if the kernel is a learnt sum."""
        return np.zeros(0)

    def change_points(self) -> np.ndarray:
        """The positions at which ``f`` may jump."""
        return np.zeros(0)

    def in_spreads(self, spread: float) -> Self:
        """The family with any sizes that are in the labels' units divided by their ``spread``."""
        return self

    @property
    def needs_float64(self) -> bool:
        """Whether float32 has too few digits for its distances."""
        return False
