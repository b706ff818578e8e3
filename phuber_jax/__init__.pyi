from . import datasets, plots
from .density import AdaptivePHuber, p_huber_nll
from .estimator import PHuberRegressor
from .fitting import Model, fit
from .kernels import (
    Gaussian,
    Kernel,
    Linear,
    Matern32,
    Matern52,
    Periodic,
    Product,
    Radial,
    Scaled,
    Sum,
    Transformed,
)
from .losses import L1, L2, MCCR, Huber, Loss, PHuber, mccr_loss, p_huber_loss
from .numerics.checks import ConvergenceWarning
from .report.page import write_report
from .sweeps.api import cross_validate, sweep
from .sweeps.result import SweepResult
from .tuning.tune import ContaminationWarning, tune
from .tuning.tuned import Tuned

__all__ = [
    "L1",
    "L2",
    "MCCR",
    "AdaptivePHuber",
    "ContaminationWarning",
    "ConvergenceWarning",
    "Gaussian",
    "Huber",
    "Kernel",
    "Linear",
    "Loss",
    "Matern32",
    "Matern52",
    "Model",
    "PHuber",
    "PHuberRegressor",
    "Periodic",
    "Product",
    "Radial",
    "Scaled",
    "Sum",
    "SweepResult",
    "Transformed",
    "Tuned",
    "cross_validate",
    "datasets",
    "fit",
    "mccr_loss",
    "p_huber_loss",
    "p_huber_nll",
    "plots",
    "sweep",
    "tune",
    "write_report",
]
