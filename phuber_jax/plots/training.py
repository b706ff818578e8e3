"""The training rows, as the plots and the report take them from the user."""

from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

if TYPE_CHECKING:
    from ..estimator import PHuberRegressor

_ONE_TARGET = (
    "Plots and reports are for one target. Pass one of the estimator's estimators_, with its "
    "column of y."
)


def check_one_target(estimator: "PHuberRegressor") -> None:
    if hasattr(estimator, "estimators_"):
        raise ValueError(_ONE_TARGET)
    check_is_fitted(estimator, "tuned_")


def training_labels(estimator: "PHuberRegressor", y: Any) -> np.ndarray:
    """``y`` as a vector, if it has one label for each row that the estimator was fitted on."""
    if np.ndim(y) == 2 and np.shape(y)[1] > 1:
        raise ValueError(_ONE_TARGET)
    check_one_target(estimator)
    if np.size(y) != (count := len(estimator.outliers_)):
        raise ValueError(f"y must be the {count} training labels, not {np.size(y)}.")
    return np.ravel(np.asarray(y, float))


def check_training_rows(estimator: "PHuberRegressor", X: Any) -> None:
    if len(X) != (count := len(estimator.outliers_)):
        raise ValueError(f"X must be the {count} training rows, not {len(X)}.")


def weighted_rows(estimator: "PHuberRegressor") -> np.ndarray:
    """The places of the training rows whose weight was not zero."""
    return np.flatnonzero(np.isfinite(estimator.held_out_predictions_))


def even_sample(rows: np.ndarray, most: int) -> np.ndarray:
    """One from each of ``most`` equal stretches.

    It is taken at random, since a fixed step could meet only one weekday or one site of a table
    that repeats them in order.
    """
    if len(rows) <= most:
        return rows
    edges = np.arange(most + 1) * len(rows) // most
    return rows[np.random.default_rng(0).integers(edges[:-1], edges[1:])]
