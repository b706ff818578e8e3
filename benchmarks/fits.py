"""One fit, its gradient, and the loss alone."""

from functools import partial
from itertools import product
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from sklearn.svm import SVR

import phuber_jax as ph

from . import baseline
from .problems import Problem, draw, wave
from .timing import measure, once

FLOAT32_GAP = 0.02  # standard deviations of the predictions


def _fit(problem: Problem, bandwidth: float | jax.Array = 6.0) -> ph.Model:
    kernel = ph.Gaussian(bandwidth)
    return ph.fit(problem.x, problem.y, loss=ph.PHuber(0.5, 2), kernel=kernel, lam=1e-5)


def _scipy_fit(problem: Problem) -> tuple[np.ndarray, float]:
    matrix = baseline.gaussian(problem.x, problem.x, 6)
    return baseline.reweighted(matrix, problem.y, lam=1e-5, p=0.5, delta=2, tol=1e-7)


def one_fit(peers: bool) -> None:
    for n in (1000, 4000):
        problem = draw("friedman1", n=n).standardised()
        ours = measure(partial(_fit, problem), 31)
        predictions = np.asarray(ours.result.predict(problem.x_test))
        with jax.enable_x64(False):
            single = np.abs(np.asarray(_fit(problem).predict(problem.x_test)) - predictions).max()
        print(f"n = {n}: ours {ours}, {ours.result.steps} steps; float32 differs by {single:.1e}")
        if peers:
            scipy = measure(partial(_scipy_fit, problem), 7)
            svr = measure(partial(baseline.svr(n, 6, 1e-5, 1).fit, problem.x, problem.y))
            alpha, intercept = scipy.result
            gap = baseline.gaussian(problem.x_test, problem.x, 6) @ alpha + intercept - predictions
            print(
                f"  SciPy {scipy.warm:.3g} s: {scipy.warm / ours.warm:.1f}x; "
                f"differs by {abs(gap).max():.1e}"
            )
            print(f"  SVR {svr.warm:.3g} s: {svr.warm / ours.warm:.2f}x")


def float32(peers: bool) -> None:
    """Float32 on JAX's device beside float64 on the CPU. It fails past `FLOAT32_GAP`."""
    problem, failed = draw("friedman1").standardised(), []
    usual = {"loss": ph.PHuber(1, 2), "kernel": ph.Gaussian(6.0), "lam": 1e-4}
    cases = {"exact": {}, "L1": {"loss": ph.L1()}, "rank 200": {"rank": 200}}

    def predictions(options: dict[str, Any]) -> np.ndarray:
        return np.asarray(ph.fit(problem.x, problem.y, **usual | options).predict(problem.x_test))

    for name, options in cases.items():
        with jax.default_device(jax.devices("cpu")[0]):
            there = predictions(options)
        with jax.enable_x64(False):
            gap = np.abs(predictions(options) - there).max() / there.std()
        print(f"{name}: predictions differ by at most {gap:.1e} standard deviations", flush=True)
        if not gap <= FLOAT32_GAP:
            failed.append(name)
    if failed:
        raise SystemExit(f"Float32 disagrees with the CPU: {', '.join(failed)}.")


def exact(peers: bool) -> None:
    """Thousands of rows, with kernels that a sketch can stand in for, and one that it cannot."""
    for n, features, width, lam in (
        (6000, 1, 1.5, 1e-4),
        (6000, 4, 1.5, 1e-5),
        (6000, 100, 1.5, 1e-4),
        (6000, 10, 1.0, 1e-6),
        (15_000, 10, 1.5, 1e-4),
    ):
        (x, y), bandwidth = wave(n, features), width * features**0.5
        options = {"loss": ph.PHuber(0.5, 0.5), "kernel": ph.Gaussian(bandwidth), "lam": lam}
        ours = measure(partial(ph.fit, x, y, **options), 3)
        print(f"{n} x {features}, bandwidth {bandwidth:.3g}, lam {lam}: ours {ours}", flush=True)
        if peers:  # C is that of the slope at delta = 0.5
            seconds = once(partial(baseline.svr(n, bandwidth, 4 * lam, 0.1).fit, x, y))[1]
            print(f"  SVR {seconds:.3g} s: {seconds / ours.warm:.2f}x")


