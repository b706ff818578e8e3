"""Open a format-1 file, as an ensemble of one member that gives the same numbers.

That model had no target transform and one noise level. Its interval was the prediction, plus or
minus a quantile of absolute residuals times ``sqrt(1 + variance / noise^2)``.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy.special import ndtri

from ..encoding import Column
from ..fitting import Model
from ..gp.ensemble import Ensemble, Member
from ..gp.errors import Errors
from ..gp.inputs import Bumps, Gaps, Imputer, Select, Warp
from ..gp.noise import Noise
from ..gp.posterior import Posterior, Uncertainty
from ..gp.process import Process
from ..gp.target import BoxCox, Limits
from ..kernels import Gaussian, Kernel, Linear, Matern32, Transformed
from ..tuning.diagnosis import Diagnostics
from ..tuning.settings import KERNELS
from ..tuning.tuned import Choices, Tuned
from .records import Saved

type Record = SimpleNamespace  # a format-1 record's fields, and its ``kind``


def read(header: dict[str, Any], archive: Any) -> Saved:
    def build(description: Any) -> Any:
        if isinstance(description, str):
            return archive[description][()]
        parts = {key: build(part) for key, part in description["fields"].items()}
        return SimpleNamespace(kind=description["record"].lower(), **parts)

    old, plain = build(header["contents"]["tuned"]), header["plain"]
    found, unknown = old.diagnostics, np.full(len(old.diagnostics.held_out), np.nan)
    probability = np.where(np.isnan(found.held_out), np.nan, found.outliers)
    diagnostics = Diagnostics(
        observed=unknown,
        held_out=found.held_out,
        lower=unknown,
        upper=unknown,
        score=found.outlier_scores,
        probability=probability,
    )
    tuned = Tuned(_ensemble(old), _choices(old), None, old.noise, old.relevance, diagnostics, None)
    names = plain["feature_names"] or [f"x{k}" for k in range(len(old.relevance))]
    parameters = plain["parameters"] | {"progress": plain["progress"]}
    named = plain["feature_names"] is not None
    return Saved(tuned, tuple(map(Column, names)), named, parameters, plain["notes"])


def _ensemble(old: Record) -> Ensemble:
    """``f`` is measured in deviations of the noise, as the old variance was."""
    centres: Any = old.model.centres
    unit = float(old.noise) or 1.0
    kernel = Transformed(_kernel(old.model.kernel), Select(np.arange(centres.shape[1])))
    alpha: Any = old.model.alpha / unit
    basis = old.posterior.explainer
    if not np.array_equal(centres, old.posterior.centres):  # so expand on both sets
        basis = np.pad(basis, [(0, 0), (len(centres), 0)])
        centres = np.r_[centres, old.posterior.centres]
        alpha = np.pad(alpha, (0, len(centres) - len(alpha)))
    status = old.model.objective, old.model.converged, old.model.steps
    model = Model(kernel, centres, alpha, old.model.intercept / unit, *status)
    amplitude = old.posterior.amplitude
    uncertainty = Uncertainty(amplitude, basis, np.ones(len(basis)), np.zeros(len(centres)), 0.0)
    imputer = Imputer(np.median(centres, axis=0), np.arange(0))
    effects = old.relevance * np.nanvar(old.diagnostics.held_out / unit)
    gaps = Gaps.of(imputer, np.zeros(len(effects), bool), effects)
    process = Process(kernel, amplitude, BoxCox.linear(0.0, unit), Noise(0.0), 0.0, gaps)
    member = Member(process, Posterior(model, uncertainty), np.inf)
    return Ensemble(imputer, (member,), np.ones(1), _errors(old.calibration, unit), Limits())


def _errors(calibration: Record, unit: float) -> Errors:
    sizes, vouched = calibration.quantiles / unit, calibration.count / (calibration.count + 1)
    halves = np.maximum(np.linspace(0, vouched / 2, len(sizes)), 1e-9)
    levels = 0.5 + np.r_[-halves[::-1], 0, halves]
    return Errors(levels, np.r_[-sizes[::-1], 0, sizes], ndtri(levels[-1]))


def _kernel(old: Record) -> Kernel:
    if old.kind != "blend":
        return KERNELS[old.kind](old.bandwidth)
    warp, (smooth, rough) = old.warp, old.shares
    bumps = Bumps(np.linspace(-3, 3, 9), old.curve_widths, old.curve_shares)
    return Transformed(
        Gaussian(old.smooth.bandwidth) * smooth
        + Matern32(old.rough.bandwidth) * rough
        + Transformed(Linear(), bumps),
        Warp(np.arange(len(warp.pivot)), warp.pivot, warp.knee, warp.mean, warp.deviation),
    )


def _choices(old: Record) -> Choices:
    kernel, terms = old.model.kernel, np.zeros(0)
    if kernel.kind == "blend":
        (smooth, rough), curves, warp = kernel.shares, kernel.curve_shares, kernel.warp
        terms = np.array([smooth, rough, 0, curves.sum(), 0])
        rate = smooth / kernel.smooth.bandwidth**2 + 1.5 * rough / kernel.rough.bandwidth**2
        rate += curves / kernel.curve_widths**2 / 2
        bandwidth = warp.deviation * warp.knee * np.cosh(warp.mean) / np.sqrt(rate)
    else:
        bandwidth = np.broadcast_to(kernel.bandwidth, old.relevance.shape)
    chosen = old.choices
    numbers = chosen.lam, chosen.delta, chosen.p, int(chosen.tuning_rows), int(chosen.rank)
    return Choices(kernel.kind, terms, bandwidth, 1.0, *numbers)
