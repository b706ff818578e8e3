"""Extend a tuned member to every row of the table, fit it, and predict its held-out rows."""

from typing import NamedTuple, cast

import numpy as np
from jaxtyping import Array

from ..gp.batching import map_compiled_blocks, map_host_blocks, take_rows
from ..gp.ensemble import CHUNK_ROWS, Member
from ..gp.labels import Labels
from ..gp.mixture import Evidence, Mixture
from ..gp.outliers import Outliers
from ..gp.posterior import compute_gram, get_matrix_size, predict_mean
from ..gp.predictive import Normal, Predictive
from ..gp.process import Hyperparameters, Process, RowNoise
from ..gp.shapes import PHuberShape
from ..gp.sites import MIN_WEIGHT, Sites, compute_robustness, update_sites
from ..numerics.padding import padded
from .calibration import compute_log_odds_offset
from .diagnosis import classify_rows
from .long import bridged
from .optimizer import Task
from .pilot import Pilot
from .regression import (
    VARIANCE_ROWS,
    Observations,
    Regression,
    Regressor,
    choose_rank,
    condition_on_rows,
    fit_regression,
)
from .setup import Setup, Specification

DEFAULT_P, DEFAULT_DELTA = -2.0, 3.5  # of a fixed loss; delta is in deviations of the noise
QUADRATIC_DELTA = 1e6  # in deviations of the noise: the threshold of a row that is never discounted
# Part of what looks like noise is misfit, and discounting those rows fits them worse still. So the
# fit widens the learnt delta, and shrinks a column's effect on the noise if it is below this size.
DELTA_FACTOR, LOG_STD_SHRINKAGE = 1.6, 0.5
CONDITIONING_ROWS = 1024  # from which a large table's other rows are first predicted


class Outcome(NamedTuple):
    """A member's fit, and how it was validated."""

    regressor: Regressor
    observations: Observations
    regression: Regression
    hyperparameters: Hyperparameters
    row_noise: RowNoise
    validated_rows: np.ndarray  # whose diagnostics it gives
    held_out: Normal  # of f at those
    extrapolates: bool

    @property
    def member(self) -> Member:
        process, precision = self.regressor.process, self.observations.precision
        fitted, tail = self.regression.fitted[precision > 0], process.target.tail
        peak = np.inf if self.extrapolates else np.max(tail * fitted, initial=0)
        return Member(process, self.regression.posterior, tail * peak)

    @property
    def predictive(self) -> Predictive:
        """The held-out distribution of the validated rows' labels."""
        row_noise = take_rows(self.row_noise, self.validated_rows)
        return self.member.make_predictive(self.held_out, row_noise)

    def refit_without(self, is_flagged: np.ndarray) -> "Outcome":
        """Fit again if a flagged row still has any weight."""
        precision, fitted = self.observations.precision, self.regression.fitted
        if not precision[is_flagged].any():
            return self
        observations = self.observations._replace(precision=precision * ~is_flagged, guess=fitted)
        regression = fit_regression(self.regressor, observations)
        return self._replace(observations=observations, regression=regression)


