"""Pictures of a fitted `PHuberRegressor`. Those that take an ``ax`` draw on it, and return it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from sklearn.utils import _safe_indexing  # public, despite its name

from ..tuning.tuned import tails
from .effects import (
    FINE_GRID,
    MOST_LEVELS,
    Effect,
    along,
    effect_of,
    important_features,
    level_name,
    mean_band,
)
from .training import (
    check_one_target,
    check_training_rows,
    even_sample,
    training_labels,
    weighted_rows,
)

if TYPE_CHECKING:
    from ..estimator import PHuberRegressor

MOST_POINTS = 5000
MOST_FEATURES = 25
LONGEST_LABEL = 24
RUG_MARKS = 200
PANELS_ACROSS = 3
PANEL_INCHES = (4.0, 3.0)


def plot_fit(
    estimator: "PHuberRegressor",
    X: Any,
    y: Any,
    ax: Axes | None = None,
    *,
    feature: str | int | None = None,
    coverage: float = 0.9,
    extend: float = 0.0,
) -> Axes:
    """The fit along one feature, by default the most relevant, with its bands and the outliers.

    ``X`` and ``y`` are the training data. Other numbers are held at their medians and other
    categories at their commonest. Each row is drawn as the curve plus its residual, so that the
    rows and the curve can be compared. The inner band is the uncertainty of the curve itself, and
    the outer one holds new observations. ``extend`` continues both by that share of the range.
    """
    labels, k = training_labels(estimator, y), _place(estimator, feature)
    if not 0 <= extend < np.inf:
        raise ValueError(f"extend must be a share of the range, 0 or more, but is {extend}.")
    ax, names, model = ax or plt.subplots()[1], estimator.feature_labels(), estimator.model_
    shown, column = _shown(estimator), estimator.columns_[k]
    x, labels = _shown_inputs(estimator, X), labels[shown]
    values = np.unique(x[~np.isnan(x[:, k]), k])
    if column.kind == "category":  # a step for each
        grid, positions = values.repeat(2), (values[:, None] + [-0.4, 0.4]).ravel()
        ticks = [level_name(column, code) for code in values]
        ax.set_xticks(values, ticks, rotation=90 * (len(values) > 6), parse_math=False)
    else:
        ends = np.r_[values[:1], values[-1:] + extend * (values[-1:] - values[:1])]
        # The rows' own values are in the grid, so that it misses no narrow peak.
        grid = positions = np.union1d(
            values, np.linspace(ends[0], ends[1], FINE_GRID) if len(ends) else []
        )
    if column.kind == "date":
        _show_dates(ax)
    rows = along(estimator, x, k, grid)
    mean, lower, upper = model.summarise(rows, tails(coverage)).T
    inner = mean_band(model, rows, mean, coverage)
    for band, alpha, name in ((lower, upper), 0.18, "new observations"), (inner, 0.4, "the curve"):
        label = f"{coverage:.0%} for {name}"
        ax.fill_between(positions, *band, color="C0", alpha=alpha, lw=0, label=label)
    ax.plot(positions, mean, lw=1, label="fit", zorder=3)
    g = model.members[0].process.target  # on its scale effects add, so a price stays positive
    on_curve = model.predict(along(estimator, x, k, x[:, k]))
    adjusted = g.inverse(g(labels) - g(model.predict(x)) + g(on_curve))
    _scatter(ax, x[:, k], adjusted, estimator.outliers_[shown], np.r_[lower, upper])
    ax.set_xlabel(names[k], parse_math=False)
    ax.set_ylabel("target" if len(names) == 1 else "target, with other features at usual values")
    return ax


def plot_effect(
    estimator: "PHuberRegressor",
    X: Any,
    ax: Axes | None = None,
    *,
    feature: str | int | None = None,
    coverage: float = 0.9,
) -> Axes:
    """The mean prediction along one feature, by default the most relevant, with its band.

    ``X`` is the training data. Other numbers are held at their medians, and other categories at
    their commonest. The band is the uncertainty of that mean, without the noise. A number has marks
    where the rows lie, and its farthest 1% at each end are left out unless it is a curve or has a
    short cycle. A category gets a bar for each of its 12 commonest levels.
    """
    k = _place(estimator, feature)
    effect = effect_of(estimator, _shown_inputs(estimator, X), k, coverage)
    return draw_effect(effect, ax or plt.subplots(layout="constrained")[1])


def plot_effects(
    estimator: "PHuberRegressor",
    X: Any,
    *,
    features: Sequence[str | int] | None = None,
    coverage: float = 0.9,
) -> Figure:
    """A `plot_effect` for each feature; by default up to nine, each with 1% of the relevance."""
    check_one_target(estimator)
    chosen = important_features(estimator) if features is None else features
    if not (places := [_place(estimator, feature) for feature in chosen]):
        raise ValueError("features must name at least one column.")
    across = min(len(places), PANELS_ACROSS)
    down, (width, height) = -(-len(places) // across), PANEL_INCHES
    figure = plt.figure(figsize=(across * width, down * height), layout="constrained")
    for panel, k in enumerate(places, 1):
        ax = figure.add_subplot(down, across, panel)
        plot_effect(estimator, X, ax, feature=k, coverage=coverage)
    return figure


def draw_effect(effect: Effect, ax: Axes, target: str = "prediction") -> Axes:
    """Draw an effect that is already computed. Categories go down the side, to leave them room."""
    column = effect.column
    name = shortened(column.name, 2 * LONGEST_LABEL) + " (days)" * (column.kind == "duration")
    if column.kind == "category":
        _draw_levels(effect, ax)
    else:
        _draw_curve(effect, ax)
    across, up = (target, name) if column.kind == "category" else (name, target)
    ax.set_xlabel(across, parse_math=False)
    ax.set_ylabel(up, parse_math=False)
    return ax


def plot_observed(estimator: "PHuberRegressor", y: Any, ax: Axes | None = None) -> Axes:
    """Each training row's label against its held-out prediction, with the line where they agree."""
    labels, shown = training_labels(estimator, y), _shown(estimator)
    ax, flagged = ax or plt.subplots()[1], estimator.outliers_[shown]
    observed, expected = labels[shown], estimator.held_out_predictions_[shown]
    # The line spans the labels, or predictions that hardly vary would be spread across the plot.
    usual = np.r_[observed[~flagged], expected]
    ends = np.array([usual.min(), usual.max()])
    ax.plot(ends, ends, lw=1, label="exact prediction", zorder=3)
    _scatter(ax, expected, observed, flagged, ends, room=0.25)
    ax.set(xlabel="held-out prediction", ylabel="observed")
    return ax


