"""How a fitted model's prediction changes along one feature, while the others stay as usual."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import ndtri

from ..encoding import Column
from ..gp.ensemble import Ensemble
from ..tuning.tuned import tails

if TYPE_CHECKING:
    from ..estimator import PHuberRegressor

MOST_EFFECTS = 9
LEAST_RELEVANCE = 0.01
MOST_LEVELS = 12
TRIMMED = 0.01  # of the rows at each end, where a few far values would squeeze all the others
COARSE_GRID, FINE_GRID = 256, 1000
POINTS_A_CYCLE = 12


class Effect(NamedTuple):
    """The mean prediction at some encoded values of a column, and the band for that mean."""

    column: Column
    values: np.ndarray
    mean: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    seen: np.ndarray  # the rows' own values


def important_features(estimator: "PHuberRegressor") -> list[int]:
    """The places of the most relevant columns, in falling order; always at least one."""
    first, *others = np.argsort(-estimator.relevance_, kind="stable")[:MOST_EFFECTS].tolist()
    return [first, *(k for k in others if estimator.relevance_[k] >= LEAST_RELEVANCE)]


def effect_of(estimator: "PHuberRegressor", x: np.ndarray, k: int, coverage: float) -> Effect:
    """The effect of column ``k``, over the values that it takes in the encoded rows ``x``."""
    column, seen = estimator.columns_[k], x[:, k]
    if column.kind == "category":
        distinct, counts = np.unique(seen, return_counts=True)
        values = distinct[np.argsort(-counts, kind="stable")[:MOST_LEVELS]]
    else:
        periods = [period for place, period in estimator.hyperparameters_["periods"] if place == k]
        detail = 0.0 if x.shape[1] == 1 else min(periods, default=np.inf) / POINTS_A_CYCLE
        values = _grid(seen[~np.isnan(seen)], detail)
    rows = along(estimator, x, k, values)
    mean = estimator.model_.predict(rows)
    lower, upper = mean_band(estimator.model_, rows, mean, coverage)
    return Effect(column, values, mean, lower, upper, seen)


def along(estimator: "PHuberRegressor", x: np.ndarray, k: int, values: np.ndarray) -> np.ndarray:
    """Rows with these values in column ``k``, and the usual values of ``x`` in the others."""
    usual = [_usual(seen, c) for c, seen in zip(estimator.columns_, x.T, strict=True)]
    rows = np.tile(usual, (len(values), 1))
    rows[:, k] = values
    return rows


def mean_band(model: Ensemble, rows: np.ndarray, mean: np.ndarray, coverage: float) -> np.ndarray:
    """Lower and upper bounds for the mean prediction itself, which leave out the noise."""
    reach = np.outer(ndtri(tails(coverage)), model.predict_std(rows))
    return np.clip(mean + reach, model.limits.floor, model.limits.cap)


def level_name(column: Column, code: float) -> str:
    return "(missing)" if np.isnan(code) else (*column.levels, "(other)")[int(code)]


def _grid(known: np.ndarray, longest_step: float) -> np.ndarray:
    """If one block of rows is too coarse, the rows' own values join in, so no peak is missed."""
    distinct = np.unique(known)
    if len(distinct) <= MOST_LEVELS:  # such as 0 and 1, between which nothing exists
        return distinct
    low, high = np.quantile(known, [TRIMMED, 1 - TRIMMED], method="nearest")
    if 0 < (high - low) / COARSE_GRID <= longest_step:
        return np.linspace(low, high, COARSE_GRID)
    return np.union1d(distinct, np.linspace(distinct[0], distinct[-1], FINE_GRID))


def _usual(seen: np.ndarray, column: Column) -> float:
    """The commonest category, or the median among the values that occur."""
    if not len(known := seen[~np.isnan(seen)]):
        return np.nan
    if column.kind == "category":
        return float(np.bincount(known.astype(int)).argmax())
    return float(np.quantile(known, 0.5, method="lower"))
