"""Find the header among the first rows, and where the data begin.

A header is a row with words above columns that go on to hold numbers or dates.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from statistics import median_high, mode

from .dates import is_date
from .names import tidy
from .numbers import CURRENCY
from .options import Options
from .rows import BLANKS, Row, is_value, typical

_YEAR = re.compile(r"(18|19|20)\d\d|2100")
_UNIT = re.compile(rf"[(\[].*[)\]]|%|{CURRENCY}")
_NUMBERED_LABEL = re.compile(r"#\w*\d")  # such as #1003 or #ff0000
_BODY_ROWS = 30


@dataclass(frozen=True)
class Shape:
    """What the rows of data look like, and so what any other row is."""

    body: list[Row]  # some rows that are surely data
    valued: frozenset[int]  # the columns of numbers or dates
    filled: int  # the usual number of cells that hold something
    markers: frozenset[str]  # the words for "no value"
    blanks: bool  # whether blanks separate the cells, and so the words of a title too

    @classmethod
    def of(cls, sample: Sequence[Row], separator: str | None, options: Options) -> "Shape":
        rows = typical(sample, lambda row: row.extent)
        body, valued = rows[len(rows) // 2 :][-_BODY_ROWS:], set()
        for index, cells in enumerate(zip_longest(*(row.cells for row in body), fillvalue="")):
            values = [is_value(cell) for cell in cells if cell.lower() not in options.markers]
            if values and 2 * sum(values) >= len(values):
                valued.add(index)
        filled = median_high(len(row.filled) for row in body)
        return cls(body, frozenset(valued), filled, options.markers, separator == BLANKS)

    def split(self, row: Row) -> tuple[list[str], list[str]]:
        """The values and the words that ``row`` has where numbers or dates belong."""
        cells = (cell for index, cell in enumerate(row.cells) if index in self.valued)
        present = [cell for cell in cells if cell.lower() not in self.markers]
        return list(filter(is_value, present)), [cell for cell in present if not is_value(cell)]

    def is_title(self, row: Row) -> bool:
        """Whether the row has no values, and too few cells (or, among blanks, a wrong number)."""
        sparse = 2 * len(row.filled) <= self.filled
        unlike = len(_unmarked(row)) != self.filled if self.blanks else sparse
        return unlike and not self.split(row)[0]

    def is_comment(self, row: Row, width: int) -> bool:
        """Whether the row starts with # and could not be data whose label starts so."""
        first = row.cells[0]
        if not first.startswith("#") or first.lower() in self.markers:
            return False
        if first == "#" and self.blanks:
            return True
        tagged = width == 1 or any(re.match(r"#\w", other.cells[0]) for other in self.body)
        if _NUMBERED_LABEL.match(first) or (tagged and re.fullmatch(r"#\w\S*", first)):
            return False
        values, words = self.split(Row(row.line, ["", *row.cells[1:]]))
        unlike_data = 0 in self.valued or len(row.cells) != width or len(row.filled) == 1
        return len(words) > len(values) or (not values and unlike_data)

    def is_units(self, row: Row) -> bool:
        """Whether the row gives units: words or dashes where values belong, and no label."""
        values, words = self.split(row)
        others = {cell for index, cell in enumerate(row.cells) if index not in self.valued}
        plain = others if len(set(words)) > 1 else {*others, *words}  # one word may be a stray
        marked = all(cell.lower() in self.markers or _UNIT.fullmatch(cell) for cell in plain)
        return (bool(words) or set(row.filled) == {"-"}) and not values and marked

    def could_head(self, row: Row) -> bool:
        """Whether ``row`` names the columns, and is not just data with a stray word."""
        values, words = self.split(row)
        if self.is_title(row) or not words:
            return self._are_years(values)
        if _is_remark(row) and row.extent != self.body[0].extent:
            return False
        return len(words) > len(values) or all(_YEAR.fullmatch(v) or is_date(v) for v in values)

    def _are_years(self, values: list[str]) -> bool:
        """Whether these are years in order, above columns that hold something else."""
        if len(set(values)) < 2 or not all(map(_YEAR.fullmatch, values)):
            return False
        below = [bool(_YEAR.fullmatch(v)) for row in self.body for v in self.split(row)[0]]
        return sorted(values) in (values, values[::-1]) and 2 * sum(below) < len(below)


def find_header(sample: Sequence[Row], shape: Shape) -> Row | None:
    """The heading with the most names, or the last of several with as many."""
    if not shape.valued:
        return next(row for row in sample if len(row.filled) >= shape.filled)
    headings = _headings(sample, shape)
    headings = [row for row in headings[:-1] if not _is_remark(row)] + headings[-1:]
    header = max(reversed(headings), key=_count_names, default=_numbering(sample))
    if header and _is_remark(header):  # right below another header, it is a comment
        above = (row for row in headings if row.line == header.line - 1)
        return next((row for row in above if _count_names(row) == _count_names(header)), header)
    return header


def _headings(sample: Sequence[Row], shape: Shape) -> list[Row]:
    """The rows that could be the header. None lies below a row that could be the table's data."""
    headings, data = list[Row](), list[Row]()
    for row in sample:
        values, words = shape.split(row)
        # A row with gaps is taken for an export detail, unless it is below a full heading.
        is_full = any(len(other.filled) >= shape.filled for other in [row, *headings[-1:]])
        if shape.could_head(row):
            # Rows with values to the right of our table were a wider one in the preamble.
            width = max(len(row.cells), shape.body[0].extent)
            if all(any(map(is_value, other.cells[width:])) for other in data):
                headings, data = [row] if data else [*headings, row], []
        elif is_full and values and not words and not _is_remark(row):
            data.append(row)
    return headings


def rows_below(header: Row | None, sample: Sequence[Row], shape: Shape) -> Sequence[Row]:
    """The sample from its first row of data."""
    if header is None:
        return sample[next((k for k, row in enumerate(sample) if not shape.is_title(row)), 0) :]
    rows = sample[sample.index(header) + 1 :]
    return rows[1:] if len(rows) > 1 and shape.is_units(rows[0]) else rows


def column_names(header: Row | None, rows: Sequence[Row], separator: str | None) -> tuple[str, ...]:
    cells = [] if header is None else _unmarked(header) if separator == BLANKS else header.cells
    width = max(row.extent for row in [Row(0, cells), *rows])
    if separator is not None:  # in text, a longer row has been split wrongly, and is refused
        width = min(width, len(cells) or mode(len(row.cells) for row in rows))
    padded = (cells + [""] * width)[:width]
    return tuple(tidy(cell) or str(place) for place, cell in enumerate(padded, start=1))


def _count_names(row: Row) -> int:
    return len({cell for cell in _unmarked(row) if cell and not _UNIT.fullmatch(cell)})


def _is_remark(row: Row) -> bool:
    """Whether the row starts as a comment does, or a header such as "# of rooms"."""
    return row.cells[0].startswith("# ")


def _unmarked(row: Row) -> list[str]:
    """The cells without the ``#`` that `numpy.savetxt` puts before a header."""
    return row.cells[1:] if row.cells[:1] == ["#"] else row.cells


def _numbering(sample: Sequence[Row]) -> Row | None:
    """The first row, if it numbers the columns (0, 1, 2 or 1, 2, 3, 4) above decimal numbers."""
    cells = sample[0].filled
    counts = (list(map(str, range(start, max(len(cells), 3 + start) + start))) for start in (0, 1))
    fractions = (re.search(r"\d[.,]\d", cell) for row in sample[1:] for cell in row.cells)
    return sample[0] if cells in counts and any(fractions) else None
