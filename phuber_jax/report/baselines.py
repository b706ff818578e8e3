"""Held-out predictions of the two simple rules that a model should beat."""

from collections.abc import Sequence

import numpy as np

from ..encoding import Column

FOLDS = 20
PENALTIES = np.logspace(-8, 2, 21)  # of the ridge, for each row, on standardised features


def assign_folds(units: np.ndarray) -> np.ndarray:
    """A fold for each row, at random. Rows of one unit, such as a group, share theirs."""
    unit = np.unique(units, return_inverse=True)[1]
    return np.random.default_rng(0).permutation(unit.max() + 1)[unit] % FOLDS


def design_matrix(columns: Sequence[Column], x: np.ndarray) -> np.ndarray:
    """Standardised numbers, and a centred 0/1 feature for each category and for missing numbers."""
    features = []
    for column, values in zip(columns, x.T, strict=True):
        missing = np.isnan(values)
        if column.kind == "category":
            features += [values == code for code in np.unique(values[~missing])]
        elif not missing.all():
            centred = np.where(missing, 0, values - np.median(values[~missing]))
            features.append(centred / (centred.std() or 1))
        if missing.any():
            features.append(missing)
    design = np.array(features, float).T
    design -= design.mean(0)
    return design


def constant(y: np.ndarray, trusted: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """For each row, the mean of the trusted labels in the other folds."""
    sums, counts = (np.bincount(folds, np.where(trusted, part, 0)) for part in (y, 1))
    return ((sums.sum() - sums) / (counts.sum() - counts))[folds]


def straight_line(
    design: np.ndarray, y: np.ndarray, trusted: np.ndarray, folds: np.ndarray
) -> np.ndarray:
    """For each row, the prediction of a ridge regression on the trusted rows of the other folds.

    The line has two advantages. Its penalty is the one that proves best on these same predictions,
    and they are kept within the trusted labels' range, so that one far row cannot ruin its score.
    """
    known, level = design[trusted], constant(y, trusted, folds)
    centre = y[trusted].mean()
    totals = _moments(known, y[trusted] - centre)
    predictions = np.empty((len(y), len(PENALTIES)))
    for fold in np.unique(folds):
        rows = folds == fold
        own = _moments(design[rows & trusted], y[rows & trusted] - centre)
        gram, products, sums = (total - part for total, part in zip(totals, own, strict=True))
        count, mean_label = np.sum(trusted & ~rows), level[rows][0]
        means = sums / count
        values, vectors = np.linalg.eigh(gram / count - np.outer(means, means))
        covariances = vectors.T @ (products / count - means * (mean_label - centre))
        slopes = vectors @ (covariances[:, None] / (values[:, None] + PENALTIES))
        predictions[rows] = mean_label + (design[rows] - means) @ slopes
    predictions = np.clip(predictions, y[trusted].min(), y[trusted].max())
    squares = (predictions[trusted] - y[trusted, None]) ** 2
    return predictions[:, squares.sum(0).argmin()]


def _moments(design: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sums over rows, so that a fold's can be subtracted from the table's."""
    return design.T @ design, y @ design, design.sum(0)
