"""Tables too large for an exact fit."""

from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import HuberRegressor
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVR

import phuber_jax as ph

from .accuracy import boosting
from .problems import Problem, draw
from .timing import measure, once, peak_gib


def _report(name: str, problem: Problem, run: Callable[[], np.ndarray]) -> None:
    predictions, seconds = once(run)
    print(f"  {name}: {seconds:.3g} s, RSSE {problem.rsse(predictions):.3g}", flush=True)


def _svr(problem: Problem, bandwidth: float) -> SVR:
    """C and epsilon follow the labels' spread."""
    spread = 1.48 * np.median(np.abs(problem.y - np.median(problem.y)))
    return SVR(gamma=bandwidth**-2, C=3 * spread, epsilon=0.1 * spread, cache_size=2000)


def large(peers: bool) -> None:
    """Each side's time is its fit alone. Our loss and lam won on held-out training rows."""
    p = draw("protein").standardised()
    options = {"loss": ph.PHuber(-2, 10), "kernel": ph.Gaussian(1.2), "lam": 3e-6, "tol": 1e-4}
    ours = measure(partial(ph.fit, p.x, p.y, rank=2000, **options), 3)
    print(
        f"ours {ours}, {ours.result.steps} steps, RSSE {p.rsse(ours.result.predict(p.x_test)):.3f}"
    )
    smooth = options | {"kernel": ph.Gaussian(6.0), "lam": 1e-8}
    exact = measure(partial(ph.fit, p.x, p.y, rank=2000, **smooth), 1)
    print(f"too smooth for a float32 covariance: {exact.warm:.3g} s, {exact.result.steps} steps")
    features = Nystroem(gamma=1.2**-2, n_components=2000, random_state=0)
    rivals = {
        "Nystroem + HuberRegressor": make_pipeline(features, HuberRegressor()),
        "SVR": _svr(p, 1.2),
    }
    for name, rival in rivals.items() if peers else ():
        _, seconds = once(partial(rival.fit, p.x, p.y))
        error = p.rsse(rival.predict(p.x_test))
        print(f"{name} {seconds:.3g} s: {seconds / ours.warm:.1f}x, RSSE {error:.3f}")


def _default(problem: Problem) -> np.ndarray:
    model = ph.PHuberRegressor(progress=False).fit(problem.x, problem.y)
    print(f"  {model.summary().splitlines()[-2]}")
    return model.predict(problem.x_test)


def million(peers: bool) -> None:
    """Times include compilation."""
    problems = [draw("friedman1", n=n) for n in (100_000, 1_000_000)]
    for problem in problems:
        _report(f"ours, {len(problem.y):,} rows", problem, partial(_default, problem))
    print(f"  peak {peak_gib():.2f} GiB")
    for problem in problems if peers else ():
        _report(f"L1 boosting, {len(problem.y):,} rows", problem, partial(boosting, problem))


def real(peers: bool) -> None:
    for name in ("power_plant", "protein"):
        problem = draw(name)
        print(name)
        _report("ours", problem, partial(_default, problem))
        if peers:
            p = problem.standardised()
            _report("SVR", p, lambda p=p: _svr(p, 1.2).fit(p.x, p.y).predict(p.x_test))
            _report("L1 boosting", p, partial(boosting, p))


def estimator_sizes(peers: bool) -> None:
    """A first fit and a warm one, at sizes that span what a GPU is for."""
    for n in (1000, 20_000, 1_000_000):
        problem, model = draw("friedman1", n=n), ph.PHuberRegressor(progress=False)
        timing = measure(partial(model.fit, problem.x, problem.y), 1)
        print(f"{n:,} rows: {timing}, RSSE {problem.rsse(model.predict(problem.x_test)):.3g}")
        print(f"  {model.summary().splitlines()[-2]}", flush=True)
