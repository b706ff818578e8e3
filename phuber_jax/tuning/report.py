"""The tuner's choices, for people to read."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from ..gp import covariance, curve
from ..gp.arrays import geometric_mean
from ..gp.process import Family, Hyperparameters
from .assembly import Outcome
from .settings import Settings
from .tuned import Choices, Tuned


def choices_of(
    outcomes: Sequence[Outcome], family: Family, settings: Settings, count: int, tuning_rows: int
) -> Choices:
    """Average the members' hyperparameters. ``count`` is the number of the user's columns."""
    kernels, fits = family.kernels, [outcome.regression for outcome in outcomes]
    ends = [outcome.hyperparameters for outcome in outcomes]
    bandwidth = np.median([family.kernels.bandwidths(end.scales)[:count] for end in ends], axis=0)
    variances = np.array([_variances(family, end) for end in ends])
    p, deltas = np.array([jax.tree.leaves(fit.posterior.model.loss) for fit in fits]).T
    return Choices(
        kernel=kernels.name,
        terms=(variances / variances.sum(1, keepdims=True)).mean(0),
        bandwidth=np.asarray(bandwidth),
        power=float(np.mean([end.power for end in ends]) if family.target.bends else 1),
        lam=float(settings.lam or geometric_mean([fit.lam for fit in fits])),
        delta=float(settings.delta or geometric_mean(deltas) * family.target.spread),
        p=float(np.median(p)),
        tuning_rows=tuning_rows,
        rank=max(outcome.regressor.rank or 0 for outcome in outcomes),
        cycles=tuple(
            (int(cycle.column[0]), np.mean([cycle.learnt_period(end.cycles[k]) for end in ends]))
            for k, cycle in enumerate(family.cycles)
        ),
        steps=tuple(kernels.change_points()),
    )


def _variances(family: Family, end: Hyperparameters) -> np.ndarray:
    """The variance of each term, cycles last, at the hyperparameters where one member ended."""
    own = [cycle.variance(scales) for cycle, scales in zip(family.cycles, end.cycles, strict=True)]
    return np.r_[family.kernels.variances(end.scales), own]


def hyperparameters(tuned: Tuned) -> dict[str, Any]:
    """The estimator's ``hyperparameters_``."""
    choices = tuned.choices
    numbers = {name: float(getattr(choices, name)) for name in ("power", "lam", "delta", "p")}
    bandwidth, rank = np.array(choices.bandwidth), choices.rank or None
    periods = [(k, float(period)) for k, period in choices.cycles]
    found = {"periods": periods, "steps": list(map(float, choices.steps))}
    return {"kernel": choices.kernel, "bandwidth": bandwidth, **numbers, "rank": rank, **found}


def describe(tuned: Tuned, features: Sequence[str], most: int = 8) -> str:
    """The estimator's ``summary()``, with bandwidths for the ``most`` relevant features."""
    choices, limits, members = tuned.choices, tuned.model.limits, len(tuned.model.members)
    names = list((curve if choices.kernel == "curve" else covariance).TERMS)
    names += [f"a cycle of {period:.5g} in {features[k]}" for k, period in choices.cycles]
    terms = [
        f"{share:.1%} {name}" for share, name in zip(choices.terms, names, strict=False) if share
    ]
    leading = np.argsort(-tuned.relevance, kind="stable")[:most]
    bandwidths = [
        f"{features[k]} {choices.bandwidth[k]:.3g}" for k in leading if choices.bandwidth[k] > 0
    ]
    bounds = {"at least": limits.floor, "at most": limits.cap}
    target = [f"power {choices.power:.2f} (1 is linear, 0 logarithmic)"]
    target += [f"{words} {bound:g}" for words, bound in bounds.items() if np.isfinite(bound)]
    fit = f"rank {choices.rank:,}" if choices.rank else "exact"
    fit += f", the average of {members}" * (members > 1)
    return (
        f"kernel: {', '.join(terms) or choices.kernel}\n"
        f"bandwidths: {', '.join(bandwidths) or 'as given'}{', ...' * (len(features) > most)}\n"
        f"target: {', '.join(target)}\n"
        f"loss: p = {choices.p:g}, delta = {choices.delta:.3g}; noise about {tuned.noise:.3g}\n"
        f"fit: {fit}, lam = {choices.lam:.3g}, tuned on {choices.tuning_rows:,} distinct rows\n"
        f"outliers: {_describe_outliers(tuned)}"
    )


def _describe_outliers(tuned: Tuned) -> str:
    """The flagged rows' count, and how far they move the labels' total."""
    flagged_count, (observed, corrected) = tuned.diagnostics.outliers.sum(), tuned.totals
    text = f"{flagged_count:,} of {np.isfinite(tuned.diagnostics.held_out).sum():,} rows flagged"
    if not flagged_count or np.isnan(observed):  # a format-1 file holds no labels
        return text
    change = f" ({(observed - corrected) / abs(corrected):+.1%})" if corrected else ""
    return f"{text}; they move the total from {corrected:,.6g} to {observed:,.6g}{change}"
