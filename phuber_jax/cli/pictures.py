"""The report's plots, labelled with the table's own names and dates."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import matplotlib as mpl
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names

from ..estimator import PHuberRegressor
from ..files import replacing
from ..plots import plot_fit, plot_relevance, plot_residuals
from .selection import Selection

# Matplotlib's own font has no Chinese, Japanese or Korean. These come with common systems.
_FONTS = (
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "WenQuanYi Micro Hei", "WenQuanYi Zen Hei"),
    *("Microsoft YaHei", "Yu Gothic", "Malgun Gothic", "PingFang SC", "Arial Unicode MS"),
)


def draw(
    paths: Sequence[Path], selection: Selection, estimator: PHuberRegressor, x: pd.DataFrame
) -> None:
    """Write the fit, the residuals and the relevance to ``paths``, in that order."""
    with _fonts():
        figures = [Figure(layout="constrained") for _ in paths]
        fit, residuals, relevance = (figure.subplots() for figure in figures)
        plot_fit(estimator, x, selection.y, ax=fit).set_title(selection.target, parse_math=False)
        plot_residuals(estimator, selection.y, ax=residuals)
        plot_relevance(estimator, ax=relevance)
        for path, figure in zip(paths, figures, strict=True):
            with replacing(path) as scratch:
                figure.savefig(scratch, dpi=150)


@contextmanager
def _fonts() -> Iterator[None]:
    """Use the installed fonts, and warn once of what they lack, not once for each letter."""
    families = [*mpl.rcParams["font.family"], *sorted(set(_FONTS) & set(get_font_names()))]
    with mpl.rc_context({"font.family": families}), warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "Glyph|Matplotlib currently does not support")
        yield
    messages = dict.fromkeys(str(warning.message) for warning in caught)
    lacking = [text for text in messages if text.startswith(("Glyph", "Matplotlib currently"))]
    for text in messages.keys() - lacking:
        warnings.warn(text, stacklevel=1)
    if lacking:
        warnings.warn("the plots show boxes for letters that their fonts lack.", stacklevel=1)
