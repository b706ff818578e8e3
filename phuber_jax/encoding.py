"""Turn a table's columns into numbers, the same way in fitting and in predicting."""

import datetime
import numbers
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

MAX_LEVELS = 255  # the commonest are kept, at a feature each; the rest count as one
MAX_SINGLE_LEVELS = 32  # if more occur once only, they are names and say nothing
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d.*)?")
# Such as $1,234.50, 12.5%, 12 kg, 9:05, 01/31/2020 and 5 Jan 2020.
_FORMATTED = re.compile(
    r"\W*\d[\d.,/:\s-]*\W*[a-z]{0,4}\W*|.*\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W+\d.*",
    re.IGNORECASE,
)
_DECIMAL = re.compile(r"-?\d+\.\d{7,}")
_WHOLE = re.compile(r"0*(\d+)(?:[.,]0)?")
_DAY = np.timedelta64(1, "D")

type Kind = Literal["number", "date", "duration", "category"]


@dataclass(frozen=True)
class Column:
    """How one column becomes a number. A missing value becomes NaN.

    A date becomes days since 1970 (in UTC if it has a zone), and a duration or a time of day
    becomes days. A category becomes its place among ``levels``, or their count if it is not there.
    """

    name: str
    kind: Kind = "number"
    levels: tuple[str, ...] = ()

    @classmethod
    def learn(cls, name: str, values: pd.Series, earlier: "Column | None" = None) -> Self:
        """Choose the kind and the levels from the values. ``earlier`` levels keep their places."""
        kind = _kind(name, values)
        if kind != "category":
            return cls(name, kind)
        codes, labels = _labelled(name, values)
        counts = Counter[str]()
        for label, count in zip(
            labels, np.bincount(codes + 1, minlength=len(labels) + 1)[1:].tolist(), strict=True
        ):
            counts[label] += count
        single = [label for label, count in counts.items() if count == 1]
        least = 1 + (len(single) > MAX_SINGLE_LEVELS)
        if least > 1 and not isinstance(values.dtype, pd.CategoricalDtype):
            _refuse_formatted(name, single)
        ranked = sorted((-count, label) for label, count in counts.items() if count >= least)
        common = [label for _, label in ranked[:MAX_LEVELS]]
        kept = earlier.levels if earlier else ()
        return cls(name, kind, (*kept, *sorted(set(common) - set(kept)))[:MAX_LEVELS])

    def encode(self, values: pd.Series) -> np.ndarray:
        """The values as numbers. If they are of another kind, the error names the column."""
        if self.kind == "category":
            codes, labels = _labelled(self.name, values)
            return np.append(_places(labels, self.levels), np.nan)[codes]
        try:
            if values.isna().all():
                return np.full(len(values), np.nan)
            return {"number": _numbers, "date": _dates, "duration": _durations}[self.kind](values)
        except (TypeError, ValueError, OverflowError) as error:
            cause = str(error).splitlines()[0].removesuffix(" You might want to try:")
            kind = TypeError if isinstance(error, TypeError) else ValueError
            hint = ' To fit it as codes, use .astype("category").' * (values.dtype.kind == "O")
            message = f"Column {self.name!r} of X must hold {self.kind}s: {cause.rstrip('.')}."
            raise kind(message + hint) from None


def encoded(
    columns: Sequence[Column], frame: pd.DataFrame, used: np.ndarray | None = None
) -> np.ndarray:
    """The frame as an array of numbers. Rows that are not ``used`` may hold anything."""
    x, rows = np.zeros(frame.shape), slice(None) if used is None or used.all() else used
    for k, (column, (_, values)) in enumerate(zip(columns, frame.iloc[rows].items(), strict=True)):
        x[rows, k] = column.encode(values)
        if (infinite := np.isinf(x[:, k])).any():
            raise ValueError(
                f"Column {column.name!r} of X contains infinity, first in row {infinite.argmax()}. "
                "Replace it, by NaN if the value is unknown, or drop the row."
            )
    return x


def unknown_cells(columns: Sequence[Column], x: np.ndarray) -> np.ndarray:
    """Which encoded cells are missing, or of a category that is not among the levels."""
    others = [len(column.levels) if column.kind == "category" else np.nan for column in columns]
    return np.isnan(x) | (x == others)


def _refuse_formatted(name: str, labels: list[str]) -> None:
    """Raise if most labels look like measurements, which would be lost if taken for names."""
    formatted = list(filter(_FORMATTED.fullmatch, labels[:200]))
    if len(formatted) > len(labels[:200]) / 2:
        raise ValueError(
            f"Column {name!r} of X holds numbers or dates as text, such as {formatted[0]!r}. "
            'Convert it, or if they are codes, drop it or use .astype("category").'
        )


