"""One column of a table: what it holds, and its values."""

import os
import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Bool, Float

from .dates import CLOCK, DAY_FIRST, MONTH_FIRST, YEAR_FIRST, is_date, possible_orders, to_days
from .numbers import CURRENCY, marks_of, matching, may_hold, to_numbers
from .options import Options
from .rows import UNCOMPUTED
from .table import Table, load_table

Kind = Literal["number", "date", "text", "empty"]
_SAMPLE = 200  # cells, spread over the column, which show its kind
_VOTERS = 30  # of those, which as a rule show its decimal mark
_MILLISECONDS_A_DAY = 86_400_000
_SERIAL = re.compile(r"\d{5}(?:[.,]\d+)?|0[.,]\d+")  # a day since 1927, or a time of day


class CellError(ValueError):
    """Some cells of a column cannot be read. The message names the first."""

    def __init__(self, message: str, faulty: Bool[np.ndarray, " rows"]) -> None:
        super().__init__(message)
        self.faulty = faulty


class StrayError(CellError):
    """Some cells are not of their column's kind."""


@dataclass(frozen=True)
class Column:
    table: Table
    index: int
    wary: bool = False  # whether the fitted file had decimal commas, so that 1.234 is in doubt

    @property
    def name(self) -> str:
        return self.table.file.names[self.index]

    @cached_property
    def cells(self) -> pa.ChunkedArray:
        cells = self.table.cells.column(self.index)
        if not self.table.file.source.separator:
            self.refuse(
                np.asarray(pc.equal(cells, UNCOMPUTED)),
                "is a formula that was never computed. Open the workbook in a spreadsheet, "
                "recalculate it and save it.",
            )
        return cells

    @cached_property
    def entries(self) -> pa.ChunkedArray:
        """The cells, with null for those that are missing."""
        options = self.table.file.options
        missing = np.isnan(self.table.numbers[self.index]) | bool(options.missing)
        if missing.any():
            unread = pc.utf8_lower(self.cells.filter(missing))
            missing[missing] = pc.is_in(unread, pa.array(list(options.markers), unread.type))
        return pc.if_else(missing, None, self.cells) if missing.any() else self.cells

    @cached_property
    def sample(self) -> Counter[str]:
        present = self.entries.drop_null()
        rows = range(0, len(present), len(present) // _SAMPLE + 1)
        return Counter(present[row].as_py() for row in rows)

    @cached_property
    def kind(self) -> Kind:
        """What most of the column is, so that a few stray words do not make it text."""
        if not self.sample:
            return "empty"
        if np.isfinite(self.table.numbers[self.index]).all() or self.mostly(marks_of):
            return "number"
        return "date" if self.mostly(is_date) else "text"

    @property
    def is_whole(self) -> bool:
        """Whether the entries are nothing but digits."""
        return all(map(str.isdigit, self.sample)) and pc.all(pc.utf8_is_digit(self.entries)).as_py()

    @property
    def is_padded(self) -> bool:
        """Whether these are codes such as 00123, which only look like numbers."""
        return self.is_whole and bool(matching(self.entries, r"^0\d\d").any())

    def mostly(self, test: Callable[[str], object]) -> bool:
        """Whether half of the cells pass ``test``, or half of the distinct ones."""
        counts = [count for cell, count in self.sample.items() if test(cell)]
        return 2 * len(counts) >= len(self.sample) or 2 * sum(counts) >= self.sample.total()

    def numbers(self) -> Float[np.ndarray, " rows"]:
        """The values, with NaN for the missing. Any other word is refused."""
        mark, file, values = self._decimal_mark(), self.table.file, self.table.numbers[self.index]
        if mark != file.decimal or self.index not in file.numeric:
            values = to_numbers(self.entries.combine_chunks(), mark)
        self._refuse_strays(values, "number")
        if missing := file.options.missing:  # -999 is also -999.0
            values = np.where(np.isin(values, to_numbers(pa.array(missing), mark)), np.nan, values)
        signs = may_hold(self.cells, CURRENCY[1:-1] + "%")
        if len(signs - {"%"}) > 1:
            sign = max(sorted(signs - {"%"}), key="".join(self.sample).count)
            others = matching(self.cells, CURRENCY.replace(sign, ""))
            self.refuse(others, f"is not in {sign}, as others are.")
        if "%" in signs and matching(self.entries, "%").any():
            bare = (np.abs(values) > 1) & ~matching(self.entries, "%")
            self.refuse(bare, "is among percentages. Add its % sign.")
        return values

    def times(self, fitted_order: str | None = None) -> np.ndarray:
        """Timestamps to the millisecond; bare times count from 1970. NaT is missing."""
        for zone in None, "UTC":
            with suppress(pa.ArrowInvalid):  # unless all are ISO 8601
                return self.entries.cast(pa.timestamp("ns", zone)).to_numpy().astype("M8[ms]")
        coded = self.entries.combine_chunks().dictionary_encode()
        cells, codes = coded.dictionary.to_pylist(), np.asarray(coded.indices.fill_null(-1))
        order = self._date_order(cells, fitted_order)
        days = np.array([*(to_days(cell, order) for cell in cells), np.nan])[codes]
        self._refuse_strays(days, "date")
        bare = np.array([*(bool(CLOCK.match(cell)) for cell in cells), False])
        if not bare[:-1].all():
            self.refuse(bare[codes], "has no date, but others have. Give all or none a date.")
        return np.round(days * _MILLISECONDS_A_DAY).astype("datetime64[ms]")

    def refuse(self, faulty: Bool[np.ndarray, " rows"] | str, complaint: str) -> None:
        """Stop at the first faulty row, if any, or at the first that starts with this text."""
        cells = self.table.cells.column(self.index)
        if isinstance(faulty, str):
            faulty = np.asarray(pc.starts_with(cells, faulty))
        if faulty.any():
            raise CellError(f"{self._locate(faulty)} {complaint}", faulty)

    def _locate(self, faulty: Bool[np.ndarray, " rows"]) -> str:
        row = int(faulty.argmax())
        cell, table = self.table.cells.column(self.index)[row].as_py(), self.table
        return f"{table.file.path}, line {table.lines[row]}: {cell[:60]!r} in column {self.name!r}"

    def _decimal_mark(self) -> str:
        """The mark that the user gave, the column shows, or else the rest of the file suggests."""
        file, known = self.table.file, self.table.file.source.marks
        if mark := known.get(self.index) or file.options.decimal:
            return mark
        votes, cells = _votes(list(self.sample)[:_VOTERS]), []
        if not votes and may_hold(self.cells, ".,"):
            cells = self.entries.filter(matching(self.entries, "[.,]")).unique().to_pylist()
            votes = _votes(cells)
        if votes:
            return known.setdefault(self.index, votes.most_common(1)[0][0])
        if not (cells := list(filter(marks_of, cells))):
            return file.decimal
        commas, separator = "," in "".join(cells), file.source.separator
        if file.marks == {"."} or not (file.marks or commas or self.wary or separator == ";"):
            return known.setdefault(self.index, ".")
        if file.marks != {","} or (separator == "," and not commas):
            doubtful = np.asarray(pc.is_in(self.cells, pa.array(cells, self.cells.type)))
            self.refuse(doubtful, "may have decimals or thousands. Pass --decimal . or ,")
        return known.setdefault(self.index, ",")

    def _date_order(self, cells: list[str], fitted: str | None) -> str:
        """The order that an earlier chunk showed, the user gave, or else the dates allow."""
        file = self.table.file
        parts = dict.fromkeys(CLOCK.sub("", cell) for cell in cells if not cell[:4].isdigit())
        if not (dates := list(filter(is_date, parts))):
            return DAY_FIRST
        order = file.orders.get(self.index) or file.options.dates
        if order == YEAR_FIRST and all(np.isnan(to_days(date, order)) for date in dates):
            order = None  # it is meant for another column
        orders = [order] if order else possible_orders(dates, fitted)
        if len(orders) > 1:
            starts = " or ".join(f"the {way.removesuffix('-first')}" for way in orders)
            date = next((d for d in dates if len({to_days(d, way) for way in orders}) > 1), "")
            self.refuse(date, f"may start with {starts}. Pass --dates {' or '.join(orders)}.")
        if order or any(to_days(d, DAY_FIRST) != to_days(d, MONTH_FIRST) for d in dates):
            file.orders[self.index] = orders[0]
        return orders[0]

    def _refuse_strays(self, values: np.ndarray, kind: Kind) -> None:
        strays = np.isnan(values) & np.asarray(self.entries.is_valid())
        if not strays.any():
            return
        cell = self.entries[strays.argmax()].as_py()
        others = f" (the first of {strays.sum():,})" if strays.sum() > 1 else ""
        advice = "Correct it, pass it to --missing if it is no value, or see --header and --lines."
        if is_date(cell) if kind == "number" else _SERIAL.fullmatch(cell):
            advice = (
                "A spreadsheet saves dates as serial numbers, such as 45292, unless their "
                "cells are formatted as dates. Use one form, both to fit and to predict."
            )
        elif is_date(cell):
            advice = "Its day, month and year are in another order. Correct it, or see --dates."
        raise StrayError(f"{self._locate(strays)} is not a {kind}{others}. {advice}", strays)


def _votes(cells: list[str]) -> Counter[str]:
    """How many cells are numbers under each decimal mark alone."""
    return Counter(marks[0] for marks in map(marks_of, cells) if len(marks) == 1)


def read_table(path: str | os.PathLike[str], **options: Any) -> pd.DataFrame:
    """Read a text, Excel or Parquet file as ``phuber fit`` does.

    Numbers become floats, dates become timestamps, and the rest stays text. The index holds each
    row's line in the file. ``options`` are the fields of `Options`.
    """
    table = load_table(path, Options(**options))
    columns = {index: _typed(Column(table, index)) for index in range(len(table.file.names))}
    frame = pd.DataFrame(columns, index=pd.Index(table.lines, name="line"), copy=False)
    return frame.set_axis(list(table.file.names), axis="columns")


def _typed(column: Column) -> np.ndarray | pd.api.extensions.ExtensionArray:
    if column.kind == "date":
        return column.times()
    if column.kind == "text" or column.is_padded:
        return pc.if_else(pc.equal(column.cells, ""), None, column.cells).to_pandas().array
    return column.numbers()
