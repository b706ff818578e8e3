"""The problems on which the losses are compared: their data for each seed, and their grids."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float

from .. import datasets

SHARES = {"clean": 0.0, "outliers": 0.1}
SINC_TEST = np.linspace(-4, 4, 200)


class Search(NamedTuple):
    """The values that every loss tries, for standardised inputs and labels."""

    bandwidth: tuple[float, ...]
    lam: tuple[float, ...]
    scale: tuple[float, ...] = (0.1, 0.3, 0.9, 2.7)  # delta or sigma; L1 has none


def _decades(first: int, last: int) -> tuple[float, ...]:
    return tuple(10.0**k for k in range(first, last + 1))


# Placed around the cross-validation winners of trial runs, and never by test error.
SEARCHES = {
    "sinc": Search((0.25, 0.4, 0.6, 1.0), _decades(-6, -1)),
    "Friedman 1": Search((5, 10, 20, 40), _decades(-9, -5)),
    "Friedman 2": Search((6, 12, 24, 48), _decades(-8, -4)),
    "Friedman 3": Search((3, 6, 12, 24), _decades(-8, -4)),
    "airfoil": Search((0.5, 1, 2, 4), _decades(-7, -3)),
    "concrete": Search((2, 4, 8, 16), _decades(-7, -3)),
    "yacht": Search((2, 4, 8, 16), _decades(-10, -5), (0.03, 0.1, 0.3, 0.9, 2.7)),
    "stock": Search((1, 2, 4, 8), _decades(-3, 1)),
}


@dataclass(frozen=True)
class Study:
    """One problem under one kind of training labels. Folds are runs of consecutive rows."""

    problem: str
    labels: str  # a key of SHARES
    x: Float[np.ndarray, "seeds n d"]
    y: Float[np.ndarray, "seeds n"]
    x_test: Float[np.ndarray, "seeds t d"]
    truth: Float[np.ndarray, "seeds t"]
    rows: int  # the paper's m
    folds: int = 5
    yesterday: Float[np.ndarray, "seeds t"] | None = None  # prices, where y holds log returns


def seed_keys(seed: int, count: int) -> Array:
    """One key per repetition. More repetitions leave the earlier ones as they were."""
    return jax.vmap(partial(jax.random.fold_in, jax.random.key(seed)))(np.arange(count))


def draw(make: Callable[..., Any], keys: Array, **options: Any) -> Any:
    """Call a generator for each key, and return NumPy arrays with a seed axis."""
    return jax.device_get(jax.vmap(partial(make, **options))(keys))


def sinc_study(keys: Array, labels: str) -> Study:
    """Section 3.2: 100 training points, and evenly spaced test points without noise."""
    train = draw(datasets.make_sinc, keys, share=SHARES[labels])
    x_test = np.tile(SINC_TEST, (len(keys), 1))
    truth = np.asarray(datasets.sinc(x_test))
    return Study("sinc", labels, train.x, train.y, x_test[..., None], truth, train.y.shape[1])


def friedman_study(keys: Array, number: int, labels: str, n: int = 1000) -> Study:
    """Section 3.3: ``n`` training points, ten folds, and ``n`` test points without noise."""
    data = draw(datasets.make_friedman, keys, number=number, n=2 * n, share=SHARES[labels])
    arrays = data.x[:, :n], data.y[:, :n], data.x[:, n:], data.truth[:, n:]
    return Study(f"Friedman {number}", labels, *arrays, rows=n, folds=10)


def table_study(keys: Array, problem: str, table: Float[np.ndarray, "m columns"]) -> Study:
    """Section 3.4: random splits that train on two thirds. The last column is the target."""
    shuffled = table[draw(jax.random.permutation, keys, x=len(table))]
    train, test = np.split(shuffled, [2 * len(table) // 3], axis=1)
    arrays = train[..., :-1], train[..., -1], test[..., :-1], test[..., -1]
    return Study(problem, "clean", *arrays, rows=len(table))


def corrupted(keys: Array, study: Study) -> Study:
    """Move a tenth of the training labels up or down by their range, as section 3.3 does."""
    unused = jax.vmap(jax.random.fold_in, (0, None))(keys[: len(study.y)], 2**31)
    signs, _ = draw(datasets.noise, unused, n=study.y.shape[1], tau1=0.0, tau2=1.0)
    return replace(study, labels="outliers", y=study.y + signs * np.ptp(study.y, 1, keepdims=True))
