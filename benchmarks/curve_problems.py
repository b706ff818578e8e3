"""Curves of one feature on which misfit is easily taken for outliers, each with a limit."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import pi
from scipy.special import ndtr

import phuber_jax as ph

MOST_FALSE, LEAST_FOUND, COVERAGE = 0.01, 0.9, (0.85, 0.97)


class Score(NamedTuple):
    error: float  # the root mean square, in deviations of the noise
    false: float  # the share of honest rows that are flagged
    found: float  # and that of the bad ones
    coverage: float  # of new observations, by the 90% interval


class Case(NamedTuple):
    function: Callable[[np.ndarray], np.ndarray]
    x: np.ndarray
    noise: float
    limit: float  # on the error
    spikes: int = 0
    height: float = 20  # a spike is one to two times so many deviations
    ahead: float = 0  # if given, the test is on this stretch beyond the data
    stuck: int = 0  # rows in the middle that read -999
    relative: bool = False  # whether the noise is in proportion to the signal

    def deviation(self, x: np.ndarray) -> np.ndarray:
        return self.noise * (self.function(x) if self.relative else np.ones(len(x)))

    def draw(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """The labels, and which are bad."""
        rng, n = np.random.default_rng(seed), len(self.x)
        noise, where = rng.standard_normal(n), 5 + rng.choice(n - 10, self.spikes, replace=False)
        noise[where] = rng.uniform(self.height, 2 * self.height, self.spikes)
        lost = (np.arange(n) - n // 2) % n < self.stuck
        y = np.where(lost, -999, self.function(self.x) + self.deviation(self.x) * noise)
        return y, lost | np.isin(np.arange(n), where)

    def score(self, seed: int, x_unit: float = 1, y_unit: float = 1, origin: float = 0) -> Score:
        y, bad = self.draw(seed)
        model = ph.PHuberRegressor(progress=False).fit(
            origin + x_unit * self.x[:, None], y_unit * y
        )
        x = self.x[-1] + np.linspace(0, self.ahead, 100) if self.ahead else self.x
        summary = model.model_.summarise(origin + x_unit * x, [0.05, 0.95]).T / y_unit
        error, *bounds = (summary - self.function(x)) / self.deviation(x)
        flagged = model.outliers_
        found = flagged[bad].mean() if bad.any() else 1
        coverage = np.abs(np.diff(ndtr(bounds), axis=0)).mean()
        return Score(np.sqrt(np.mean(error**2)), flagged[~bad].mean(), found, coverage)

    def passes(self, score: Score) -> bool:
        covers = COVERAGE[0] <= score.coverage <= (1 if self.ahead else COVERAGE[1])
        flags = score.false <= MOST_FALSE and score.found >= LEAST_FOUND
        return bool(score.error <= self.limit and flags and covers)


def keeling(year: np.ndarray) -> np.ndarray:
    return np.polyval([0.013, 0.8, 315], year) + 3 * np.sin(2 * pi * year)


def lorentzian(x: np.ndarray, centre: float, width: float = 3) -> np.ndarray:
    return width**2 / (width**2 + (x - centre) ** 2)


def spectrum(x: np.ndarray) -> np.ndarray:
    peaks = 100 * lorentzian(x, 120) + 40 * lorentzian(x, 260) + 15 * lorentzian(x, 330)
    return 10 + x / 50 + peaks


def working_week(day: np.ndarray) -> np.ndarray:
    return day / 10 + np.where(day.round() % 7 < 5, 100, 40)


def levels(x: np.ndarray) -> np.ndarray:
    return np.array([0.0, 5, -3])[np.digitize(x, [100.5, 220.5])]


grid, counted = np.linspace, lambda n: np.arange(float(n))
# These guided the design.
FAMILIAR = {
    "seasons under a trend": Case(keeling, grid(0, 66.6, 800), 0.3, 0.5, 16),
    "seasons, three years ahead": Case(keeling, grid(0, 30, 361), 0.3, 0.7, 7, ahead=3),
    "weekends": Case(working_week, counted(400), 3, 0.5, 8),
    "steep decay": Case(lambda x: 100 * np.exp(-x / 3), counted(100), 0.5, 0.6),
    "reciprocal": Case(lambda x: 100 / x, 1 + counted(100), 0.3, 0.6),
    "spectrum with spikes": Case(spectrum, counted(400), 1, 0.8, 5, height=60),
    "level shifts": Case(levels, counted(300), 0.5, 0.6, 6),
    "line, beyond the data": Case(lambda x: 2 * x, grid(0, 10, 100), 0.5, 0.7, 5, ahead=10),
    "noise in proportion": Case(np.exp, grid(0, 6, 400), 0.15, 0.3, 8, relative=True),
    "a sensor drops out": Case(np.sin, grid(0, 10, 200), 0.1, 0.4, stuck=12),
    "small outliers": Case(np.sin, grid(0, 10, 400), 0.1, 0.25, 8, height=5),
}
_NIGHTS = np.sort(np.random.default_rng(1).uniform(0, 300, 450))
# These, and their limits, were written before they were first run.
HELD_BACK = {
    "a variable star, with a gap": Case(
        lambda x: 12 + np.sin(2 * pi * x / 1.83) + 0.4 * np.cos(4 * pi * x / 1.83),
        _NIGHTS[np.abs(_NIGHTS - 150) > 40], 0.08, 0.5, 8, ahead=20,
    ),
    "tides": Case(
        lambda x: 2 * np.cos(2 * pi * x / 12.42) + 0.7 * np.sin(2 * pi * x / 23.93),
        counted(720), 0.1, 0.6, 14, ahead=48,
    ),
    "a season and a step": Case(
        lambda x: 50 + 6 * np.cos(2 * pi * x / 12) - 15 * (x > 130.5), counted(216), 1, 0.5, 5
    ),
    "doses that decay": Case(
        lambda x: sum(30 * (x > at) * np.exp(-np.abs(x - at) / 14) for at in (40.5, 115.5, 230.5)),
        counted(300), 0.5, 0.7, 6,
    ),
    "Doppler": Case(
        lambda x: np.sqrt(x * (1 - x)) * np.sin(2.1 * pi / (x + 0.15)),
        grid(0, 1, 600), 0.02, 0.6, 12,
    ),
    "a pole ahead": Case(lambda x: -20 / (10.15 - x) ** 1.5, grid(0, 10, 150), 0.4, 0.6, 3),
    "a hinge, beyond the data": Case(
        lambda x: 3 * np.maximum(x - 20, 0), grid(0, 50, 250), 1, 1, 5, ahead=5, stuck=10
    ),
}  # fmt: skip
