"""The predictive distribution of a new label that is an inlier, in the labels' own units."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtr

from .arrays import Numbers, namespace
from .errors import Errors
from .process import Process, RowNoise
from .target import BoxCox, Limits

_SCORES = np.linspace(-4, 4, 81)  # means are sums over these normal quantiles
_WEIGHTS = np.exp(-(_SCORES**2) / 2) / np.exp(-(_SCORES**2) / 2).sum()


class Normal(NamedTuple):
    """A normal distribution for each row."""

    mean: Numbers
    variance: Numbers

    def add_variance(self, variance: Numbers) -> "Normal":
        return Normal(self.mean, self.variance + variance)


class Residuals(NamedTuple):
    """How far each label lies from its predictive distribution."""

    standard: Numbers  # g(y) less its mean, over its standard deviation
    jacobian: Numbers  # d standard / d y
    difference: Numbers  # y less its median


class Predictive(NamedTuple):
    """``y = g^-1(location + std e)``, for each row."""

    location: Numbers
    std: Numbers
    target: BoxCox

    @classmethod
    def from_latent(cls, f: Normal, process: Process, row_noise: RowNoise) -> Self:
        variance = f.variance + process.compute_noise_variance(f.mean, row_noise)
        return cls(f.mean, variance**0.5, process.target)

    def compute_quantiles(self, errors: Errors, limits: Limits, levels: np.ndarray) -> Numbers:
        return limits.observed(self._invert(errors, levels))

    def compute_mean(self, errors: Errors, limits: Limits) -> Numbers:
        """The mean label, by quadrature. ``g^-1(location)`` is the median, and makes totals low."""
        xp = namespace(self.location)
        within = (xp.clip(self._invert(errors, ndtr(_SCORES)), *limits.edges) * _WEIGHTS).sum(1)
        low, high = (self.compute_cdf(errors, edge) for edge in limits.edges)
        mean = within - limits.floor_gap * low + limits.cap_gap * (1 - high)
        return xp.clip(mean, limits.floor, limits.cap)

    def compute_cdf(self, errors: Errors, y: Numbers) -> Numbers:
        """The probability of a label below ``y``, before censoring."""
        return errors.compute_cdf((self.target(y) - self.location) / self.std)

    def compute_residuals(self, y: Numbers) -> Residuals:
        slope = namespace(y, self.location).exp(self.target.log_slope(y)) / self.target.spread
        standard = (self.target(y) - self.location) / self.std
        return Residuals(standard, slope / self.std, y - self.target.inverse(self.location))

    def _invert(self, errors: Errors, levels: np.ndarray) -> Numbers:
        z = self.location[:, None] + self.std[:, None] * errors.compute_quantiles(levels)
        return self.target.inverse(z)
