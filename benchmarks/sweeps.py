"""Sweeps beside a loop in SciPy, SVR and himalaya."""

import itertools
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

import phuber_jax as ph

from . import baseline
from .problems import draw
from .timing import Timing, measure, once, peak_gib, sweep_floor

Split = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
SAME = 1e-3  # of delta, between two mean absolute errors: ten times the step at which both stop


def tables(peers: bool) -> None:
    data = jax.vmap(ph.datasets.make_sinc)(jax.random.split(jax.random.key(1), 100))
    x, y, x_test = np.asarray(data.x), np.asarray(data.y), np.linspace(-4, 4, 200)[:, None]
    test = x_test, np.sinc(x_test[:, 0])
    grid = {
        "bandwidth": [0.7, 1, 1.5, 2],
        "delta": [0.1, 0.2, 0.4, 0.7],
        "lam": np.logspace(-5, -1, 5),
        "p": [0.1, 0.3, 0.5, 1, 1.5],
    }
    timing = _ours(lambda *data: ph.sweep(*data, *test, grid=grid, progress=False), x, y)
    _floor(timing, baseline.gaussian(x[0], x[0], 1), 400)
    if jax.default_backend() != "cpu":
        _on_an_accelerator(partial(ph.sweep, x, y, *test, grid=grid, progress=False), 3 * 2**20)
    if peers:
        splits = [(x[seed], y[seed], *test) for seed in range(20)]
        _beside_peers(timing.warm / 40_000, timing.result.scores[:20], grid, splits, 0.1)


def cv(peers: bool) -> None:
    problem, folds = draw("friedman1").standardised(), np.arange(1000) % 10
    x, y = problem.x, problem.y
    grid = {
        "bandwidth": [3, 6, 12],
        "delta": [1, 2, 4, 8],
        "lam": np.logspace(-7, -2, 6),
        "p": [0, 0.5, 1],
    }
    timing = _ours(
        lambda *data: ph.cross_validate(*data, grid=grid, folds=folds, progress=False), x, y
    )
    _floor(timing, baseline.gaussian(x[:900], x[:900], 6), 30)
    if jax.default_backend() != "cpu":
        run = partial(ph.cross_validate, x, y, grid=grid, folds=folds, progress=False)
        _on_an_accelerator(run, 2**25)
    if peers:
        splits = [(x[folds != k], y[folds != k], x[folds == k], y[folds == k]) for k in range(10)]
        by_fold = ph.sweep(*map(np.stack, zip(*splits, strict=True)), grid=grid, progress=False)
        gap = np.abs(by_fold.scores.mean(0) - timing.result.scores).max()
        print(f"the scores differ by at most {gap:.1e} from those of folds that are fitted apart")
        _beside_peers(timing.warm / 2160, by_fold.scores[:3], grid, splits[:3], 1)


def wide_cv(peers: bool) -> None:
    """Ten folds by fifty penalties at n = 10,000, which is a GPU's job."""
    problem, grid = draw("friedman1", n=10_000).standardised(), {"lam": np.logspace(-7, -2, 50)}
    options = {"grid": grid, "loss": ph.PHuber(0.5, 2), "kernel": ph.Gaussian(6), "progress": False}
    timing = measure(lambda: ph.cross_validate(problem.x, problem.y, **options), 1)
    print(f"ours {timing}; {timing.result.failures} cells did not converge")
    _floor(timing, baseline.gaussian(problem.x[:9000], problem.x[:9000], 6), 10)


def ridge(peers: bool) -> None:
    """Squared loss, 10 folds and 20 penalties, with the final fit, as himalaya does it."""
    from himalaya.kernel_ridge import KernelRidgeCV

    lams = np.logspace(-7, -1, 20)
    for n in (500, 2000):
        problem = draw("friedman1", "clean", seed=5, n=n).standardised()

        def ours(x: np.ndarray = problem.x, y: np.ndarray = problem.y) -> Any:
            options = {"loss": ph.L2(), "kernel": ph.Gaussian(6)}
            result = ph.cross_validate(
                x, y, grid={"lam": lams}, score="mse", progress=False, **options
            )
            return ph.fit(x, y, **options, **result.best())

        peer = KernelRidgeCV(0.9 * n * lams, "rbf", {"gamma": 1 / 36}, cv=10, fit_intercept=True)
        for name, run in ("ours", ours), ("himalaya", lambda p=peer, d=problem: p.fit(d.x, d.y)):
            timing = measure(run, 2)
            error = problem.rsse(timing.result.predict(problem.x_test))
            print(f"n = {n}: {name} {timing}, RSSE {error:.4f}")


def _ours(run: Callable[..., ph.SweepResult], x: np.ndarray, y: np.ndarray) -> Timing:
    timing = measure(lambda: run(x, y), 3)
    print(
        f"ours {timing}; {timing.result.failures} cells did not converge; peak {peak_gib():.2f} GiB"
    )
    return timing


