"""Independent NumPy and SciPy versions of the mathematics, and the tests' usual data."""

import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

import phuber_jax as ph

# With scales of 1 unless others are given, as the oracles below are asked for.
fit = partial(ph.fit, loss=ph.PHuber(0.5, 1.0), kernel=ph.Gaussian(1.0))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Cauchy(ph.Loss):
    scale: float

    def of_residual(self, r):
        return jnp.log1p((r / self.scale) ** 2)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Periodic:
    period: float
    width: float

    def __call__(self, x, z):
        phases = jnp.pi * (x[:, None] - z) / self.period
        return jnp.exp(-(jnp.sin(phases) ** 2).sum(-1) / self.width**2)


def dirty(n=40, seed=0):
    """Two features, a smooth signal, and every tenth label off by three."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, (n, 2))
    y = np.sin(2 * x[:, 0]) + x[:, 1] / 2 + 0.1 * rng.standard_normal(n)
    y[::10] += rng.choice([-3, 3], len(y[::10]))
    return x, y


def gaussian(x, z, bandwidth):
    return np.exp(-cdist(x / bandwidth, z / bandwidth, "sqeuclidean"))


def p_huber(r, p, delta):
    """Equation (2.1) as printed, and its slope."""
    size = np.maximum(np.abs(r), delta)
    if p == 0:
        tail = delta**2 * (1 + 2 * np.log(size / delta))
    else:
        tail = 2 * delta ** (2 - p) / p * size**p - (2 - p) / p * delta**2
    return np.where(np.abs(r) < delta, r**2, tail), 2 * r * (size / delta) ** (p - 2.0)


def objective(model, x, y, bandwidth, lam, loss):
    alpha, k = np.asarray(model.alpha), gaussian(x, x, bandwidth)
    return loss(y - k @ alpha - float(model.intercept)).mean() + lam * alpha @ k @ alpha


def minimum(x, y, bandwidth, lam, value_and_slope):
    """The least objective, by BFGS on the kernel's explicit features."""
    values, vectors = np.linalg.eigh(gaussian(x, x, bandwidth))
    features = np.c_[np.ones(len(y)), vectors * np.sqrt(values.clip(0))]

    def function(w):
        loss, slope = value_and_slope(y - features @ w)
        return loss.mean() + lam * w[1:] @ w[1:], np.r_[
            0, 2 * lam * w[1:]
        ] - slope @ features / len(y)

    return minimize(function, np.zeros(len(y) + 1), jac=True, options={"gtol": 1e-11}).fun


@contextmanager
def compilations():
    """A list of the functions that XLA compiles meanwhile."""
    names = []

    def listen(event, duration, **details):
        if event.endswith("backend_compile_duration"):
            names.append(details.get("fun_name"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield names
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


def run_python(code, *arguments):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


def fit_estimator(x, y, **options):
    return ph.PHuberRegressor(progress=False).fit(x, y, **options)


def compute_coverage(model, x, y):
    lower, upper = model.predict_interval(x)
    return np.mean((lower <= y) & (y <= upper))
