"""Numbers as people write them: with a decimal point or comma, groups of digits, a currency."""

import re
import string
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Float

MARKS = (".", ",")
CURRENCY = "[$€£¥￥₹₩₽]"
_NOT_DIGITS = string.ascii_letters + string.punctuation
_GROUPING = {".": "[, '\u2019]", ",": "[. '\u2019]"}
# Full-width forms, the typographic minus, and no-break and thin spaces.
_PLAIN_FORMS = {code + 0xFEE0: code for code in range(33, 127)} | {0x2212: ord("-")}
_PLAIN_FORMS |= dict.fromkeys((0xA0, 0x2009, 0x202F), ord(" "))


def _pattern(mark: str, group: str) -> re.Pattern[str]:
    # Groups of two before the last group of three are Indian: 12,34,567.
    whole = rf"\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}"
    digits = rf"(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?"
    currency = rf"(?: ?{CURRENCY} ?)?"
    amount = rf" ?{currency}{digits} ?%?{currency}"
    return re.compile(rf"^{currency}(?:[-+]?{amount}|\({amount}\)|{amount}-){currency}$", re.ASCII)


_NUMBER = {mark: _pattern(mark, group) for mark, group in _GROUPING.items()}


def marks_of(cell: str) -> list[str]:
    """The decimal marks under which ``cell`` is a number: both for 12 or 1,234."""
    plain = cell.translate(_PLAIN_FORMS)
    return [mark for mark in MARKS if _NUMBER[mark].match(plain)]


def to_numbers(cells: pa.Array, mark: str) -> Float[np.ndarray, " cells"]:
    """Each cell's finite value if ``mark`` starts the decimals, or NaN."""
    with suppress(pa.ArrowInvalid):  # unless all are plain numbers
        empty = np.asarray(pc.binary_length(cells)) == 0
        return _cast(pc.if_else(empty, None, cells) if empty.any() else cells, mark)
    with suppress(pa.ArrowInvalid):  # or else words such as NA, which hold no digit
        has_digit = pc.not_equal(pc.ascii_ltrim(cells, _NOT_DIGITS), "")
        return _cast(pc.if_else(has_digit, cells, None), mark)
    if not pc.all(pc.string_is_ascii(cells)).as_py():
        cells = pa.array([c and c.translate(_PLAIN_FORMS) for c in cells.to_pylist()], cells.type)
    cells = pc.if_else(matching(cells, _NUMBER[mark].pattern), cells, None)
    digits = pc.replace_substring_regex(cells, rf"^[^\d.,]+|\D+$|{_GROUPING[mark]}", "")
    signs = np.where(matching(cells, r"^\D*[-(]|-\D*$"), -1, 1)
    return signs * _cast(digits, mark) / np.where(matching(cells, "%"), 100, 1)


def matching(cells: pa.Array, pattern: str) -> np.ndarray:
    """Whether each cell contains a match."""
    return np.asarray(pc.match_substring_regex(cells, pattern).fill_null(False))


def may_hold(cells: pa.ChunkedArray, characters: str) -> set[str]:
    """Those of ``characters`` that may occur in the cells; any other surely does not.

    It searches each array's whole text at once, which is far quicker than cell by cell.
    """
    texts = (str(chunk.buffers()[2] or b"", "utf-8") for chunk in cells.chunks)
    return {character for text in texts for character in characters if character in text}


def _cast(cells: pa.Array, mark: str) -> Float[np.ndarray, " cells"]:
    if mark == ",":  # Arrow knows only points, so the two swap places in the cells' bytes
        *layout, text = cells.buffers()
        swapped = pa.py_buffer(bytes(text or b"").translate(bytes.maketrans(b".,", b",.")))
        cells = pa.Array.from_buffers(cells.type, len(cells), [*layout, swapped], -1, cells.offset)
    values = np.asarray(cells.cast(pa.float64()))
    return np.where(np.isfinite(values), values, np.nan)
