"""The kernel of ``f`` where the table has one column of numbers: a curve or a series."""

from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import jax
import numpy as np
from jaxtyping import Array, Float

from ..kernels import Brownian, Gaussian, Kernel, Linear, Matern32, Transformed
from ..numerics.tracing import ScalarLike
from . import priors
from .arrays import Leaf, Numbers, namespace
from .inputs import Indicators, Profile, Warp, Warping
from .kernel_family import KernelFamily


class PerTerm(NamedTuple):
    """Names the entries of an array that has one for each of a curve's amplitudes."""

    smooth: ScalarLike = 1.0
    rough: ScalarLike = 1.0
    sharp: ScalarLike = 1.0
    group: ScalarLike = 1.0
    walk: ScalarLike = 1.0
    steps: ScalarLike = 1.0
    line: ScalarLike = 1.0


TERMS = ("Gaussian", "Matern-3/2", "sharp features", "random walk", "steps", "linear")
INITIAL_AMPLITUDES = np.array(PerTerm(smooth=0.5, rough=0.2, walk=0.3, line=0.5))
INITIAL_BANDWIDTHS = np.array([1.5, 1, 4])  # in standard deviations, but the last in clock units
# The `Curve.sizes` of a curve without sharp features or steps, and of a line with steps.
NO_SHARP_TERMS = np.array(PerTerm(sharp=0, steps=0))
LINE_AND_STEPS = np.array(PerTerm(smooth=0, rough=0, sharp=0, walk=0))
HORIZON = 1000  # spans beyond the data, up to which a curve's tables reach


class CurveScales(NamedTuple):
    """A curve's hyperparameters, as logarithms of ratios to their initial values."""

    amplitudes: Float[Leaf, " 7"]  # each term's standard deviation, in the order of `PerTerm`
    bandwidths: Float[Leaf, " 3"]  # of the first three
    gaps: Float[Leaf, " 1"]  # a missing value's deviation, over that of the curve

    @classmethod
    def start(cls) -> Self:
        return cls(np.zeros(7), np.zeros(3), np.zeros(1))

    def narrowed(self, factor: float | np.ndarray) -> "CurveScales":
        """With the bandwidths of the smooth and the rough term divided by ``factor``."""
        return self._replace(bandwidths=self.bandwidths - np.log(factor) * np.array([1, 1, 0]))

    def log_prior(self, prior_width: ScalarLike) -> Array:
        """The log prior density. It is wide, since one column has enough rows to drop a term."""
        return (
            priors.student(self.amplitudes, 2 * prior_width**2, freedom=2)
            + priors.student(self.bandwidths, np.array([1, 1.5, 0.7]) * prior_width**2, freedom=2)
            + priors.student(self.gaps, 1)
        )


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Curve(KernelFamily[CurveScales]):
    """The family of kernels for one column: a sum of six terms.

    - On the warped column: a Gaussian and a Matern-3/2 kernel.
    - On the *clock*, a time warp that runs faster where the curve bends sharply: a Matern-3/2
      kernel, which follows peaks, kinks and steep ends, and stays smooth between them.
    - On the raw column: a line and a random walk, which carry a trend beyond the data.
    - A second random walk, whose variance grows only at the change points (``steps``).
    """

    warp: Warp  # the initial one
    typical: Float[Leaf, "m 1"]
    standard: Indicators  # the raw column, standardised
    clock: Profile
    steps: Profile | None  # the cumulative share of the squared jumps, less a half
    sizes: Float[Leaf, " 7"]  # factors on the amplitudes, as in `PerTerm`; 0 leaves a term out
    least_bandwidth: ScalarLike  # of the Gaussian kernel; above 0 only for a long series

    ard: ClassVar[bool] = False
    markov: ClassVar[bool] = True
    extrapolates: ClassVar[bool] = True
    linear_prior: ClassVar[float] = 4  # so that a straight trend is forecast as straight

    @property
    def name(self) -> str:
        return "curve"

    @property
    def needs_float64(self) -> bool:
        return bool(self.least_bandwidth > 0)

    def start(self, columns: int) -> tuple[Warping, CurveScales]:
        return Warping.start(1), CurveScales.start()

    def in_spreads(self, spread: float) -> Self:
        return replace(self, sizes=self.sizes / np.array(PerTerm(sharp=spread, steps=spread)))

    def kernel(self, scales: CurveScales, warping: Warping) -> tuple[Kernel, Array]:
        """The sum of the terms, and its approximate variance at a typical row."""
        warp, variances = warping.applied(self.warp, self.typical), self._squares(scales)
        smooth, rough, sharp = self._bandwidths(scales)
        kernel = (
            Transformed(Gaussian(smooth), warp) * variances.smooth
            + Transformed(Matern32(rough), warp) * variances.rough
            + Transformed(Matern32(sharp), self.clock) * variances.sharp
            + Transformed(Brownian(), self.standard) * variances.walk
            + Transformed(Linear(), self.standard) * variances.line
        )
        if self.steps is not None:
            kernel += Transformed(Brownian(), self.steps) * variances.steps
        return kernel, self.variances(scales).sum()

    def variances(self, scales: CurveScales) -> Numbers:
        """The variance of each of the `TERMS` at a typical row."""
        smooth, rough, sharp, _, walk, steps, line = self._squares(scales)
        return namespace(scales.amplitudes).stack([smooth, rough, sharp, walk, steps / 2, line])

    def effects(self, scales: CurveScales) -> Array:
        """The approximate variance of ``f`` along the column."""
        return self.variances(scales).sum(keepdims=True)

    def bandwidths(self, scales: CurveScales) -> np.ndarray:
        """The bandwidth, in the column's units, of a Gaussian kernel that falls off as quickly."""
        variances, (smooth, rough, _) = self.variances(scales), self._bandwidths(scales)
        rate = variances[0] / smooth**2 + 1.5 * variances[1] / rough**2 + variances[2:].sum() / 2
        return np.sqrt(variances.sum() / rate) / self.standard.slope

    def change_points(self) -> np.ndarray:
        """The position of each step, halfway between the rows on either side of it."""
        if self.steps is None:
            return np.zeros(0)
        knots, rises = self.steps.knots, np.diff(self.steps.values) * PerTerm(*self.sizes).steps > 0
        return ((knots[1:] + knots[:-1]) / 2)[rises][1:-1]  # the first and last lie beyond the data

    def _squares(self, scales: CurveScales) -> PerTerm:
        factors = namespace(scales.amplitudes).exp(scales.amplitudes)
        return PerTerm(*(self.sizes * INITIAL_AMPLITUDES * factors) ** 2)

    def _bandwidths(self, scales: CurveScales) -> Numbers:
        bandwidths = INITIAL_BANDWIDTHS * namespace(scales.bandwidths).exp(scales.bandwidths)
        return bandwidths + self.least_bandwidth * np.array([1, 0, 0])
