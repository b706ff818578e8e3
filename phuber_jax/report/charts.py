"""The page's charts, as SVG images in ``data:`` addresses.

Their text is left for the browser to draw, so that it has a font for any language.
"""

import base64
import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, ScalarFormatter

from ..plots import drawing
from ..plots.effects import Effect
from . import wording
from .audit import Audit

WIDE, NARROW, PANEL = (9.6, 4.2), (3.8, 3.9), (3.8, 2.9)  # inches
LONGEST_LABEL = 32
MOST_DRAWN_POINTS = 2000  # more are made into pixels, or the page would be large and slow
RARE = 0.01  # of the rows
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "report",  # so that one model always gives the same file
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "0.6",
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "0.93",
}
_PLAIN_WORDS = {
    "90% for new observations": "expected range",
    "90% for the curve": "where the curve may lie",
    "fit": "the model's curve",
    "rows": "trusted rows",
    "outliers": "suspect rows",
    "outliers, off the scale": "suspect, off the chart",
}


class Chart(NamedTuple):
    """One chart in two shapes, since a wide one shrunk to a phone cannot be read."""

    wide: str
    narrow: str


def fit_chart(audit: Audit, target: str, as_curve: bool) -> Chart:
    """The curve through the rows, or else observed against expected."""
    estimator, y = audit.estimator, audit.diagnostics.observed
    with _drawing():
        ax, label = _axes(), drawing.shortened(target, LONGEST_LABEL)
        if as_curve:
            drawing.plot_fit(estimator, audit.table, y, ax)
            across, up = drawing.shortened(estimator.columns_[0].name, LONGEST_LABEL), label
            across += " (days)" * (estimator.columns_[0].kind == "duration")
        else:
            drawing.plot_observed(estimator, y, ax)
            across, up = f"expected {label}", f"observed {label}"
        ax.set_xlabel(across, parse_math=False)
        ax.set_ylabel(up, parse_math=False)
        crowded = [line for line in ax.lines if np.size(line.get_xdata()) > MOST_DRAWN_POINTS]
        for artist in (*crowded, *ax.collections):
            artist.set_rasterized(True)
        _legend(ax, columns=6)
        wide = _address(ax, WIDE, ticks=8)
        _legend(ax, columns=2)
        return Chart(wide, _address(ax, NARROW, ticks=3))


def effect_charts(effects: Sequence[Effect], target: str) -> list[str]:
    """All on one scale of the target, so that a small effect looks small."""
    bounds = np.concatenate([_usual_bounds(effect) for effect in effects])
    label, addresses = f"expected {drawing.shortened(target)}", []
    with _drawing():
        for effect in effects:
            ax = drawing.draw_effect(effect, _axes(), label)
            sideways = effect.column.kind == "category"
            ax.update_datalim(np.c_[bounds, bounds], updatex=sideways, updatey=not sideways)
            ax.autoscale_view()
            if sideways:
                ax.set_ylabel("")  # the heading names it, and the levels need the room
            addresses.append(_address(ax, PANEL, ticks=3 if sideways else 4))
    return addresses


def _usual_bounds(effect: Effect) -> np.ndarray:
    """A rare category may lie far off, and should not flatten the other charts."""
    bounds = np.c_[effect.lower, effect.upper]
    if effect.column.kind == "category":
        bounds = bounds[(effect.values[:, None] == effect.seen).mean(1) >= RARE]
    return bounds.ravel()


@contextmanager
def _drawing() -> Iterator[None]:
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        yield


def _axes() -> Axes:
    return Figure(layout="constrained").add_subplot()


def _legend(ax: Axes, columns: int) -> None:
    """Above the chart, where it hides no row."""
    handles, labels = ax.get_legend_handles_labels()
    words = [_PLAIN_WORDS.get(label) or label for label in labels]
    figure = ax.figure
    for old in filter(None, [ax.get_legend(), *figure.legends]):
        old.remove()
    spacing = {"columnspacing": 1, "handlelength": 1.2, "handletextpad": 0.5}
    figure.legend(
        handles, words, loc="outside upper center", ncols=columns, frameon=False, **spacing
    )


def _address(ax: Axes, inches: tuple[float, float], ticks: int) -> str:
    """``ticks`` is about how many numbers fit along the bottom."""
    for axis in ax.xaxis, ax.yaxis:
        if isinstance(axis.get_major_formatter(), ScalarFormatter):
            axis.set_major_formatter(lambda value, _: wording.number(value))
    if isinstance(locator := ax.xaxis.get_major_locator(), MaxNLocator):
        locator.set_params(nbins=ticks)
    figure, image = ax.get_figure(root=True), io.BytesIO()
    assert figure is not None
    figure.set_size_inches(inches)
    figure.savefig(image, format="svg", dpi=200, metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
