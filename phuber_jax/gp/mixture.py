"""Tell inliers from outliers, by a mixture fitted to leave-one-out (LOO) residuals.

The mixture's log density is the held-out score by which the tuner compares models.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..numerics.linalg import dot
from ..numerics.tracing import ScalarLike
from ..solver.data import weighted_quantile
from .arrays import Leaf, Numbers
from .labels import Labels
from .outliers import COMPONENT_COUNT, Outliers
from .predictive import Residuals
from .shapes import NoiseShape

MAX_OUTLIER_SHARE = 0.47  # so that inliers are the majority
MIN_ROW_COUNT = 5  # with fewer, no row is an outlier
INITIAL_SHARE = 0.008  # of each outlier component, before EM
# Pseudo-counts: so many outliers of each component in so many rows. More flags small tables sooner.
PRIOR_OUTLIER_COUNT, PRIOR_ROW_COUNT = 0.02, 5
IMPOSSIBLE_FACTOR = 1e-9  # on the inlier density of a label beyond a limit
# A gross error's residual is over so many times this quantile of all the residuals.
GROSS_FACTOR, GROSS_QUANTILE = 2.5, 0.97
# In scales of the noise. A nearer cluster is the noise's tail; `Outliers` covers a farther one.
MIN_CLUSTER_DISTANCE, MAX_CLUSTER_DISTANCE = 3.5, 12
TINY_DENSITY = 1e-300


class Contamination(NamedTuple):
    """What is assumed of the outliers."""

    outliers: Outliers
    max_share: ScalarLike = MAX_OUTLIER_SHARE  # 0 makes every row an inlier
    # Whether the noise is broad. Only rows far beyond it are then outliers, and the others are
    # fitted by least squares, since discounting a skewed tail would bias the mean.
    is_gross_only: ScalarLike = False


class Evidence(NamedTuple):
    """The terms of each row's likelihood that do not depend on the mixture's parameters."""

    standard: Float[Array, " n"]
    jacobian: Float[Array, " n"]  # d standard / d y, with y in spreads
    resolution: Float[Array, " n"]  # as a standard residual
    outlier_densities: Float[Array, "components n"]
    labels: Labels

    @classmethod
    def from_residuals(cls, outliers: Outliers, labels: Labels, residuals: Residuals) -> Self:
        jacobian = residuals.jacobian * outliers.spread
        possibility = jnp.where(labels.is_impossible & ~labels.is_verified, IMPOSSIBLE_FACTOR, 1)
        densities = outliers.compute_densities(labels, residuals) * ~labels.is_verified
        resolution = outliers.resolution * jacobian
        return cls(residuals.standard, jacobian * possibility, resolution, densities, labels)

    @property
    def score(self) -> Array:
        """The standard residual; 0 for a censored label whose prediction is beyond its limit."""
        return jnp.where(self.labels.side * self.standard < 0, 0, self.standard)

    def mask_densities(self, min_score: Array) -> Float[Array, "components n"]:
        """The outlier densities, with zeros where the residual is below ``min_score``."""
        is_certain = jnp.logical_or(self.labels.is_impossible, self.labels.is_in_run)
        is_possible = jnp.logical_or(jnp.abs(self.score) >= min_score, is_certain)
        return self.outlier_densities * is_possible


class Classification(NamedTuple):
    """What a `Mixture` says of each row."""

    log_odds: Numbers  # of being an outlier
    tail_weight: Numbers  # the noise's IRLS weight
    log_score: Numbers  # the log predictive density


class Cluster(NamedTuple):
    """Standard residuals that gather at a distance from zero, on either side or on both."""

    distance: Float[Leaf, "k 1"]
    width: Float[Leaf, "k 1"]
    shares: Float[Leaf, "k 2"]  # above and below

    def compute_densities(self, evidence: Evidence) -> Float[Array, "2 k n"]:
        width = jnp.hypot(self.width, evidence.resolution)
        u = (np.array([1, -1])[:, None, None] * evidence.standard - self.distance) / width
        normal = jnp.exp(-(u**2) / 2) / (np.sqrt(2 * np.pi) * width)
        return self.shares.T[..., None] * normal * evidence.jacobian * (evidence.labels.side == 0)

    @classmethod
    def from_memberships(cls, memberships: Array, evidence: Evidence, scale: Array) -> Self:
        """The EM update, kept clear of the noise, whose scale is given."""
        weight, size = memberships.sum(0) + TINY_DENSITY, jnp.minimum(abs(evidence.standard), 1e6)
        weight /= weight.sum(1, keepdims=True)
        bounds = MIN_CLUSTER_DISTANCE * scale, MAX_CLUSTER_DISTANCE * scale
        distance = jnp.clip((weight * size).sum(1, keepdims=True), *bounds)
        width = jnp.sqrt((weight * (size - distance) ** 2).sum(1, keepdims=True))
        shares = memberships.sum(2).T / evidence.labels.weight.sum()
        shares = jnp.minimum(shares, MAX_OUTLIER_SHARE / 2)
        return cls(distance, jnp.clip(width, scale, distance / 3), shares)


class Components(NamedTuple):
    """The terms of a `Mixture` for each candidate and row. Densities include their shares."""

    log_inlier: Array
    outlier: Array
    clustered: Array
    tail_weight: Array  # the inliers' IRLS weight
    square: Array  # the expectation of that weight times the squared standardized residual

    @property
    def total(self) -> Array:
        return jnp.exp(self.log_inlier) + self.outlier + self.clustered + TINY_DENSITY


class Mixture(NamedTuple):
    """The density of residuals: a `NoiseShape` for inliers, `Outliers`, and perhaps a `Cluster`.

    Candidate shapes are fitted side by side, along the first axis of each array. ``best_index`` is
    that of the highest likelihood, which is how ``p`` and ``delta`` are learnt.
    """

    shape: NoiseShape
    scale: Float[Leaf, "k 1"]
    shares: Float[Leaf, "k components"]
    cluster: Cluster | None = None
    is_cluster_noise: ScalarLike = np.False_  # or else its rows are outliers
    best_index: ScalarLike = np.int64(0)
    min_score: ScalarLike = np.float64(0)  # a smaller standard residual is never an outlier's
    log_odds_offset: ScalarLike = np.float64(0)  # holds the flagged share within its bound

    @classmethod
    def init(cls, shape: NoiseShape) -> Self:
        count = len(jax.tree.leaves(shape)[0])
        return cls(shape, np.ones((count, 1)), np.full((count, COMPONENT_COUNT), INITIAL_SHARE))

    def select_best(self) -> "Mixture":
        """The mixture of the best candidate alone."""
        shape, scale, shares, cluster = jax.tree.map(lambda a: a[self.best_index][None], self[:4])
        return self._replace(
            shape=shape, scale=scale, shares=shares, cluster=cluster, best_index=np.int64(0)
        )

    def classify(self, evidence: Evidence) -> Classification:
        """Each row's odds of being an outlier, and its log density, under the best candidate."""
        best = self.select_best()
        return best._classify_components(best._evaluate_components(evidence), evidence)

    def compute_log_scores(self, evidence: Evidence) -> Float[Array, "k n"]:
        """Each row's log density under each candidate."""
        return jnp.log(self._evaluate_components(evidence).total)

    def update(
        self, evidence: Evidence, contamination: Contamination
    ) -> tuple["Mixture", Classification]:
        """One round of expectation-maximization (EM), and the classification by its E-step."""
        weight, is_gross_only = evidence.labels.weight, contamination.is_gross_only
        row_count = (weight > 0).sum()
        broad_score = weighted_quantile(jnp.abs(evidence.score), weight, jnp.array(GROSS_QUANTILE))
        current = self._replace(min_score=is_gross_only * GROSS_FACTOR * broad_score)
        components = current._evaluate_components(evidence)
        log_likelihoods = (jnp.log(components.total) * weight).sum(1)
        # Few rows leave the scale uncertain, which makes the tails heavy: light ones are penalized.
        tail_mass = self.shape.compute_survival(jnp.full_like(self.scale, 4))[:, 0]
        log_prior = 1e3 * jnp.minimum(jnp.log(tail_mass * row_count**3), 0)
        if self.cluster is not None:  # the caller judges the candidates that have one
            log_prior = jnp.where(self.cluster.shares.any(1), -jnp.inf, log_prior)
        current = current._replace(best_index=jnp.argmax(log_likelihoods + log_prior))
        classification = current._classify_components(components, evidence)

        # The added counts are priors: one row at the nominal scale, and a trace of each outlier.
        per_density = weight / components.total
        inlier = jnp.exp(components.log_inlier) * per_density
        squares = self.scale[:, 0] ** 2 * (inlier * components.square).sum(1)
        scale = jnp.sqrt((squares + 1) / (inlier.sum(1) + 1))[:, None]
        counts = self.shares * dot(per_density, evidence.mask_densities(current.min_score).T)
        shares = (counts + PRIOR_OUTLIER_COUNT) / (weight.sum() + PRIOR_ROW_COUNT)
        max_share = contamination.max_share * (row_count >= MIN_ROW_COUNT)
        shares *= jnp.minimum(max_share / shares.sum(1, keepdims=True), 1)
        cluster = None
        if self.cluster is not None:
            memberships = self.cluster.compute_densities(evidence) * per_density
            cluster = Cluster.from_memberships(memberships, evidence, scale)
        return current._replace(scale=scale, shares=shares, cluster=cluster), classification

    def _evaluate_components(self, evidence: Evidence) -> Components:
        scale, side = jnp.hypot(self.scale, evidence.resolution), evidence.labels.side
        u = evidence.standard / scale
        log_density, weight = self.shape.compute_log_density(u), self.shape.compute_tail_weight(u)
        survival = self.shape.compute_survival(jnp.abs(u))
        log_mass = _compute_safe_log(jnp.where(side * u > 0, survival, 1 - survival))
        square = jnp.where(side == 0, weight * u**2, 1 + side * u * jnp.exp(log_density - log_mass))
        log_value = jnp.where(side == 0, log_density + jnp.log(evidence.jacobian / scale), log_mass)
        outlier = dot(self.shares, evidence.mask_densities(self.min_score))
        clustered, other_share = jnp.zeros_like(outlier), self.shares.sum(1, keepdims=True)
        if self.cluster is not None:
            clustered = self.cluster.compute_densities(evidence).sum(0)
            other_share += self.cluster.shares.sum(1, keepdims=True)
        log_inlier = log_value + jnp.log1p(-other_share)
        return Components(log_inlier, outlier, clustered, jnp.where(side == 0, weight, 1), square)

    def _classify_components(self, components: Components, evidence: Evidence) -> Classification:
        best = Components(*(values[self.best_index] for values in components))
        log_inlier = jnp.logaddexp(best.log_inlier, jnp.log(best.clustered * self.is_cluster_noise))
        outlier = best.outlier + jnp.where(self.is_cluster_noise, 0, best.clustered)
        is_verified, log_odds = evidence.labels.is_verified, _compute_safe_log(outlier) - log_inlier
        return Classification(
            jnp.where(is_verified | (outlier == 0), -jnp.inf, log_odds - self.log_odds_offset),
            jnp.where(is_verified, 1, best.tail_weight),
            jnp.log(best.total),
        )


def _compute_safe_log(density: Array) -> Array:
    return jnp.log(density + TINY_DENSITY)
