"""The density of outliers: labels that say nothing about their rows."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtr
from jaxtyping import Array, Float
from numpy.typing import ArrayLike

from ..numerics.tracing import ScalarLike
from .arrays import Numbers, namespace
from .labels import Labels
from .predictive import Residuals
from .target import FARTHEST, Limits

RADII = 2 ** np.arange(1.5, 5.1, 0.5)[:, None]  # of the shells, in spreads from the median
SHELL_WIDTH = 0.3  # on a log scale, so that neighbours overlap
ONE_SIDED_FACTOR = 0.5  # on the radii
TAIL_RADIUS = 8
SPIKE_RADII, SPIKE_WIDTH = np.array([[7], [18], [50], [140]]), 0.4  # in deviations of the noise
COMPONENT_COUNT = len(RADII) + 1
# The share of outliers that are another row's label. It is fixed, since they look too much like
# noise for it to be fitted.
SWAPPED_SHARE = 1 / 3
RUN_DENSITY = 1e12  # exceeds any inlier density


class Outliers(NamedTuple):
    """The components of the outliers' density. `Mixture` fits their shares.

    A *shell* is a log-normal density of the distance from the labels' median, on both sides. There
    are several, and one heavy tail. Each is mixed with the labels' own density, to cover a label in
    the wrong row. All are broad, so a model gains nothing by calling a row an outlier if it can
    predict that row.

    Many outliers on one side inflate the spread. So with a ``side`` the shells are nearer, and hold
    no label on the other side of its prediction.

    On a curve the shells lie around the prediction, since a spike is added to the signal. Half of
    them are sized by the row's own noise, and half by the median noise.
    """

    center: ScalarLike
    spread: ScalarLike
    resolution: ScalarLike  # in spreads. Tied labels show the noise to be no finer than this
    curve_noise: ScalarLike = 0.0  # a curve's median deviation, in spreads; 0 for any other table
    side: ScalarLike = 0  # 1 or -1 if a table's outliers are all too high, or all too low

    def standardize(self, y: Numbers) -> Numbers:
        """The distance of ``y`` from the center, in spreads."""
        return self._to_spreads(y - self.center)

    def compute_densities(
        self, labels: Labels, residuals: Residuals
    ) -> Float[Array, "components n"]:
        """Each component's density at each label, per spread; if censored, the mass beyond it."""
        side, is_curve = labels.side, self.curve_noise > 0
        size = jnp.abs(self.standardize(labels.y)) + 1e-9
        tail = 2 / np.pi * TAIL_RADIUS * (size / (TAIL_RADIUS**2 + size**2)) ** 2
        tail = jnp.where(side == 0, tail, 0.5 / (1 + size / TAIL_RADIUS))
        sizes = jnp.abs(jnp.stack([residuals.standard, self._to_spreads(residuals.difference)]))
        spike_radii = jnp.vstack([SPIKE_RADII, SPIKE_RADII * self.curve_noise])
        shells = _evaluate_shells(
            jnp.where(is_curve, sizes.repeat(len(SPIKE_RADII), 0), size),
            side,
            jnp.where(
                is_curve, spike_radii, jnp.where(self.side == 0, 1, ONE_SIDED_FACTOR) * RADII
            ),
            jnp.where(is_curve, SPIKE_WIDTH, SHELL_WIDTH),
        )
        is_standardized = (np.arange(len(RADII)) < len(SPIKE_RADII))[:, None] & (side == 0)
        spikes = shells * jnp.where(is_standardized, residuals.jacobian * self.spread, 1)
        shells *= 1 + self.side * jnp.sign(labels.y - self.center)
        densities = (1 - SWAPPED_SHARE) * jnp.vstack(
            [shells, tail]
        ) + SWAPPED_SHARE * labels.density
        is_possible = self.side * residuals.standard >= 0
        shells = jnp.where(is_curve, spikes, densities[:-1]) * is_possible
        densities = jnp.vstack([shells, densities[-1]])
        return densities + RUN_DENSITY * labels.is_in_run

    def make_labels(
        self,
        quantiles: np.ndarray,
        limits: Limits,
        y: np.ndarray,
        weight: ArrayLike = 1.0,
        is_in_run: ArrayLike = False,
        is_verified: ArrayLike = False,
    ) -> Labels:
        """Censor ``y`` at the ``limits``, and look up its density in the labels' ``quantiles``."""
        tied = limits.tied()
        masks = (y < tied.floor) | (y > tied.cap), is_in_run, is_verified
        y, side = tied.at_edges(y), tied.side(y)
        density = self._estimate_label_density(quantiles, y, side)
        return Labels(*np.broadcast_arrays(y, side, weight, density, *masks))

    def _estimate_label_density(
        self, quantiles: np.ndarray, y: np.ndarray, side: np.ndarray
    ) -> np.ndarray:
        """A nearest-neighbour density at ``y``, from the standardized labels' ``quantiles``."""
        r, neighbor_count = self.standardize(y), int(np.sqrt(len(quantiles)))
        left, right = np.searchsorted(quantiles, r), np.searchsorted(quantiles, r, "right")
        first = np.maximum(left - neighbor_count, 0)
        last = np.minimum(right + neighbor_count, len(quantiles)) - 1
        width = quantiles[last] - quantiles[first] + self.resolution + 1e-3
        excess = np.abs(r - np.clip(r, quantiles[0], quantiles[-1]))
        density = (last - first) * width / (width + excess) ** 2
        return np.where(side == 0, density, right - left) / len(quantiles)

    def _to_spreads(self, difference: Numbers) -> Numbers:
        bound = FARTHEST * self.spread
        return namespace(difference).clip(difference, -bound, bound) / self.spread


def estimate_resolution(y: np.ndarray, is_uncensored: np.ndarray) -> float:
    """Estimate the labels' rounding from the share of them that are tied at their mode."""
    values, counts = np.unique(y[is_uncensored], return_counts=True)
    if not len(values) or np.ptp(y) == 0:
        return 0.0
    mode, share = values[counts.argmax()], (counts.max() - 1) / len(y)
    distance = np.median(np.abs(y - mode)[y != mode])
    low, high = np.quantile(y[is_uncensored], [0.25, 0.75])
    return 1.5 * share * (1 - share) * float(distance) * (low <= mode <= high)


def _evaluate_shells(size: Array, side: Array, radii: Array, width: Array) -> Array:
    """Log-normal densities on both sides; for a censored label, the mass beyond it."""
    size = size + 1e-9 * radii
    depth = jnp.log(size / radii) / width
    density = jnp.exp(-(depth**2) / 2) / (np.sqrt(2 * np.pi) * width * size)
    return jnp.where(side == 0, density, ndtr(-depth)) / 2
