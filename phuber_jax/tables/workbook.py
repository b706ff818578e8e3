"""Rows of an Excel worksheet, as the text that the sheet shows, but with every digit."""

import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime, time, timedelta
from functools import partial
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple
from xml.etree.ElementTree import iterparse

import openpyxl
import xlrd
from openpyxl.styles.numbers import is_timedelta_format
from openpyxl.utils import coordinate_to_tuple, range_boundaries
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_excel, to_excel

from .names import count, find
from .options import Options
from .rows import SAMPLE_ROWS, UNCOMPUTED, Row, Source

MAX_UNPACKED = 2**30  # bytes
_PADDING = re.compile(r"0+(\\?-0+)*")  # a number format such as 00000 or 000-000
_NOT_JUST_VALUES = re.compile(rb"mergeCell|hidden=.[1t]|</?f[ />]|:f[ />]")  # in a sheet's XML


class _Sheet(NamedTuple):
    """A worksheet from either library. Rows and columns count from 1."""

    rows: Iterable[list[tuple[object, str]]]  # each cell's value and number format
    merged: dict[tuple[int, int], int]  # by the row and column of its first cell: the last row
    hidden: int  # rows
    uncomputed: set[tuple[int, int]]
    epoch: datetime


@contextmanager
def open_workbook(path: Path, options: Options) -> Iterator[Source]:
    # openpyxl warns of styles and extensions, which are not read.
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")
        with _refusing_damage(path):
            sheets = (_xls if path.suffix.lower() == ".xls" else _xlsx)(file)
        names = list(sheets)
        if options.sheet is not None:
            names = [names[find(options.sheet, names, f"{path} has", "sheet")]]
        source = Source([], iter(()))
        for name in names:
            notes = [f"Read sheet {name!r}; --sheet chooses another."] * (len(names) > 1)
            rows = _rows(path, sheets[name], options.span, notes, marks := {})
            pieces = iter(lambda rows=rows: list(islice(rows, SAMPLE_ROWS)), [])
            if (source := Source(next(pieces, []), pieces, None, notes, marks)).sample:
                break
        yield source


@contextmanager
def _refusing_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        raise ValueError(f"{path} is too large. {error}") from None
    except Exception as error:  # the libraries raise whatever their ZIP and XML parsers meet
        raise ValueError(
            f"{path} is damaged, locked, or not an {path.suffix} workbook ({error})."
        ) from None


def _rows(
    path: Path, load: Callable[[], _Sheet], span: range, notes: list[str], marks: dict[int, str]
) -> Iterator[Row]:
    """The rows from the first filled one to the last. It adds to ``notes`` and ``marks``."""
    with _refusing_damage(path):
        sheet, previous = load(), None
        if sheet.hidden:
            notes.append(f"The sheet has {count(sheet.hidden, 'hidden row')}, read like the rest.")
        merged: dict[int, tuple[int, str]] = {}  # by column: the last row, and the text
        for line, values in enumerate(islice(sheet.rows, span.stop - 1), 1):
            cells = [_text(value, form, sheet.epoch) for value, form in values]
            for k, (value, _) in enumerate(values):
                if isinstance(value, float) and "." in cells[k] and line in span:
                    marks[k] = "."  # unlike a number that was typed as text
                if (line, k + 1) in sheet.uncomputed:
                    cells[k] = UNCOMPUTED
                if last := sheet.merged.get((line, k + 1)):
                    merged[k] = last, cells[k]
            for k, (last, text) in merged.items():
                if line <= last:
                    cells += [""] * (k + 1 - len(cells))
                    cells[k] = text
            if any(cells) and line in span:
                yield from (Row(empty, []) for empty in range(previous or line, line))
                yield Row(line, cells)
                previous = line + 1


