"""The distribution of the inliers' standardized errors, from held-out residuals."""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from ..solver.data import GOLDEN
from .arrays import Numbers, namespace

SCORES = np.linspace(-3.6, 3.6, 145)  # the table's levels, as quantiles of a normal distribution
PRIOR_ROW_COUNT = 30  # the weight of Student's t, so that a few dozen rows do not shape the tails
IMPUTATION_FREEDOM = 30  # of the t distribution from which censored residuals are drawn


class Errors(NamedTuple):
    """A table of quantiles. Beyond its ends they grow as a normal distribution's do."""

    levels: Float[np.ndarray, " m"]
    values: Float[np.ndarray, " m"]
    max_score: float  # the normal quantile at which the table ends

    @classmethod
    def from_residuals(
        cls, standard: np.ndarray, side: np.ndarray, weight: np.ndarray, scale: float, count: float
    ) -> Self:
        """Blend the weighted quantiles of the ``standard`` residuals with those of Student's t.

        ``count`` is the effective number of independent residuals. ``side`` marks the censored
        ones; each is replaced by a draw from the tail beyond it, for noise of this ``scale``.
        """
        uniform = (np.arange(len(side)) + 0.5) * GOLDEN % 1
        tail = np.maximum(uniform * stdtr(IMPUTATION_FREEDOM, -side * standard / scale), 1e-12)
        drawn = np.where(side == 0, standard, -side * scale * stdtrit(IMPUTATION_FREEDOM, tail))
        order = np.argsort(drawn)
        order = order[weight[order] > 0]
        drawn, share = drawn[order], weight[order] / weight[order].sum()
        # A new residual falls below the k-th of n with probability k / (n + 1).
        levels = (count * (np.cumsum(share) - share / 2) + 0.5) / (count + 1)
        std = np.sqrt((count * share @ drawn**2 + scale**2) / (count + 1))
        smooth = std * stdtrit(max(count - 5, 2), ndtr(SCORES))
        inside = np.clip(ndtr(SCORES), 1 / (count + 1), count / (count + 1))
        empirical = np.interp(inside, levels, drawn) + std * (SCORES - ndtri(inside))
        values = (count * empirical + PRIOR_ROW_COUNT * smooth) / (count + PRIOR_ROW_COUNT)
        return cls(ndtr(SCORES), values, SCORES[-1])

    @property
    def root_mean_square(self) -> float:
        return float(np.sqrt(np.trapezoid(self.values**2, self.levels)))

    def compute_quantiles(self, levels: np.ndarray) -> Numbers:
        xp = namespace(self.values)
        stretch = xp.maximum(np.abs(ndtri(levels)) / self.max_score, 1)
        return xp.interp(levels, self.levels, self.values) * stretch

    def compute_cdf(self, value: Numbers) -> Numbers:
        return namespace(value).interp(value, self.values, self.levels, left=0.0, right=1.0)
