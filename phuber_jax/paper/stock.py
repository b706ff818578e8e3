"""Table 4's stock: predict each day's price from the days before it."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Float
from numpy.lib.stride_tricks import sliding_window_view

from ..tables.column import Column
from ..tables.names import listing
from ..tables.options import Options
from ..tables.table import load_table
from .studies import Study
from .uci import Unavailable

LAGS = 5
MIN_BLOCK = 10  # test days in a split
MIN_DAYS = LAGS + 1 + 3 * 2 * MIN_BLOCK  # a third of them must fill two test blocks
MAX_DAYS = 1500  # the exact solver's cost is cubic in the rows
PRICE_NAMES = ("adjclose", "adjustedclose", "close", "closelast", "closeprice", "last", "price")


def find(data: Path | None) -> Path:
    """The one file in the folder's ``stock``."""
    files = sorted(data.glob("stock/[!.]*")) if data else []
    if not files:
        raise Unavailable("no price file was given. Pass --stock FILE, a table of daily prices")
    if len(files) > 1:
        raise ValueError(f"{files[0].parent} holds {len(files)} files. Choose one with --stock.")
    return files[0]


def read_prices(path: Path, name: str | None, options: Options) -> pd.Series:
    """Prices by date, oldest first. Days without a price are left out."""
    table = load_table(path, options)
    columns = [Column(table, index) for index in range(len(table.file.names))]
    date = next((column for column in columns if column.kind == "date"), None)
    if date is None:
        raise ValueError(f"{path} has no column of dates, such as 2019-12-31, to order its prices.")
    price = columns[table.file.find(name)] if name else _price_column(columns, path)
    values = price.numbers()
    rows = np.flatnonzero(~np.isnan(values))
    values, days = values[rows], date.times()[rows].astype("datetime64[D]")
    for fault, bad in (
        ("has no date", np.isnat(days)),
        ("is not positive", values <= 0),
        ("is the second of its day", pd.Index(days).duplicated()),
    ):
        if bad.any():
            raise ValueError(f"{path}, line {table.lines[rows[bad][0]]}: the price {fault}.")
    if len(rows) < MIN_DAYS:
        raise ValueError(f"{path} has {len(rows)} prices, but at least {MIN_DAYS} are needed.")
    prices = pd.Series(values, days, name=price.name)
    return prices.sort_index().tail(MAX_DAYS)


def stock_study(prices: Float[np.ndarray, " days"], splits: int) -> Study:
    """Cut the last third into test blocks, and train each on the two thirds' worth before it.

    A row holds the log returns of the five days before its own. The blocks do not overlap, so
    a short series has fewer than ``splits``.
    """
    rows = sliding_window_view(np.diff(np.log(prices)), LAGS + 1)
    today, yesterday, n = prices[LAGS + 1 :], prices[LAGS:-1], 2 * len(rows) // 3
    splits = min(splits, (len(rows) - n) // MIN_BLOCK)
    block = (len(rows) - n) // splits
    starts = block * np.arange(splits)[:, None]
    train, test = starts + np.arange(n), starts + n + np.arange(block)
    if not (np.ptp(today[test], 1).all() and np.ptp(rows[train, -1], 1).all()):
        raise ValueError("The stock's price stands still for a whole split, so RSSE is undefined.")
    arrays = rows[train, :-1], rows[train, -1], rows[test, :-1], today[test]
    return Study("stock", "clean", *arrays, rows=len(rows), yesterday=yesterday[test])


def _price_column(columns: list[Column], path: Path) -> Column:
    named = {re.sub("[^a-z]", "", column.name.lower()): column for column in columns}
    usual = [named[name] for name in PRICE_NAMES if name in named]
    numeric = [column for column in columns if column.kind == "number" and not column.is_padded]
    if not usual and len(numeric) != 1:
        raise ValueError(
            f"{path} has no column named like a closing price. Pass --price with one of "
            f"{listing([column.name for column in columns])}."
        )
    return (usual or numeric)[0]
