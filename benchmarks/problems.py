"""Six regression problems under three kinds of training labels, and the large real tables.

The order of the random draws is part of the definition: the peers' figures are for these samples.
"""

import os
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from phuber_jax import datasets

FRIEDMAN = {
    "friedman1": (datasets.friedman1, np.zeros(10), np.ones(10), 30.0),
    "friedman2": (datasets.friedman2, [0, 40 * np.pi, 0, 1], [100, 560 * np.pi, 1, 11], 1762.1),
    "friedman3": (datasets.friedman3, [0, 40 * np.pi, 0, 1], [100, 560 * np.pi, 1, 11], np.pi / 2),
}


@dataclass(frozen=True)
class Problem:
    x: np.ndarray
    y: np.ndarray
    x_test: np.ndarray
    truth: np.ndarray
    changed: np.ndarray | None = None  # the training labels that were corrupted
    noise: float | None = None

    def rsse(self, predictions: np.ndarray) -> float:
        return float(datasets.rsse(predictions, self.truth))

    def standardised(self) -> "Problem":
        mean, deviation = self.x.mean(0), self.x.std(0)
        return replace(self, x=(self.x - mean) / deviation, x_test=(self.x_test - mean) / deviation)

    def with_labels(self, kind: str, impulse: float, rng: np.random.Generator) -> "Problem":
        """Move a tenth by the impulse either way, or ("one_sided") up by 3 to 9 deviations."""
        n = len(self.y)
        changed = rng.random(n) < (0 if kind == "clean" else 0.1)
        if kind == "impulse":
            moves = impulse * rng.choice([-1, 1], n)
        else:
            moves = self.y.std() * rng.uniform(3, 9, n)
        return replace(self, y=np.where(changed, self.y + moves, self.y), changed=changed)


def table_path(name: str) -> Path:
    if "PHUBER_DATA" not in os.environ:
        sys.exit(f"This workload needs {name}.csv: set PHUBER_DATA as CONTRIBUTING.md says.")
    return next(Path(os.environ["PHUBER_DATA"]).glob(f"*/{name}.csv"))


def draw(name: str, kind: str = "impulse", seed: int = 0, n: int = 1000) -> Problem:
    rng = np.random.default_rng(seed)
    if name in FRIEDMAN:
        function, low, high, impulse = FRIEDMAN[name]
        x, x_test = (rng.uniform(low, high, (rows, len(low))) for rows in (n, 1000))
        signal, truth = np.asarray(function(x)), np.asarray(function(x_test))
        noise = 1.0 if name == "friedman1" else signal.std() / 3**0.5
        clean = Problem(x, signal + noise * rng.standard_normal(n), x_test, truth, noise=noise)
    else:
        table = rng.permutation(np.loadtxt(table_path(name), delimiter=",", skiprows=1))
        cut, x, y = 2 * len(table) // 3, table[:, :-1], table[:, -1]
        clean, impulse = Problem(x[:cut], y[:cut], x[cut:], y[cut:]), np.ptp(y[:cut])
    return clean.with_labels(kind, impulse, rng)


# Functions of many normal features. The last depends on three factors that the features measure.
WIDE = {
    "sparse": lambda x: np.sin(x[:, 0] * x[:, 1]) + x[:, 2] ** 2 / 2 + x[:, 3],
    "decaying": lambda x: np.tanh(x @ (1 / np.arange(1, x.shape[1] + 1))),
    "additive": lambda x: np.sin(1.5 * x[:, :40]).sum(1),
    "linear": lambda x: x @ np.cos(np.arange(x.shape[1])),
    "radial": lambda x: np.linalg.norm(x, axis=1),
    "factors": lambda z: np.sin(1.5 * z[:, 0]) + z[:, 1] * z[:, 2],
}


def wide_table(name: str, n: int, features: int, seed: int) -> Problem:
    """One of the `WIDE` functions at unit variance, with noise of 0.2 and impulse labels."""
    rng = np.random.default_rng([seed, n, features])
    x, factors = rng.standard_normal((n + 1000, features)), rng.standard_normal((n + 1000, 3))
    truth = WIDE[name](factors if name == "factors" else x)
    if name == "factors":
        x += factors @ rng.standard_normal((3, features))
    truth /= truth.std()
    y = truth[:n] + 0.2 * rng.standard_normal(n)
    return Problem(x[:n], y, x[n:], truth[n:], noise=0.2).with_labels("impulse", 6, rng)


def wave(n: int, features: int) -> tuple[np.ndarray, np.ndarray]:
    """Normal inputs, a sine along their diagonal, and heavy-tailed noise."""
    rng = np.random.default_rng(n)
    x = rng.standard_normal((n, features))
    return x, np.sin(2 * x.sum(1) / features**0.5) + 0.2 * rng.standard_t(2, n)