def fit_member(
    setup: Setup,
    specification: Specification,
    pilot: Pilot,
    task: Task,
    process: Process,
    is_validated: np.ndarray,
) -> Outcome:
    """Fit one member to all the rows, and predict those that ``is_validated`` marks."""
    settings, (x, _, weight), labels = setup.settings, setup.table.rows, specification.labels
    row_noise = map_host_blocks(process.compute_row_noise, x, CHUNK_ROWS)
    sites, _, f, *_ = task.state.rows
    mixture, is_large = task.state.mixture.select_best(), setup.is_large
    shape = cast(PHuberShape, mixture.shape)
    regressor = _make_regressor(setup, task, process, row_noise, shape)

    log_std = row_noise.log_std
    fit_noise = row_noise._replace(log_std=log_std**3 / (log_std**2 + LOG_STD_SHRINKAGE**2))

    def observe(sites: Sites, guess: np.ndarray) -> Observations:
        variance = sites._replace(tail_weight=1).compute_variance(process, fit_noise)
        precision = sites.weight * weight / labels.weight / variance * (sites.weight > MIN_WEIGHT)
        std, delta = (
            np.sqrt(variance),
            shape.delta.item() * max(mixture.scale.item(), 1) * DELTA_FACTOR,
        )
        is_quadratic = labels.is_verified
        if settings.fixes_loss:
            delta = DEFAULT_DELTA * np.quantile(std, 0.99) / std
            delta = (
                delta if settings.delta is None else settings.delta / process.target.spread / std
            )
        else:
            is_quadratic = is_quadratic | pilot.is_sharp | (labels.side != 0)
        delta = np.where(is_quadratic, QUADRATIC_DELTA, delta) * std
        return Observations(sites.compute_labels(process), precision, delta, guess)

    if is_large and pilot.filter_weight is not None:
        # The leading rows are too sparse to predict the others, so a first fit to all of them takes
        # its weights from the series filters.
        sites = Sites.init(labels, pilot.filter_weight, process.target.centre)
        guess = bridged(x[:, 0], sites.compute_labels(process), pilot.filter_weight > 0)
        first = fit_regression(regressor, observe(sites._replace(expected=guess), guess))
        f = first.predict_held_out(x, np.arange(len(x))).add_variance(row_noise.gap_variance)
    elif is_large:
        f = _predict_other_rows(task, process, x, row_noise)
    if is_large:
        outliers, max_share, _ = specification.contamination
        residuals = Predictive.from_latent(f, process, row_noise).compute_residuals(labels.y)
        log_odds = classify_rows(outliers, mixture, labels, residuals)[1]
        offset = compute_log_odds_offset(log_odds, max_share)
        shared = process, outliers, mixture._replace(log_odds_offset=offset)
        empty = Sites.init(labels, np.zeros(len(x)), process.target.centre)
        rows = empty, row_noise, labels, f, pilot.is_sharp
        sites = map_compiled_blocks(_init_new_sites, shared, rows)
    gain = sites.weight / sites.compute_variance(process, row_noise) * f.variance
    guess = (f.mean + gain * sites.compute_labels(process)) / (1 + gain)  # the posterior mean
    if settings.fixes_loss:  # then that loss is to find the outliers
        sites, guess = Sites.init(labels, np.ones(len(x)), process.target.centre, f.mean), f.mean
    observations = observe(sites, guess)
    regression = validation = fit_regression(regressor, observations)
    if regressor.has_groups:  # a row's whole group must be left out
        precision = observations.precision * ~is_validated
        validation = fit_regression(regressor, observations._replace(precision=precision))
    rows = np.flatnonzero(is_validated)
    held_out = validation.predict_held_out(x, rows).add_variance(row_noise.gap_variance[rows])
    results = regression, task.state.hyperparameters, row_noise, rows, held_out
    return Outcome(regressor, observations, *results, setup.kernels.extrapolates)


def _make_regressor(
    setup: Setup, task: Task, process: Process, row_noise: RowNoise, shape: PHuberShape
) -> Regressor:
    settings, x, sites = setup.settings, setup.table.rows.x, task.state.rows.sites
    rank, matrix, is_series = settings.rank, None, setup.kernels.markov
    if rank is None and setup.is_large:
        variance = sites.compute_variance(process, take_rows(row_noise, slice(len(sites.y))))
        rank = choose_rank(process, x, np.mean(sites.weight / variance), is_series)
    if rank is None:
        centers = padded(x, get_matrix_size(len(x)))
        matrix, is_series = compute_gram(process.kernel, centers, centers), False
    p = settings.p if settings.p is not None else DEFAULT_P if settings.fixes_loss else shape.p
    if task.objective.contamination.is_gross_only and not settings.fixes_loss:
        p = 2.0
    options = settings.lam, rank, matrix, is_series, setup.table.imputer.grouped
    return Regressor(process, x, np.asarray(p).item(), *options)


def _predict_other_rows(task: Task, process: Process, x: np.ndarray, row_noise: RowNoise) -> Normal:
    """A distribution of ``f`` at every row of a large table that has not used that row's label."""
    known_count = min(CONDITIONING_ROWS, len(task.state.rows.robustness))
    known, others = slice(known_count), slice(known_count, VARIANCE_ROWS)
    sites, _, held_out, *_ = take_rows(task.state.rows, known)
    precision = sites.weight / sites.compute_variance(process, take_rows(row_noise, known))
    posterior = condition_on_rows(process, x[known], sites.compute_labels(process), precision)
    f = posterior.predict(x[others])[0].add_variance(row_noise.gap_variance[others])
    parts = [held_out, f]
    if len(rest := x[VARIANCE_ROWS:]):
        variance = np.median(f.variance) + row_noise.gap_variance[VARIANCE_ROWS:]
        parts.append(Normal(predict_mean(posterior.model, rest), variance))
    return Normal(*map(np.concatenate, zip(*parts, strict=True)))


def _init_new_sites(
    shared: tuple[Process, Outliers, Mixture], rows: tuple[Sites, RowNoise, Labels, Normal, Array]
) -> Sites:
    """The sites of rows that were not tuned on, from a prediction ``f``."""
    (process, outliers, mixture), (sites, row_noise, labels, f, is_protected) = shared, rows
    residuals = Predictive.from_latent(f, process, row_noise).compute_residuals(labels.y)
    classification = mixture.classify(Evidence.from_residuals(outliers, labels, residuals))
    weights = (
        is_protected + ~is_protected * w
        for w in (compute_robustness(classification), classification.tail_weight)
    )
    return update_sites(sites, process, row_noise, labels, f, *weights)
