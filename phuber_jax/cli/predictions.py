"""Pass a table through a saved model, a chunk at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..encoding import Column, encoded, unknown_cells
from ..estimator import PHuberRegressor
from ..numerics.host import progress_bar
from ..tables.column import CellError
from ..tables.column import Column as Cells
from ..tables.names import count, matches
from ..tables.options import Options
from ..tables.rows import Source
from ..tables.table import File, Table, find_table, in_chunks
from ..tables.writing import open_writer
from ..tuning.tuned import tails
from .one_hot import OneHot
from .schema import NOTES_KEY, Feature, Schema
from .selection import error_bars
from .summary import describe_gaps

_RESULTS = ("prediction", "lower", "upper")
_SCORES = ("score", "probability")


class Request(NamedTuple):
    """The arguments of ``phuber predict``, under the same names."""

    model: Path
    table: Path
    out: Path
    coverage: float
    target: str | None


def write_predictions(request: Request, options: Options, source: Source) -> str:
    """Write the predictions for the opened table ``source``, and return an account of them."""
    estimator = _load(request.model)
    schema, encoder = _reader(request.model, estimator)
    options = replace(options, missing=[*options.missing, *schema.missing])
    file, parts = find_table(request.table, options, source)
    first, rows, gaps = next(chunks := in_chunks(parts)), 0, np.zeros(len(schema.features), int)
    target = _target(request, schema, first)
    scorer = _Scorer(estimator, schema, target) if target else None
    with (
        open_writer(request.out, first, _RESULTS + (_SCORES if scorer else ())) as writer,
        progress_bar("predict", unit=" rows") as progress,
    ):
        for chunk in chain([first], chunks):
            x, unknown = encoder.encode(schema.read(chunk, encoder.levels))
            results = estimator.model_.summarise(x, tails(request.coverage)).T
            writer.write(chunk, [*results, *(scorer.score(chunk, x) if scorer else ())])
            rows += len(chunk)
            gaps += unknown.sum(0)
            progress.update(len(chunk))
        if request.target and scorer and not scorer.scored:
            raise ValueError(f"No row can be scored on {target!r}. {scorer.cause}".strip())
    prediction, lower, upper, *scores = writer.added
    lines = [
        *file.source.notes,
        *describe_gaps(schema.features, gaps),
        f"Wrote {count(rows, 'row')} to {request.out}, with {prediction} and a "
        f"{100 * request.coverage:g}% interval from {lower} to {upper}.",
        *(scorer.describe(scores) if scorer else ()),
    ]
    return "\n".join(lines)


def _load(model: Path) -> PHuberRegressor:
    """The model, tried on one row: a file may be well formed and its arrays not fit together."""
    try:
        estimator = PHuberRegressor.load(model)
        estimator.model_.summarise(np.zeros((1, estimator.n_features_in_)), [0.5])
    except Exception as error:
        if isinstance(error, OSError) or str(error).startswith(str(model)):
            raise
        raise ValueError(f"{model} is damaged: {error}") from None
    return estimator


@dataclass
class _Scorer:
    """Scores the rows that hold the target. A cell that cannot be read costs only its own score."""

    estimator: PHuberRegressor
    schema: Schema
    target: str
    scored: int = 0
    flagged: int = 0
    unreadable: int = 0
    cause: str = ""  # of the first that was unreadable

    def score(self, chunk: Table, x: np.ndarray) -> list[np.ndarray]:
        """Each row's score and probability, or NaN."""
        y, bars = self._read(chunk, self.target, np.arange(len(chunk)), Cells.numbers), None
        if errors := _if_present(self.schema.errors, self.schema, chunk.file):
            read = partial(error_bars, usual=self.estimator.model_.imputer.usual_error)
            bars = self._read(chunk, errors, np.flatnonzero(~np.isnan(y)), read)
            y, bars = np.where(np.isnan(bars), np.nan, y), np.nan_to_num(bars)
        found = self.estimator.tuned_.diagnose(x, y, bars)
        self.scored += int(np.isfinite(y).sum())
        self.flagged += int(found.outliers.sum())
        return [found.outlier_scores, found.probability]

    def describe(self, columns: list[str]) -> Iterator[str]:
        yield (
            f"Scored the {count(self.scored, 'row')} with a number for {self.target!r}, and "
            f"flagged {self.flagged:,}; see {' and '.join(columns)}."
        )
        if self.unreadable:
            yield f"Could not score {count(self.unreadable, 'row')}. {self.cause}"

    def _read(
        self, chunk: Table, name: str, rows: np.ndarray, read: Callable[[Cells], np.ndarray]
    ) -> np.ndarray:
        """The column's values on ``rows``, with NaN elsewhere and where ``read`` refuses a cell."""
        values = np.full(len(chunk), np.nan)
        while len(rows):
            try:
                values[rows] = read(self.schema.column(chunk.take(rows), name))
                break
            except CellError as error:
                self.unreadable += int(error.faulty.sum())
                self.cause = self.cause or str(error)
                rows = rows[~error.faulty]
        return values


def _target(request: Request, schema: Schema, table: Table) -> str | None:
    """The name of the column to score, if there is one."""
    if not request.target:
        return _if_present(schema.target, schema, table.file)
    features = {schema.column(table, feature.name).index for feature in schema.features}
    if schema.column(table, request.target).index in features:
        raise ValueError(f"{request.target!r} is a feature of the model, so it cannot be --target.")
    return request.target


def _if_present(name: str | None, schema: Schema, file: File) -> str | None:
    """``name``, if the file has such a column, and it is not the one that a feature matches."""
    if name is None or schema.widths is not None:
        return name if name and int(name) <= len(file.names) else None
    features = (matches(feature.name, file.names) for feature in schema.features)
    found = matches(name, file.names)
    return name if len(found) == 1 and (name == schema.errors or found not in features) else None


class _Encoder(NamedTuple):
    """The estimator's own encoding."""

    columns: tuple[Column, ...]

    @property
    def levels(self) -> list[tuple[str, ...]]:
        return [column.levels for column in self.columns]

    def encode(self, frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """The model's input, and which cells are missing or of an unknown category."""
        x = encoded(self.columns, frame)
        return x, unknown_cells(self.columns, x)


def _reader(model: Path, estimator: PHuberRegressor) -> tuple[Schema, _Encoder | OneHot]:
    """How to type a file's columns, and how to turn those into numbers."""
    notes, encoder = estimator.notes_, _Encoder(estimator.columns_)
    if NOTES_KEY not in notes:  # it was saved from Python
        named, features = hasattr(estimator, "feature_names_in_"), []
        for place, column in enumerate(estimator.columns_, 1):
            dated = {"date": True, "duration": False}.get(column.kind)
            kind = "date" if column.kind == "duration" else column.kind
            features.append(Feature(column.name if named else str(place), kind, dated=dated))
        return Schema(features, widths=None if named else [len(features)]), encoder
    try:
        saved = notes[NOTES_KEY]["features"]
        return Schema.from_notes(notes), OneHot(saved) if "fill" in saved[0] else encoder
    except (LookupError, TypeError):
        raise ValueError(f"{model} is damaged, or from a newer phuber_jax.") from None
