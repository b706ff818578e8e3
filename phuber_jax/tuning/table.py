"""The user's arrays, checked, and then made ready for tuning."""

from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ..gp.inputs import Imputer
from ..numerics import checks
from .columns import MAX_FEATURES, PILOT_ROWS, Columns, imputer_for
from .folds import row_keys
from .rows import Rows, normalize_weights


class Prepared(NamedTuple):
    """The table as the tuner sees it: distinct rows, with weights of about one.

    The first ``rare`` rows hold rare values and the rest are shuffled, so that the *leading* rows
    are a fair sample that misses no category.
    """

    rows: Rows  # filled in by the imputer
    raw: np.ndarray  # the leading rows' inputs as they came
    keys: np.ndarray
    rare: int
    place: np.ndarray  # where each of the user's rows with weight went
    imputer: Imputer
    columns: Columns
    dates: np.ndarray
    is_verified: np.ndarray

    @property
    def tuning_weight(self) -> np.ndarray:
        """At most 1: a heavy row is still one observation of the noise, however often it counts."""
        return np.minimum(self.rows.weight / np.quantile(self.rows.weight, 0.25), 1)

    def reordered(self, order: np.ndarray) -> "Prepared":
        """Its ``raw`` inputs stay as they are, since a curve is never warm-started."""
        place = np.argsort(order)[self.place]
        rows, keys, is_verified = self.rows.take(order), self.keys[order], self.is_verified[order]
        return self._replace(rows=rows, keys=keys, rare=0, place=place, is_verified=is_verified)


class Table(NamedTuple):
    """The user's arrays. `checked` makes one, and raises an error that names any bad input."""

    x: np.ndarray  # NaN is a missing value
    y: np.ndarray
    weight: np.ndarray
    groups: np.ndarray | None  # numbered from 0
    levels: np.ndarray  # how many each category column has, and 0 for a column of numbers
    dates: np.ndarray  # whether each column counts days
    y_error: np.ndarray | None
    is_verified: np.ndarray

    @classmethod
    def checked(
        cls,
        x: Any,
        y: Any,
        weight: Any,
        groups: ArrayLike | None,
        levels: np.ndarray | None = None,
        dates: np.ndarray | None = None,
        y_error: ArrayLike | None = None,
        verified: ArrayLike | None = None,
    ) -> Self:
        x = checks.as_rows("x", checks.as_array("x", x, np.float64))
        y = checks.as_array("y", y)
        if y.ndim != 1:
            raise ValueError(f"y must have shape (n,), but has {y.shape}.")
        levels = np.zeros(x.shape[1], int) if levels is None else levels
        if (count := np.maximum(levels, 1).sum()) > MAX_FEATURES:
            raise ValueError(
                f"x has {count:,} features, counting each category as one, and the limit is "
                f"{MAX_FEATURES:,}."
            )
        if weight is not None and np.isscalar(weight):
            weight = np.full(len(y), weight)
        infinite = np.where(np.isinf(x).any(1, keepdims=True), np.inf, 0)
        _, y, weight = checks.as_data(infinite, y, weight, dtype=np.dtype(np.float64))
        groups = None if groups is None else _numbered(groups, weight)
        dates = np.zeros(len(levels), bool) if dates is None else dates
        y_error = None if y_error is None else checked_errors(y_error, weight > 0)
        return cls(x, y, weight, groups, levels, dates, y_error, _validate_mask(verified, len(y)))

    def prepared(self, exact_rows: int) -> Prepared:
        """Drop the rows without weight, merge copies, impute missing values and shuffle."""
        present, width, grouped = self.weight > 0, len(self.levels), self.groups is not None
        extra = [column for column in (self.y_error, self.groups) if column is not None]
        extra.append(self.is_verified)  # a last column, so that merging rows preserves it
        x = np.column_stack([self.x, *extra])
        raw, place = Rows.distinct(x[present], self.y[present], self.weight[present])
        imputer = imputer_for(raw, self.levels, grouped, self.y_error is not None)
        rows = raw._replace(x=np.c_[imputer(raw.x[:, :width]), raw.x[:, -1]])
        rows.x[:, rows.x.shape[1] - len(extra) :] = raw.x[:, width:]
        kept = np.arange(len(rows.y))
        if len(kept) <= exact_rows:
            rows, twin = rows.without_near_copies()
            kept, place = np.unique(twin, return_index=True)[1], twin[place]
        rows, is_verified = rows._replace(x=rows.x[:, :-1]), rows.x[:, -1] > 0
        columns = Columns.of(rows.x, self.levels, imputer)
        rare = columns.rare_rows(rows.x)
        order = np.r_[rare, np.delete(np.arange(len(kept)), rare)]
        rows = rows._replace(weight=normalize_weights(rows.weight)).take(order)
        inputs = raw.x[kept[order], :width]
        leading, place = inputs[:PILOT_ROWS].copy(), np.argsort(order)[place]
        encoding = imputer, columns, self.dates
        return Prepared(
            rows, leading, row_keys(inputs), len(rare), place, *encoding, is_verified[order]
        )


def checked_errors(y_error: ArrayLike, used: np.ndarray) -> np.ndarray:
    """One error bar for each row. Those of the rows that are not ``used`` may be anything."""
    bars = checks.as_array("y_error", y_error, np.float64)
    if bars.shape not in ((), used.shape):
        raise ValueError(
            f"y_error must be one number or have shape {used.shape}, but has {bars.shape}."
        )
    bars = np.where(used, bars, 0)
    if (bad := ~(np.isfinite(bars) & (bars >= 0))).any():
        raise ValueError(
            f"y_error must be finite and not negative, but is {bars[bad][0]} in row {bad.argmax()}."
        )
    return bars


def _validate_mask(verified: ArrayLike | None, row_count: int) -> np.ndarray:
    mask = np.zeros(row_count, bool) if verified is None else np.asarray(verified)
    if mask.shape != (row_count,):
        raise ValueError(f"verified must have shape {(row_count,)}, but has {mask.shape}.")
    for index, value in enumerate([] if mask.dtype == bool else mask.tolist()):
        if not (isinstance(value, Real) and value in (0, 1)):
            raise ValueError(f"verified must hold booleans, but is {value!r} in row {index}.")
    return mask.astype(bool)


def _numbered(groups: ArrayLike, weight: np.ndarray) -> np.ndarray:
    labels = np.asarray(groups)
    if labels.shape != weight.shape:
        raise ValueError(f"groups must have shape {weight.shape}, but has {labels.shape}.")
    numbers = np.unique(
        labels.astype(str) if labels.dtype == object else labels, return_inverse=True
    )[1]
    if np.ptp(numbers[weight > 0]) == 0:
        raise ValueError("groups must hold at least two groups, so that one can be left out.")
    return numbers
