"""A fitted estimator beside its training table, from which each part of the page is computed."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from ..estimator import PHuberRegressor
from ..plots.training import check_training_rows, even_sample, training_labels, weighted_rows
from ..tuning.diagnosis import Diagnostics


@dataclass(frozen=True)
class Audit:
    """Rows are known by their places in ``table``. Those of weight zero are in no list of rows."""

    estimator: PHuberRegressor
    table: pd.DataFrame
    diagnostics: Diagnostics
    rows: np.ndarray
    trusted: np.ndarray
    suspects: np.ndarray  # the furthest from its prediction first

    @classmethod
    def of(cls, estimator: PHuberRegressor, X: Any, y: Any) -> Self:
        labels, rows = training_labels(estimator, y), weighted_rows(estimator)
        found, table = estimator.tuned_.diagnostics, pd.DataFrame(X, copy=False)
        if getattr(estimator.tuned_, "detector", None) is None:
            raise ValueError("This model was fitted by release 0.3.0. Fit it again for a report.")
        check_training_rows(estimator, table)
        if not np.allclose(labels[rows], found.observed[rows], rtol=1e-6, atol=0):
            raise ValueError("y must be the training labels, in the order in which fit got them.")
        flagged = found.outliers[rows]
        order = np.argsort(-found.outlier_scores[rows[flagged]], kind="stable")
        return cls(estimator, table, found, rows, rows[~flagged], rows[flagged][order])

    def encoded(self, rows: np.ndarray) -> np.ndarray:
        return self.estimator.encode(self.table.iloc[rows])

    def sample(self, most: int) -> np.ndarray:
        return even_sample(self.rows, most)

    def by_relevance(self) -> np.ndarray:
        """The places of the columns, the most relevant first."""
        return np.argsort(-self.estimator.relevance_, kind="stable")
