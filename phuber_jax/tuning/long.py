"""A long series: choose rows to tune on, and then fit all the rows by a Kalman smoother."""

from dataclasses import replace
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from ..fitting import Model
from ..gp.curve import HORIZON
from ..gp.inputs import NO_GROUP, Inputs
from ..gp.posterior import Local, Posterior, Uncertainty
from ..numerics.compilation import jitted
from ..numerics.padding import padded, size_class
from ..solver.data import GOLDEN
from ..solver.operators.statespace import Sequential, StateSpace

# A cluster's rows lie at these offsets, so that pairs of them are from 1 to 1,000 rows apart.
OFFSETS = np.array([0, 1, 2, -1, -2, 3, -4, 6, -9, 14, -22, 36, -64, 125, -270, 700])
CLUSTERS = 256
FILLERS = 512  # knots spread over the gaps, and again beyond each end


def clustered(t: np.ndarray, interest: np.ndarray) -> np.ndarray:
    """An order of the rows that starts with clusters of neighbours along ``t``.

    Tuning sees only the first rows, and a random sample would show nothing of the fine scales. Half
    of the clusters are spread evenly, and half in proportion to the rows' ``interest``.
    """
    order, levels = np.argsort(t), (np.arange(CLUSTERS // 2) + 0.5) * GOLDEN % 1
    cumulative = np.cumsum(interest[order])
    centres = np.c_[np.searchsorted(cumulative, levels * cumulative[-1]), (1 - levels) * len(t)]
    places = (centres.astype(int).reshape(-1, 1) + OFFSETS) % len(t)
    # Each cluster starts at another offset, so that no fold takes the same ones from all.
    rows = np.r_[
        order[np.random.default_rng(0).permuted(places, axis=1).ravel()], np.arange(len(t))
    ]
    return rows[np.sort(np.unique(rows, return_index=True)[1])]


def bridged(t: np.ndarray, values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The ``known`` values, with straight lines between them in place of the others."""
    order = np.flatnonzero(known)[np.argsort(t[known])]
    return np.where(known, values, np.interp(t, t[order], values[order]))


def tabulated(model: Model, amplitude: float, precision: np.ndarray, grouped: bool) -> Posterior:
    """The posterior as a low-rank smooth part plus a table of the rest.

    Predicting from the table needs no pass of the Kalman smoother over the training rows.
    """
    x = np.asarray(model.centres)
    seen = np.unique(x[:, 0])
    beyond = np.geomspace(np.ptp(seen) / len(seen), HORIZON * np.ptp(seen), FILLERS)
    fillers = np.r_[seen[0] - beyond, np.linspace(seen[0], seen[-1], FILLERS), seen[-1] + beyond]
    knots = np.union1d(seen, fillers)
    places = np.r_[np.setdiff1d(knots, seen), knots[1:] / 2 + knots[:-1] / 2]
    extra = np.zeros((len(places), x.shape[1]))
    extra[:, -1], extra[:, 0] = grouped * NO_GROUP, places
    rows = padded(np.r_[x, extra], size_class(len(x) + len(extra)))
    root = np.sqrt(padded(precision * amplitude, len(rows), "constant"))
    alpha, mean, variance = jax.device_get(jitted(_tables)(model, rows, root))
    grid = np.sort(np.r_[seen, places])
    order = np.argsort(rows[:, 0])
    index = order[np.searchsorted(rows[order, 0], grid)]
    kernel, zero = cast(StateSpace, model.kernel), np.zeros(len(alpha))
    smooth = replace(model, kernel=kernel.smooth, centres=kernel.landmarks, alpha=alpha)
    # What the landmarks explain is in the table, so this is only what lies beyond their reach.
    outside = Uncertainty(amplitude, kernel.whitener, zero + 1, zero, 0.0)
    return Posterior(smooth, outside, Local(grid, mean[index], amplitude * variance[index]))


def _tables(model: Model, rows: Inputs, root: Array) -> tuple[Array, Array, Array]:
    kernel, expansion = cast(StateSpace, model.kernel), (model.centres, model.alpha)
    variances = Sequential.of(kernel, rows, root, jnp.ones(())).variances()
    return kernel.on_landmarks(*expansion), kernel.markov_part(rows, *expansion), variances
