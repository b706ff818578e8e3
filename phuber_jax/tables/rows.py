"""What every kind of file comes down to: numbered rows of text."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import pyarrow as pa

from .dates import is_date
from .numbers import marks_of

MAX_COLUMNS = 20_000
SAMPLE_ROWS = 500  # the layout of a file is worked out from this many
JUDGED_CELLS = 30  # of a row, where a rough look at it is enough
BLANKS = " "
UNCOMPUTED = "#UNCOMPUTED!"  # stands for a formula that was saved without its result
_LONGEST_VALUE = 80


class Row(NamedTuple):
    line: int  # as an editor or a spreadsheet shows it
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return list(filter(None, self.cells))

    @property
    def extent(self) -> int:
        """The number of cells up to the last that holds something."""
        return next((n for n in range(len(self.cells), 0, -1) if self.cells[n - 1]), 0)


class Block(NamedTuple):
    """Rows on consecutive lines and of one length, which Arrow handles without Python's help."""

    line: int  # of the first row
    cells: pa.Table

    def rows(self, start: int = 0) -> list[Row]:
        columns = (column[start:].to_pylist() for column in self.cells.columns)
        rows = enumerate(zip(*columns, strict=True), self.line + start)
        return [Row(line, list(cells)) for line, cells in rows]


@dataclass(frozen=True)
class Source:
    sample: list[Row]  # the first rows
    rest: Iterator[list[Row] | Block]
    separator: str | None = None  # None unless the file is text
    notes: list[str] = field(default_factory=list)  # what the user should know of the reading
    marks: dict[int, str] = field(default_factory=dict)  # the decimal marks known, by column
    names: tuple[str, ...] = ()  # if the file states them, and all its rows are data


@lru_cache(maxsize=2**16)
def _is_value(cell: str) -> bool:
    return any(map(str.isdigit, cell)) and (bool(marks_of(cell)) or is_date(cell))


def is_value(cell: str) -> bool:
    """Whether this is a number or a date."""
    return len(cell) <= _LONGEST_VALUE and _is_value(cell)


def typical(rows: Sequence[Row], width: Callable[[Row], int]) -> list[Row]:
    """The rows of the commonest width. Rows with many values count for more than a preamble's."""
    weights = Counter[int]()
    for row in rows:
        weights[width(row)] += 1 + 20 * sum(map(is_value, row.filled[:JUDGED_CELLS])) ** 2
    usual = max(weights, key=weights.__getitem__, default=0)
    return [row for row in rows if width(row) == usual]


def refuse_too_wide(columns: int, where: str) -> None:
    if columns > MAX_COLUMNS:
        raise ValueError(f"{where}: more than {MAX_COLUMNS:,} columns, which is the limit.")
