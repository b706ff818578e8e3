"""Every way in, at several sizes, on data that nothing was tuned to."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import numpy as np
import optax
from sklearn.kernel_ridge import KernelRidge
from sklearn.svm import SVR

import phuber_jax as ph

from . import baseline
from .problems import wave
from .timing import flop_rate, measure, once

LAMS = np.logspace(-5, -2, 4)
Run = Callable[[], Any]


def survey(peers: bool) -> None:
    _survey(((50, 1), (500, 100)), peers)


def survey_large(peers: bool) -> None:
    _survey(((5000, 10),), peers)


def _survey(sizes: tuple[tuple[int, int], ...], peers: bool) -> None:
    print("| n x d | dtype | what | first, s | warm, ms | peer | peer, ms | floor, ms |")
    for n, d in sizes:
        x, y = wave(n, d)
        repeats, known = 1 if n > 1000 else 5, {}
        for dtype in ("float64", "float32"):
            with jax.enable_x64(dtype == "float64"):
                for what, ours, name, peer, flops in _ways_in(x, y, dtype):
                    timing = measure(ours, repeats)
                    if peers and peer and what not in known:
                        known[what] = f"{1e3 * min(once(peer)[1] for _ in range(repeats)):.3g}"
                    floor = f"{1e3 * flops(timing.result) / flop_rate(dtype):.2g}" if flops else ""
                    times = f"{timing.first:.2f} | {1e3 * timing.warm:.3g}"
                    cells = f"{n} x {d}", dtype, what, times, name, known.get(what, ""), floor
                    print("|", " | ".join(cells), "|", flush=True)


def _ways_in(x: np.ndarray, y: np.ndarray, dtype: str) -> Iterator[tuple[str, Run, str, Any, Any]]:
    """A name, our call, the peer's name and call, and the least flops given our result."""
    n, d = x.shape
    h, lam, loss = 1.5 * d**0.5, 1e-4, ph.PHuber(0.5, 0.5)

    def fit(y: Any = y, loss: Any = loss, h: Any = h) -> ph.Model:
        return ph.fit(x, y, loss=loss, kernel=ph.Gaussian(h), lam=lam)

    def svr(lam: float = lam, epsilon: float = 0.1, rows: Any = slice(None)) -> SVR:
        return SVR(gamma=h**-2, C=0.5 / (n * lam), epsilon=epsilon).fit(x[rows], y[rows])

    def flops(model: ph.Model) -> float:
        return n**3 / 3 + 2 * n * n * float(model.steps.sum())

    on_device = jax.numpy.asarray(y)
    losses = [partial(jax.jit(f), on_device) for f in (ph.p_huber_loss, optax.huber_loss)]
    losses[1]()  # compile the peer too
    yield "loss", losses[0], "Optax", losses[1], None
    for each in (loss, ph.Huber(0.5), ph.MCCR(1.0)):
        yield f"fit, {type(each).__name__}", partial(fit, loss=each), "SVR", svr, flops
    yield "fit, L1", partial(fit, loss=ph.L1()), "SVR", partial(svr, epsilon=0), flops
    ridge = KernelRidge(n * lam, kernel="rbf", gamma=h**-2)
    yield "fit, L2", partial(fit, loss=ph.L2()), "KernelRidge", partial(ridge.fit, x, y), flops
    yield "predict", partial(fit().predict, x), "SVR", partial(svr().predict, x), None
    slope = jax.jit(jax.grad(lambda h: fit(h=h).predict(x[:50]).var()))
    yield "grad of fit", partial(slope, h), "", None, lambda _: n**3
    several = partial(jax.jit(jax.vmap(fit)), y * np.arange(1, 5)[:, None])
    yield "vmap of fit, 4 targets", several, "SVR", lambda: [svr() for _ in range(4)], flops
    grid = {"lam": LAMS, "delta": [0.25, 0.5, 1], "p": [0.5, 1]}
    options = {"grid": grid, "kernel": ph.Gaussian(h), "progress": False}
    swept = partial(ph.sweep, x, y, x[:50], y[:50], **options)
    cells = [(lam, epsilon) for lam in LAMS for epsilon in np.linspace(0.05, 0.3, 6)]
    yield "sweep, 24 cells", swept, "SVR", lambda: [svr(*cell) for cell in cells], None
    halves = np.arange(n) % 2 == 0
    folded = partial(ph.cross_validate, x, y, folds=halves, **options)

    def svr_folds() -> list[np.ndarray]:
        return [svr(*cell, rows).predict(x[~rows]) for cell in cells for rows in (halves, ~halves)]

    yield "cross_validate, 2 folds", folded, "SVR", svr_folds, None
    if dtype == "float64":
        search = partial(baseline.svr_search, x, y, x[:1]) if n <= 1000 else None
        yield (
            "estimator",
            partial(ph.PHuberRegressor(progress=False).fit, x, y),
            "SVR search",
            search,
            None,
        )
