"""Rows of a text file. Arrow splits regular blocks of lines, and the `csv` module the others."""

import _csv
import bz2
import codecs
import csv
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from .numbers import may_hold
from .options import Options
from .rows import (
    BLANKS,
    JUDGED_CELLS,
    SAMPLE_ROWS,
    Block,
    Row,
    Source,
    is_value,
    refuse_too_wide,
    typical,
)

MAX_LINE = 2_000_000  # characters
BLOCK = 2_000_000  # characters that are split at once
_BLOCK_LINES = 400  # a wide table takes larger blocks, since each column of each costs time
_SPACES = " \t\xa0\u2009\u202f\u3000"
_DECOMPRESSORS = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_ZIP = b"PK\x03\x04"
# Rarest in ordinary text first: a file with semicolons may well hold commas too.
_SEPARATORS = ("\t", ";", "|", ",", BLANKS)


@contextmanager
def open_delimited(path: Path, options: Options) -> Iterator[Source]:
    with _DECOMPRESSORS.get(path.suffix.lower(), open)(path, "rb") as binary:
        with _refusing_damage(path, options):
            start = binary.peek(len(_ZIP))
        if start.startswith(_ZIP):
            raise ValueError(f"{path} is a ZIP archive. Unpack it, or name a workbook .xlsx.")
        marked = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        encoding = "utf-16" if marked and options.encoding == "utf-8" else options.encoding
        with io.TextIOWrapper(binary, encoding) as file:
            lines = _Lines(path, file, options)
            while lines.next < options.span.start and lines.read():
                pass
            first, head, size = lines.next, [], 0
            while len(head) < SAMPLE_ROWS and size < MAX_LINE // 2 and (line := lines.read()):
                head.append(line)
                size += len(line)
            separator = options.separator or _separator(head)
            block = np.clip(_BLOCK_LINES * size // max(len(head), 1), BLOCK, 8 * BLOCK)
            rest = lines.blocks(separator, int(block))
            yield Source(lines.split(head, first, separator), rest, separator)


@contextmanager
def _refusing_damage(path: Path, options: Options) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise ValueError(
            f"{path} is not {options.encoding} text. Name its encoding with --encoding, such as "
            "cp1252 or gb18030."
        ) from None
    except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
        raise ValueError(f"{path} is damaged ({error}).") from None


class _Lines:
    """A file's lines, numbered and held to the limits."""

    def __init__(self, path: Path, file: TextIO, options: Options) -> None:
        self.path, self.file, self.options = path, file, options
        self.next = 1

    def read(self, size: int = 0) -> str:
        """The next ``size`` characters and the rest of their last line."""
        with _refusing_damage(self.path, self.options):
            text = self.file.read(size) + self.file.readline(MAX_LINE + 1)
        text = text.removeprefix("\ufeff") + "\n" * (text[-1:] not in "\n")
        if (lines := text.count("\n")) > (left := max(self.options.span.stop - self.next, 0)):
            text, lines = "".join(io.StringIO(text).readlines()[:left]), left
        if "\0" in text:
            line = self.next + text.count("\n", 0, text.index("\0"))
            raise ValueError(
                f"{self.path}, line {line}: a NUL character. The file is damaged or binary, or "
                "needs --encoding utf-16-le or utf-16-be."
            )
        self.next += lines
        if len(last := text[text.rfind("\n", 0, -1) + 1 : -1]) > MAX_LINE:
            where = f"{self.path}, line {self.next - 1}"
            refuse_too_wide(max(map(last.count, _SEPARATORS[:-1])), where)
            raise ValueError(f"{where}: more than {MAX_LINE:,} characters, which is the limit.")
        return text

    def blocks(self, separator: str, size: int) -> Iterator[list[Row] | Block]:
        while (first := self.next) and (text := self.read(size)):
            cells = _split_regular(text, separator, self.next - first)
            yield Block(first, cells) if cells else self.split(io.StringIO(text), first, separator)

    def split(self, lines: Iterable[str], first: int, separator: str) -> list[Row]:
        """The rows that start on these lines. The last may go on in the file, inside quotes."""
        count, rows = self.next - first, []
        reader = _reader(chain(lines, iter(self.read, "")), separator, strict=True)
        while reader.line_num < count:
            line = first + reader.line_num
            try:
                rows.append(Row(line, list(map(str.strip, next(reader)))))
            except csv.Error as error:
                too_long = "limit" in str(error) and reader.line_num == line - first + 1
                raise ValueError(
                    f"{self.path}, line {line}: a cell has more than {csv.field_size_limit():,} "
                    "characters, which is the limit."
                    if too_long
                    else f"{self.path}, line {line}: a quote is misplaced or left open ({error})."
                ) from None
        return rows


def _reader(lines: Iterable[str], separator: str, strict: bool) -> "_csv.Reader":
    """Without ``strict``, a quote that is left open swallows the rows after it."""
    if separator == BLANKS:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    # `csv` allows blanks before an opening quote, but none after a closing one.
    padding = re.compile(rf'"(?<!"") +(?={re.escape(separator)}|$)')
    lines = (padding.sub('"', line) for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _split_regular(text: str, separator: str, lines: int) -> pa.Table | None:
    """The cells, if each line is one row of the same length and its quotes enclose whole cells."""
    if separator == BLANKS or not separator.isascii():
        return None
    data = np.frombuffer(text.encode(), np.uint8)
    if '"' in text:
        quotes = np.flatnonzero(data == ord('"'))
        outside = np.r_[data[quotes[::2] - 1], data[quotes[1::2] + 1]]
        if len(quotes) % 2 or not np.isin(outside, list(f'{separator}\n"'.encode())).all():
            return None
    with suppress(pa.ArrowInvalid, csv.Error):
        first = next(_reader([text[: text.index("\n")]], separator, strict=True))
        names = list(map(str, range(len(first))))
        cells = arrow_csv.read_csv(
            pa.py_buffer(data),
            arrow_csv.ReadOptions(use_threads=False, block_size=len(data), column_names=names),
            arrow_csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(
                check_utf8=False, column_types=dict.fromkeys(names, pa.large_string())
            ),
        )
        longest = max(np.max(pc.binary_length(column)) for column in cells)
        if len(cells) == lines and longest <= csv.field_size_limit():
            spaces, trim = "".join(filter(text.__contains__, _SPACES)), pc.utf8_trim_whitespace
            return pa.table(
                [trim(c) if spaces and may_hold(c, spaces) else c for c in cells], names
            )
    return None


def _separator(head: list[str]) -> str:
    """The separator that sets the values apart best, or a comma for a single column."""
    merits = {separator: merit for separator in _SEPARATORS if (merit := _merit(head, separator))}
    for k in range(3):  # a few more rows may be a title's, so only a clear lead counts
        best = max((merit[k] for merit in merits.values()), default=0)
        merits = {
            separator: merit for separator, merit in merits.items() if 2 * merit[k] > best - 1
        }
    separator = next(iter(merits), ",")
    lines = [line.strip() for line in head if line.strip()]
    heading = next((line for line in lines[::-1] if not is_value(line)), separator)
    if separator not in heading and all(map(is_value, lines[len(lines) // 2 :])):
        return ";" if separator == "," else ","  # one column of values like 1,5 or 5 Jan 2024
    return separator


def _merit(head: list[str], separator: str) -> tuple[int, ...]:
    """Counts of the typical rows: with a value, with only values, and all.

    The result is empty if this separator does not split the rows.
    """
    rows: list[Row] = []
    with suppress(csv.Error):
        for cells in _reader(head, separator, strict=False):
            rows += [Row(0, list(map(str.strip, islice(cells, JUDGED_CELLS))))] * any(cells)
    body = typical(rows, lambda row: len(row.cells))
    values = [list(map(is_value, row.filled)) for row in body]
    # Blanks also part the words of a single column, but not into rows of one length.
    words = separator == BLANKS and not any(map(any, values)) and len(body) < len(rows)
    if words or not body or len(body[0].cells) < 2:
        return ()
    return sum(map(any, values)), sum(map(all, values)), len(body)
