"""Approximate each row's likelihood by a Gaussian one, so that the linear algebra stays exact.

Outliers, heavy tails and censoring are not Gaussian. As in expectation propagation (EP), each row
is replaced by a *site*: a pseudo-label with a variance and a weight. `update_sites` revises it from
the row's leave-one-out (LOO) distribution, which EP calls its cavity.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtr
from jaxtyping import Array

from .arrays import Numbers
from .labels import Labels
from .mixture import Classification
from .predictive import Normal
from .process import Process, RowNoise

MIN_WEIGHT = 1e-10  # a row keeps this much, so that it still gets a leave-one-out prediction
DAMPING = 0.35  # the share of its old value that a revised site keeps: steadier, but slower
# The log odds of being an outlier at which a row has half its weight. Two inliers with the same
# rare cause each need the other in the fit. Higher keeps such rows, and more outliers too.
LOG_ODDS_MARGIN = 2
MIN_ROBUSTNESS = 1e-3  # below it a row is rejected outright
MIN_TAIL_WEIGHT = 0.02  # rejecting a row outright is left to its robustness weight


class Sites(NamedTuple):
    """The sites of all the rows, with one value per row in each field."""

    y: Numbers  # the label, the edge of a censored one, or the center for a rejected one
    weight: Numbers  # the sample weight times the robustness weight
    tail_weight: Numbers  # below one for a row in the tail of the inliers' noise
    expected: Numbers  # the row's LOO prediction, which sets its noise
    shift: Numbers  # from ``g(y)`` to the pseudo-label
    extra_variance: Numbers  # of a censored row's pseudo-label

    @classmethod
    def init(
        cls, labels: Labels, robustness: np.ndarray, center: float, expected: Numbers = 0.0
    ) -> Self:
        """The sites before any update. A censored row is taken to lie at its edge."""
        weight = labels.weight * np.maximum(robustness, labels.is_verified)
        zero, is_used = np.zeros(len(weight)), weight > MIN_WEIGHT
        y, weight = np.where(is_used, labels.y, center), np.maximum(weight, MIN_WEIGHT)
        return cls(y, weight, zero + 1, zero + expected, np.where(is_used, 0.0, expected), zero)

    def compute_labels(self, process: Process) -> Numbers:
        """The pseudo-labels ``z``, on the scale of ``g``."""
        return process.target(self.y) + self.shift

    def compute_variance(self, process: Process, row_noise: RowNoise) -> Numbers:
        """The variance ``v`` of each pseudo-label around ``f``."""
        noise = process.compute_noise_variance(self.expected, row_noise) + row_noise.gap_variance
        return noise / self.tail_weight + self.extra_variance


def compute_robustness(classification: Classification) -> Array:
    """Each row's inlier probability, with the odds moved in its favour by `LOG_ODDS_MARGIN`."""
    weight = jax.nn.sigmoid(LOG_ODDS_MARGIN - classification.log_odds)
    return weight * (weight > MIN_ROBUSTNESS)


def update_sites(
    sites: Sites,
    process: Process,
    row_noise: RowNoise,
    labels: Labels,
    held_out: Normal,
    robustness: Array,
    tail_weight: Array,
) -> Sites:
    """One damped EP update, from the LOO distribution ``held_out`` and the rows' new weights.

    A censored row's pseudo-label comes from matching moments. Without damping, two rows that
    disagree could reject each other in turn. A row that had no weight is not damped.
    """
    memory, weight = DAMPING * (sites.weight > MIN_WEIGHT), labels.weight * robustness
    weight = (weight > 0) * (memory * sites.weight + (1 - memory) * weight)
    is_used, is_censored = weight > MIN_WEIGHT, labels.side != 0
    noise = process.compute_noise_variance(held_out.mean, row_noise)
    cavity = Normal(held_out.mean - process.target(labels.y), held_out.variance + noise)
    new = _match_censored_moments(cavity, labels.side)
    old_precision = memory / (noise + sites.extra_variance)
    new_precision = (1 - memory) / (noise + new.variance)
    precision = old_precision + new_precision
    shift = jnp.where(is_censored, old_precision * sites.shift + new_precision * new.mean, 0)
    return Sites(
        y=jnp.where(is_used, labels.y, process.target.centre),
        weight=jnp.maximum(weight, MIN_WEIGHT),
        tail_weight=jnp.clip(tail_weight, MIN_TAIL_WEIGHT, 1),
        expected=held_out.mean,
        shift=jnp.where(is_used, shift / precision, held_out.mean),
        extra_variance=jnp.where(is_censored, jnp.maximum(1 / precision - noise, 0), 0),
    )


def _match_censored_moments(cavity: Normal, side: Array) -> Normal:
    """The observation that gives ``cavity`` the mean and variance of its part beyond zero."""
    std = jnp.sqrt(cavity.variance)
    u = jnp.clip(side * cavity.mean / std, -30, 6)
    mills = jnp.exp(-(u**2) / 2) / (ndtr(u) * np.sqrt(2 * np.pi))
    mean = cavity.mean + side * std / (mills + u)
    return Normal(mean, cavity.variance * (1 / (mills * (mills + u)) - 1))
