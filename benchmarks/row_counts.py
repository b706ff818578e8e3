"""Memory over many fits in one process, each of another number of rows."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor

import jax
import psutil

import phuber_jax as ph

from .problems import wave
from .timing import peak_gib

ROW_COUNTS = range(100, 600)
FITS_PER_LINE = 50


def row_counts(peers: bool) -> None:
    """`fit` and the estimator each get a process of their own."""
    for name in ("fit", "the estimator"):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            process.submit(_fit_each, name).result()


def _fit_each(name: str) -> None:
    jax.config.update("jax_enable_x64", True)
    start = time.perf_counter()
    for done, rows in enumerate(ROW_COUNTS, 1):
        x, y = wave(rows, 3)
        fit = ph.fit if name == "fit" else ph.PHuberRegressor(progress=False).fit
        jax.block_until_ready(fit(x, y).predict(x))
        if done % FITS_PER_LINE == 0:
            resident = psutil.Process().memory_info().rss / 2**30
            print(
                f"{name}, {done} row counts: {resident:.2f} GiB resident, peak {peak_gib():.2f}; "
                f"{time.perf_counter() - start:.0f} s",
                flush=True,
            )
