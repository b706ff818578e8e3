"""The folder that ``phuber fit --report`` writes."""

from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from ..tables.writing import open_writer
from .selection import Selection
from .summary import most_suspect_first

if TYPE_CHECKING:
    from ..estimator import PHuberRegressor


def paths(folder: Path) -> list[Path]:
    names = ("report.html", "flagged.csv", "fit.png", "residuals.png", "relevance.png")
    return [folder / name for name in names]


def write(
    folder: Path, selection: Selection, estimator: "PHuberRegressor", x: pd.DataFrame
) -> None:
    from ..report.page import write_report
    from .pictures import draw

    page, flagged, *pictures = paths(folder)
    _write_flagged(flagged, selection, estimator)
    draw(pictures, selection, estimator, x)
    write_report(
        estimator,
        x,
        selection.y,
        page,
        target=selection.target,
        groups=selection.groups,
        lines=selection.table.lines,
        listed_in=flagged.name,
    )


def _write_flagged(path: Path, selection: Selection, estimator: "PHuberRegressor") -> None:
    rows = most_suspect_first(estimator)[: estimator.outliers_.sum()]
    results = {
        "line": selection.table.lines,
        "observed": selection.y,
        "expected": estimator.held_out_predictions_,
        "score": estimator.outlier_scores_,
        "probability": estimator.outlier_probabilities_,
    }
    flagged = selection.table.take(rows)
    with open_writer(path, flagged, list(results)) as writer:
        writer.write(flagged, [values[rows] for values in results.values()])
