"""Estimate the noise's size along a series from its second differences.

A second difference is a point's distance from the chord between its neighbours. A smooth signal
hardly changes it, so it is mostly noise.
"""

import numpy as np
from scipy.ndimage import median_filter, percentile_filter, uniform_filter1d

from .points import MAD_TO_DEVIATION, PerPoint, Points, curvature

MIN_WINDOW = 16  # points; in fewer, a narrow peak would pass for a burst of noise
MIN_GAIN = 12  # nats by which a varying size must predict better than a constant one
QUARTILE = 0.32  # of the size of a standard normal variable
FINEST = 1e-6  # of the labels' variation; a series without noise is given this much
# Sizes are clipped at so many running medians. Lower resists spikes, but understates heavy tails.
CLIP = 4
MEAN_TO_DEVIATION = 1.28  # sqrt(pi / 2) for normal noise, and a little more for the clipping
OVERLAP = 5  # second differences that share a point with a given one, itself included
# The mean of |offset| over those five. A triangular window's weight falls by 1 / window^2 a point.
MEAN_OFFSET = 1.2
TIED_SHARE = 0.1  # if more neighbouring labels are equal, the labels are taken to be rounded
FREEDOM = 5  # of the Student's t that scores a window: lower lets outliers count for less


def first_noise(points: Points) -> PerPoint:
    """A rough factor on each point's error, from a running quartile, which resists outliers."""
    sizes = np.abs(curvature(points).scores)
    quartile = percentile_filter(sizes, 25, min(3 * MIN_WINDOW, len(sizes)), mode="reflect")
    return np.pad(np.maximum(quartile / QUARTILE, _least(points, sizes)), 1, "edge")


def local_noise(points: Points) -> PerPoint:
    """A factor on each point's error: constant, or a running mean if that predicts better.

    Windows of doubling length are compared by how well each predicts a point's second difference
    from the others.
    """
    sizes = np.abs(curvature(points).scores)
    least = _least(points, sizes)
    best = np.full(len(sizes), max(MAD_TO_DEVIATION * np.median(sizes), least))
    record, window = _log_score(sizes, best) + MIN_GAIN, MIN_WINDOW + 1
    while window < len(sizes) / 2:
        typical = median_filter(sizes, 2 * window + 1, mode="reflect")
        clipped = np.minimum(sizes, CLIP * typical + 2 * least)
        smooth = uniform_filter1d(uniform_filter1d(clipped, window), window)
        # A chord shares points with two on each side, so those must be left out with it.
        taper = 1 - MEAN_OFFSET / window
        own = uniform_filter1d(clipped, OVERLAP) * OVERLAP / window * taper
        others = MEAN_TO_DEVIATION * (smooth - own) / (1 - OVERLAP / window * taper)
        if (score := _log_score(sizes, np.maximum(others, least))) > record:
            record, best = score, np.maximum(MEAN_TO_DEVIATION * smooth, least)
        window = 2 * window - 1
    return np.pad(best, 1, "edge")


def _least(points: Points, sizes: PerPoint) -> float:
    """A lower bound on the noise. Where labels are rounded, most second differences may be zero."""
    variation = np.quantile(np.abs(points.y - np.median(points.y)) / points.error, 0.9) or 1.0
    steps = np.abs(np.diff(points.y))
    rounding = steps[steps > 0].min() * (np.mean(steps > 0) / 2) ** 0.5 if steps.any() else 0
    return max(
        FINEST * variation, rounding * (np.mean(steps == 0) > TIED_SHARE) / np.median(points.error)
    )


def _log_score(sizes: PerPoint, deviation: PerPoint) -> float:
    """The log likelihood of ``sizes`` under Student's t with this standard deviation."""
    tails = (FREEDOM + 1) / 2 * np.log1p((sizes / deviation) ** 2 / (FREEDOM - 1))
    return -float(np.sum(np.log(deviation) + tails))
