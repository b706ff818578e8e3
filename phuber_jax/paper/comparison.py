"""Tune each loss by cross-validation on a study's training rows, refit it, and test it once."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from jaxtyping import Float

from ..datasets import rsse
from ..fitting import fit
from ..kernels import Gaussian
from ..losses import L1
from ..numerics.checks import ConvergenceWarning
from ..sweeps.api import cross_validate
from ..sweeps.result import SweepResult
from .contenders import SMOOTH, Smooth
from .studies import SEARCHES, Search, Study

SCORES = ("mse", "mae")  # the paper's, and the robust one
TOL, MAX_STEPS = 1e-3, 1000
BASELINE = "yesterday's price"


class Comparison(NamedTuple):
    """One row of ``runs`` for each loss, score and seed, and that fit's test predictions."""

    runs: pd.DataFrame
    predictions: Float[np.ndarray, "runs t"]


def compare(study: Study) -> Comparison:
    search = SEARCHES[study.problem]
    x, x_test = _standardised(study.x, study.x), _standardised(study.x_test, study.x)
    scaled = replace(study, x=x, y=_standardised(study.y, study.y), x_test=x_test)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # counted instead
        fits = [_refit(scaled, winner) for winner in _winners(scaled, search)]
    runs = pd.DataFrame([run for run, _ in fits])
    y, truth = study.y[runs["seed"]], study.truth[runs["seed"]]
    predictions = np.stack([f for _, f in fits]) * y.std(1)[:, None] + y.mean(1)[:, None]
    if study.yesterday is not None:
        yesterday = study.yesterday[runs["seed"]]
        predictions = yesterday * np.exp(predictions)
        runs["baseline"] = np.asarray(rsse(yesterday, truth))
    runs = runs.assign(rsse=np.asarray(rsse(predictions, truth)), **edges(runs, search._asdict()))
    about = {"problem": study.problem, "d": x.shape[-1], "m": study.rows, "labels": study.labels}
    return Comparison(pd.DataFrame(about | dict(runs.items())), predictions)


def edges(winners: Any, grid: dict[str, Any]) -> dict[str, Any]:
    """For each axis, which winners have its first or its last value."""
    return {
        f"{axis}_on_edge": np.isclose(
            np.asarray(winners[axis])[..., None], [values[0], values[-1]], atol=0
        ).any(-1)
        for axis, values in grid.items()
    }


def _standardised(values: np.ndarray, training: np.ndarray) -> np.ndarray:
    varies = np.ptp(training, 1, keepdims=True) > 0
    deviation = np.where(varies, training.std(1, keepdims=True), 1)
    return (values - training.mean(1, keepdims=True)) / deviation


def _winners(study: Study, search: Search) -> Iterator[dict[str, Any]]:
    """L1 has a solver of its own; the other losses share their factorisations."""
    plain = {"bandwidth": search.bandwidth, "lam": search.lam}
    yield from _best(_validate(study, L1, plain), ["L1"])
    grid = plain | {"scale": search.scale, "member": np.arange(len(SMOOTH))}
    yield from _best(_validate(study, Smooth, grid), list(SMOOTH))


def _validate(study: Study, loss: Any, grid: dict[str, Any]) -> SweepResult:
    n = study.y.shape[1]
    folds = np.arange(n) * study.folds // n
    options: Any = {"loss": loss, "score": SCORES, "tol": TOL, "max_steps": MAX_STEPS}
    return cross_validate(study.x, study.y, grid=grid, folds=folds, **options)


def _best(result: SweepResult, losses: list[str]) -> Iterator[dict[str, Any]]:
    tuned = [axis for axis in result.grid if axis != "member"]
    failed = (~np.asarray(result.converged)).sum(tuple(map(result.axes.index, tuned)))
    shape = len(failed), len(losses)
    for score in SCORES:
        best = jax.device_get(result.best(tuned, score=score))
        for seed, member in product(*map(range, shape)):
            yield {
                "tuned_by": score,
                "loss": losses[member],
                "seed": seed,
                **{axis: best[axis].reshape(shape)[seed, member] for axis in tuned},
                "cells": result.converged.size // failed.size,
                "unconverged_cells": failed.reshape(shape)[seed, member],
            }


def _refit(study: Study, winner: dict[str, Any]) -> tuple[dict[str, Any], np.ndarray]:
    name, seed = winner["loss"], winner["seed"]
    model = fit(
        study.x[seed],
        study.y[seed],
        loss=Smooth(list(SMOOTH).index(name), winner["scale"]) if name in SMOOTH else L1(),
        kernel=Gaussian(winner["bandwidth"]),
        lam=winner["lam"],
        tol=TOL,
    )
    run = winner | {"converged": bool(model.converged)}
    return run, np.asarray(model.predict(study.x_test[seed]))
