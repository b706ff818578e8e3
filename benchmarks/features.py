"""Each feature at a usual size and at ten times that, on generated inputs.

The commands run inside this process, so that starting Python does not hide how they grow. The
`commands` workload times whole processes.
"""

import io
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import chdir, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
from matplotlib import pyplot as plt

import phuber_jax as ph
from phuber_jax import cli
from phuber_jax.tables import read_table

from .problems import wave
from .timing import once

GROWTH = 10
ROWS_PER_SUBJECT = 5
type Steps = Iterator[tuple[str, Callable[[], Any]]]


def features(peers: bool) -> None:
    os.environ[cli.cache.VARIABLE] = cli.cache.OFF
    plt.switch_backend("agg")
    print("| Step | Rows | Warm, s | Ten times the rows | Growth | First calls, s |")
    for steps, rows in (
        (_functions, 400),
        (_losses, 100_000),
        (_files, 5000),
        (_table, 500),
        (_series, 1000),
    ):
        small, large = (dict(_timed(steps, size)) for size in (rows, GROWTH * rows))
        for name, (first, warm) in small.items():
            large_first, large_warm = large[name]
            print(
                f"| {name} | {rows:,} | {warm:.3g} | {large_warm:.3g} | {large_warm / warm:.1f}x "
                f"| {first:.3g}, {large_first:.3g} |",
                flush=True,
            )


def _timed(steps: Callable[[int], Steps], rows: int) -> Iterator[tuple[str, tuple[float, float]]]:
    """Each step's first and warm seconds. A long step that compiled nothing was warm already."""
    events = []

    def listen(event: str, *_: Any, **__: Any) -> None:
        events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name, run in steps(rows):
            events.clear()
            first = once(run)[1]
            yield name, (first, once(run)[1] if events or first < 1 else first)
    jax.monitoring.unregister_event_duration_listener(listen)


def _functions(rows: int) -> Steps:
    """These are exact fits, whose factorisation needs the cube of the rows."""
    x, y = wave(rows, 3)
    combined = 2.0 * ph.Gaussian(3.0) + ph.Periodic(2.0, 1.0) * ph.Matern32(9.0) + ph.Linear(5.0)
    yield "`fit`, scales from the data", partial(ph.fit, x, y)
    yield "`fit`, four targets", partial(ph.fit, x, y[:, None] * np.arange(1, 5))
    yield "`fit`, combined kernel", partial(ph.fit, x, y, kernel=combined)
    yield "`fit`, the same with `rank=100`", partial(ph.fit, x, y, kernel=combined, rank=100)


def _losses(rows: int) -> Steps:
    residuals = jax.device_put(wave(rows, 1)[1])
    slope = jax.jit(jax.grad(lambda loss, r: loss(r).mean(), (0, 1)))
    yield "`AdaptivePHuber`, gradient", partial(slope, ph.AdaptivePHuber.init(), residuals)


def _files(rows: int) -> Steps:
    frame = _orders(rows)
    frame.to_csv("orders.csv.gz", index=False)
    frame.to_csv("orders.txt", index=False, sep="\t", encoding="utf-16")
    frame.to_parquet("orders.parquet")
    frame.to_excel("orders.xlsx", index=False)
    lines = frame.to_csv(index=False).splitlines(keepends=True)
    lines[50::50] = [f"# checked\n{line}" for line in lines[50::50]]
    Path("noted.csv").write_text("".join(["Orders\n\n", *lines, "\nSource: generated\n"]))
    for name in "orders.csv.gz", "orders.txt", "orders.parquet", "orders.xlsx", "noted.csv":
        yield f"`read_table`, {name}", partial(read_table, name)