def gradient(peers: bool) -> None:
    problem, bandwidths = draw("friedman1").standardised(), jnp.full(10, 6.0)

    def error(bandwidths: jax.Array) -> jax.Array:
        return ph.datasets.rsse(_fit(problem, bandwidths).predict(problem.x_test), problem.truth)

    plain = measure(partial(_fit, problem, bandwidths), 15)
    jitted = measure(partial(jax.jit(partial(_fit, problem)), bandwidths), 15)
    both = measure(partial(jax.jit(jax.value_and_grad(error)), bandwidths), 15)
    print(f"fit {plain}; under jit {jitted}; value and gradient under jit {both}")
    print(
        f"{both.warm / jitted.warm:.2f}x the fit under jit, "
        f"{both.warm / plain.warm:.2f}x the plain call"
    )


def loss(peers: bool) -> None:
    residuals = 2 * jax.random.normal(jax.random.key(0), (10**7,), jnp.float32)
    ours, theirs = (
        measure(partial(jax.jit(jax.value_and_grad(lambda r, f=f: f(r).mean())), residuals), 15)
        for f in (ph.p_huber_loss, optax.huber_loss)
    )
    print(f"ours {ours}; optax.huber_loss {theirs}; {ours.warm / theirs.warm:.2f}x its time")

    def call(function: Any, rows: int, learnt: bool, **shape: float) -> Any:
        def mean(r: jax.Array, shape: dict[str, float]) -> jax.Array:
            return function(r, **shape).mean()

        both = jax.jit(jax.value_and_grad(mean, (0, 1) if learnt else 0))
        return partial(both, residuals[:rows], jax.device_put(shape))

    for rows, learnt in product((100, 10**4, 10**6), (False, True)):
        plain = call(ph.p_huber_loss, rows, learnt, p=0.5, delta=2.0)
        nll = call(ph.p_huber_nll, rows, learnt, p=0.5, delta=2.0, scale=1.0)
        ratio = np.median([once(nll)[1] / once(plain)[1] for _ in range(101)])  # in turns
        moving = "residuals and the shape" if learnt else "residuals"
        print(f"{rows:,} rows, gradient in the {moving}: p_huber_nll {ratio:.2f}x p_huber_loss")


def targets(peers: bool) -> None:
    """Eight targets in one call, beside a call for each."""
    x, rng = draw("friedman1", n=2000).standardised().x, np.random.default_rng(0)
    y = np.sin(x @ rng.normal(0, 0.4, (10, 8))) + 0.1 * rng.standard_t(2, (2000, 8))
    given = {"loss": ph.PHuber(0.5, 0.3), "kernel": ph.Gaussian(6.0), "lam": 1e-5}
    for name, options in {"defaults": {}, "given settings": given, "L1": {"loss": ph.L1()}}.items():
        together = measure(partial(ph.fit, x, y, **options))
        apart = measure(lambda options=options: [ph.fit(x, column, **options) for column in y.T])
        print(f"{name}: {together}; eight fits {apart}; {together.warm / apart.warm:.2f} of them")


def default_fit(peers: bool) -> None:
    """`fit` with no options beside scikit-learn's SVR with none, on standardised tables."""
    from .real_problems import FAMILIAR, HELD_BACK, split

    groups = {"familiar": FAMILIAR, "held back": HELD_BACK}
    for (group, sources), dirty in product(groups.items(), (False, True)):
        ratios = []
        for source in sources.values():
            cases = [split(source, dirty, seed).standardised() for seed in range(3)]
            ours, theirs = (
                sum(np.mean((side(c.x, c.y).predict(c.x_test) - c.y_test) ** 2) for c in cases)
                for side in (ph.fit, SVR().fit)
            )
            ratios.append(float(ours / theirs))
        print(
            f"{group}, {'dirty' if dirty else 'clean'}: lower MSE on {sum(np.less(ratios, 1))} "
            f"of {len(ratios)}; median {np.median(ratios):.2f} of SVR's, worst {max(ratios):.2f}"
        )
