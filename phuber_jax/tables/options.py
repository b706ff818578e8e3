"""What a user can say about a file where it does not speak for itself."""

import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from .dates import ORDERS
from .numbers import MARKS

SHEET_ERRORS = frozenset(
    {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!"}
    | {"#field!", "#blocked!", "#connect!", "#busy!", "#unknown!", "#getting_data", "#error!"}
)
_MISSING = {"", "-", "--", "\u2013", "\u2014", ".", "?", "na", "n/a", "n.a.", "<na>", "nan", "nat"}
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True)
class Options:
    """The reading options of the command line, under the same names. ``None`` means work it out."""

    encoding: str = "utf-8"
    separator: str | None = None  # a space stands for any run of blanks
    sheet: str | None = None
    header: int | None = None  # its line number, or 0 for none
    decimal: str | None = None
    dates: str | None = None  # "day-first", "month-first" or "year-first"
    missing: Sequence[str] = ()
    lines: str = ":"  # the table's first and last line, as in "12:340", "12:" or ":340"

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding)
        except LookupError:
            raise ValueError(f"--encoding {self.encoding!r} is not a text encoding.") from None
        separator = self.separator and _SEPARATOR_NAMES.get(self.separator, self.separator)
        if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
            raise ValueError(f"--separator must be a character, tab or space, not {separator!r}.")
        for name, allowed in ("decimal", MARKS), ("dates", ORDERS):
            if (value := getattr(self, name)) not in (None, *allowed):
                raise ValueError(f"--{name} must be one of {allowed}, not {value!r}.")
        if not re.fullmatch(r"\d*:\d*", self.lines):
            raise ValueError(f"--lines must be like 12:340, 12: or :340, not {self.lines!r}.")
        words = [self.missing] if isinstance(self.missing, str) else self.missing
        object.__setattr__(self, "missing", tuple(str(word).strip() for word in words))
        object.__setattr__(self, "separator", separator)

    @cached_property
    def span(self) -> range:
        """The lines to read."""
        first, last = self.lines.split(":")
        return range(self.header or int(first or 0) or 1, int(last) + 1 if last else sys.maxsize)

    @cached_property
    def markers(self) -> frozenset[str]:
        """What stands for "no value" among numbers or dates, in lower case."""
        return SHEET_ERRORS | _MISSING | {"null", "none", *map(str.lower, self.missing)}
