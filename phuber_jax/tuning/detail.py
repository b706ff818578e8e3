"""Look in the residuals for fine structure along one column, such as the effect of a day."""

import numpy as np

from ..gp.covariance import Detail
from .rows import usual_range

LAGS = 3  # neighbours on each side
SIGNIFICANT = 3  # standard errors: lower finds fainter detail, and adds needless terms
INITIAL_WIDTH = 0.008  # of the column's usual range


def find_detail(
    x: np.ndarray, numbers: np.ndarray, residuals: np.ndarray
) -> tuple[Detail | None, np.ndarray]:
    """Find the column along which the standardised residuals are most autocorrelated.

    Returns a `Detail` for the best of the columns ``numbers``, or None if none is significant. Also
    returns a mask of the rows whose residual is matched by a neighbour's along any autocorrelated
    column: those are signal, however large.
    """
    order, matched = np.argsort(x, axis=0, kind="stable"), np.zeros(len(x), bool)

    def z_scores(bound: float) -> np.ndarray:
        clipped = np.clip(residuals, -bound, bound)
        ordered = (clipped - clipped.mean())[order]
        products = sum((ordered[lag:] * ordered[:-lag]).sum(0) for lag in range(1, LAGS + 1))
        return products / (clipped.var() * (LAGS * len(x)) ** 0.5 + 1e-12)

    scores = np.maximum(z_scores(2), z_scores(6))  # for many slight effects, or a few large ones
    for rows in order.T[scores > SIGNIFICANT]:
        matched[rows] |= _matched(residuals[rows])
    if not (scores[numbers] > SIGNIFICANT).any():
        return None, matched
    column = numbers[[scores[numbers].argmax()]]
    return Detail(column, INITIAL_WIDTH * usual_range(x[:, column])[0]), matched


def _matched(residuals: np.ndarray) -> np.ndarray:
    """Mark the residuals within a factor of two of a neighbour's, if chance does not explain it."""
    left, right = residuals[:-1], residuals[1:]
    alike = np.abs(left - right) < np.abs(left + right) / 3
    matched, order = np.r_[alike, False] | np.r_[False, alike], np.argsort(residuals)
    first, last = np.searchsorted(residuals[order], np.sort([residuals / 2, 2 * residuals], axis=0))
    matches, by_chance = (
        np.r_[0, np.cumsum(matched[order])],
        2 * (last - first) ** 2 / len(residuals),
    )
    # Matches come in pairs, so their count has twice a Poisson count's variance.
    return matched & (
        matches[last] - matches[first] > by_chance + SIGNIFICANT * np.sqrt(2 * by_chance)
    )
