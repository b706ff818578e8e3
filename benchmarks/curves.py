"""The estimator on curves of one feature, short and long."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

import phuber_jax as ph

from .curve_problems import FAMILIAR, HELD_BACK, Score, lorentzian
from .timing import once, peak_gib

# Seeds, and the units of x and y and the origin of x that go with them.
TRIALS = {(0, 1, 2): (1, 1, 0), (3, 4, 5): (86400, -1e-3, 1.7e9)}


def curves(peers: bool) -> None:
    for name, case in (FAMILIAR | HELD_BACK).items():
        line = f"{name}, limit {case.limit}"
        for seeds, units in TRIALS.items():
            score = Score(*np.mean([case.score(seed, *units) for seed in seeds], axis=0))
            line += (
                f" | error {score.error:.2f}, false {score.false:.1%}, found {score.found:.0%}, "
                f"covers {score.coverage:.0%}{'' if case.passes(score) else ' MISSED'}"
            )
        print(line, flush=True)


def trace(n: int, rng: np.random.Generator) -> np.ndarray:
    """A cycle of 24 points, a drift over 50, and a narrow peak and a step for each 2,000."""
    t, drift = np.arange(n), gaussian_filter1d(rng.standard_normal(n), 50)
    signal = 6 * np.sin(2 * np.pi * t / 24) + 5 * drift / drift.std()
    for start in range(0, n, 2000):
        peak, step = start + rng.uniform(100, 1900, 2)
        signal += 40 * lorentzian(t, peak) + rng.choice([-12, 12]) * (t > step)
    return signal


def long_series(peers: bool) -> None:
    """The noise has deviation 1, and 2% of the points are spikes. Each size compiles afresh."""
    for n in (10_000, 100_000, 1_000_000):
        rng, x = np.random.default_rng(7), np.arange(n)[:, None]
        signal, spiked = trace(n, rng), rng.random(n) < 0.02
        y = signal + rng.standard_normal(n) + spiked * rng.choice([-25, 25], n)
        model, seconds = once(lambda x=x, y=y: ph.PHuberRegressor(progress=False).fit(x, y))
        fitted, predicting = once(lambda x=x, model=model: model.predict(x))
        print(
            f"{n:,} points: error {np.sqrt(np.mean((fitted - signal) ** 2)):.2f}, false "
            f"{model.outliers_[~spiked].mean():.2%}, found {model.outliers_[spiked].mean():.1%}; "
            f"fit {seconds:.0f} s, predict {predicting:.1f} s, peak {peak_gib():.1f} GiB",
            flush=True,
        )
