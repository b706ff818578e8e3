"""Fit the final mixture and the errors' distribution to the nested held-out residuals."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from scipy.special import expit

from ..gp.errors import Errors
from ..gp.labels import Labels
from ..gp.mixture import Cluster, Contamination, Evidence, Mixture
from ..gp.predictive import Predictive, Residuals
from ..gp.shapes import make_shapes
from ..gp.target import Limits
from ..numerics.compilation import jitted
from ..numerics.padding import padded
from .config import SQUARED_SHAPE, TuningConfig

CALIBRATION_ROWS = 16384
EM_ROUND_COUNT = 24
CLUSTER_DISTANCES = np.array([[4.5], [8]])  # initial values, in deviations of the noise
MIN_NOISE_CLUSTER_SHARE = 0.07  # lower keeps rarer real events, and more wrong labels
MIN_INLIER_PROBABILITY = 0.1  # a less likely row could set the tails by its size alone
MAX_LOGARITHMIC_POWER = 0.5  # a lower power is nearer to a logarithm than to a line


def fit_final_mixture(
    config: TuningConfig, contamination: Contamination, labels: Labels, residuals: Residuals
) -> Mixture:
    """The best noise shape, or normal noise plus a `Cluster` if that is clearly better.

    The cluster counts as noise if it is common, tight, near and on one side, as an occasional
    costly event is. Otherwise it holds labels that are wrong by a few standard deviations.
    """
    # The heaviest shape steadies tuning, but here it would pass errors of 8 deviations as noise.
    shapes = config.noise_shapes[:-1] or config.noise_shapes
    weight, shape_count = labels.weight, len(shapes)
    size = config.exact_rows if len(weight) <= config.exact_rows else CALIBRATION_ROWS
    labels, residuals = jax.tree.map(lambda values: padded(values, size), (labels, residuals))
    labels.weight[len(weight) :] = 0
    distance = np.vstack([np.full((shape_count, 1), 8.0), CLUSTER_DISTANCES])
    has_cluster = np.arange(len(distance))[:, None] >= shape_count
    cluster = Cluster(distance, 1.5 + 0 * distance, has_cluster * np.full(2, 0.02))
    start = Mixture.init(make_shapes(shapes + 2 * (SQUARED_SHAPE,)))
    arguments = start._replace(cluster=cluster), contamination, labels, residuals
    mixture, scores = jax.device_get(
        jitted(_fit_mixture, True)(*jax.tree.map(np.asarray, arguments))
    )
    scores = scores[:, : len(weight)] * weight
    clustered = mixture._replace(best_index=shape_count + scores[shape_count:].sum(1).argmax())
    gain = scores[clustered.best_index] - scores[mixture.best_index]
    # The Bayesian information criterion for three more parameters, and one standard error.
    min_gain = max(1.5 * np.log(len(gain)), gain.std() * len(gain) ** 0.5)
    if gain.sum() <= min_gain or contamination.is_gross_only or not mixture.shares.any():
        return mixture.select_best()
    mixture = clustered.select_best()
    assert mixture.cluster is not None
    distance, width = ((value / mixture.scale).item() for value in mixture.cluster[:2])
    smaller, larger = np.sort(mixture.cluster.shares[0])
    is_common = larger > max(MIN_NOISE_CLUSTER_SHARE, 4 * smaller)
    is_noise = is_common and distance < 10 and width < max(1.5, distance / 4)
    return mixture._replace(is_cluster_noise=np.bool(is_noise))


def _fit_mixture(
    start: Mixture, contamination: Contamination, labels: Labels, residuals: Residuals
) -> tuple[Mixture, Array]:
    evidence = Evidence.from_residuals(contamination.outliers, labels, residuals)

    def update(_: Array, carry: tuple[Mixture, Array]) -> tuple[Mixture, Array]:
        mixture = carry[0]
        return mixture.update(evidence, contamination)[0], mixture.compute_log_scores(evidence)

    no_scores = jnp.zeros((len(start.scale), len(labels.y)))
    return jax.lax.fori_loop(0, EM_ROUND_COUNT, update, (start, no_scores))


def compute_log_odds_offset(log_odds: np.ndarray, max_share: float) -> np.float64:
    """The least offset that leaves at most ``max_share`` of the ``log_odds`` positive."""
    return np.maximum(np.sort(log_odds)[::-1][int(max_share * len(log_odds))], 0)


def estimate_errors(
    mixture: Mixture,
    labels: Labels,
    standard: np.ndarray,
    log_odds: np.ndarray,
    groups: np.ndarray | None,
    is_symmetric: bool,
) -> Errors:
    """The distribution of the inliers' ``standard`` residuals.

    If it is made symmetric, the mean label is the fit itself.
    """
    inlier = expit(-log_odds)
    is_likely = inlier >= min(MIN_INLIER_PROBABILITY, inlier.max())
    weight = labels.weight * np.where(is_likely, inlier + 1e-100, 0)
    count = weight.sum() ** 2 / (weight @ weight)
    if groups is not None:
        count /= _compute_design_effect(standard * is_likely, weight, groups)
    signs = [1, -1] if is_symmetric else [1]
    standard, side = (np.kron(signs, values) for values in (standard, labels.side))
    weight = np.tile(weight, len(signs))
    return Errors.from_residuals(standard, side, weight, mixture.scale.item(), count)


def _compute_design_effect(standard: np.ndarray, weight: np.ndarray, groups: np.ndarray) -> float:
    """The factor by which correlation within ``groups`` inflates the variance of a variance."""
    sizes, sums = (
        np.bincount(groups.astype(int), values) for values in (weight, weight * standard)
    )
    correlation = np.sum(sums**2 / np.maximum(sizes, 1e-300)) / (weight @ standard**2 + 1e-300)
    return 1 + max(sizes @ sizes / sizes.sum() - 1, 0) * correlation**2


def select_limits(limits: Limits, predictives: Sequence[Predictive], errors: Errors) -> Limits:
    """The limits to predict within. A bound at zero is kept only if the labels crowd towards it.

    They do, as amounts do, if ``g`` is near a logarithm or if some would have been expected beyond
    zero. Other labels, such as temperatures, may be on a trend that goes through zero.
    """
    below = np.concatenate([predictive.compute_cdf(errors, 0.0) for predictive in predictives])
    power = np.mean([p.target.power if p.target.bends else 1 for p in predictives])
    is_bounded = power < MAX_LOGARITHMIC_POWER or np.minimum(below, 1 - below).sum() > 0.5
    return limits if is_bounded else limits.tied()
