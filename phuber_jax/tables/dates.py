"""Dates and times as days since 1970. Times with an offset are moved to UTC."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from functools import lru_cache

import numpy as np

ORDERS = DAY_FIRST, MONTH_FIRST, YEAR_FIRST = ("day-first", "month-first", "year-first")
_SECONDS_A_DAY = 86_400

# A time of day or a duration, at the end of a cell. pandas writes "2 days 06:00:00".
CLOCK = re.compile(
    r"(?:^(?:(-?\d+) days?,? \+?|(-))?|(?<=\d)T|,? )(\d{1,6}):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?"
    r" ?([AP]M)? ?(?:Z|UTC|GMT|([-+])(\d\d):?(\d\d)?)?$",
    re.IGNORECASE,
)
# A weekday in front, the "th" or "th of" after a day, and a month's letters after the third.
_ORNAMENT = re.compile(
    r"^(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?[,.\s]+"
    r"|(?<=\d)(?:st|nd|rd|th)\b(?: of\b)?"
    r"|(?<=[a-z]{3})(?:r?uary|ch|il|e|y|ust|t?ember|t|ober)\b",
    re.IGNORECASE,
)
_DOTTED = r"\d\d?\. ?\d\d?\. ?\d{4}"
_YEAR_LAST = rf"\d\d?[-/]\d\d?[-/](?:\d\d){{1,2}}|{_DOTTED}|\d\d\.\d\d\.\d\d"
_NAMED = r"[-/,.\s]*[A-Za-z]{3}[-/,.\s]*"
# Each shape, with the formats to try once its separators have become spaces.
_SHAPES = {
    r"\d{4}[-/.年]\d\d?[-/.月]\d\d?日?": ("%Y %m %d",),
    r"\d{4}(?:[-/]\d\d|年\d\d?月)|\d\d?/\d{4}": ("%Y %m", "%m %Y"),
    rf"\d\d?{_NAMED}(?:\d\d){{1,2}}": ("%d %b %Y", "%d %b %y"),
    rf"{_NAMED}\d\d?(?:[-/,.\s]+\d{{4}}|, ?\d\d)": ("%b %d %Y", "%b %d %y"),
    rf"\d{{4}}{_NAMED}\d{{0,2}}|{_NAMED}\b\d{{4}}": ("%Y %b %d", "%Y %b", "%b %Y"),
}
_SHAPES_BY_ORDER = {
    DAY_FIRST: {_YEAR_LAST: ("%d %m %Y", "%d %m %y")} | _SHAPES,
    MONTH_FIRST: {_YEAR_LAST: ("%m %d %Y", "%m %d %y")} | _SHAPES,
    YEAR_FIRST: {r"\d\d(?:/\d\d?/\d\d?|-\d\d-\d\d|\.\d\d\.\d\d)": ("%y %m %d",)} | _SHAPES,
}
_SLIPS = 0.1  # the share of a column's dates that may be mistyped


def to_days(cell: str, order: str) -> float:
    """The value of a date, a time of day or both, or NaN."""
    if not (clock := CLOCK.search(cell)):
        return _day(cell, order)
    days, minus, hour, minute, second, half, sign, *offset = clock.groups("")
    hours = int(hour) % 12 + 12 * (half.upper() == "PM") if half else int(hour)
    ahead = (60 * int(offset[0] or 0) + int(offset[1] or 0)) * (-1 if sign == "-" else 1)
    seconds = 60 * (60 * hours + int(minute) - ahead) + float(second.replace(",", ".") or 0)
    day = _day(cell[: clock.start()], order) if clock.start() else float(days or 0)
    return day + (-seconds if minus else seconds) / _SECONDS_A_DAY


def is_date(cell: str) -> bool:
    return any(not math.isnan(to_days(cell, order)) for order in ORDERS)


def possible_orders(dates: Sequence[str], fitted: str | None) -> list[str]:
    """The orders of day, month and year that these distinct dates allow; several mean "ask".

    The order of the ``fitted`` file, if any, settles a tie.
    """
    days = {order: np.array([_day(date, order) for date in dates]) for order in ORDERS}
    valid = {order: np.isfinite(values).mean() for order, values in days.items()}
    best = max(ORDERS, key=valid.__getitem__)
    # A mistyped 31/04/24 is valid with the year first, and must not turn its column round.
    orders = [
        order
        for order in ORDERS
        if valid[order] >= valid[best] * (1 - _SLIPS * (YEAR_FIRST in (order, best)))
    ]
    if all(np.array_equal(days[order], days[best], equal_nan=True) for order in orders):
        return [fitted if fitted in orders else best]
    if all(re.fullmatch(_DOTTED, date) for date in dates):  # by custom the day is first
        return orders if fitted == MONTH_FIRST else [DAY_FIRST]
    if fitted not in orders:
        return orders
    # Days that are taken for years scatter over decades, which casts doubt on the fitted order.
    spread = {order: np.nanstd(days[order]) for order in orders if YEAR_FIRST in (order, fitted)}
    doubt = len(dates) >= 5 and 20 * min(spread.values(), default=np.inf) < np.nanstd(days[fitted])
    return orders if doubt else [fitted]


@lru_cache(maxsize=2**16)
def _day(text: str, order: str) -> float:
    text = _ORNAMENT.sub("", text)
    shapes = _SHAPES_BY_ORDER[order].items()
    for form in next((forms for shape, forms in shapes if re.fullmatch(shape, text)), ()):
        with suppress(ValueError):
            fields = " ".join(re.findall(r"\d+|[A-Za-z]+", text))
            return (datetime.strptime(fields, form) - datetime(1970, 1, 1)).days
    return math.nan
