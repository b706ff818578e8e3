"""Dates with two-digit years are read as they were meant, or refused: never read another way."""

import numpy as np
import pandas as pd
import pytest

from phuber_jax.cli.selection import Choice, select
from phuber_jax.tables import Options, read_table
from phuber_jax.tables.table import load_table

DAY, MONTH, YEAR = "%d/%m/%y", "%m/%d/%y", "%y/%m/%d"
ORDERS = {"%d": "day-first", "%m": "month-first", "%y": "year-first"}


def series(start, count, step="D", later=0):
    return pd.date_range(start, periods=count, freq=step) + pd.Timedelta(days=later)


def shuffled(dates, count=None):
    return dates[np.random.default_rng(0).permutation(len(dates))[:count]]


# Each with the layouts that are valid one way alone, and so need no option.
SERIES = {
    "daily": (series("2024-01-05", 60), (MONTH,)),
    "newest first": (series("2024-01-05", 60)[::-1], (MONTH,)),
    "hourly": (series("2024-01-28", 200, "h"), (MONTH,)),
    "weekly": (series("2023-10-01", 30, "W"), (MONTH,)),
    "shuffled": (shuffled(series("2022-01-01", 900), 150), (MONTH,)),
    "shuffled in a year": (shuffled(series("2015-01-01", 365), 150), (MONTH,)),
    "over decades": (shuffled(series("2001-01-01", 9000), 200), (MONTH,)),
    "across 2000": (shuffled(series("1990-01-01", 5000), 50), (DAY, MONTH, YEAR)),
    "last century": (series("1998-01-05", 20), (DAY, MONTH, YEAR)),
    "a few days": (series("2024-01-12", 3), (MONTH,)),
    "a few at random": (shuffled(series("2024-01-01", 365), 6), (MONTH,)),
    "month ends": (shuffled(series("2015-01-01", 100, "ME")), (MONTH,)),
    "last working days": (series("2010-01-01", 170, "BME"), (MONTH,)),
    "last working days, shuffled": (shuffled(series("2010-01-01", 170, "BME")), (MONTH,)),
    "mid-month": (series("2020-01-01", 60, "MS", 14), (MONTH,)),
    "mid-month, shuffled": (shuffled(series("2020-01-01", 60, "MS", 14)), (MONTH,)),
    "month starts": (shuffled(series("2005-01-01", 240, "MS")), ()),
    "year ends": (series("2013-01-01", 12, "YE"), (MONTH,)),
    "one": (series("2024-01-05", 1), ()),
}


@pytest.fixture
def write(tmp_path):
    def write(cells):
        path = tmp_path / "data.csv"
        path.write_text("day,y\n" + "".join(f"{cell},1\n" for cell in cells))
        return path

    return write


@pytest.mark.parametrize(
    ("layout", "order"), [(DAY, "day-first"), (MONTH, "month-first"), (YEAR, "year-first")]
)
@pytest.mark.parametrize("name", SERIES)
def test_series_is_read_as_meant_or_names_the_option(write, name, layout, order):
    dates, certain = SERIES[name]
    path = write(dates.strftime(layout + " %H:%M" * (name == "hourly")))
    try:
        frame = read_table(path)
    except ValueError as error:
        assert layout not in certain and order in str(error)
        frame = read_table(path, dates=order)
    assert frame["day"].tolist() == dates.tolist()


@pytest.mark.parametrize("layout", ["%y-%m-%d", "%y.%m.%d", "%d-%m-%y", "%d.%m.%y"])
def test_other_separators(write, layout):
    dates = SERIES["daily"][0]
    path, order = write(dates.strftime(layout)), ORDERS[layout[:2]]
    with pytest.raises(ValueError, match="Pass --dates day-first or year-first"):
        read_table(path)
    assert read_table(path, dates=order)["day"].tolist() == dates.tolist()


def test_day_first_dates_that_were_sorted_as_text(write):
    cells = sorted(series("2024-01-01", 366).strftime(DAY))
    with pytest.raises(ValueError, match="--dates day-first"):
        read_table(write(cells))
    assert read_table(write(cells), dates="day-first")["day"].dt.strftime(DAY).tolist() == cells


def test_doubt_names_the_cell_and_both_readings(write):
    message = "line 2: '24/01/05 9:00'.*the day or the year. Pass --dates day-first or year-first"
    with pytest.raises(ValueError, match=message):
        read_table(write(["24/01/05 9:00", "24/01/06 9:00"]))


@pytest.mark.parametrize(
    ("layout", "slip"), [(DAY, "31/04/24"), (DAY, "45/01/24"), (YEAR, "24/02/30")]
)
def test_one_slip_does_not_turn_the_column_round(write, layout, slip):
    path = write([*SERIES["daily"][0].strftime(layout), slip])
    with pytest.raises(ValueError, match="Pass --dates day-first or year-first"):
        read_table(path)
    with pytest.raises(ValueError, match=f"line 62: '{slip}'.*not a date"):
        read_table(path, dates=ORDERS[layout[:2]])


def test_year_first_leaves_four_digit_years_alone(write):
    frame = read_table(write(["13/01/2024"]), dates="year-first")
    assert frame["day"].tolist() == [pd.Timestamp("2024-01-13")]


@pytest.mark.parametrize(
    ("layout", "new", "meant"),
    [
        (YEAR, ["24/01/05"], "2024-01-05"),
        (YEAR, ["23/01/05", "24/01/05"], "2023-01-05"),
        (DAY, ["24/01/05"], "2005-01-24"),
        (MONTH, ["01/02/24"], "2024-01-02"),
        (YEAR, ["13/01/2024"], "2024-01-13"),
        (YEAR, ["01/02/2024"], None),
        (MONTH, ["24/01/05"], None),
        ("%F", ["24/01/05"], None),
        (DAY, SERIES["daily"][0].strftime(YEAR), None),
    ],
)
def test_predict_falls_back_on_the_fitted_order(write, layout, new, meant):
    options = Options(dates=ORDERS.get(layout[:2]))
    fitted = load_table(write(SERIES["daily"][0].strftime(layout)), options)
    schema, table = (
        select(fitted.file, [fitted], Choice("y")).schema,
        load_table(write(new), Options()),
    )
    if meant is None:
        with pytest.raises(ValueError, match="--dates"):
            schema.read(table)
    else:
        assert schema.read(table)["day"][0] == np.datetime64(meant)
