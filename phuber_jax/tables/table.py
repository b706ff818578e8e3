"""A file's rows of data, as Arrow strings with their line numbers: whole, or in chunks."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Int

from .dates import is_date
from .delimited import open_delimited
from .footer import FOOTER_ROWS, Numbers, Sums, start_of_notes, start_of_totals
from .layout import Shape, column_names, find_header, rows_below
from .names import UnknownNameError, count, find, nearest, tidy
from .numbers import marks_of, to_numbers
from .options import Options
from .rows import BLANKS, SAMPLE_ROWS, Block, Row, Source, refuse_too_wide

CHUNK_CELLS = 200_000  # at least, but for the last chunk
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls")
_JUDGED_CELLS = 5_000  # of the first rows, which show the file's decimal marks


@dataclass(frozen=True)
class File:
    """A file's column names and notation, which all of its chunks share."""

    path: Path
    options: Options
    source: Source
    names: tuple[str, ...]
    header: int | None  # its line; 0 if there is none, and None if the format states the names
    marks: frozenset[str] = frozenset()  # the decimal marks that the first rows use beyond doubt
    numeric: frozenset[int] = frozenset()  # the columns in which they hold numbers
    orders: dict[int, str] = field(default_factory=dict)  # of the dates, by column

    @property
    def decimal(self) -> str:
        """The mark for numbers that are written beside the file's own."""
        usual = self.options.decimal or ("," if self.marks == {","} else ".")
        return usual if self.source.separator else "."

    def find(self, name: str) -> int:
        """The index of the column called ``name``."""
        try:
            return find(name, self.names, f"{self.path} has")
        except UnknownNameError as error:
            line = self.header
            found = f"Line {line} was taken as the header" if line else "No header was found"
            is_typo = line is None or (line == 1 and nearest(name, self.names))
            doubts = [] if is_typo else [f"{found}; see --header."]
            raise ValueError(" ".join([str(error), *doubts, *self.source.notes])) from None


@dataclass(frozen=True)
class Table:
    file: File
    lines: Int[np.ndarray, " rows"]
    cells: pa.Table  # of strings
    numbers: Numbers  # the file's numeric columns, read with its decimal mark

    def __len__(self) -> int:
        return len(self.lines)

    def take(self, rows: Int[np.ndarray, " taken"]) -> "Table":
        return Table(self.file, self.lines[rows], self.cells.take(rows), self.numbers[:, rows])


def joined(tables: Iterable[Table]) -> Table:
    first, *_ = tables = list(tables)
    lines = np.concatenate([table.lines for table in tables])
    numbers = np.hstack([table.numbers for table in tables])
    return Table(first.file, lines, pa.concat_tables([table.cells for table in tables]), numbers)


def load_table(path: str | os.PathLike[str], options: Options) -> Table:
    with open_table(path, options) as (_, parts):
        return joined(parts)


@contextmanager
def open_table(
    path: str | os.PathLike[str], options: Options
) -> Iterator[tuple[File, Iterator[Table]]]:
    """Open a file and find its table."""
    with open_source(Path(path), options) as source:
        yield find_table(Path(path), options, source)


@contextmanager
def open_source(path: Path, options: Options) -> Iterator[Source]:
    """Split the file's first rows into cells, and refuse them if they are past a limit."""
    with _opener(path.suffix.lower())(path, options) as source:
        for row in source.sample:
            refuse_too_wide(len(row.cells), f"{path}, line {row.line}")
        yield source


def _opener(suffix: str) -> Callable[[Path, Options], AbstractContextManager[Source]]:
    """A format's libraries are slow to import, so only a file in that format loads them."""
    if suffix in WORKBOOK_SUFFIXES:
        from .workbook import open_workbook

        return open_workbook
    if suffix == ".parquet":
        from .parquet import open_parquet

        return open_parquet
    return open_delimited


def find_table(path: Path, options: Options, source: Source) -> tuple[File, Iterator[Table]]:
    """The file's description, and its rows of data in parts of bounded size, none empty."""
    if source.names:
        names = tuple(tidy(name) or str(place) for place, name in enumerate(source.names, 1))
        file = File(path, options, source, names, None)
        return file, _not_empty(file, (_from_piece(file, block) for block in source.rest))
    file, shape, rows = _begin(path, options, source)
    return file, _not_empty(file, _data(file, shape, rows))


def in_chunks(parts: Iterable[Table]) -> Iterator[Table]:
    """The parts, joined until they are long enough to show what their columns hold."""
    waiting = list[Table]()
    for part in parts:
        waiting.append(part)
        if sum(table.numbers.size for table in waiting) >= CHUNK_CELLS:
            yield joined(waiting)
            waiting = []
    if waiting:
        yield joined(waiting)


