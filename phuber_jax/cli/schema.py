"""Read a model's columns the same way in fitting and in predicting."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from ..tables.column import Column
from ..tables.dates import CLOCK
from ..tables.names import fold, tidy
from ..tables.options import SHEET_ERRORS
from ..tables.table import Table

NOTES_KEY = "phuber_table"

FeatureKind = Literal["number", "date", "category"]
type Levels = Sequence[Collection[str] | None]


@dataclass(frozen=True)
class Feature:
    """How one column is read. The fields are saved with a model, so their names are fixed."""

    name: str
    kind: FeatureKind = "number"
    order: str | None = None  # of day, month and year, if the fitted file showed one
    dated: bool | None = None  # False for bare times, and None for other kinds

    def read(
        self, column: Column, levels: Collection[str] | None = None
    ) -> np.ndarray | pd.Categorical:
        """Numbers, timestamps, durations or categories. ``levels`` are those that were fitted."""
        if self.kind != "date":
            return column.numbers() if self.kind == "number" else labels(column, levels)
        values = column.times(self.order)  # which are all dated, or all not
        if (cell := next(iter(column.sample), "")) and bool(CLOCK.match(cell)) == self.dated:
            found, fitted = ("no date", "dates") if self.dated else ("a date", "bare times")
            advice = "Use one form, both to fit and to predict."
            column.refuse(cell, f"has {found}, but the model was fitted on {fitted}. {advice}")
        return values.view("timedelta64[ms]") if self.dated is False else values


def labels(column: Column, levels: Collection[str] | None = None) -> pd.Categorical:
    """A word such as NA or None can be a category. It is missing if it was not fitted as one."""
    options = column.table.file.options
    doubtful = SHEET_ERRORS if levels is None else options.markers - set(map(fold, levels))
    missing = {"", *map(fold, options.missing), *doubtful}
    codes, cells = pd.factorize(column.cells.to_pandas())
    return pd.Categorical([None if fold(cell) in missing else tidy(cell) for cell in cells])[codes]


@dataclass(frozen=True)
class Schema:
    """All that a model needs to read another table. These field names are saved, too."""

    features: list[Feature]
    missing: list[str] = field(default_factory=list)  # the words given with --missing
    widths: list[int] | None = None  # where columns go by position, how many a file may have
    decimal: str = "."  # the fitted file's mark
    target: str | None = None
    errors: str | None = None  # the column of the target's error bars

    @classmethod
    def from_notes(cls, notes: dict[str, Any]) -> "Schema":
        saved, names = notes[NOTES_KEY], Feature.__annotations__
        features = [Feature(**{k: f[k] for k in names if k in f}) for f in saved["features"]]
        return cls(**{**saved, "features": features})

    def to_notes(self) -> dict[str, Any]:
        return {NOTES_KEY: asdict(self)}

    def column(self, table: Table, name: str) -> Column:
        by_place = self.widths is not None and name.isdecimal()
        by_place = by_place and 0 < int(name) <= len(table.file.names)
        index = int(name) - 1 if by_place else table.file.find(name)
        return Column(table, index, wary=self.decimal == ",")

    def read(self, table: Table, levels: Levels | None = None) -> pd.DataFrame:
        """The model's columns, typed. ``levels`` are each one's fitted categories, if any."""
        file, known = table.file, levels or [None] * len(self.features)
        if self.widths is not None and len(file.names) not in self.widths:
            raise ValueError(
                f"The model's columns have no names, so {file.path} needs the same ones in the "
                f"same places: {' or '.join(map(str, self.widths))} columns, not {len(file.names)}."
            )
        columns, owners = [self.column(table, feature.name) for feature in self.features], {}
        parts = list(zip(self.features, columns, known, strict=True))
        for feature, column, _ in parts:
            if (first := owners.setdefault(column.index, feature.name)) != feature.name:
                raise ValueError(
                    f"{file.path} has one column for both {first!r} and {feature.name!r}."
                )
        if self.widths and file.header and all(c.name in (seen or ()) for _, c, seen in parts):
            raise ValueError(
                f"{file.path}, line {file.header}: this looks like data, but was taken as the "
                "header. Pass --header 0."
            )
        return pd.DataFrame({f.name: f.read(column, seen) for f, column, seen in parts})