def plot_residuals(estimator: "PHuberRegressor", y: Any, ax: Axes | None = None) -> Axes:
    """Each training row's held-out residual against its held-out prediction."""
    labels, shown = training_labels(estimator, y), _shown(estimator)
    ax, expected = ax or plt.subplots()[1], estimator.held_out_predictions_[shown]
    ax.axhline(0, color="C0")
    _scatter(ax, expected, labels[shown] - expected, estimator.outliers_[shown], np.zeros(1))
    ax.set(xlabel="held-out prediction", ylabel="observed minus predicted")
    return ax


def plot_relevance(estimator: "PHuberRegressor", ax: Axes | None = None) -> Axes:
    """The most relevant features' shares of the predictions' variation."""
    check_one_target(estimator)
    ax, names = ax or plt.subplots(layout="constrained")[1], estimator.feature_labels()
    order = np.argsort(estimator.relevance_)[-MOST_FEATURES:]
    ax.barh(range(len(order)), estimator.relevance_[order])
    ax.set_yticks(range(len(order)), [names[k] for k in order], parse_math=False)
    ax.set_xlabel("share of the predictions' variation")
    return ax


def shortened(text: str, most: int = LONGEST_LABEL) -> str:
    """One printable line, cut in the middle, since names often differ only at their ends."""
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def _place(estimator: "PHuberRegressor", feature: str | int | None) -> int:
    """Where a feature stands among the columns. None is the most relevant."""
    check_one_target(estimator)
    names = estimator.feature_labels()
    if feature is None:
        return int(np.argmax(estimator.relevance_))
    if feature not in (*names, *range(-len(names), len(names))):
        raise ValueError(f"feature must be one of {names}, but is {feature!r}.")
    return names.index(feature) if isinstance(feature, str) else feature


def _shown(estimator: "PHuberRegressor") -> np.ndarray:
    return even_sample(weighted_rows(estimator), MOST_POINTS)


def _shown_inputs(estimator: "PHuberRegressor", X: Any) -> np.ndarray:
    check_training_rows(estimator, X)
    return estimator.encode(_safe_indexing(X, _shown(estimator)))


def _show_dates(ax: Axes) -> None:
    locator = AutoDateLocator(minticks=3, maxticks=8)  # Matplotlib counts days from 1970 too
    ax.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))


def _draw_levels(effect: Effect, ax: Axes) -> None:
    order, places = np.argsort(effect.mean), np.arange(len(effect.mean))
    ax.hlines(places, effect.lower[order], effect.upper[order], color="C0", alpha=0.3, lw=7)
    ax.plot(effect.mean[order], places, "o", color="C0", markersize=5)
    names = [shortened(level_name(effect.column, code)) for code in effect.values[order]]
    ax.set_yticks(places, names, parse_math=False)
    ax.set_ylim(-0.7, len(places) - 0.3)


def _draw_curve(effect: Effect, ax: Axes) -> None:
    values, few = effect.values, len(effect.values) <= MOST_LEVELS
    ax.fill_between(values, effect.lower, effect.upper, color="C0", alpha=0.3, lw=0)
    ax.plot(values, effect.mean, "o-" if few else "-", color="C0", lw=1.5, markersize=5)
    if effect.column.kind == "date":
        _show_dates(ax)
    elif few and not (values % 1).any():
        ax.locator_params("x", integer=True)
    if not few:
        inside = effect.seen[(effect.seen >= values[0]) & (effect.seen <= values[-1])]
        marks, edge = even_sample(np.sort(inside), RUG_MARKS), ax.get_xaxis_transform()
        ax.vlines(marks, 0, 0.03, transform=edge, color="0.35", alpha=0.4, lw=0.8)


def _scatter(
    ax: Axes, x: np.ndarray, y: np.ndarray, flagged: np.ndarray, also: np.ndarray, room: float = 1.5
) -> None:
    """Outliers so far out that they would flatten the picture are drawn at its edge.

    The picture grows to hold those within ``room`` times the range of the other rows and ``also``.
    """
    usual = np.r_[y[~flagged], also]
    margin = room * np.ptp(usual) or np.inf
    near = (y >= usual.min() - margin) & (y <= usual.max() + margin)
    shown = np.r_[y[near], also]
    edges = shown.min() - np.ptp(shown) / 10, shown.max() + np.ptp(shown) / 10
    drawn = np.where(near, y, np.clip(y, *edges))
    ax.plot(x[~flagged], y[~flagged], ".", color="0.35", markersize=4, label="rows")
    kinds = (flagged & (drawn == y), "x", "outliers"), (drawn != y, "D", "outliers, off the scale")
    for rows, marker, label in kinds:
        if rows.any():
            ax.plot(x[rows], drawn[rows], marker, color="C3", markersize=5, label=label)
    ax.legend()
