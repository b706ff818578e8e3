"""The tuner's result: a fitted model with its diagnostics, all held in NumPy."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..gp.ensemble import Ensemble
from ..numerics.checks import as_array
from .diagnosis import Detector, Diagnostics, diagnose_new_rows
from .folds import Resume
from .table import checked_errors


class Choices(NamedTuple):
    """The settings that were given or chosen, averaged over the members, for people to read."""

    kernel: str
    terms: np.ndarray  # a blend's shares of smooth, rough, linear, curve and detail terms
    bandwidth: np.ndarray
    power: float
    lam: float
    delta: float  # in the units of y, at its median
    p: float
    tuning_rows: int
    rank: int  # 0 for an exact fit
    cycles: tuple[tuple[int, float], ...] = ()  # each one's column and period
    steps: tuple[float, ...] = ()  # where a curve jumps


@dataclass(frozen=True)
class Tuned:
    """What `tune` returns. It computes in float64 whatever JAX's settings are."""

    model: Ensemble
    choices: Choices
    detector: Detector | None  # a model from a format-1 file has none
    noise: float  # the standard deviation of the noise, in the units of y
    relevance: np.ndarray
    diagnostics: Diagnostics
    resume: Resume | None  # for a warm start
    sample_weight: np.ndarray | None = None

    @property
    def totals(self) -> tuple[float, float]:
        """The labels' weighted sum, as given and with predictions in place of flagged labels."""
        found = self.diagnostics
        weight = np.ones(len(found.observed)) if self.sample_weight is None else self.sample_weight
        corrected = np.where(found.outliers, found.held_out, found.observed)
        observed, corrected = (
            np.array([found.observed, corrected])[:, weight > 0] @ weight[weight > 0]
        )
        return float(observed), float(corrected)

    def predict(self, x: ArrayLike) -> np.ndarray:
        """The mean of a new, uncorrupted observation."""
        return self.model.predict(x)

    def predict_interval(
        self, x: ArrayLike, coverage: float = 0.9
    ) -> tuple[np.ndarray, np.ndarray]:
        """Bounds that hold this share of new, uncorrupted observations, with equal tails."""
        lower, upper = self.model.predict_quantiles(x, tails(coverage)).T
        return lower, upper

    def diagnose(self, x: ArrayLike, y: ArrayLike, y_error: ArrayLike | None = None) -> Diagnostics:
        """For rows that the model was not fitted on. A NaN label gets no score or probability."""
        if self.detector is None:
            raise ValueError(
                "This model was fitted by release 0.3.0, and cannot judge new rows. Fit it again."
            )
        rows, labels = as_array("x", x, np.float64), as_array("y", y, np.float64)
        if labels.shape != (len(rows),):
            raise ValueError(f"y must have shape {(len(rows),)}, but has {labels.shape}.")
        if y_error is not None and self.model.imputer.usual_error is None:
            raise ValueError("y_error needs a model that was fitted with y_error.")
        known = ~np.isnan(labels)
        bars = None if y_error is None else checked_errors(y_error, known)
        filled = np.where(known, labels, self.detector.outliers.center)
        found = diagnose_new_rows(self.model, self.detector, rows, filled, bars)
        score, probability = (
            np.where(known, values, np.nan) for values in (found.score, found.probability)
        )
        return found._replace(observed=labels, score=score, probability=probability)


def tails(coverage: float) -> list[float]:
    if not 0 < coverage < 1:
        raise ValueError(f"coverage must lie between 0 and 1, but is {coverage}.")
    return [(1 - coverage) / 2, (1 + coverage) / 2]
