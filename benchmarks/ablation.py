"""What the noise's shape and the outlier component each contribute to the estimator's error."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from phuber_jax.encoding import Column, encoded
from phuber_jax.tuning.config import DEFAULT_CONFIG, SQUARED_SHAPE
from phuber_jax.tuning.settings import Settings
from phuber_jax.tuning.table import Table
from phuber_jax.tuning.tune import tune_table

from .real_problems import FAMILIAR, Split, split

TABLES = ("auto", "computers", "diamonds", "doctor_visits", "nox", "saratoga")
TRAIN_ROWS = 330
SHAPE_COUNT = len(DEFAULT_CONFIG.noise_shapes)  # repeated, so that all share compiled programs
NOISE_SHAPES = {
    "squared": (SQUARED_SHAPE,) * SHAPE_COUNT,
    "Huber": ((1.0, 1.345),) * SHAPE_COUNT,
    "learnt p-Huber": DEFAULT_CONFIG.noise_shapes,
}


def compute_error(case: Split, noise_name: str, has_outliers: bool) -> float:
    columns = [Column.learn(str(name), values) for name, values in case.x.items()]
    levels = np.array([len(column.levels) for column in columns])
    table = Table.checked(encoded(columns, case.x), case.y, None, None, levels)
    contamination = "auto" if has_outliers else 0
    settings = Settings.checked(
        len(columns), None, None, None, contamination, lam=None, delta=None, p=None
    )
    config = replace(DEFAULT_CONFIG, noise_shapes=NOISE_SHAPES[noise_name])
    tuned = tune_table(table, settings, progress=False, config=config)
    return np.mean((tuned.predict(encoded(columns, case.x_test)) - case.y_test) ** 2)


def ablation(peers: bool) -> None:
    """Each figure is a geometric mean over the tables, of the error over the default model's."""
    errors = {}
    for name, is_dirty in product(TABLES, (False, True)):
        case = split(FAMILIAR[name], is_dirty, 0, TRAIN_ROWS)
        errors["dirty" if is_dirty else "clean", name] = {
            variant: compute_error(case, *variant)
            for variant in product(NOISE_SHAPES, (False, True))
        }
    frame = pd.DataFrame(errors).rename_axis(["noise", "outliers"])
    log_ratios = np.log(frame / frame.loc["learnt p-Huber", True])
    print(np.exp(log_ratios.T.groupby(level=0).mean().T).round(3))
