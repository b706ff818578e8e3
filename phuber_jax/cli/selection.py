"""Choose the rows and columns to fit, and keep an account of what was left out."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from ..tables.column import Column, StrayError
from ..tables.dates import CLOCK
from ..tables.names import fold, matches
from ..tables.table import File, Table, joined
from .schema import Feature, FeatureKind, Schema, labels

MAX_FEATURES = 5_000
_DISTINCT = 0.8  # the share of an identifier's values, at least
_ID = re.compile(r"(?i:(^|[\W_])id$|^id[\W_])|[a-z]I[dD]$|编号|序号")
_ROW_NUMBER = re.compile(r"#|[Nn]o\.?|(?i:nr\.?|index|idx|row|key|unnamed: 0)")
_AXIS = re.compile(
    r"^([xtn]\d?|age)$|time|day|week|month|year|hour|minute|second|period|step|cycle|[日天周月年时]",
    re.IGNORECASE,
)
_MEASURE = re.compile(r"[-+]?[\d.,]*\d ?([^\d\s.,][^\s]{0,7})")
_ZERO_FRACTION = re.compile(r"[.,]0*$")
_MARKS = dict.fromkeys(["1", "true", "t", "yes", "y", "x", "是"], True)
_MARKS |= dict.fromkeys(["0", "false", "f", "no", "n", "否"], False)


@dataclass(frozen=True)
class Choice:
    """The columns that the user named, under the names of the command line's options."""

    target: str
    features: Sequence[str] = ()
    drop: Sequence[str] = ()
    categories: Sequence[str] = ()
    numbers: Sequence[str] = ()
    group: str | None = None
    errors: str | None = None
    verified: str | None = None


@dataclass(frozen=True)
class Selection:
    table: Table  # the rows that are used
    target: str
    x: pd.DataFrame
    y: Float[np.ndarray, " rows"]
    groups: Int[np.ndarray, " rows"] | None
    y_error: Float[np.ndarray, " rows"] | None
    verified: Bool[np.ndarray, " rows"] | None
    schema: Schema
    untargeted: int  # the count of rows skipped for want of a target
    left_out: dict[str, list[str]]  # column names, by the reason


def select(file: File, parts: Iterable[Table], choice: Choice) -> Selection:
    """The names in ``choice`` are checked before the rows are read."""
    target, roles = file.find(choice.target), (choice.group, choice.errors, choice.verified)
    group, errors, verified = (None if name is None else file.find(name) for name in roles)
    indices = _candidates(
        file,
        choice,
        target,
        {"the group": group, "its errors": errors, "the verified marks": verified},
    )
    whole = joined(parts)
    y = Column(whole, target).numbers()
    if len(known := np.flatnonzero(~np.isnan(y))) < 2:
        raise ValueError(f"{file.path} needs at least 2 rows with a value of {choice.target!r}.")
    table = whole if len(known) == len(whole) else whole.take(known)
    features, x, left_out = _features(table, indices, choice)
    # Without a header, only a last column can be absent and leave the others their names.
    width, name = len(file.names), file.names[target]
    widths = None if file.header != 0 else [width - 1, width] if target == width - 1 else [width]
    bars = None if errors is None else Column(table, errors)
    missing = list(file.options.missing)
    schema = Schema(features, missing, widths, file.decimal, name, bars and bars.name)
    groups = None if group is None else _groups(Column(table, group))
    y_error = None if bars is None else error_bars(bars)
    mask = None if verified is None else _read_marks(Column(table, verified))
    return Selection(
        table, name, x, y[known], groups, y_error, mask, schema, len(y) - len(known), left_out
    )


def _candidates(file: File, choice: Choice, target: int, roles: dict[str, int | None]) -> set[int]:
    """The columns that may become features."""
    if target in (*roles.values(), *_indices(file, choice.features)):
        role = next((role for role, index in roles.items() if index == target), "a feature")
        raise ValueError(f"{file.names[target]!r} cannot be both the target and {role}.")
    rest = {k for k in range(len(file.names)) if k not in (target, *roles.values())}
    indices = (_indices(file, choice.features) or rest) - _indices(file, choice.drop)
    if len(indices) > MAX_FEATURES:
        raise ValueError(
            f"{file.path} has {len(indices):,} columns, and the limit is {MAX_FEATURES:,}. "
            "Choose fewer with --features or --drop."
        )
    return indices