def _table(rows: int) -> Steps:
    frame = _orders(rows)
    frame.to_csv("orders.csv", index=False)
    x, y = frame.drop(columns=["cost", "subject", "bar"]), frame["cost"]
    model = ph.PHuberRegressor(progress=False)
    yield "Estimator: categories, text, dates, gaps", partial(model.fit, x, y)
    yield from _uses(model, x, y)
    slope = jax.jit(jax.vmap(jax.grad(lambda row: model.model_.predict(row[None])[0])))
    yield "Gradient of `model_.predict`", partial(slope, model.encode(x))
    yield "`plot_effect`", partial(_draw, ph.plots.plot_effect, model, x)
    yield "`plot_effects`", partial(_draw, ph.plots.plot_effects, model, x)
    yield "`plot_observed`", partial(_draw, ph.plots.plot_observed, model, y)
    yield "`plot_residuals`", partial(_draw, ph.plots.plot_residuals, model, y)
    yield "`plot_relevance`", partial(_draw, ph.plots.plot_relevance, model)
    yield "`warm_start`", partial(model.set_params(warm_start=True).fit, x, 1.01 * y)
    fresh = ph.PHuberRegressor(progress=False)
    yield "Two targets", partial(fresh.fit, x, np.c_[y, y + x["weight"]])
    yield "`groups`, `y_error`", partial(fresh.fit, x, y, None, frame["subject"], frame["bar"])
    fit = "fit orders.csv --target cost --out orders.npz"
    yield "`phuber fit --group --errors`", _command(f"{fit} --group subject --errors bar")
    yield "`phuber fit --report`", _command(f"{fit} --drop subject bar --report report")
    yield "`phuber predict`, with scores", _command("predict orders.npz orders.csv --out new.csv")


def _series(rows: int) -> Steps:
    rng, hour = np.random.default_rng(rows), np.arange(rows)
    signal = 5 * hour / rows + 3 * np.sin(2 * np.pi * hour / 24) + 8 * (hour > 0.6 * rows)
    y = signal + rng.normal(0, 0.5, rows) + 15 * (rng.random(rows) < 0.01)
    x = pd.DataFrame({"time": pd.date_range("2021-01-01", periods=rows, freq="h")})
    x.assign(load=y).to_csv("load.csv", index=False)
    model = ph.PHuberRegressor(progress=False)
    yield "Series: a cycle, a step, spikes", partial(model.fit, x, y)
    yield from ((f"Series: {name}", run) for name, run in _uses(model, x, y, extend=0.1))
    yield "Series: `phuber fit`", _command("fit load.csv --target load --out load.npz")
    yield "Series: `phuber predict`", _command("predict load.npz load.csv --out new.csv")


def _uses(model: ph.PHuberRegressor, x: pd.DataFrame, y: Any, extend: float = 0.0) -> Steps:
    """Of a fitted estimator, on as many rows as it was fitted on."""
    yield "`predict`", partial(model.predict, x)
    yield "`return_std`", partial(model.predict, x, return_std=True)
    yield "`predict_quantiles`", partial(model.predict_quantiles, x, [0.1, 0.5, 0.9])
    yield "`diagnose`", partial(model.diagnose, x, y)
    yield "`save`", partial(model.save, "model.npz")
    yield "`load`", partial(model.load, "model.npz")
    yield "`plot_fit`", partial(_draw, partial(ph.plots.plot_fit, extend=extend), model, x, y)
    yield "`write_report`", partial(ph.write_report, model, x, y, "report.html")


def _orders(rows: int) -> pd.DataFrame:
    """A skewed cost with 3% of slips, from columns of every kind, with subjects and error bars."""
    rng, subject = np.random.default_rng(rows), np.arange(rows) // ROWS_PER_SUBJECT
    weight, distance, offset = rng.standard_normal((3, rows))
    region, shop, day = rng.integers(0, [[4], [12], [700]], (3, rows))
    signal = np.sin(weight) + distance * region / 6 + np.cos(shop) / 3 + day / 700
    cost, bar = 50 * np.exp(signal / 2 + offset[subject] / 20), rng.uniform(1, 6, rows)
    return pd.DataFrame(
        {
            "weight": weight,
            "distance": np.where(rng.random(rows) < 0.1, np.nan, distance),
            "region": pd.Categorical.from_codes(region, ["east", "north", "south", "west"]),
            "shop": [f"shop {letter}" for letter in np.array(list("ABCDEFGHIJKL"))[shop]],
            "day": pd.Timestamp("2022-01-01") + pd.to_timedelta(day, "D"),
            "subject": subject,
            "bar": bar,
            "cost": rng.normal(cost, bar) * np.where(rng.random(rows) < 0.03, 10, 1),
        }
    )


def _draw(plot: Callable[..., Any], *arguments: Any) -> None:
    plot(*arguments).figure.savefig(io.BytesIO(), format="png")
    plt.close("all")


def _command(line: str) -> Callable[[], None]:
    def run() -> None:
        with redirect_stdout(io.StringIO()):
            if cli.main(line.split()):
                raise SystemExit(f"phuber {line} failed.")

    return run
