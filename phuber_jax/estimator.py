"""The scikit-learn estimator."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn import exceptions
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from . import storage
from .encoding import Column, encoded
from .numerics import checks
from .tuning.diagnosis import Diagnostics
from .tuning.report import describe, hyperparameters
from .tuning.settings import Settings
from .tuning.table import Table
from .tuning.targets import Targets, by_target
from .tuning.tune import tune_table, warn_about_fit
from .tuning.tuned import Tuned


class ConvergenceWarning(checks.ConvergenceWarning, exceptions.ConvergenceWarning):
    """Caught by a filter on this package's warning, or on scikit-learn's."""


class PHuberRegressor(RegressorMixin, BaseEstimator):
    """Kernel regression that is robust to wrong labels, and needs no settings.

    ``X`` is an array or a DataFrame of numbers, categories, text, booleans and dates, with or
    without missing values. Each setting left at None is chosen from the data. One that is given is
    used as it stands, in the data's own units. Its results are float64, and deterministic.

    Parameters
    ----------
    contamination : "auto" or a number from 0 to 0.5
        An upper bound on the share of the rows that are flagged. 0 trusts every label.
    kernel : "gaussian", "matern32", "matern52" or a Kernel
        By default a learnt sum of kernels, on inputs that are scaled and warped.
    bandwidth
        One number, or one per column. Without ``kernel``, it is the Gaussian kernel's.
    lam, delta, p
        The penalty and the loss's parameters, as in `fit`. Given ``delta`` or ``p``, that loss
        alone deals with outliers, and the labels are not transformed.
    rank
        The number of landmark rows. By default up to 2,048 rows are fitted exactly.
    warm_start
        Go on from the last fit's hyperparameters, if the columns and the settings are the same. A
        table of one column always starts afresh.
    progress
        Show progress on stderr once a fit has taken three seconds.

    Attributes
    ----------
    model_ : Ensemble
        A pytree whose ``predict`` gives this estimator's predictions from rows that `encode` made.
    hyperparameters_ : dict
        ``kernel``, ``bandwidth``, ``power``, ``lam``, ``delta``, ``p`` and ``rank``; see `summary`.
        Also ``periods``, as (column, period) pairs, and ``steps``, where a curve jumps.
    relevance_
        Each column's share of the predictions' variation.
    held_out_predictions_
        Each training row's prediction from the other rows.
    outlier_scores_
        The size of each row's held-out residual, in standard deviations of that residual.
    outlier_probabilities_, outliers_
        The probability that each row's label is wrong, and whether that is above one half.
    noise_
        The standard deviation of the noise in the other rows.
    estimators_
        Where ``y`` has several columns, a fitted estimator for each. Predictions and the values
        for each row then have a last axis of targets; ``hyperparameters_``, ``relevance_`` and
        ``noise_`` have one entry for each.

    Examples
    --------
    >>> x = np.linspace(-3, 3, 60)[:, None]
    >>> y = np.sinc(x[:, 0]) + np.random.default_rng(0).normal(0, 0.05, 60)
    >>> y[20] = 9
    >>> np.flatnonzero(PHuberRegressor(progress=False).fit(x, y).outliers_).tolist()
    [20]
    """

    n_features_in_: int
    feature_names_in_: np.ndarray
    notes_: dict[str, Any]
    # Their types depend on the number of targets.
    model_: Any
    hyperparameters_: Any
    noise_: Any

    def __init__(
        self,
        *,
        contamination: float | str = "auto",
        kernel: Any = None,
        bandwidth: Any = None,
        lam: float | None = None,
        delta: float | None = None,
        p: float | None = None,
        rank: int | None = None,
        warm_start: bool = False,
        progress: bool = True,
    ) -> None:
        self.contamination = contamination
        self.kernel = kernel
        self.bandwidth = bandwidth
        self.lam = lam
        self.delta = delta
        self.p = p
        self.rank = rank
        self.warm_start = warm_start
        self.progress = progress

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        y_error: Any = None,
        verified: Any = None,
    ) -> Self:
        """Tune and fit. If that fails, the estimator stays as it was.

        Weight 2 is a repeated row, and weight 0 a dropped one. Rows with the same value of
        ``groups``, such as one subject's, are left out together, so that the diagnostics and the
        intervals are those of a new group. ``y_error`` is each label's known standard deviation,
        in its own units; any scatter beyond that is still learnt. ``verified`` is a mask of the
        labels that are known to be right, which are never flagged or down-weighted. Each column of
        a ``y`` of ``(n, targets)`` is tuned and fitted on its own.
        """
        if y is None:
            raise ValueError("PHuberRegressor requires y to be passed, but the target y is None.")
        names = BaseEstimator()  # takes the names and the count until the fit has succeeded
        frame = _frame(X)
        _check_names(names, X, frame, reset=True)
        labels = np.atleast_2d(_as_labels(y, warn=True).T).T
        used = np.full(len(frame), True)
        if np.shape(weight := np.asarray(sample_weight)) == used.shape:
            used = weight != 0
        columns = self._learn_columns(
            frame.loc[used] if not used.all() else frame, _column_names(names)
        )
        levels = np.array([max(len(c.levels), 1) * (c.kind == "category") for c in columns])
        x, dates = encoded(columns, frame, used), np.array([c.kind == "date" for c in columns])
        tables = [
            Table.checked(x, column, sample_weight, groups, levels, dates, errors, mask)
            for (column, errors), (_, mask) in zip(
                by_target(labels, y_error), by_target(labels, verified, "verified"), strict=True
            )
        ]
        settings = Settings.checked(len(columns), **self._settings())
        starts = zip(tables, self._warm_starts(columns, len(tables)), strict=True)
        each = tuple(tune_table(table, settings, self.progress, start) for table, start in starts)
        for one in each:
            warn_about_fit(one, ConvergenceWarning)
        targets = getattr(y, "columns", [f"y{k}" for k in range(len(each))])
        tuned = each[0] if len(each) == 1 else Targets(each, tuple(map(str, targets)))
        self._adopt(tuned, columns, getattr(names, "feature_names_in_", None), frame.index)
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The mean of an uncorrupted observation; with ``return_std``, also its uncertainty."""
        x = self.encode(X)
        mean = self.model_.predict(x)
        return (mean, self.model_.predict_std(x)) if return_std else mean

    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """Lower and upper bounds that hold this share of new, uncorrupted observations."""
        x = self.encode(X)
        return self.tuned_.predict_interval(x, coverage)

    def predict_quantiles(self, X: Any, quantiles: Any) -> np.ndarray:
        """These quantiles of an uncorrupted observation, as an array of ``(rows, quantiles)``."""
        x = self.encode(X)
        return self.model_.predict_quantiles(x, quantiles)

    def diagnose(self, X: Any = None, y: Any = None, y_error: Any = None) -> pd.DataFrame:
        """Each row's label beside a prediction that has not seen it.

        Without arguments it describes the training rows, in their order; with both, new rows. The
        columns are ``observed``, ``expected``, the 90% bounds ``lower`` and ``upper``, the signed
        ``score``, and the ``probability`` that the label is wrong. The index is the DataFrame's,
        except that a saved model numbers its training rows from 0. New rows without a ``y_error``
        have the training rows' median one. With several targets, the columns stand under each
        target's name.
        """
        check_is_fitted(self, "tuned_")
        if (X is None) != (y is None) or (y is None and y_error is not None):
            raise ValueError("Give both X and y for new rows, or neither for the training rows.")
        found, index = self.tuned_.diagnostics, getattr(self, "index_", None)
        if X is not None:
            if isinstance(self.tuned_, Targets) and isinstance(y, pd.DataFrame):
                y = self.tuned_.in_order(y)
            found = self.tuned_.diagnose(self.encode(X), _as_labels(y), y_error)
            index = X.index if isinstance(X, pd.DataFrame) else None
        if isinstance(self.tuned_, Tuned):
            return _diagnosis(found, index)
        each = np.stack(found).transpose(2, 0, 1)
        frames = [_diagnosis(Diagnostics(*part), index) for part in each]
        return pd.concat(frames, axis=1, keys=self.tuned_.names)

    def encode(self, X: Any) -> np.ndarray:
        """``X`` as the numbers that ``model_`` takes: one for each column, and NaN if missing."""
        check_is_fitted(self, "tuned_")
        frame = _frame(X)
        _check_names(self, X, frame, reset=False)
        return encoded(self.columns_, frame)

    def summary(self) -> str:
        """A few lines on what was chosen."""
        check_is_fitted(self, "tuned_")
        if isinstance(self.tuned_, Tuned):
            return describe(self.tuned_, self.feature_labels())
        pairs = zip(self.tuned_.names, self.estimators_, strict=True)
        return "\n\n".join(f"{name}\n{estimator.summary()}" for name, estimator in pairs)

    def feature_labels(self) -> list[str]:
        """The columns' names, or ``x0``, ``x1`` and so on where they had none."""
        return _column_names(self)

    def save(self, path: str | os.PathLike[str], notes: dict[str, Any] | None = None) -> None:
        """Write one ``.npz``, atomically. ``notes`` is any JSON, and comes back as ``notes_``."""
        check_is_fitted(self, "tuned_")
        kept = getattr(self, "notes_", {}) if notes is None else notes
        named = hasattr(self, "feature_names_in_")
        storage.save(
            path, storage.Saved(self.tuned_, self.columns_, named, self.get_params(), kept)
        )

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a model that `save` wrote, in this release or an earlier one."""
        saved = storage.load(path)
        estimator = cls(**saved.parameters)
        names = np.array([column.name for column in saved.columns], dtype=object)
        estimator._adopt(saved.tuned, saved.columns, names if saved.named else None)
        estimator.notes_ = saved.notes
        return estimator

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.multi_output = True
        return tags

    def _settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("bandwidth", *Settings._fields)}

    def _learn_columns(self, frame: pd.DataFrame, names: list[str]) -> tuple[Column, ...]:
        earlier = {c.name: c for c in getattr(self, "columns_", ()) if self.warm_start}
        pairs = zip(names, frame.items(), strict=True)
        return tuple(Column.learn(name, values, earlier.get(name)) for name, (_, values) in pairs)

    def _warm_starts(self, columns: tuple[Column, ...], targets: int) -> Sequence[Tuned | None]:
        before = [(column.name, column.kind) for column in getattr(self, "columns_", ())]
        if self.warm_start and before == [(column.name, column.kind) for column in columns]:
            earlier = self.tuned_.each if isinstance(self.tuned_, Targets) else (self.tuned_,)
            if len(earlier) == targets:
                return earlier
        return [None] * targets

    def _adopt(
        self,
        tuned: Tuned | Targets,
        columns: tuple[Column, ...],
        names: np.ndarray | None,
        index: pd.Index | None = None,
    ) -> Self:
        for stale in ("notes_", "feature_names_in_", "estimators_"):  # of an earlier fit
            vars(self).pop(stale, None)
        if names is not None:
            self.feature_names_in_ = names
        self.tuned_, self.columns_, self.n_features_in_ = tuned, columns, len(columns)
        self.model_, self.relevance_, self.index_ = tuned.model, tuned.relevance, index
        if isinstance(tuned, Tuned):
            self.hyperparameters_, self.noise_ = hyperparameters(tuned), float(tuned.noise)
        else:
            blank = partial(type(self), **self.get_params(deep=False))
            self.estimators_ = [blank()._adopt(one, columns, names, index) for one in tuned.each]
            self.hyperparameters_, self.noise_ = list(map(hyperparameters, tuned.each)), tuned.noise
        found = tuned.diagnostics
        self.held_out_predictions_, self.outlier_scores_ = found.held_out, found.outlier_scores
        self.outlier_probabilities_, self.outliers_ = found.probability, found.outliers
        return self


def _frame(X: Any) -> pd.DataFrame:
    """Anything else is checked as scikit-learn checks an array."""
    if isinstance(X, pd.DataFrame) and X.size:
        return X
    if isinstance(X, list):  # NumPy would turn numbers that stand beside text into text
        X = np.array(X, dtype=object if np.asarray(X).dtype.kind in "US" else None)
    checked = check_array(X, dtype=None, ensure_all_finite=False)  # pyright: ignore[reportArgumentType]
    return pd.DataFrame(checked, copy=False)


def _check_names(estimator: BaseEstimator, X: Any, frame: pd.DataFrame, reset: bool) -> None:
    """Record the columns' names and count, or compare them with those recorded."""
    given: Any = X if hasattr(X, "columns") else frame.to_numpy()
    validate_data(estimator, given, reset=reset, skip_check_array=True)


def _as_labels(y: Any, warn: bool = False) -> np.ndarray:
    """Of ``(n,)``, or of ``(n, targets)`` if there are several."""
    if isinstance(y, pd.Series | pd.DataFrame) and _is_numeric(pd.DataFrame(y)):
        y = y.to_numpy(np.float64, na_value=np.nan)
    labels = checks.as_array("y", y)
    return labels if labels.ndim == 2 and labels.shape[1] > 1 else column_or_1d(labels, warn=warn)


def _is_numeric(frame: pd.DataFrame) -> bool:
    return all(dtype.kind in "biuf" for dtype in frame.dtypes)


def _diagnosis(found: Diagnostics, index: pd.Index | None) -> pd.DataFrame:
    return pd.DataFrame(found._asdict(), index).rename(columns={"held_out": "expected"})


def _column_names(fitted: Any) -> list[str]:
    numbered = (f"x{k}" for k in range(fitted.n_features_in_))
    return list(getattr(fitted, "feature_names_in_", numbered))
