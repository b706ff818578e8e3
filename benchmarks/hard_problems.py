"""Fifteen small problems that mislead a robust tuner, each with a limit on RMSE / sd(truth)."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from phuber_jax.datasets import friedman1

from .problems import Problem

Rng = np.random.Generator


class Hard(NamedTuple):
    limit: float
    spoil: Callable[[Problem, Rng], Problem] = lambda problem, _: problem
    function: Callable[[np.ndarray], np.ndarray] = lambda x: friedman1(np.hstack([x, x]))
    shape: tuple[int, int] = (200, 5)
    noise: float = 1.0

    def draw(self, seed: int) -> Problem:
        rng = np.random.default_rng(seed)
        x = rng.random(self.shape)
        y = np.asarray(self.function(x)) + self.noise * rng.standard_normal(len(x))
        x_test = rng.random((1000, x.shape[1]))
        return self.spoil(Problem(x, y, x_test, np.asarray(self.function(x_test))), rng)


def first_labels(count: int, new: Callable[[np.ndarray, Rng], np.ndarray]) -> Callable:
    return lambda p, rng: replace(p, y=np.r_[new(p.y[:count], rng), p.y[count:]])


def too_high(y: np.ndarray, rng: Rng) -> np.ndarray:
    return y + rng.uniform(15, 45, len(y))


def repeats(jitter: float) -> Callable:
    def spoil(p: Problem, rng: Rng) -> Problem:
        copies = p.x[-40:] + jitter * rng.standard_normal((40, 5))
        return replace(p, x=np.vstack([p.x, copies]), y=np.append(p.y, p.y[-40:]))

    return spoil


def wild_inputs(p: Problem, _: Rng) -> Problem:
    return replace(p, x=p.x * np.pad(np.full((5, 1), 1000), [(0, 195), (0, 4)], constant_values=1))


def log_normal(p: Problem, _: Rng) -> Problem:
    return replace(p, x=np.exp(2 * ndtri(p.x)), x_test=np.exp(2 * ndtri(p.x_test)))


def floored(p: Problem, _: Rng) -> Problem:
    return replace(p, y=(p.y - 19).clip(0), truth=(p.truth - 19).clip(0))


def spike(x: np.ndarray) -> np.ndarray:
    return (np.sin(2 * np.pi * x) + 5 * np.exp(-1e4 * (x - 0.5) ** 2)).ravel()


HARD = {
    "clean": Hard(0.13),
    "30% too high": Hard(0.16, first_labels(60, too_high)),
    "40% too high": Hard(0.20, first_labels(80, too_high)),
    "30% off either way": Hard(
        0.16, first_labels(60, lambda y, rng: y + rng.choice([-30, 30], 60))
    ),
    "30% recorded as zero": Hard(
        0.25, first_labels(200, lambda y, rng: y * (rng.random(200) > 0.3))
    ),
    "one label 1e30": Hard(0.13, first_labels(1, lambda y, _: 0 * y + 1e30)),
    "10% are -9999": Hard(0.14, first_labels(20, lambda y, _: 0 * y - 9999)),
    "repeated rows": Hard(0.14, repeats(0)),
    "nearly repeated rows": Hard(0.14, repeats(1e-6)),
    "five inputs x1000": Hard(0.18, wild_inputs),
    "log-normal inputs": Hard(0.18, log_normal),
    "20 periods": Hard(
        0.16, function=lambda x: np.sin(40 * np.pi * x).ravel(), shape=(300, 1), noise=0.1
    ),
    "narrow true peak": Hard(0.20, function=spike, shape=(300, 1), noise=0.1),
    "noise-free step": Hard(
        0.13, function=lambda x: (x > 0.5).ravel() * 1.0, shape=(200, 1), noise=0
    ),
    "mostly zero": Hard(0.60, floored),
}
