"""Reading a million rows by ten columns, beside pandas."""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from phuber_jax.tables import read_table

ROWS = 1_000_000
REPEATS = 3


def _processor_seconds(read: Callable[[], pd.DataFrame]) -> float:
    start = time.process_time()
    assert read().shape == (ROWS, 10)
    return time.process_time() - start


def reading(peers: bool) -> None:
    """The least processor time of three. pandas is told the file's form, and we work it out."""
    rng = np.random.default_rng(0)
    full = pd.DataFrame(rng.normal(size=(ROWS, 10))).add_prefix("x")
    rounded = full.round(4)
    mixed = rounded.assign(
        x0=rng.choice(["north", "south", "east, far"], ROWS),
        x1=pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 999, ROWS), "D"),
        x2=rng.integers(0, 5000, ROWS),
        x3=rounded["x3"].mask(rng.random(ROWS) < 0.1),
    )
    cases = {
        "four decimals": (rounded, {}),
        "every digit": (full, {}),
        "decimal commas": (rounded, {"sep": ";", "decimal": ","}),
        "quoted text, dates and gaps": (mixed, {}),
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for name, (frame, form) in cases.items():
            frame.to_csv(path, index=False, **form)
            readers = partial(read_table, path), partial(pd.read_csv, path, **form)
            runs = [list(map(_processor_seconds, readers[: 1 + peers])) for _ in range(REPEATS)]
            ours, *theirs = np.min(runs, axis=0)
            beside = "".join(f", pandas {peer:.2f} s: {ours / peer:.1f}x" for peer in theirs)
            print(f"  {name}: ours {ours:.2f} s{beside}", flush=True)
