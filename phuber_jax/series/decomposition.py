"""Decompose a series into seasons, change points, outliers, a remaining curve and noise."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter

from .noise import first_noise, local_noise
from .periods import Season, find_seasons
from .points import MAD_TO_DEVIATION, PerPoint, Points
from .resolution import looks_straight, widths
from .spikes import FAR, spikes, stuck
from .steps import Step, find_steps, runs

MIN_POINTS = 12  # fewer cannot show a season, a step or a spike
SEVERALFOLD = 3  # the ratio of the labels' upper and lower deciles at which logarithms are tried
MAX_IN_RUNS = 0.3  # of the points; with more, such excursions are what the series does


class Decomposition(NamedTuple):
    """One account of a series. The last two fields are per row, other arrays per position."""

    knots: PerPoint
    seasons: list[Season]
    jumps: PerPoint  # from the position before
    widths: PerPoint  # over which the rest of the curve is about straight
    rest: PerPoint  # the labels less their cycles, steps and spikes
    noise: PerPoint  # a factor on the errors
    usual_noise: float  # the median deviation of a row
    straight: bool  # whether that rest may be a line
    inliers: np.ndarray  # for each row, whether it agrees with its neighbours
    in_run: np.ndarray  # and whether it is in a run of bad labels

    @property
    def ticks(self) -> PerPoint:
        """The clock at each knot: a time warp that advances by one for each local width."""
        lengths = np.diff(self.knots) / np.sqrt(self.widths[1:]) / np.sqrt(self.widths[:-1])
        return np.r_[0, np.cumsum(lengths)]

    @property
    def bends(self) -> PerPoint:
        """How far the curve lies from its chord across a few widths."""
        ticks = self.ticks
        before, after = (np.interp(ticks + shift, ticks, self.rest) for shift in (-2, 2))
        return np.abs(self.rest - (before + after) / 2)


def decompose(
    t: PerPoint, y: PerPoint, error: PerPoint, calendar: Sequence[float] = ()
) -> list[Decomposition]:
    """Decompose the labels ``y`` at the positions ``t``, whose errors are known up to a factor.

    The first result has every season that was found, the next one fewer, and so on. With too few
    points there is none. The rows may be in any order. ``calendar`` lists likely periods.
    """
    points, place = Points.of(t, y, error)
    knots, points = (
        points.t,
        points._replace(t=points.t - np.median(t)),
    )  # so sums keep their digits
    usable = np.flatnonzero(~stuck(points))
    if len(usable) < MIN_POINTS:
        return []
    # Rows at one position can also be compared with each other.
    scatter = np.abs(y - points.y[place]) / error
    close = scatter <= FAR * MAD_TO_DEVIATION * np.median(scatter[(scatter > 0) | ~scatter.any()])
    rest = points.take(usable)
    seasons = find_seasons(rest, calendar) or _proportional_seasons(rest, calendar)
    found = (
        _decomposition(points, usable, seasons[:k], np.median(error))
        for k in range(len(seasons), -1, -1)
    )
    return [
        o._replace(knots=knots, inliers=o.inliers[place] & close, in_run=o.in_run[place])
        for o in found
    ]


def _proportional_seasons(points: Points, calendar: Sequence[float]) -> list[Season]:
    """Where positive labels grow severalfold, a cycle may show only in their logarithm."""
    low, high = np.quantile(points.y, [0.1, 0.9])
    if not 0 < SEVERALFOLD * low < high:
        return []
    y = np.maximum(points.y, low / SEVERALFOLD)
    seasons = find_seasons(points._replace(y=np.log(y)), calendar)
    level = median_filter(y / np.exp(sum(season.values for season in seasons)), 5, mode="nearest")
    return [season._replace(values=level * np.expm1(season.values)) for season in seasons]


def _decomposition(
    points: Points, usable: np.ndarray, seasons: list[Season], row_error: float
) -> Decomposition:
    """Subtract these seasons, and then find the spikes, the runs of bad labels and the steps."""
    y = points.y.copy()
    y[usable] -= sum(season.values for season in seasons)
    points = points._replace(y=y)
    kept, noise = _despiked(points, usable)
    scaled = points._replace(error=points.error * noise)
    steps = find_steps(scaled.take(kept))
    bad = np.isin(np.arange(len(y)), usable, invert=True)
    if 0 < (inside := runs(steps, points.take(kept))).mean() < MAX_IN_RUNS:
        bad[kept[inside]], kept = True, kept[~inside]
        steps = find_steps(scaled.take(kept))
    jumps = _placed(steps, kept, y)
    points = points._replace(y=y - np.cumsum(jumps))
    if steps:  # the first point after a jump can look like a spike until the jump is taken out
        kept, noise = _despiked(points, np.flatnonzero(~bad))
    rest = points._replace(error=points.error * noise).take(kept)
    return Decomposition(
        knots=points.t,
        seasons=seasons,
        jumps=jumps,
        widths=widths(rest, points.t),
        rest=np.interp(points.t, rest.t, rest.y),
        noise=noise,
        usual_noise=float(np.median(noise) * row_error),
        straight=looks_straight(rest),
        inliers=np.isin(np.arange(len(jumps)), kept),
        in_run=bad,
    )


def _placed(steps: list[Step], kept: np.ndarray, y: PerPoint) -> PerPoint:
    """The jump at each point. Dropped points beside a step go to the side that they agree with."""
    jumps = np.zeros(len(y))
    for step in steps:
        before, after = kept[step.after : step.after + 2]
        misfit = np.abs(y[before + 1 : after, None] - y[[before, after]])
        lead = np.cumsum(np.minimum(misfit, abs(step.size) / 2) @ [1, -1])
        jumps[before + 1 + np.argmin(np.r_[0, lead])] += step.size
    return jumps


def _despiked(points: Points, usable: np.ndarray) -> tuple[np.ndarray, PerPoint]:
    """The indices of the points that are not spikes, and the noise. Each needs the other."""
    kept, noise = usable, np.interp(points.t, points.t[usable], first_noise(points.take(usable)))
    for _ in range(3):
        found = spikes(points._replace(error=points.error * noise).take(usable))
        kept = usable[~found] if found.mean() <= 0.5 else usable
        noise = np.interp(points.t, points.t[kept], local_noise(points.take(kept)))
    return kept, noise
