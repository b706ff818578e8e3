"""What ``phuber fit`` prints."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..encoding import Column
from ..tables.names import count, fold, listing
from .schema import Feature
from .selection import Selection

if TYPE_CHECKING:
    from ..estimator import PHuberRegressor

_SHOWN_ROWS = 10
_SHOWN_FEATURES = 20


def describe_data(selection: Selection) -> str:
    features, x = selection.schema.features, selection.x
    names = listing([feature.name for feature in features], _SHOWN_FEATURES)
    size = f"{count(len(selection.y), 'row')} and {count(len(features), 'column')}"
    lines = [
        f"Fitting {selection.target!r} on {size}: {names}.",
        *selection.table.file.source.notes,
        *_omissions(selection),
        *_groups_and_errors(selection),
        *(line for feature in features for line in _describe_feature(feature, x[feature.name])),
        *describe_gaps(features, x.isna().to_numpy().sum(0)),
    ]
    return "\n  ".join(lines)


def describe_gaps(features: Sequence[Feature], gaps: np.ndarray) -> Iterator[str]:
    for feature, number in zip(features, gaps, strict=True):
        if number:
            noun = "missing or unknown value" if feature.kind == "category" else "missing value"
            yield f"Allowed for {count(number, noun)} of {feature.name!r}."


def describe_fit(selection: Selection, estimator: "PHuberRegressor") -> str:
    sections = (
        _errors(selection.y, estimator.held_out_predictions_),
        estimator.summary(),
        _relevance(dict(zip(estimator.feature_labels(), estimator.relevance_, strict=True))),
        _suspects(selection, estimator),
    )
    return "\n" + "\n\n".join(sections)


def most_suspect_first(estimator: "PHuberRegressor") -> np.ndarray:
    """The indices of the rows: the flagged ones, then the others, each by falling score."""
    return np.lexsort((-estimator.outlier_scores_, ~estimator.outliers_))


def _omissions(selection: Selection) -> Iterator[str]:
    if selection.untargeted:
        yield f"Skipped {count(selection.untargeted, 'row')} with no {selection.target!r}."
    for reason, names in selection.left_out.items():
        yield f"Left out as {reason}: {listing(names)}."


def _groups_and_errors(selection: Selection) -> Iterator[str]:
    if selection.groups is not None:
        yield f"Each of {count(selection.groups.max() + 1, 'group')} is held out whole."
    if selection.schema.errors:
        yield f"Took {selection.schema.errors!r} as the target's standard deviation."
    if selection.verified is not None:
        yield f"Took the target as right in {count(selection.verified.sum(), 'verified row')}."


def _describe_feature(feature: Feature, values: Any) -> Iterator[str]:
    if feature.kind == "date":
        order = f", {feature.order}" if feature.order else ""
        yield f"Read {feature.name!r} as dates or times{order}."
    if feature.kind == "category":
        levels = Column.learn(feature.name, values).levels
        rare = values.nunique() - len(levels)
        pooled = f", with {rare:,} rare ones as one" if rare else ""
        yield f"Read {feature.name!r} as categories{pooled}: {listing(levels, 5) or 'no others'}."
        # Genotypes such as Aa and aa are distinct, so only the user can tell a slip.
        spellings = Counter(map(fold, levels))
        if twins := [level for level in levels if spellings[fold(level)] > 1]:
            yield f"These look alike, but are kept apart: {listing(sorted(twins, key=fold))}."


def _errors(y: np.ndarray, expected: np.ndarray) -> str:
    errors = {"this model": np.abs(y - expected), "a constant": np.abs(y - np.median(y))}
    rows = [(f"{e.mean():.4g}", f"{np.median(e):.4g}", name) for name, e in errors.items()]
    return _grid("Held-out absolute error", [("mean", "median", ""), *rows])


def _relevance(shares: dict[str, float]) -> str:
    names = sorted(shares, key=lambda name: -shares[name])
    rows = [(f"{shares[name]:.1%}", name) for name in names[:_SHOWN_FEATURES]]
    if rest := names[_SHOWN_FEATURES:]:
        rows.append((f"{sum(shares[name] for name in rest):.1%}", f"({len(rest):,} more)"))
    return _grid("Features by relevance", rows)


def _suspects(selection: Selection, estimator: "PHuberRegressor") -> str:
    scores, flagged = estimator.outlier_scores_, estimator.outliers_
    rows = [
        (
            str(selection.table.lines[index]),
            f"{selection.y[index]:.10g}",
            f"{estimator.held_out_predictions_[index]:.6g}",
            f"{scores[index]:.1f}",
            "flagged" if flagged[index] else "",
        )
        for index in most_suspect_first(estimator)[:_SHOWN_ROWS]
    ]
    title = f"Most suspect rows ({flagged.sum():,} of {len(flagged):,} flagged)"
    return _grid(title, [("line", "observed", "expected", "score", ""), *rows])


def _grid(title: str, rows: Sequence[Sequence[str]]) -> str:
    """Numbers aligned on the right, and a label last, where its width does not matter."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)][:-1]
    lines = ("  ".join([*map(str.rjust, row, widths), row[-1]]).rstrip() for row in rows)
    return "\n  ".join([title, *lines])