def _text(value: object, form: str, epoch: datetime) -> str:
    if isinstance(value, datetime) and value.year <= epoch.year + 1 and not re.search("[yY]", form):
        # Under a format such as h:mm, a duration of a day or more arrives as an early date.
        value = timedelta(to_excel(value, epoch))
    match value:
        case None:
            return ""
        case bool():
            return str(value).upper()
        case datetime() if value.time() == time():
            return value.date().isoformat()
        case timedelta():
            minutes, seconds = divmod(round(abs(value.total_seconds()), 3), 60)
            clock = f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
            return "-" * (value.days < 0) + clock.removesuffix(".000")
        case int() | float() if value % 1 == 0 and value >= 0 and _PADDING.fullmatch(form):
            digits = list(str(int(value)).zfill(form.count("0")))
            shown = re.sub("0", lambda _: digits.pop(), form.replace("\\", "")[::-1])[::-1]
            return "".join(digits) + shown
        case float():
            return str(value).removesuffix(".0")
    return str(value).strip()


def _xlsx(file: BinaryIO) -> dict[str, Callable[[], _Sheet]]:
    archive = zipfile.ZipFile(file)
    if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED:
        raise MemoryError(f"Unpacked, the limit is {MAX_UNPACKED / 2**30:g} GiB. Save it as CSV.")
    # A program that cannot compute formulas may store 0, and ask Excel to compute on opening.
    parts = (archive.read(name) for name in archive.namelist() if name.endswith("workbook.xml"))
    stale = bool(re.search(rb'fullCalcOnLoad="(1|true)"', b"".join(parts)))
    book = openpyxl.load_workbook(file, read_only=True, data_only=True)
    visible_first = sorted(book.worksheets, key=lambda sheet: sheet.sheet_state != "visible")
    return {sheet.title: partial(_xlsx_sheet, sheet, stale) for sheet in visible_first}


def _xlsx_sheet(sheet: Any, stale: bool) -> _Sheet:
    """openpyxl streams only values, so the rest comes from a pass over the sheet's XML.

    In a ``stale`` workbook, a formula's 0 is a result only if its column has other results.
    """
    merged, hidden, empty, zero, computed = {}, 0, set(), set(), set()
    with sheet._get_source() as xml:
        blocks = pairwise(chain([b""], iter(partial(xml.read, 2**20), b"")))
        is_needed = any(_NOT_JUST_VALUES.search(last[-20:] + block) for last, block in blocks)
        xml.seek(0)
        for _, element in iterparse(xml) if is_needed else ():
            tag = element.tag.rpartition("}")[2]
            if tag == "mergeCell":
                column, row, _, last = range_boundaries(element.attrib["ref"])
                merged[row, column] = last
            elif tag == "row":
                hidden += element.get("hidden") in ("1", "true")
                element.clear()
            elif tag == "c" and element.get("r") and len(element) and element[0].tag[-2:] == "}f":
                place, value = coordinate_to_tuple(element.attrib["r"]), element.findtext("{*}v")
                if not value and element.get("t") != "str":
                    empty.add(place)
                elif value == "0" and stale:
                    zero.add(place)
                else:
                    computed.add(place[1])
    uncomputed = empty | {(row, column) for row, column in zero if column not in computed}
    sheet.reset_dimensions()  # some programs record too small a range
    rows = ([(cell.value, cell.number_format or "") for cell in row] for row in sheet.iter_rows())
    return _Sheet(rows, merged, hidden, uncomputed, sheet.parent.epoch)


def _xls(file: BinaryIO) -> dict[str, Callable[[], _Sheet]]:
    log = io.StringIO()
    book = xlrd.open_workbook(file_contents=file.read(), logfile=log, formatting_info=True)
    epoch = MAC_EPOCH if book.datemode else WINDOWS_EPOCH

    def read(cell: Any) -> tuple[object, str]:
        form = book.format_map[book.xf_list[cell.xf_index].format_key].format_str or ""
        if cell.ctype == xlrd.XL_CELL_DATE:
            return from_excel(cell.value, epoch, is_timedelta_format(form)), form
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return xlrd.error_text_from_code[cell.value], form
        return bool(cell.value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else cell.value, form

    def load(sheet: Any) -> _Sheet:
        merged = {(row + 1, column + 1): last for row, last, column, _ in sheet.merged_cells}
        hidden = sum(row.hidden for row in sheet.rowinfo_map.values())
        rows = (list(map(read, row)) for row in sheet.get_rows())
        return _Sheet(rows, merged, hidden, set(), epoch)

    visible_first = sorted(book.sheets(), key=lambda sheet: sheet.visibility)
    return {sheet.name: partial(load, sheet) for sheet in visible_first}
