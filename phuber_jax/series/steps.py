"""Find change points, where a series jumps, and tell a lasting step from a run of bad labels."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d

from .points import CODE_DISTANCE, MAD_TO_DEVIATION, PerPoint, Points

MAX_RUN_SHARE, MAX_RUN = 0.1, 60  # of the points. A longer excursion is two steps
MIN_LASTING = 3  # points after a step
RETURNED = 0.3  # of a run's largest jump: how near it must come back
MISFIT = 0.01  # of what a step explains: how much it may leave, beyond the noise
ABRUPT = 0.6  # the share of a step that must lie between the four points around it
SHARPER = 6  # the chi-squared by which a step must beat a cubic


class Step(NamedTuple):
    after: int  # the index of the last point before it
    size: float
    error: float


def find_steps(points: Points) -> list[Step]:
    """The change points, in order of position.

    Large jumps show between single points, and smaller ones between means of 2, 4, 8 and so on.
    """
    steps: list[Step] = []
    count = 1
    while 4 * count <= len(points.t):
        rest = _without(steps, points)
        jumps = _jumps(rest, count)
        scores = np.abs(jumps.scores)
        # Noise that wanders makes larger jumps than the errors allow for.
        wander = max(MAD_TO_DEVIATION * np.quantile(scores, 0.7), 1)
        rest, scores = rest._replace(error=wander * rest.error), scores / wander
        peaks = (scores > points.threshold) & (scores == maximum_filter1d(scores, 2 * count + 1))
        found = (_located(rest, first, count, wander) for first in np.flatnonzero(peaks).tolist())
        steps = _joined(steps, [step for step in found if step is not None], count)
        count *= 2
    return steps


def _without(steps: list[Step], points: Points) -> Points:
    changes = np.zeros(len(points.t))
    for step in steps:
        changes[step.after + 1] += step.size
    return points._replace(y=points.y - np.cumsum(changes))


def runs(steps: list[Step], points: Points) -> np.ndarray:
    """Whether each point is in a short stretch that jumps away and jumps back.

    So are the points that a jump cuts off at either end, if they are too few to show that it lasts.
    """
    count, k = len(points.t), 0
    quartiles = np.percentile(points.y, [25, 75])
    inside, code_distance = np.zeros(count, bool), CODE_DISTANCE * np.ptp(quartiles)
    while k < len(steps):
        first, offset, largest = steps[k], steps[k].size, abs(steps[k].size)
        longest = min(MAX_RUN_SHARE * count, np.inf if largest > code_distance else MAX_RUN)
        for j in range(k + 1, len(steps)):
            if steps[j].after - first.after > longest:
                break
            offset, largest = offset + steps[j].size, max(largest, abs(steps[j].size))
            if abs(offset) < RETURNED * largest + np.hypot(first.error, steps[j].error):
                inside[first.after + 1 : steps[j].after + 1], k = True, j
                break
        k += 1
    for step in steps[:1] + steps[-1:]:
        for side in (inside[: step.after + 1], inside[step.after + 1 :]):
            side |= len(side) < MIN_LASTING
    return inside


def _joined(steps: list[Step], new: list[Step], count: int) -> list[Step]:
    """Add the ``new`` steps. One within ``count`` points of a known step only corrects its size."""
    steps, places = list(steps), np.array([step.after for step in steps])
    for step in new:
        if len(near := np.flatnonzero(np.abs(places - step.after) <= count)):
            steps[near[0]] = steps[near[0]]._replace(size=steps[near[0]].size + step.size)
        else:
            steps.append(step)
    return sorted(steps)


def _jumps(points: Points, count: int) -> Points:
    """The jump between the middle two of four adjacent means of ``count`` points.

    It is measured from the line on each side, and the lesser is taken. That gives zero at a kink,
    where one of the two is zero, and on a parabola, where they differ in sign.
    """
    a, b, c, d = points.staggered(count, 4)
    forward, backward = c.beside_line(a, b), b.beside_line(c, d)
    size = np.median([forward.y, -backward.y, np.zeros(len(b.t))], axis=0)
    return Points(b.t, size, np.minimum(forward.error, backward.error))


def _located(points: Points, first: int, count: int, wander: float) -> Step | None:
    """The best step near the middle of four runs from ``first``; None if a smooth rise would do."""
    middle, reach = first + 2 * count, max(3 * count, 3)
    start = max(middle - reach, 0)
    t, y, error = points.take(slice(start, middle + reach))
    u = (t - t.mean()) / np.ptp(t)
    line, scores = np.linalg.qr(np.vander(u, 2) / error[:, None])[0], y / error
    left = scores - line @ (line.T @ scores)
    # A step's column is 1 / error from some point on, so its products are sums from the end.
    tails = np.cumsum((np.c_[left, 1 / error, line] / error[:, None])[::-1], 0)[::-1][1:]
    information = np.maximum(tails[:, 1] - (tails[:, 2:] ** 2).sum(1), 1e-12 * tails[0, 1])
    gains = tails[:, 0] ** 2 / information
    gains[np.abs(start + 1 + np.arange(len(gains)) - middle) > count - 1] = 0
    k = int(gains.argmax())
    # The step is tested with a line of its own on each side, since the slope may change with it.
    after = np.arange(len(t)) > k
    sides = np.c_[np.vander(u, 2), after, after * (u - u[k + 1])]
    (_, _, size, _), misfit = _least_squares(sides, y, error)
    cubic = _least_squares(np.vander(u, 4), y, error)[1]
    sharp = misfit < min(cubic - SHARPER, 2.5 * len(t) + MISFIT * gains[k])
    significant = min(gains[k], size**2 * information[k]) > points.threshold**2 * max(
        misfit / max(len(t) - 4, 1), 1
    )
    # Wandering noise gets as far, but not at once.
    rise, slack = np.diff(y[max(k - 1, 0) : k + 3]).sum(), 2 * np.hypot(*error[k : k + 2]) / wander
    abrupt = rise * np.sign(size) > ABRUPT * abs(size) - slack
    return (
        Step(start + k, size, information[k] ** -0.5) if sharp and significant and abrupt else None
    )


def _least_squares(columns: np.ndarray, y: PerPoint, error: PerPoint) -> tuple[np.ndarray, float]:
    """The coefficients and the chi-squared."""
    coefficients = np.linalg.lstsq(columns / error[:, None], y / error)[0]
    return coefficients, float(np.sum(((y - columns @ coefficients) / error) ** 2))
