"""A DataFrame's columns as numbers."""

import datetime

import numpy as np
import pandas as pd
import pytest

from phuber_jax.encoding import MAX_LEVELS, Column, encoded

NAN = np.nan


def encode(fitted, new=None):
    column = Column.learn("c", pd.Series(fitted))
    return column.kind, encoded([column], pd.DataFrame({"c": fitted if new is None else new}))[:, 0]


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        (pd.array([1, None, 3], "Int64"), "number", [1, NAN, 3]),
        (["1.5", " ", "2"], "number", [1.5, NAN, 2]),
        ([None, None], "category", [NAN, NAN]),
        (["b", None, "a", ""], "category", [1, NAN, 0, NAN]),
        (pd.Categorical([30, 10, None], [30, 20, 10]), "category", [1, 0, NAN]),
        (pd.array([True, None, False], "boolean"), "category", [1, NAN, 0]),
        (pd.to_datetime(["1970-01-02 12:00", None]), "date", [1.5, NAN]),
        (pd.to_datetime(["1970-01-02 06:00+06:00"]), "date", [1]),
        ([datetime.date(1970, 1, 3), None], "date", [2, NAN]),
        (["1970-01-03", "1969-12-31T12:00"], "date", [2, -0.5]),
        (pd.period_range("1970-01", periods=2, freq="M"), "date", [0, 31]),
        (pd.to_timedelta(["36h", None]), "duration", [1.5, NAN]),
        ([datetime.time(6), None], "duration", [0.25, NAN]),
    ],
)
def test_each_kind_of_column(values, kind, expected):
    found, numbers = encode(values)
    assert found == kind
    np.testing.assert_array_equal(numbers, expected)


@pytest.mark.parametrize(
    ("fitted", "new", "expected"),
    [
        (["red", "blue"], pd.Categorical(["red", "green", None]), [1, 2, NAN]),
        (["red", "blue"], [" RED "], [1]),
        (["Aa", "aa"], ["aa", "Aa", "AA"], [1, 0, 2]),
        (pd.Categorical(["007", "090"]), [90.0, 7.0, NAN], [1, 0, NAN]),
        ([True, False], ["TRUE", "0"], [1, 0]),
        (pd.Categorical([0.1, 0.3]), np.float32([0.3, 0.1]), [1, 0]),
        (pd.Categorical(pd.to_datetime(["2020-01-01"])), ["2020-01-01"], [0]),
        (pd.array([None, None], "str"), ["a", None], [0, NAN]),
    ],
)
def test_categories_are_matched_by_value_however_they_come_back(fitted, new, expected):
    np.testing.assert_array_equal(encode(fitted, new)[1], expected)


def test_names_and_the_rarest_levels_count_as_one():
    assert Column.learn("c", pd.Series(["a", "a", *(f"name {n}" for n in range(99))])).levels == (
        "a",
    )
    many = pd.Series([f"level {n}" for n in range(300)] * 2 + ["level 299"])
    levels = Column.learn("c", many).levels
    assert len(levels) == MAX_LEVELS and "level 299" in levels


@pytest.mark.parametrize(
    ("fitted", "new", "cause"),
    [
        ([1.0, np.inf], None, "infinity, first in row 1"),
        ([1j, 2], None, "Complex"),
        ([[1], [2]], None, "cannot be encoded"),
        ([*map(str, range(30)), "n/a?"], None, "n/a"),
        *(
            ([form.format(n) for n in range(10, 60)], None, "numbers or dates as text")
            for form in ("1,2{}.50", "${}.00", "{}.5%", "{} kg", "9:{}", "1/31/20{}", "5 Jan 20{}")
        ),
        ([1.0, 2.0], ["red"], "must hold numbers"),
        ([1.0, 2.0], pd.to_datetime(["2020-01-01"]), "must hold numbers"),
        (pd.to_datetime(["2020-01-01"]), [45292], "the number 45292"),
        (pd.to_datetime(["2020-01-01"]), ["01/02/2020"], "must hold dates"),
    ],
)
def test_what_cannot_be_encoded_names_its_column(fitted, new, cause):
    with pytest.raises((ValueError, TypeError), match=f"Column 'c' of X.*{cause}"):
        encode(fitted, new)
