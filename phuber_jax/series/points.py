"""A series as sorted points, and the running means by which it is seen at coarser scales."""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float

type PerPoint = Float[np.ndarray, " n"]

MAD_TO_DEVIATION = 1.4826  # for normal noise
# A label so many robust scales from the median is a code such as -9999, even if it recurs. The
# scale is the interquartile range in `series`, and the spread in `tuning`. Lower catches milder
# codes, but rejects real extremes.
CODE_DISTANCE = 300
ROUNDING = 1e-10  # of the positions' usual range: closer ones are the same
THRESHOLD_MARGIN = 0.8  # standard errors: higher gives fewer false features, and misses faint ones


class Points(NamedTuple):
    """Labels ``y`` at increasing positions ``t``, each with its standard error."""

    t: PerPoint
    y: PerPoint
    error: PerPoint

    @classmethod
    def of(cls, t: PerPoint, y: PerPoint, error: PerPoint) -> tuple[Self, np.ndarray]:
        """Rows at one position become their median. Also return each row's point."""
        low, high = np.quantile(t, [0.25, 0.75])
        knots, place = np.unique(t, return_inverse=True)
        new = np.diff(knots, prepend=-np.inf) > ROUNDING * (high - low)
        knots, place = knots[new], np.cumsum(new)[place] - 1
        counts = np.bincount(place)
        ordered, first = y[np.lexsort((y, place))], np.cumsum(counts) - counts
        medians = ordered[first + (counts - 1) // 2] / 2 + ordered[first + counts // 2] / 2
        return cls(knots, medians, np.bincount(place, error**-2.0) ** -0.5), place

    def take(self, index: np.ndarray | slice) -> "Points":
        return Points(*(values[index] for values in self))

    def means(self, count: int) -> "Points":
        """The weighted mean of each run of ``count`` points, with its standard error."""
        if count == 1:
            return self
        weight = self.error**-2.0
        totals = np.pad(np.cumsum([weight, weight * self.t, weight * self.y], 1), [(0, 0), (1, 0)])
        weights, t, y = totals[:, count:] - totals[:, :-count]
        return Points(t / weights, y / weights, weights**-0.5)

    def staggered(self, count: int, parts: int) -> list["Points"]:
        """The means of ``parts`` adjacent runs of ``count`` points, from each point on."""
        means, length = self.means(count), len(self.t) - parts * count + 1
        return [means.take(slice(k * count, k * count + length)) for k in range(parts)]

    def beside_line(self, a: "Points", b: "Points") -> "Points":
        """How far each point lies above the line through ``a`` and ``b``, and the error of that."""
        along = (self.t - a.t) / (b.t - a.t)
        variance = self.error**2 + ((1 - along) * a.error) ** 2 + (along * b.error) ** 2
        return Points(self.t, self.y - a.y - along * (b.y - a.y), np.sqrt(variance))

    @property
    def scores(self) -> PerPoint:
        return self.y / self.error

    @property
    def threshold(self) -> float:
        """The significance threshold: a score that noise is unlikely to reach at any point."""
        return float(np.sqrt(2 * np.log(len(self.t))) + THRESHOLD_MARGIN)


def curvature(points: Points, count: int = 1) -> Points:
    """Each mean of ``count`` points, less the chord between the means on either side."""
    left, middle, right = points.staggered(count, 3)
    return middle.beside_line(left, right)
