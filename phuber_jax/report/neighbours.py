"""The trusted rows that are most like a suspect one, in the columns that matter to the model."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from ..encoding import Column

CHUNK = 32_768  # trusted rows whose distances are held at once


def most_similar(
    columns: Sequence[Column],
    relevance: np.ndarray,
    x: np.ndarray,
    suspects: np.ndarray,
    trusted: np.ndarray,
    count: int,
) -> np.ndarray:
    """For each suspect, the places in ``x`` of ``count`` trusted rows, the nearest first.

    Numbers and dates differ by the square of the gap between their ranks, so units and far values
    do not matter. Categories are equal or not, and so is being missing. Each column's difference
    is divided by its mean over all pairs of rows, and multiplied by the column's relevance.
    """
    ranks, codes, weights = _coordinates(columns, relevance, x)
    nearest, distances = np.empty((len(suspects), 0), int), np.empty((len(suspects), 0))
    for start in range(0, len(trusted), CHUNK):
        rows = trusted[start : start + CHUNK]
        new = cdist(ranks[suspects], ranks[rows], "sqeuclidean")
        for values, weight in zip(codes, weights, strict=True):
            new += weight * (values[suspects, None] != values[rows])
        best = np.argpartition(new, min(count, len(rows)) - 1)[:, :count]
        nearest = np.c_[nearest, rows[best]]
        distances = np.c_[distances, np.take_along_axis(new, best, 1)]
    return np.take_along_axis(nearest, np.lexsort((nearest, distances))[:, :count], 1)


def _coordinates(
    columns: Sequence[Column], relevance: np.ndarray, x: np.ndarray
) -> tuple[np.ndarray, list[np.ndarray], list[float]]:
    """Scaled ranks; and codes, with the distance that each one adds where it differs."""
    ranks, codes, weights = np.zeros(x.shape), [], []
    for k, (column, share, values) in enumerate(zip(columns, relevance, x.T, strict=True)):
        known = ~np.isnan(values)
        if column.kind == "category":
            code = np.where(known, values + 1, 0).astype(np.int16)
            unequal = 1 - np.sum((np.bincount(code) / len(code)) ** 2)
        else:
            code, unequal = known, float(not known.all())
            ranks[known, k] = pd.Series(values[known]).rank() - (known.sum() + 1) / 2
            ranks[:, k] *= np.sqrt(share / (2 * ranks[:, k].var() or 1))
        if unequal:
            codes.append(code)
            weights.append(share / unequal)
    return ranks, codes, weights
