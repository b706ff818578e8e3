"""Tables 1 and 2: how the error on sinc depends on ``p`` and ``delta``."""

import warnings
from typing import cast

import numpy as np
import pandas as pd
from jaxtyping import Array

from ..numerics.checks import ConvergenceWarning
from ..sweeps.api import cross_validate, sweep
from .comparison import edges
from .studies import sinc_study

SHOWN = {
    "delta": (0.1, 0.2, 0.4, 0.7, 1.0, 1.5),
    "p": (-2.0, 0.0, 0.1, 0.5, 1.0, 1.5, 2.0, 2.53),
}
TUNED = {"bandwidth": (0.7, 1.0, 1.5, 2.0), "lam": (1e-5, 1e-4, 1e-3, 1e-2, 1e-1)}


def sensitivity(keys: Array) -> pd.DataFrame:
    """One row for each seed, ``delta`` and ``p``, tuned by 5-fold CV on absolute error."""
    study, grid, tuned = sinc_study(keys, "outliers"), SHOWN | TUNED, tuple(TUNED)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # counted instead
        validated = cross_validate(study.x, study.y, grid=grid, folds=study.folds, score="mae")
        tested = sweep(study.x, study.y, study.x_test, study.truth, grid=grid, score="rsse")
    best = validated.best(tuned)
    failed = (~np.asarray(validated.converged)).sum(tuple(map(validated.axes.index, tuned)))
    columns = {
        **best,
        "cells": np.full(failed.shape, validated.converged.size // failed.size),
        "unconverged_cells": failed,
        "converged": validated.at_best(tested.converged, tuned) == 1,
        "rsse": validated.at_best(cast(Array, tested.scores), tuned),
        **edges(best, TUNED),
    }
    index = pd.MultiIndex.from_product([range(len(keys)), *SHOWN.values()], names=["seed", *SHOWN])
    return pd.DataFrame({name: np.ravel(a) for name, a in columns.items()}, index).reset_index()
