"""The target transform ``g``, and the floor and cap at which labels are censored.

These work on NumPy and JAX arrays alike, so that the host compiles nothing for them.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import jax
import numpy as np
from jaxtyping import Float

from ..numerics.tracing import ScalarLike
from .arrays import Numbers, geometric_mean, namespace, weighted_quantile

MIN_POWER = -1.0
MIN_ABS_POWER = 1e-3  # stands in for 0, the logarithm, where the formula divides by zero
FARTHEST = 1e40  # spreads: far beyond any signal, and its fourth power is still finite
# How many rows must share a lowest or highest label for it to be a limit. Lower finds rarer limits,
# but takes repeated outliers for one.
MIN_TIED_SHARE, MIN_TIED_ROWS = 0.025, 4
SIGN_ROWS = 20  # if so many labels share a sign, it may be no accident
OTHER_SIGN = 0.04  # the share of labels that may have the other sign, as slips


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class BoxCox:
    """``g(y)``: a power of ``y - origin``, from 1 (linear) through 0 (the logarithm) to -1.

    It is zero at ``centre``, with slope ``1 / spread``. Outside ``low`` and ``high``, the range of
    the inliers' labels, it goes on as a straight line, so every label has an image. With the origin
    above the labels it is mirrored, and draws in their lower tail.
    """

    power: ScalarLike
    origin: ScalarLike
    low: ScalarLike
    high: ScalarLike
    centre: ScalarLike
    spread: ScalarLike

    @classmethod
    def linear(cls, centre: float, spread: float) -> Self:
        return cls(1.0, centre - spread - abs(centre), centre, centre, centre, spread)

    @classmethod
    def of(cls, y: np.ndarray, weight: np.ndarray) -> Self:
        """For these labels. The origin is 0 if they share a sign, or else just beyond them."""
        if _leans_left(y, weight):
            mirror = cls._skewed_right(-y, weight)
            ends = -mirror.origin, -mirror.high, -mirror.low
            return cls(1.0, *ends, -mirror.centre, mirror.spread)
        return cls._skewed_right(y, weight)

    @classmethod
    def _skewed_right(cls, y: np.ndarray, weight: np.ndarray) -> Self:
        positive = weight * (y > 0)
        if weighted_quantile(y, weight, OTHER_SIGN) >= 0 and positive.any():
            weight = positive  # a few zeros or negative labels fall on the straight line
        levels = [0.002, 0.1, 0.16, 0.5, 0.84, 0.9995]
        low, tenth, below, centre, above, high = weighted_quantile(y, weight, levels)
        spread = (above - below) / 2 or high - low or abs(centre) or 1.0
        origin = 0.0 if low > 0 else low - max(tenth - low, spread / 10)
        if low < high:  # at the geometric mean, a change of power leaves the mean Jacobian alone
            centre = origin + geometric_mean(np.clip(y, low, high) - origin, weight)
        return cls(1.0, origin, low, high, centre, spread)

    def with_power(self, power: ScalarLike) -> "BoxCox":
        return replace(self, power=power)

    def standardize(self, powers: list[float], y: np.ndarray, weight: np.ndarray) -> "BoxCox":
        """Choose the power that makes ``y`` most normal, and the spread that gives it variance 1.

        The mean log Jacobian is zero for every power, so the least variance is the most likely.
        """
        z = self.with_power(np.array(powers)[:, None])(y)
        stds = np.sqrt(np.average((z - np.average(z, 1, weight)[:, None]) ** 2, 1, weight))
        return replace(self, power=powers[stds.argmin()], spread=self.spread * (stds.min() or 1))

    def extended(self, factor: float) -> "BoxCox":
        """The transform with its curved part reaching ``factor`` times as far from the origin."""
        ends = [self.origin + (end - self.origin) * factor for end in (self.low, self.high)]
        if not self.bends:
            return self
        return replace(self, high=ends[1]) if self.tail > 0 else replace(self, low=ends[0])

    def __call__(self, y: Numbers) -> Numbers:
        xp = namespace(y, self.power)
        inside = xp.clip(y, self.low, self.high)
        beyond = xp.clip(y - inside, -FARTHEST * self.spread, FARTHEST * self.spread)
        bent = xp.expm1(self.power * self._log_ratio(inside)) / self.power
        return self._reach * bent + xp.exp(self.log_slope(y)) * beyond / self.spread

    def log_slope(self, y: Numbers) -> Numbers:
        """The log Jacobian, ``log(spread * g'(y))``."""
        return (self.power - 1) * self._log_ratio(namespace(y).clip(y, self.low, self.high))

    def inverse(self, z: Numbers) -> Numbers:
        xp = namespace(z, self.power)
        inside = xp.clip(z, self(self.low), self(self.high))
        log_ratio = xp.log1p(self.power * inside / self._reach) / self.power
        beyond = (z - inside) * xp.exp((1 - self.power) * log_ratio)
        return self.centre + self.spread * (self._reach * xp.expm1(log_ratio) + beyond)

    @property
    def bends(self) -> Numbers:
        """Whether the power makes any difference."""
        return self.low < self.high

    @property
    def tail(self) -> Numbers:
        """1 if this draws in the upper tail, and -1 if the lower."""
        return namespace(self.centre).sign(self._reach)

    @property
    def _reach(self) -> ScalarLike:
        return (self.centre - self.origin) / self.spread

    def _log_ratio(self, y: Numbers) -> Numbers:
        ratio = (y - self.origin) / (self.centre - self.origin)
        return namespace(ratio).log(ratio)


class Limits(NamedTuple):
    """The least and the greatest label possible.

    Where many labels are tied at one, such as zero claims, its gap is half the distance to the next
    label. Such a label is censored: it says only that the value lay beyond the limit's edge.
    """

    floor: ScalarLike = -np.inf
    floor_gap: ScalarLike = 0.0
    cap: ScalarLike = np.inf
    cap_gap: ScalarLike = 0.0

    @classmethod
    def of(cls, inliers: np.ndarray) -> Self:
        """Find the floor and the cap, if any, from the inliers' labels."""
        (floor, floor_gap), (cap, cap_gap) = _tied_floor(inliers), _tied_floor(-inliers)
        if len(inliers) >= SIGN_ROWS:
            floor = 0.0 if not floor_gap and np.mean(inliers < 0) < 0.002 else floor
            cap = 0.0 if not cap_gap and np.mean(inliers > 0) < 0.002 else cap
        if floor >= -cap:  # a constant, with exceptions on both sides
            return cls()
        return cls(floor, floor_gap, -cap, cap_gap)

    @property
    def edges(self) -> tuple[ScalarLike, ScalarLike]:
        return self.floor + self.floor_gap, self.cap - self.cap_gap

    def tied(self) -> "Limits":
        """Only those limits at which labels are tied."""
        floor, cap = self.floor if self.floor_gap else -np.inf, self.cap if self.cap_gap else np.inf
        return self._replace(floor=floor, cap=cap)

    def side(self, y: np.ndarray) -> Float[np.ndarray, " n"]:
        """-1 for a label censored at the floor, 1 at the cap, and 0 for any other."""
        return 1.0 * (y == self.cap) * (self.cap_gap > 0) - (y == self.floor) * (self.floor_gap > 0)

    def at_edges(self, y: np.ndarray) -> Float[np.ndarray, " n"]:
        """The labels, with each censored one moved to its edge."""
        return np.choose(self.side(y).astype(int) + 1, [self.edges[0], y, self.edges[1]])

    def observed(self, value: Numbers) -> Numbers:
        """The label that would be recorded for this value."""
        xp, (low, high) = namespace(value), self.edges
        return xp.where(value < low, self.floor, xp.where(value > high, self.cap, value))


def _leans_left(y: np.ndarray, weight: np.ndarray) -> bool:
    """Whether nearly all labels are negative or, with both signs, the lower tail is far longer."""
    levels = [0.005, OTHER_SIGN, 0.5, 1 - OTHER_SIGN, 0.995]
    least, low, centre, high, most = weighted_quantile(y, weight, levels)
    return bool(low < 0 and (high <= 0 or centre - least > 2 * (most - centre)))


def _tied_floor(y: np.ndarray) -> tuple[float, float]:
    """The lowest label that many rows share, and half the gap to the next; or no floor."""
    values, counts = np.unique(y, return_counts=True)
    below = np.cumsum(counts) - counts
    tied = counts >= max(MIN_TIED_SHARE * len(y), MIN_TIED_ROWS)
    # The rows below must be too few to be one tail of a distribution that has a peak there.
    few_below = below < np.minimum(np.minimum(counts, len(y) - below - counts) / 4, 0.04 * len(y))
    steps = np.diff(values, prepend=-np.inf)
    tied[-1:] = False  # the largest label cannot be a floor
    for k in np.flatnonzero(tied & few_below):
        if not np.isclose(steps[k] / steps[k + 1], 1):  # or the values go on, as counts do
            return values[k], steps[k + 1] / 2
    return -np.inf, 0.0
