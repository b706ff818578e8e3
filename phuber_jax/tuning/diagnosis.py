"""What a fitted model says about its rows and columns."""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array
from scipy.special import expit

from ..gp.batching import map_compiled_blocks
from ..gp.ensemble import Ensemble
from ..gp.errors import Errors
from ..gp.labels import Labels
from ..gp.mixture import Evidence, Mixture
from ..gp.outliers import Outliers
from ..gp.posterior import predict_mean
from ..gp.predictive import Normal, Predictive, Residuals
from ..gp.target import Limits
from .runner import map_tasks

COVERAGE = 0.9  # of the bounds in `Diagnostics`
RELEVANCE_PREDICTIONS = 3072  # for all the columns together, unless there are very many


class Diagnostics(NamedTuple):
    """One value per row, from a prediction that has not seen it; NaN for a row without weight."""

    observed: np.ndarray
    held_out: np.ndarray  # the mean
    lower: np.ndarray
    upper: np.ndarray
    score: np.ndarray  # the residual of g(y) over its deviation
    probability: np.ndarray  # of being an outlier

    @property
    def outlier_scores(self) -> np.ndarray:
        return np.abs(self.score)

    @property
    def outliers(self) -> np.ndarray:
        return self.probability > 0.5


class Detector(NamedTuple):
    """What turns a residual into a score and a probability."""

    outliers: Outliers
    label_quantiles: np.ndarray  # in spreads from the center
    mixture: Mixture
    residual_std: float  # of the inliers' standard residuals


def classify_rows(
    outliers: Outliers, mixture: Mixture, labels: Labels, residuals: Residuals
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's `Evidence.score`, and its log odds of being an outlier."""
    shared = jax.tree.map(np.asarray, (outliers, mixture))
    score, log_odds = map_compiled_blocks(_classify_rows, shared, (labels, residuals))
    return np.asarray(score), np.asarray(log_odds)


def _classify_rows(
    shared: tuple[Outliers, Mixture], rows: tuple[Labels, Residuals]
) -> tuple[Array, Array]:
    evidence = Evidence.from_residuals(shared[0], *rows)
    return evidence.score, shared[1].classify(evidence).log_odds


def summarize_predictive(predictive: Predictive, errors: Errors, limits: Limits) -> np.ndarray:
    """Each row's mean label and its lower and upper bounds, as ``(rows, 3)``."""
    bounds = predictive.compute_quantiles(
        errors, limits, np.array([1 - COVERAGE, 1 + COVERAGE]) / 2
    )
    return np.c_[predictive.compute_mean(errors, limits), np.clip(bounds, limits.floor, limits.cap)]


def diagnose_new_rows(
    model: Ensemble, detector: Detector, x: np.ndarray, y: np.ndarray, y_error: np.ndarray | None
) -> Diagnostics:
    """The diagnostics of rows that the model was not fitted on."""

    def describe(predictive: Predictive, _: Normal, y: np.ndarray) -> tuple[np.ndarray, Residuals]:
        summary = summarize_predictive(predictive, model.errors, model.limits)
        return summary, predictive.compute_residuals(y)

    outliers, label_quantiles, mixture, residual_std = detector
    labels = outliers.make_labels(label_quantiles, model.limits, y)
    summary, residuals = model.average_members(describe, x, labels.y, y_error)
    score, log_odds = classify_rows(outliers, mixture, labels, residuals)
    mean, lower, upper = summary.T
    return Diagnostics(y, mean, lower, upper, score / residual_std, expit(log_odds))


def compute_relevance(model: Ensemble, x: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Permutation importance: each column's share of the squared change in ``f`` on shuffling it.

    ``x`` is imputed, and in random order. Each member takes some of the rows.
    """
    count, members = len(model.imputer.fill), model.members
    rows = int(np.clip(RELEVANCE_PREDICTIONS // (count + 1), 128, 512))
    x, weight = x[-rows:], weight[-rows:]
    source = np.r_[np.arange(count), model.imputer.marked]
    source = np.pad(source, (0, x.shape[1] - len(source)), constant_values=-1)
    other = np.roll(x, 1, axis=0)

    def squares(k: int) -> np.ndarray:
        mine, fitted = slice(k % len(x), None, len(members)), members[k].posterior.model

        def swapping(columns: np.ndarray) -> np.ndarray:
            swapped = np.where(source == columns[:, None, None], other[mine], x[mine])
            return predict_mean(fitted, np.concatenate(swapped)).reshape(len(columns), -1)

        # The last index is no column's, so it gives the rows as they are.
        groups = np.array_split(np.arange(count + 1), count // 64 + 1)
        *after, before = np.vstack(list(map(swapping, groups)))
        return (after - before) ** 2 @ weight[mine]

    total = model.shares @ map_tasks(squares, range(len(members)))
    return total / total.sum() if total.any() else np.full(count, 1 / count)
