"""TabArena's five small regression tables on its first split, beside its published errors."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import gmean

import phuber_jax as ph

from .real_problems import Split
from .timing import measure, once

# Default CatBoost's test RMSE on fold 0, as published in autogluon/tabarena at 29bdbf9c.
CATBOOST_RMSE = {
    "airfoil": 1.47433,
    "concrete": 4.47999,
    "fiat": 707.046,
    "fish": 0.916914,
    "insurance": 4089.25,
}


def load_split(name: str) -> Split:
    frame = pd.read_csv(Path(os.environ["PHUBER_DATA"], "tabarena", f"{name}.csv.gz"))
    is_test, x, y = frame["fold"] == 0, frame.iloc[:, 1:-1], frame.iloc[:, -1].to_numpy(float)
    return Split(x[~is_test], y[~is_test], np.zeros(sum(~is_test), bool), x[is_test], y[is_test])


def compute_error_ratio(name: str, model: ph.PHuberRegressor, case: Split) -> float:
    return np.mean((model.predict(case.x_test) - case.y_test) ** 2) / CATBOOST_RMSE[name] ** 2


def tabarena(peers: bool) -> None:
    ratios = []
    for name in CATBOOST_RMSE:
        case = load_split(name)
        model = ph.PHuberRegressor(progress=False).fit(case.x, case.y)
        ratios.append(compute_error_ratio(name, model, case))
        print(f"{name}: {ratios[-1]:.3f} of CatBoost's squared error", flush=True)
    print(f"geometric mean {gmean(ratios):.3f}")


def insurance(peers: bool) -> None:
    """The estimator and then ``phuber fit``, on whichever device JAX finds."""
    case, model = load_split("insurance"), ph.PHuberRegressor(progress=False)
    timing = measure(partial(model.fit, case.x, case.y), 3)
    lower, upper = model.predict_interval(case.x_test)
    print(
        f"estimator: {timing}; {compute_error_ratio('insurance', model, case):.3f} of CatBoost's "
        f"squared error, {model.outliers_.mean():.1%} flagged, "
        f"coverage {np.mean((lower <= case.y_test) & (case.y_test <= upper)):.1%}",
        flush=True,
    )
    with tempfile.TemporaryDirectory() as directory:
        case.x.assign(charges=case.y).to_csv(path := Path(directory, "train.csv"), index=False)
        code = "import sys; from phuber_jax.cli import main; sys.exit(main())"
        command = [sys.executable, "-c", code, "fit", path, "--target", "charges"]
        # This process still holds its share of a GPU's memory.
        environment = os.environ | {
            "PHUBER_CACHE": directory,
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        }
        run = partial(
            subprocess.run, command, env=environment, check=True, stdout=subprocess.DEVNULL
        )
        print(f"phuber fit: {once(run)[1]:.3g} s, and {once(run)[1]:.3g} s with its cache")
