"""The local bandwidth, by Lepski's method: how far one can average before curvature shows."""

from collections.abc import Iterator

import numpy as np
from scipy.ndimage import gaussian_filter1d

from .points import PerPoint, Points, curvature

GROWTH = 0.5  # the most that a width grows, over the distance from a finer place
SCORE_POWER = 2.5  # a curvature's score grows with this power of the width
FINEST = 0.25  # of the points' spacing


def widths(points: Points, at: PerPoint) -> PerPoint:
    """The finest width at which curvature is significant, at these increasing positions."""
    span = float(np.ptp(points.t))
    finest = np.full(len(at), span / 2)
    for count in _scales(points):
        bends, means = curvature(points, count), points.means(count).t
        excess = np.abs(bends.scores) / points.threshold
        shown = np.flatnonzero(excess > 1)
        # Interpolate between this scale and the last, at which it did not yet show.
        shrink = np.maximum(excess[shown] ** (-1 / SCORE_POWER), FINEST if count == 1 else 0.7)
        spacing = (means[shown + 2 * count] - means[shown]) / 2
        nearest = np.interp(bends.t[shown], at, np.arange(len(at))).round().astype(int)
        np.minimum.at(finest, nearest, shrink * spacing)
    slope = GROWTH * at
    finest = np.minimum.accumulate(finest - slope) + slope
    finest = np.minimum.accumulate((finest + slope)[::-1])[::-1] - slope
    logs = np.log(np.maximum(finest, 1e-9 * span))
    # No curvature is seen at an end, so if the curve sharpens towards it, that is taken to go on.
    for end, inner in ((0, 1), (-1, -1)):
        logs[end] = logs[end + inner] + 2 * min(logs[end + inner] - logs[end + 2 * inner], 0)
    return np.exp(gaussian_filter1d(logs, 0.7, mode="nearest"))


def looks_straight(points: Points) -> bool:
    """Whether no curvature is significant at any scale, allowing for the places tested at each."""
    for count in _scales(points):
        places = len(points.t) / count
        if np.abs(curvature(points, count).scores).max() > np.sqrt(2 * np.log(places)) + 1.5:
            return False
    return True


def _scales(points: Points) -> Iterator[int]:
    """Lengths of runs, about half an octave apart, of which three fit in the series."""
    count = 1
    while 3 * count <= len(points.t):
        yield count
        count = max(count + 1, round(count * 2**0.5))
