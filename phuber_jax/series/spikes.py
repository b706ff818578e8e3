"""Find outliers in a series: spikes, and the repeated readings of a stuck sensor."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import median_filter, morphological_gradient, uniform_filter1d

from .points import Points

FAR = 3.5  # standard errors: lower catches smaller spikes, and more of the noise
NARROW, WIDE = 5, 25  # points in a running median: usually, and where spikes crowd together
CROWD = 7  # spikes within the wide window
STEEPEST = 6  # times the next change: how far an end may go on in the same direction
MIN_STUCK = 4  # equal labels in a row


def spikes(points: Points) -> np.ndarray:
    """Whether each point is far from the running median, or from the lines on both its sides.

    The top of a narrow peak is among them, but its flanks remain to show where it is.
    """

    def far_from_median(window: int) -> np.ndarray:
        median = median_filter(points.y, window, mode="nearest")
        # Where the median itself moves much, as at a jump, it is that much less sure.
        slack = morphological_gradient(median, NARROW, mode="nearest") / 4
        return np.abs(points.y - median) > np.maximum(FAR * points.error, slack)

    found = _lone(points) | far_from_median(NARROW)
    crowded = WIDE * uniform_filter1d(1.0 * found, WIDE) > CROWD - 0.5
    found |= crowded & far_from_median(WIDE)
    for order in (np.arange(len(found)), np.arange(len(found))[::-1]):
        while len(end := order[~found[order]][:3]) == 3 and _strays(points.take(end)):
            found[end[0]] = True
    return found


def stuck(points: Points) -> np.ndarray:
    """Whether each point is in a run of equal labels that begins or ends with a jump.

    The run must be far longer than ties elsewhere explain, and its value rare outside such runs.
    So zero rainfall is not stuck, nor is a level that the labels come to gradually.
    """
    changes = np.abs(np.diff(points.y))
    run = np.r_[0, np.cumsum(changes > 0)]
    lengths, changes = np.bincount(run), changes[changes > 0]
    other_ties = (len(run) - len(changes) - lengths + 1) / (len(run) - lengths + 2)
    long = (lengths >= MIN_STUCK) & (len(run) * other_ties ** (lengths - 1) < 1e-3)
    long &= lengths < len(run) / 2
    if not long.any():
        return long[run]
    before, entry, leaving, after = sliding_window_view(np.pad(changes, 2), 4).T
    jumps = np.maximum(
        entry - np.minimum(before, entry / 2), leaving - np.minimum(after, leaving / 2)
    )
    found = (long & (jumps > FAR * np.median(changes)))[run]
    value = np.unique(points.y, return_inverse=True)[1]
    return found & (np.bincount(value, ~found) < np.bincount(value, found))[value]


def _lone(points: Points) -> np.ndarray:
    """Mark the points far from their neighbours' chord, and from the line on each side too.

    A point on a peak, a kink or a step lies near at least one of those three lines.
    """
    a, b, point, c, d = points.staggered(1, 5)
    chord = point.beside_line(b, c)
    sides = np.sign(chord.y) * [point.beside_line(a, b).y, point.beside_line(c, d).y]
    return np.pad((np.abs(chord.scores) > FAR) & (sides.min(0) > np.abs(chord.y) / 2), 2)


def _strays(end: Points) -> bool:
    """Whether the first of three points is further out than the other two lead one to expect."""
    (first, second), (near, far) = np.diff(end.y), np.diff(end.t)
    allowed = STEEPEST * max(np.sign(first) * second, 0) + abs(second)
    return abs(first) > allowed * max(near / far, 1) + FAR * np.hypot(*end.error[:2])
