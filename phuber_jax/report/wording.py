"""Numbers and cells as a reader would write them."""

import datetime
import numbers
from typing import Any

import numpy as np
import pandas as pd

from ..encoding import Column
from ..plots.drawing import shortened
from ..plots.effects import level_name

DIGITS = 12  # significant; enough for what people type, and short of float64's rounding
CELL_DIGITS = 7
LONGEST_TEXT = 80
GROUPED_FROM = 10_000  # so that a year has no comma


def number(value: float, digits: int = DIGITS) -> str:
    """To so many significant digits, with an exponent only if it is huge or tiny."""
    rounded = float(f"{value:.{digits}g}") + 0.0
    if not 1e-6 <= abs(rounded) < 1e15:
        return f"{rounded:.{digits}g}"
    whole, point, fraction = np.format_float_positional(rounded, trim="-").partition(".")
    return (f"{int(whole):,}" if abs(rounded) >= GROUPED_FROM else whole) + point + fraction


def estimate(value: float, spread: float) -> str:
    """Rounded to the second digit of its ``spread``, since further digits mean nothing."""
    if not spread > 0:
        return number(value, CELL_DIGITS)
    return number(round(float(value), 1 - int(np.floor(np.log10(spread)))))


def percent(share: float) -> str:
    """Never rounded to all or nothing."""
    if 0.995 <= share < 1:
        return "over 99%"
    return "under 1%" if 0 < share <= 0.005 else f"{share:.0%}"


def chance(probability: float) -> str:
    """A model is never certain, though its probability may round to one."""
    return percent(min(probability, 0.999))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def text(value: Any) -> str:
    return shortened(str(value), LONGEST_TEXT)


def cell(value: Any) -> str:
    """A value of the user's table, or of its index."""
    if pd.isna(value) is True:
        return "(missing)"
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral):
        return number(float(value), max(CELL_DIGITS, len(f"{float(value):.0f}")))
    return text(value)


def feature_cell(value: Any, column: Column) -> str:
    """Whole numbers are grouped as others are, unless they are codes."""
    whole = column.kind == "number" and isinstance(value, numbers.Integral)
    return cell(float(value) if whole else value)


def decoded(value: float, column: Column, span: float) -> str:
    """An encoded value in its column's own terms, to a precision that suits the column's span."""
    if column.kind == "category":
        return text(level_name(column, value))
    if column.kind == "date":
        moment = np.datetime64(round(value * 86_400), "s")
        return np.datetime_as_string(moment, "D" if span > 7 else "s").replace("T", " ")
    return estimate(value, span / 10) + " days" * (column.kind == "duration")