def _places(labels: list[str], levels: tuple[str, ...]) -> np.ndarray:
    """Each label's place among the levels, or their count.

    Letter case, spacing and leading zeros count only where they tell two levels apart, since
    spreadsheets and pandas change them: 007 may come back as 7 or 7.0, and True as TRUE or 1.
    """
    exact, spellings = {level: k for k, level in enumerate(levels)}, Counter(map(_loose, levels))
    loose = {_loose(level): k for level, k in exact.items() if spellings[_loose(level)] == 1}
    found = (exact[s] if s in exact else loose.get(_loose(s), len(levels)) for s in labels)
    return np.fromiter(found, float, len(labels))


def _loose(label: str) -> str:
    """A spelling of the label that ignores case, spacing and the format of a number."""
    key = " ".join(unicodedata.normalize("NFKC", label).casefold().split())
    if whole := _WHOLE.fullmatch(key):
        return whole[1]
    if _DECIMAL.fullmatch(key):  # it may have been through float32
        return f"{float(key):.7g}"
    return {"true": "1", "false": "0"}.get(key, key.removesuffix(" 00:00:00"))


def _kind(name: str, values: pd.Series) -> Kind:
    if values.dtype.kind == "O" and values.isna().all():  # so that anything may follow
        return "category"
    match pd.api.types.infer_dtype(values.dropna(), skipna=True):
        case "categorical" | "boolean" | "interval":
            return "category"
        case "datetime64" | "datetime" | "date" | "period":
            return "date"
        case "timedelta64" | "timedelta" | "time":
            return "duration"
        case "string" | "mixed" | "mixed-integer" | "bytes":
            return _kind_of_text(name, values.dropna())
        case _:
            return "number"


def _kind_of_text(name: str, values: pd.Series) -> Kind:
    labels = pd.Series(
        [label for label in _labelled(name, values)[1] if label.strip()], dtype=object
    )
    numeric = pd.Series(pd.to_numeric(labels, errors="coerce")).notna()
    dated = labels.str.fullmatch(_ISO_DATE)
    # One stray word must not turn measurements into categories, so `encode` is left to refuse it.
    kinds: dict[Kind, pd.Series] = {"number": numeric, "date": dated}
    for kind, fitting in kinds.items():
        if fitting.all() or fitting.sum() > max(10, len(labels) / 2):
            return kind
    return "category"


def _labelled(name: str, values: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each row's index among the distinct values, or -1 if it is missing; and their text."""
    try:
        codes, distinct = pd.factorize(values)
    except TypeError as error:
        raise TypeError(
            f"Column {name!r} of X cannot be encoded ({error}). Each argument must be a string, a "
            "date or a number."
        ) from None

    def text(value: Any) -> str:
        whole = isinstance(value, float) and value.is_integer()
        return str(int(value)) if whole else str(value)

    labels = [text(value) for value in distinct]
    blank = np.array([not label.strip() for label in labels] + [True])
    return np.where(blank[codes], -1, codes), labels


def _blank_as_missing(values: pd.Series) -> pd.Series:
    if values.dtype.kind != "O":
        return values
    values = values.astype(object)
    return values.mask(values.map(lambda value: isinstance(value, str) and not value.strip()))


def _numbers(values: pd.Series) -> np.ndarray:
    if values.dtype.kind in "mMc":
        raise ValueError(
            "Complex data not supported."
            if values.dtype.kind == "c"
            else f"its dtype is {values.dtype}."
        )
    return _blank_as_missing(values).to_numpy(np.float64, na_value=np.nan)


def _dates(values: pd.Series) -> np.ndarray:
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.to_timestamp()
    _refuse_numbers(values)
    stamps = pd.to_datetime(_blank_as_missing(values), utc=True, format="ISO8601")
    return (stamps.dt.tz_localize(None).to_numpy() - np.datetime64(0, "s")) / _DAY


def _durations(values: pd.Series) -> np.ndarray:
    _refuse_numbers(values)
    if values.dtype.kind == "O":
        values = values.map(lambda value: str(value) if isinstance(value, datetime.time) else value)
    return pd.to_timedelta(_blank_as_missing(values)).to_numpy() / _DAY


def _refuse_numbers(values: pd.Series) -> None:
    """Raise if dates or durations are plain numbers, which pandas would take for nanoseconds."""
    first = values.dropna().iloc[0]
    if isinstance(first, numbers.Real):
        raise ValueError(f"it has the number {first}.")
