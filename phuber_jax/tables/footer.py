"""Find where the data end: notes are known by their form, and totals by a label or their sums."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float

from .dates import is_date
from .layout import Shape
from .rows import Row, is_value

FOOTER_ROWS = 50  # the last so many rows are held back until the file has ended
_TOTAL = re.compile(
    r"((grand |sub)?totals?|sum|average|mean|summe|gesamt|合计|总计|平均值?) ?[:\uff1a]?",
    re.IGNORECASE,
)
_NOTE = re.compile(r"(data )?(sources?|notes?|quelle|注|.{0,2}来源) ?[:\uff1a]", re.IGNORECASE)
_NOTE_SIGNS = ("*", "†", "©", "```")
_PROSE_WORDS = 3
_ROUNDING = 0.005  # a sheet adds up exact values, but saves them as they are shown
_BEYOND_CHANCE = 5  # times the largest term, which a row of data would hardly be

type Numbers = Float[np.ndarray, "columns rows"]  # NaN where a cell holds no number


def start_of_notes(rows: Sequence[Row], shape: Shape, width: int, path: Path) -> int:
    """The index of the first note below the last full row of data, or ``len(rows)``."""
    start, doubtful = len(rows), []
    for k in range(len(rows) - 1, 0, -1):
        row, apart = rows[k], rows[k].line > rows[k - 1].line + 1
        values, words = shape.split(row)
        fits = values if shape.valued else len(row.cells) <= width
        if fits and 3 * len(row.filled) > 2 * shape.filled:
            break
        is_note = _is_note(row, shape, width, apart) if row.filled else start == k + 1
        labels_only = len(row.filled) > 1 and not words and not is_note
        if (len(values) > len(words) or labels_only) and not _NOTE.match(row.filled[0]):
            doubtful.insert(0, k)
        if is_note:
            start = k
    if lost := [rows[k].line for k in doubtful if k >= start]:
        raise ValueError(
            f"{path}, line {lost[0]}: this could be data, or part of the notes. Give the table's "
            f"last line: --lines :{rows[start].line - 1} or :{rows[-1].line}."
        )
    return start


def _is_note(row: Row, shape: Shape, width: int, apart: bool) -> bool:
    """Whether the row starts like "Source:", or is text that does not follow the columns."""
    first, (values, words) = row.filled[0], shape.split(row)
    misshapen = len(row.cells) != width
    if _NOTE.match(first) or first.startswith(_NOTE_SIGNS):
        return misshapen or not values
    spread = len(row.filled) > 1 and not misshapen
    if spread or first.lower() in shape.markers or any(map(is_value, row.filled)):
        return False
    prose, unlike = len(first.split()) >= _PROSE_WORDS, misshapen or bool(words)
    return (prose and (unlike or apart or ":" in first)) or (unlike and apart)


class Sums:
    """Each column's sum and the like, over the rows so far, so that a file can stream."""

    def __init__(self, width: int) -> None:
        self.rows = 0
        self.total, self.largest, self.known, self.nonzero = np.zeros((4, width))

    def add(self, numbers: Numbers) -> None:
        known = ~np.isnan(numbers)
        terms = np.where(known, numbers, 0)
        self.rows += numbers.shape[1]
        with np.errstate(over="ignore"):
            self.total += terms.sum(1)
        self.largest = np.maximum(self.largest, np.abs(terms).max(1, initial=0))
        self.known += known.sum(1)
        self.nonzero += (terms != 0).sum(1)

    @np.errstate(all="ignore")
    def match(self, last: Float[np.ndarray, " columns"], blank: bool) -> bool:
        """Whether the row ``last`` is a total of the rows so far.

        One sum could be chance, so there must be more evidence: a second sum, a mean, or
        ``blank``, which says that the row leaves empty a column that is otherwise always filled.
        """
        size = np.abs(self.total) / self.largest
        slack = _ROUNDING * np.maximum(np.abs(self.total), self.largest)
        agrees = np.abs(last - self.total) <= slack
        # A design's centre point is 0 under columns of -1 and 1, so a sum of 0 shows nothing.
        sums = agrees & (self.nonzero >= 3) & (size > 10 * _ROUNDING)
        means = ~agrees & (np.abs(last * self.known - self.total) <= slack)
        others = ~np.isnan(last) & ~agrees & ~means
        others[0] &= last[0] not in (self.rows, self.rows + 1)  # a row number
        # Small or round numbers add up by chance, as in 5, 10, 15, 20, 50.
        precise = np.array([value != float(f"{value:.2g}") for value in last])
        sure = (sums & (precise | (size > _BEYOND_CHANCE))).sum()
        if not sums.any() or others.sum() >= max(sure, 1):
            return False
        # Columns in proportion, such as a count and its cost, are one coincidence and not two.
        least, most = size[sums].min(), size[sums].max()
        two = sums.sum() > 1 and (most > 1.05 * least or least > _BEYOND_CHANCE)
        if sure:
            return bool(two or blank or means.any())
        return bool(sums.sum() > 1 and (blank or (two and self.rows >= 5)))


def start_of_totals(rows: Sequence[Row], numbers: Numbers, sums: Sums, earlier: list[Row]) -> int:
    """The index of the first of the totals that end ``rows``, or ``len(rows)``.

    ``sums`` cover the file above ``rows``, and ``earlier`` are some of the rows there.
    """
    end = len(rows)
    while end > 1 and _is_labelled(rows[end - 1], [*earlier, *rows[: end - 1]]):
        end -= 1
    above, last = [*earlier, *rows[: end - 1]], rows[end - 1]
    columns = zip(last.cells, *(row.cells for row in above), numbers[:, end - 1], strict=False)
    others = [(cell, cells) for cell, *cells, number in columns if np.isnan(number)]
    if any(cell and (is_date(cell) or cell in cells) for cell, cells in others):
        return end
    sums.add(numbers[:, : end - 1])
    return end - sums.match(
        numbers[:, end - 1], any(not cell and all(cells) for cell, cells in others)
    )


def _is_labelled(row: Row, above: Sequence[Row]) -> bool:
    """Whether the row starts with a word such as Total, which is no category above it."""
    index, label = next(((k, cell) for k, cell in enumerate(row.cells) if cell), (0, ""))
    return bool(_TOTAL.fullmatch(label)) and all(other.cells[index] != label for other in above)
