"""Write a table's rows again, with columns of results, so that a spreadsheet shows them as read."""

import _csv
import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from ..files import replacing
from .names import unique
from .numbers import marks_of
from .table import WORKBOOK_SUFFIXES, Table

_NOT_TEXT = (*WORKBOOK_SUFFIXES, ".parquet", ".gz", ".bz2", ".xz")
_FORMULA = "[-+=@\uff0d\uff0b\uff1d\uff20]"  # how one starts, also in full width


@dataclass(frozen=True)
class Writer:
    added: list[str]  # the names that the results got, which no column of the input has
    decimal: str
    csv: "_csv.Writer"

    def write(self, table: Table, results: Sequence[np.ndarray]) -> None:
        """A result that is NaN leaves its cell empty."""
        columns = [self.escaped(cells.to_pylist()) for cells in table.cells.columns]
        for values in results:
            texts = (repr(value).replace(".", self.decimal) for value in values.tolist())
            columns.append(["" if text == "nan" else text for text in texts])
        self.csv.writerows(zip(*columns, strict=True))

    def escaped(self, cells: Sequence[str]) -> list[str]:
        """The cells, with an apostrophe before whatever a spreadsheet would run as a formula.

        One that expects another separator starts a cell there, and takes no notice of our quotes.
        """
        others = ",;\t\r\n".replace(self.csv.dialect.delimiter, "")
        formula = re.compile(rf'(?<![^{others}])(?=[ "]*{_FORMULA})[^{others}]*')

        def escape(part: re.Match[str]) -> str:
            return part[0] if part[0].strip() == "-" or marks_of(part[0].strip()) else f"'{part[0]}"

        return [formula.sub(escape, cell) for cell in cells]


@contextmanager
def open_writer(path: Path, like: Table, added: Sequence[str]) -> Iterator[Writer]:
    """Write UTF-8 with the decimal mark of the table ``like``, and its semicolons if any."""
    if path.suffix.lower() in _NOT_TEXT:
        raise ValueError(f"Cannot write {path}: results are text, so name a .csv or .tsv file.")
    names, decimal = unique([*like.file.names, *added]), like.file.decimal
    separator = ";" if decimal == "," or like.file.source.separator == ";" else ","
    # Excel takes a file for UTF-8 only if it has a byte-order mark.
    ascii_cells = (pc.all(pc.string_is_ascii(c), min_count=0).as_py() for c in like.cells.columns)
    encoding = "utf-8" if "".join(names).isascii() and all(ascii_cells) else "utf-8-sig"
    with replacing(path) as scratch, scratch.open("w", encoding=encoding, newline="") as file:
        rows = csv.writer(file, delimiter="\t" if path.suffix.lower() == ".tsv" else separator)
        writer = Writer(names[len(like.file.names) :], decimal, rows)
        rows.writerow(writer.escaped([*like.file.names, *writer.added]))
        yield writer
