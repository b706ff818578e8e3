"""Gather the parts of the page, and fill in the template."""

import os
from typing import Any, NamedTuple

import jinja2
import numpy as np
import pandas as pd

from ..estimator import PHuberRegressor
from ..files import replacing
from ..plots import drawing, effects
from ..tuning.diagnosis import COVERAGE
from . import charts, quality, suspects, wording
from .audit import Audit


class Panel(NamedTuple):
    """One feature's effect on the page."""

    effect: effects.Effect
    relevance: float
    chart: str
    levels: int  # how many a category has, which may be more than are drawn


def write_report(
    estimator: PHuberRegressor,
    X: Any,
    y: Any,
    path: str | os.PathLike[str],
    *,
    target: str | None = None,
    groups: Any = None,
    lines: Any = None,
    listed_in: str | None = None,
) -> None:
    """Write one HTML page on a fitted model: its quality, the features' effects and suspect rows.

    The page needs no other file and no network, and is written whole or not at all. It holds some
    of the training rows, so share it as you would the data.

    Parameters
    ----------
    X, y
        The training data, in the order in which ``fit`` got them.
    target
        What the page calls ``y``; by default its name, if it has one.
    groups
        Those that ``fit`` got, so that the constant and the line leave out whole groups too.
    lines
        Each row's line in its file. Without them, rows are named by the index of ``X``.
    listed_in
        The name of a file that lists all the suspect rows, for the page to point to.
    """
    audit = Audit.of(estimator, X, y)
    for name, values in {"groups": groups, "lines": lines}.items():
        if values is not None and np.shape(values) != (len(audit.table),):
            raise ValueError(f"{name} must have one value for each of the {len(audit.table)} rows.")
    if groups is None and estimator.model_.imputer.grouped:
        raise ValueError("This model was fitted with groups, so pass the same groups here.")
    units = None if groups is None else pd.factorize(np.asarray(groups))[0]
    with replacing(path) as scratch:  # a path that cannot be written is refused before the work
        page = _template().render(
            **_findings(audit, _target_name(y) if target is None else target, units),
            row_noun="Row" if lines is None else "Line",
            row_names=audit.table.index if lines is None else np.asarray(lines),
            listed_in=listed_in,
        )
        scratch.write_text(page, encoding="utf-8")


def _findings(audit: Audit, target: str, groups: np.ndarray | None) -> dict[str, Any]:
    """What the template shows. Where the model has found nothing, its details would be chance."""
    compared, columns = quality.quality(audit, groups), audit.estimator.columns_
    learnt = compared is not None and compared.constant.verdict == "better"
    as_curve = len(columns) == 1 and columns[0].kind != "category"
    return {
        "audit": audit,
        "target": wording.text(target),
        "quality": compared,
        "learnt": learnt,
        "grouped": groups is not None,
        "as_curve": as_curve,
        "fit_chart": charts.fit_chart(audit, target, as_curve),
        "coverage": quality.coverage(audit, audit.trusted),
        "coverage_of_all": quality.coverage(audit, audit.rows),
        "coverage_by_size": quality.coverage_by_size(audit) if learnt else {},
        "panels": _panels(audit, target) if learnt and not as_curve else [],
        "suspects": suspects.examine(audit),
    }


def _panels(audit: Audit, target: str) -> list[Panel]:
    estimator, x = audit.estimator, audit.encoded(audit.sample(drawing.MOST_POINTS))
    places = effects.important_features(estimator)
    each = [effects.effect_of(estimator, x, k, COVERAGE) for k in places]
    levels = [len(np.unique(effect.seen)) for effect in each]
    return list(
        map(Panel, each, estimator.relevance_[places], charts.effect_charts(each, target), levels)
    )


def _target_name(y: Any) -> str:
    name = y.columns[0] if isinstance(y, pd.DataFrame) else getattr(y, "name", None)
    return "y" if name is None else str(name)


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("phuber_jax.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        lstrip_blocks=True,
    )
    environment.globals.update(
        say=wording,
        COVERAGE=COVERAGE,
        MOST_POINTS=drawing.MOST_POINTS,
        COMPARED_COLUMNS=suspects.COMPARED_COLUMNS,
    )
    return environment.get_template("page.html")