def error_bars(column: Column, usual: float | None = None) -> Float[np.ndarray, " rows"]:
    """A missing one is the ``usual`` one, and is refused if there is none."""
    bars = column.numbers()
    bars = bars if usual is None else np.where(np.isnan(bars), usual, bars)
    column.refuse(~(bars >= 0), "is not an error bar, which is a number of at least 0.")
    return bars


def _read_marks(column: Column) -> Bool[np.ndarray, " rows"]:
    """A column of yes-or-no marks, in which an empty cell means no."""
    marks = labels(column)
    words = [_MARKS.get(_ZERO_FRACTION.sub("", fold(word))) for word in marks.categories]
    values = np.array([*words, False], float)[marks.codes]
    column.refuse(np.isnan(values), "is not a mark for --verified: use yes, no, 1, 0 or nothing.")
    return values == 1


def _groups(column: Column) -> Int[np.ndarray, " rows"]:
    codes = np.asarray(labels(column).codes, int)
    column.refuse(codes < 0, "names no group. Give each row one.")
    if not codes.any():
        raise ValueError(f"--group needs at least 2 groups, but {column.name!r} has one.")
    return codes


def _features(
    table: Table, indices: set[int], choice: Choice
) -> tuple[list[Feature], pd.DataFrame, dict[str, list[str]]]:
    file, features, values, left_out = table.file, [], {}, {}
    kinds: dict[int, FeatureKind] = dict.fromkeys(_indices(file, choice.numbers), "number")
    kinds |= dict.fromkeys(_indices(file, choice.categories), "category")
    for index in sorted(indices):
        column = Column(table, index)
        kind = kinds.get(index) or _guess_kind(column)
        wanted = (
            choice.features or index in kinds or (len(indices) == 1 and column.kind == "number")
        )
        if column.kind == "empty" or (not wanted and _is_identifier(column, kind)):
            reason = "empty" if column.kind == "empty" else "an identifier"
            left_out.setdefault(reason, []).append(column.name)
            continue
        file.find(column.name)  # refuses a name that `predict` could not match
        dated = not CLOCK.match(next(iter(column.sample))) if kind == "date" else None
        feature = Feature(column.name, kind, dated=dated)
        try:
            values[column.name] = feature.read(column)
        except StrayError as error:
            advice = "For the whole column, see --categories and --drop."
            raise ValueError(f"{error} {advice}") from None
        features.append(replace(feature, order=file.orders.get(index)))
    if not features:
        reasons = "".join(f" {names[0]!r} is {reason}." for reason, names in left_out.items())
        raise ValueError(f"{file.path} has no column to predict from.{reasons} See --features.")
    return features, pd.DataFrame(values, copy=False), left_out


def _indices(file: File, names: Sequence[str]) -> set[int]:
    """The columns with these names, each of which may also be a list with commas."""
    parts = (
        p for name in names for p in ([name] if matches(name, file.names) else name.split(","))
    )
    return {index for part in parts for index in matches(part, file.names) or [file.find(part)]}


def _guess_kind(column: Column) -> FeatureKind:
    if column.kind == "number":  # unless they are codes, whose size means nothing
        fractions = any(re.search(r"[.,]\d*[1-9]", cell) for cell in column.sample)
        is_code = column.is_padded or (_ID.search(column.name) and not fractions)
        return "category" if is_code else "number"
    # Measurements such as "12 kg" would lose their order as categories.
    units = {cell: match[1] for cell in column.sample if (match := _MEASURE.fullmatch(cell))}
    few_units = len(units) > 5 and len(set(units.values())) <= 3
    if column.kind == "text" and few_units and column.mostly(units.__contains__):
        advice = "Remove the units, or name the column with --categories or --drop."
        column.refuse(next(iter(units)), f"is a number with a unit. {advice}")
    return "date" if column.kind == "date" else "category"


def _is_identifier(column: Column, kind: FeatureKind) -> bool:
    """Whether the column tells rows apart and says nothing else about them."""
    whole = kind == "number" and column.is_whole
    numbering = whole and (_ROW_NUMBER.fullmatch(column.name) or _counts_rows(column))
    present = column.entries.drop_null()
    return bool(kind == "category" or numbering) and len(present.unique()) > _DISTINCT * len(
        present
    )


def _counts_rows(column: Column) -> bool:
    """A first column that runs 1, 2, 3 counts the rows, unless it is named like time."""
    if column.index or _AXIS.search(column.name) or column.sample.total() < 3:
        return False
    values = column.numbers()
    steps = np.diff(values := values[~np.isnan(values)])
    return values[0] <= column.table.lines[0] and steps.min() > 0 and np.median(steps) == 1
