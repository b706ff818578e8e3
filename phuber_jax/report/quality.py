"""Whether the model beats a constant and a straight line, and whether its ranges hold."""

from typing import Literal, NamedTuple

import numpy as np

from ..tuning.diagnosis import COVERAGE
from . import baselines
from .audit import Audit

LEAST_ROWS = 5  # trusted ones; fewer say nothing about any rule
MOST_ROWS = 200_000
MOST_FEATURES = 1000  # of the straight line
MOST_CELLS = 10_000_000  # of the line's rows by its features, which bounds the memory
STANDARD_ERRORS = 2  # a smaller difference may be chance
LEAST_GAIN = 0.02  # of the error; a smaller one is of no use, however certain
EXACT, ROUNDING = 1e-6, 1e-13  # of the labels' spread, and of their size
COVERAGE_SLACK = 0.03
PARTS = ("lowest", "middle", "highest")
LEAST_PART_ROWS = 30

type Verdict = Literal["better", "not clearly better", "no better", "worse"]


class Comparison(NamedTuple):
    """The model beside one simple rule."""

    error: float  # the rule's root mean square error on the trusted rows
    gain: float  # the share of it that the model saves
    verdict: Verdict  # on the model


class Quality(NamedTuple):
    error: float  # the model's
    constant: Comparison
    line: Comparison
    rows: int  # how many were compared
    columns: int  # how many the line could use


class Coverage(NamedTuple):
    """How many of some rows lie within their expected ranges."""

    share: float
    rows: int
    verdict: Literal["right", "narrow", "wide"]


def quality(audit: Audit, groups: np.ndarray | None) -> Quality | None:
    """All three rules' held-out errors on the same rows, or None if there are too few."""
    columns, order = audit.estimator.columns_, audit.by_relevance()
    features = np.cumsum([max(len(columns[k].levels), 1) for k in order])
    used = order[features <= MOST_FEATURES]
    width = max(int(features[len(used) - 1]), len(columns))
    rows = audit.sample(min(MOST_ROWS, MOST_CELLS // width))
    y, trusted = audit.diagnostics.observed[rows], ~audit.diagnostics.outliers[rows]
    folds = baselines.assign_folds(rows if groups is None else groups[rows])
    if trusted.sum() < LEAST_ROWS or np.ptp(folds[trusted]) == 0:
        return None
    design = baselines.design_matrix([columns[k] for k in used], audit.encoded(rows)[:, used])
    rules = (
        audit.diagnostics.held_out[rows],
        baselines.constant(y, trusted, folds),
        baselines.straight_line(design, y, trusted, folds),
    )
    model, *others = (_misses(rule, y, trusted) for rule in rules)
    units = None if groups is None else groups[rows]
    constant, line = (compare(model, other, trusted, units) for other in others)
    return Quality(_root_mean_square(model[trusted]), constant, line, len(rows), len(used))


def compare(
    model: np.ndarray, rule: np.ndarray, trusted: np.ndarray, groups: np.ndarray | None = None
) -> Comparison:
    """Judge the model by its absolute errors and a rule's, row by row.

    The gain is in root mean square error, for which all three rules are fitted. Whether it is
    clear is tested on the absolute errors, since a few rows would decide a test on their squares.

    The model chose which rows to trust, so it could win by doubting those that it gets wrong. The
    test must therefore also pass on all rows. There each error is capped at the largest on a
    trusted row, or one wild label would decide.
    """
    error, own = _root_mean_square(rule[trusted]), _root_mean_square(model[trusted])
    if not error:
        return Comparison(0.0, 0.0, "no better")
    gain, cap = 1 - own / error, max(model[trusted].max(), rule[trusted].max())
    saved = np.minimum(rule, cap) - np.minimum(model, cap)
    units = np.arange(len(saved)) if groups is None else groups
    signs = {_clear_sign(saved[trusted], units[trusted]), _clear_sign(saved, units)}
    if gain >= LEAST_GAIN:
        return Comparison(error, gain, "better" if signs == {1} else "not clearly better")
    return Comparison(
        error, gain, "worse" if gain <= -LEAST_GAIN and signs == {-1} else "no better"
    )


def coverage(audit: Audit, rows: np.ndarray) -> Coverage:
    found = audit.diagnostics
    inside = (found.lower[rows] <= found.observed[rows]) & (
        found.observed[rows] <= found.upper[rows]
    )
    share, chance = float(inside.mean()), np.sqrt(COVERAGE * (1 - COVERAGE) / len(rows))
    if abs(share - COVERAGE) <= max(STANDARD_ERRORS * chance, COVERAGE_SLACK):
        return Coverage(share, len(rows), "right")
    return Coverage(share, len(rows), "narrow" if share < COVERAGE else "wide")


def coverage_by_size(audit: Audit) -> dict[str, Coverage]:
    """For each third of the trusted rows, by the size of the prediction; if there are enough."""
    if len(audit.trusted) < len(PARTS) * LEAST_PART_ROWS:
        return {}
    ordered = audit.trusted[np.argsort(audit.diagnostics.held_out[audit.trusted], kind="stable")]
    parts = zip(PARTS, np.array_split(ordered, len(PARTS)), strict=True)
    return {name: coverage(audit, rows) for name, rows in parts}


def _misses(predictions: np.ndarray, y: np.ndarray, trusted: np.ndarray) -> np.ndarray:
    """Absolute errors. Those that are only rounding are zero, so that two exact rules tie."""
    misses = np.abs(y - predictions)
    return misses * (misses > EXACT * y[trusted].std() + ROUNDING * np.abs(y[trusted]).max())


def _clear_sign(differences: np.ndarray, units: np.ndarray) -> float:
    """The sign of their sum, or 0 if it may be chance. Rows of one unit are not independent."""
    sums = np.bincount(np.unique(units, return_inverse=True)[1], differences)
    standard_error = sums.std(ddof=1) / np.sqrt(len(sums))
    return np.sign(sums.mean()) * (abs(sums.mean()) > STANDARD_ERRORS * standard_error)


def _root_mean_square(errors: np.ndarray) -> float:
    return float(np.sqrt(np.mean(errors**2)))