def _on_an_accelerator(run: Callable[..., ph.SweepResult], small_budget: int) -> None:
    """What batching the factorisations gains, and whether float32 agrees with the CPU's."""
    print(f"one factorisation at a time: {measure(partial(run, memory_budget=small_budget), 2)}")
    with jax.enable_x64(False), warnings.catch_warnings(action="ignore"):
        here = measure(run, 2)
        with jax.default_device(jax.devices("cpu")[0]):
            there = jax.device_get(run())
    both = np.asarray(here.result.converged) & there.converged
    gaps = np.abs(np.asarray(here.result.scores) / there.scores - 1)[both]
    print(f"float32 {here}; {both.mean():.1%} of cells converge both here and on the CPU")
    print(f"their scores differ by {np.median(gaps):.1e} (median), {gaps.max():.1e} (most)")


def _floor(timing: Timing, matrix: np.ndarray, factorisations: int) -> None:
    """That of separate eigendecompositions. Folds that share an inverse can go below it."""
    floor = sweep_floor(matrix, factorisations, float(timing.result.steps.sum()))
    print(f"floor {floor:.3g} s, so {timing.warm / floor:.2f}x")


def _beside_peers(
    each: float, scores: jax.Array, grid: dict[str, Any], splits: list[Split], epsilon: float
) -> None:
    """SciPy fits every cell on these seeds or folds, and SVR on a quarter of them."""
    fits, seconds = once(lambda: [list(_scipy_fits(split, grid)) for split in splits])
    errors = np.reshape([fit.error for row in fits for fit in row], np.shape(scores))
    scipy = seconds / errors.size
    print(f"a fit: ours {1e3 * each:.3g} ms, SciPy {1e3 * scipy:.3g} ms over {errors.size:,} fits")
    print(f"{scipy / each:.1f}x SciPy")
    gaps = np.abs(np.asarray(scores) - errors) / np.reshape(grid["delta"], (-1, 1, 1))
    same = gaps[..., np.array(grid["p"]) >= 1] < SAME
    print(f"p >= 1: the same score in {same.mean():.2%} of fits")
    ratios = np.array(
        [
            _objective_ratio(split, fit)
            for split, row in zip(splits, fits, strict=True)
            for fit in row
            if fit.p < 1
        ]
    )
    print(
        f"p < 1: our objective is lower by 0.1% in {np.mean(ratios < 0.999):.1%} of fits, higher "
        f"in {np.mean(ratios > 1.001):.1%}; {ratios.min():.3f} to {ratios.max():.3f} of SciPy's"
    )
    cells = list(itertools.product(splits[::4], grid["bandwidth"], grid["lam"]))

    def svr(split: Split, bandwidth: float, lam: float) -> np.ndarray:
        return (
            baseline.svr(len(split[1]), bandwidth, lam, epsilon).fit(*split[:2]).predict(split[2])
        )

    seconds = once(lambda: [svr(*cell) for cell in cells])[1] / len(cells)
    print(f"SVR {1e3 * seconds:.3g} ms over {len(cells)} fits: {seconds / each:.0f}x")


class SciPyFit(NamedTuple):
    bandwidth: float
    delta: float
    lam: float
    p: float
    alpha: np.ndarray
    intercept: float
    error: float  # the mean absolute one on the test rows


def _scipy_fits(split: Split, grid: dict[str, Any]) -> Iterator[SciPyFit]:
    x, y, x_test, y_test = split
    for bandwidth in grid["bandwidth"]:
        matrix, across = baseline.gaussian(x, x, bandwidth), baseline.gaussian(x_test, x, bandwidth)
        for delta, lam, p in itertools.product(grid["delta"], grid["lam"], grid["p"]):
            alpha, intercept = baseline.reweighted(matrix, y, lam=lam, p=p, delta=delta)
            error = np.abs(across @ alpha + intercept - y_test).mean()
            yield SciPyFit(bandwidth, delta, lam, p, alpha, intercept, error)


def _objective_ratio(split: Split, theirs: SciPyFit) -> float:
    """Ours over SciPy's. At a sweep's tolerance, `fit` takes the same steps as that cell."""
    (x, y), loss = split[:2], ph.PHuber(theirs.p, theirs.delta)
    ours = ph.fit(x, y, loss=loss, kernel=ph.Gaussian(theirs.bandwidth), lam=theirs.lam, tol=1e-4)
    expansion = baseline.gaussian(x, x, theirs.bandwidth) @ theirs.alpha
    misfit = np.mean(np.asarray(loss(expansion + theirs.intercept, y)))
    return float(ours.objective) / (misfit + theirs.lam * theirs.alpha @ expansion)