def _begin(path: Path, options: Options, source: Source) -> tuple[File, Shape, list[Row]]:
    """Work out the layout from the first rows, and return those of them below the header."""
    sample = [row for row in source.sample if any(row.cells)]
    if not sample:
        where = f" from line {options.span.start} on; see --header" * (options.span.start > 1)
        raise ValueError(f"{path} holds no table: it is empty{where}.")
    shape = Shape.of(sample, source.separator, options)
    stated = sample[0] if options.header else None
    header = find_header(sample, shape) if options.header is None else stated
    rows, line = rows_below(header, sample, shape), header.line if header else 0
    start = rows[0].line if rows else sample[-1].line + 1
    if len(sample) - len(rows) > bool(header):
        found = f"The header is on line {line}" if header else "There is no header"
        source.notes.append(f"{found}, and the data begin on line {start}.")
    cells = [cell for row in rows for cell in row.cells][:_JUDGED_CELLS]
    marks = frozenset(ways[0] for ways in map(marks_of, cells) if len(ways) == 1)
    dated = {k for k, cell in enumerate(shape.body[0].cells) if k in shape.valued and is_date(cell)}
    names = column_names(header, rows, source.separator)
    file = File(path, options, source, names, line, marks, shape.valued - dated)
    return file, shape, [row for row in source.sample if row.line >= start]


def _data(file: File, shape: Shape, first: list[Row]) -> Iterator[Table]:
    """The rows below the header, without empty rows, comments, totals and notes.

    The latest rows are ``held`` back, since they may turn out to be the footer.
    """
    width, notes, held, comments = len(file.names), file.source.notes, list[Row](), 0
    sums, earlier = Sums(width), list[Row]()
    for piece in chain([first], file.source.rest):
        if isinstance(piece, Block) and _is_all_data(piece, width):
            cut = len(piece.cells) - FOOTER_ROWS
            ready, held = [held, piece._replace(cells=piece.cells[:cut])], piece.rows(cut)
        else:
            for row in piece.rows() if isinstance(piece, Block) else piece:
                if any(row.cells) and shape.is_comment(row, width):
                    comments += 1
                elif any(row.cells) or width == 1:  # where an empty row is a missing value
                    held.append(row)
            ready, held = [held[:-FOOTER_ROWS]], held[-FOOTER_ROWS:]
        for table in (_from_piece(file, part) for part in ready if part):
            sums.add(table.numbers)
            earlier = earlier or Block(0, table.cells[:SAMPLE_ROWS]).rows()
            yield table
    if comments:
        notes.append(f"Skipped {count(comments, 'comment line')}, marked with #.")
    end = start = len(held)
    if held and file.options.lines.endswith(":"):  # a last line that was given is data
        start = start_of_notes(held, shape, width, file.path)
        table = _from_piece(file, held[:start])
        end = start_of_totals(Block(0, table.cells).rows(), table.numbers, sums, earlier)
    for kind, rows in ("totals", held[end:start]), ("notes", held[start:]):
        if line := next((row.line for row in rows if row.filled), None):
            notes.append(f"Skipped the {kind} from line {line} on; --lines overrules this.")
    yield _from_piece(file, held[:end])


def _is_all_data(block: Block, width: int) -> bool:
    """Whether the block is longer than a footer, with no empty row, comment or surplus cell."""
    if len(block.cells) <= FOOTER_ROWS or block.cells.num_columns < width:
        return False
    filled = np.array([np.asarray(pc.binary_length(cells)) > 0 for cells in block.cells.columns])
    marked = pc.any(pc.starts_with(block.cells.column(0), "#")).as_py()
    return bool(filled.any(0).all()) and not filled[width:].any() and not marked


def _from_piece(file: File, piece: Sequence[Row] | Block) -> Table:
    width = len(file.names)
    if isinstance(piece, Block):
        lines = piece.line + np.arange(len(piece.cells))
        columns = [cells.chunk(0) for cells in piece.cells.combine_chunks().columns[:width]]
    else:
        cells = (row.cells if len(row.cells) == width else _resized(file, row) for row in piece)
        flat = pa.array(list(chain.from_iterable(cells)), pa.large_string())
        lines = np.array([row.line for row in piece], int)
        columns = [flat.take(np.arange(k, len(flat), width)) for k in range(width)]
    numbers = np.full((width, len(lines)), np.nan)
    for k in file.numeric & set(range(width)):
        numbers[k] = to_numbers(columns[k], file.decimal)
    return Table(file, lines, pa.table(columns, list(map(str, range(width)))), numbers)


def _resized(file: File, row: Row) -> list[str]:
    width = len(file.names)
    # Where blanks separate the cells, nothing shows which one a short row lacks.
    if row.extent > width or (file.source.separator == BLANKS and row.cells):
        raise ValueError(
            f"{file.path}, line {row.line}: {row.extent} cells in a table of {width} columns. "
            "Look for a separator inside a value, or see --separator, --header and --lines."
        )
    return (row.cells + [""] * width)[:width]


def _not_empty(file: File, parts: Iterator[Table]) -> Iterator[Table]:
    if (first := next(filter(len, parts), None)) is None:
        raise ValueError(" ".join([f"{file.path} has a header but no rows.", *file.source.notes]))
    yield from chain([first], filter(len, parts))
