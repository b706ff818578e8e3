"""From a table to a finished model, with nothing to set."""

import warnings
from dataclasses import replace

import jax
import numpy as np
from jaxtyping import ArrayLike
from scipy.special import expit

from ..gp.batching import map_host_blocks, take_rows, use_float64
from ..gp.ensemble import CHUNK_ROWS, Ensemble
from ..gp.mixture import MAX_OUTLIER_SHARE
from ..gp.predictive import Predictive
from ..numerics import checks
from ..numerics.host import progress_bar, serial_lapack
from . import calibration
from .assembly import Outcome, fit_member
from .config import DEFAULT_CONFIG, TuningConfig
from .diagnosis import (
    Detector,
    Diagnostics,
    classify_rows,
    compute_relevance,
    summarize_predictive,
)
from .folds import Resume, assign_folds
from .members import tune_members
from .pilot import resume_pilot, run_pilot
from .proposals import with_decompositions
from .regression import build_processes
from .report import choices_of
from .runner import map_tasks
from .settings import KernelSetting, Settings
from .setup import Setup, Specification
from .table import Table
from .tuned import Tuned

MAX_SILENT_OUTLIER_SHARE = 0.2
MIN_GROUPS_PER_FOLD = 4  # with fewer, a member needs every group to learn the groups' variance


class ContaminationWarning(UserWarning):
    """A fit flagged over a fifth of its rows."""


def tune(
    x: ArrayLike,
    y: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    y_error: ArrayLike | None = None,
    verified: ArrayLike | None = None,
    contamination: float | str = "auto",
    kernel: KernelSetting = None,
    bandwidth: ArrayLike | None = None,
    lam: float | None = None,
    delta: float | None = None,
    p: float | None = None,
    rank: int | None = None,
    progress: bool = True,
) -> Tuned:
    """Choose the kernel, the target transform and the noise, and fit, in float64.

    This is `PHuberRegressor` for arrays of numbers, without scikit-learn or pandas, and takes the
    same settings. ``x`` may hold NaN. It runs on the host, so it cannot be traced.

    Examples
    --------
    >>> x = np.linspace(-3, 3, 60)
    >>> y = np.sinc(x) + np.random.default_rng(0).normal(0, 0.05, 60) + 9 * (np.arange(60) == 20)
    >>> np.flatnonzero(tune(x, y, progress=False).diagnostics.outliers).tolist()
    [20]
    """
    table = Table.checked(x, y, sample_weight, groups, y_error=y_error, verified=verified)
    numbers = {"lam": lam, "delta": delta, "p": p}
    settings = Settings.checked(
        len(table.levels), kernel, bandwidth, rank, contamination, **numbers
    )
    tuned = tune_table(table, settings, progress)
    warn_about_fit(tuned, checks.ConvergenceWarning)
    return tuned


def warn_about_fit(tuned: Tuned, convergence_category: type[Warning]) -> None:
    """Warn if the fit did not converge, or flagged a large share of the rows."""
    if not all(member.posterior.model.converged for member in tuned.model.members):
        message = "The final fit did not converge. A larger lam or delta usually helps."
        warnings.warn(message, convergence_category, stacklevel=3)
    share = tuned.diagnostics.outliers.sum() / np.isfinite(tuned.diagnostics.held_out).sum()
    if share > MAX_SILENT_OUTLIER_SHARE:
        message = (
            f"{share:.0%} of the rows are flagged as outliers. If their labels are right, lower "
            "contamination or mark them as verified."
        )
        warnings.warn(message, ContaminationWarning, stacklevel=3)


def tune_table(
    table: Table,
    settings: Settings,
    progress: bool,
    earlier: Tuned | None = None,
    config: TuningConfig = DEFAULT_CONFIG,
) -> Tuned:
    """With ``earlier``, a result for the same columns and settings, go on from where that ended."""
    bar = progress_bar("tuning", wanted=progress, unit=" steps", delay=3)
    with use_float64(), serial_lapack(), bar:
        prepared = table.prepared(config.exact_rows)
        is_long = len(prepared.keys) > config.exact_rows
        kernels = prepared.columns.kernels(prepared.rows.x, settings, is_long)
        setup = with_decompositions(Setup(prepared, settings, kernels, config, bar.update))
        tuned = _tune(setup, earlier)
    by_user_row = np.full((len(Diagnostics._fields), len(table.y)), np.nan)
    by_user_row[:, table.weight > 0] = np.array(tuned.diagnostics)[:, setup.table.place]
    diagnostics = Diagnostics(*by_user_row)._replace(observed=table.y)
    sample_weight = None if (table.weight == 1).all() else table.weight
    return replace(tuned, diagnostics=diagnostics, sample_weight=sample_weight)


def _tune(setup: Setup, earlier: Tuned | None) -> Tuned:
    """Make the pilot fit, tune and fit each member, and calibrate on what each has left out."""
    table, config, (x, _, weight) = setup.table, setup.config, setup.table.rows
    units = x[:, -1] if table.imputer.grouped else np.arange(len(x))
    unit_count, leading = len(np.unique(units)), slice(config.exact_rows)
    fold_count = min(config.fold_count * (1 + (len(x) <= config.small_table_rows)), unit_count)
    # A large table has too many rows to overfit, so one member serves it.
    member_count = 1 if setup.is_large and not table.imputer.grouped else fold_count

    pilot = resume_pilot(setup, earlier, member_count) or run_pilot(setup)
    candidate, members = pilot.start.candidate, np.arange(member_count)[:, None]
    fold = tuning_fold = assign_folds(units, fold_count, table.keys, pilot.resume)
    if unit_count < MIN_GROUPS_PER_FOLD * fold_count and table.imputer.grouped:
        tuning_fold = np.arange(len(x)) % fold_count
    specification = setup.specify(candidate)
    tasks, variants = tune_members(setup, specification, pilot, tuning_fold == members)
    jobs = zip(tasks, build_processes(tasks), (fold == members) | (member_count == 1), strict=True)
    outcomes = map_tasks(lambda job: fit_member(setup, specification, pilot, *job), list(jobs))
    is_unseen = (fold < member_count) | (np.arange(len(x)) >= config.exact_rows)
    model, detector, diagnostics, noise = _calibrate(setup, specification, outcomes, is_unseen)
    if not setup.settings.fixes_loss:
        outcomes = map_tasks(lambda one: one.refit_without(diagnostics.outliers), outcomes)
        model = replace(model, members=tuple(outcome.member for outcome in outcomes))
    resume = Resume(
        hyperparameters=tuple(outcome.hyperparameters for outcome in outcomes),
        detail=getattr(candidate.structure.kernels, "detail", None),
        keys=table.keys[leading],
        folds=fold[leading],
        signature=setup.signature,
        cycles=candidate.structure.cycles,
        variants=tuple(variants),
        assumptions=candidate.assumptions,
    )
    sizes = len(table.imputer.fill), len(setup.leading_rows.y)
    choices = choices_of(outcomes, specification.family, setup.settings, *sizes)
    relevance = compute_relevance(model, x, weight)
    return Tuned(model, choices, detector, noise, relevance, diagnostics, resume)


def _calibrate(
    setup: Setup, specification: Specification, outcomes: list[Outcome], is_unseen: np.ndarray
) -> tuple[Ensemble, Detector, Diagnostics, float]:
    """The model, its detector, the rows' diagnostics and the noise, from the held-out predictions.

    ``is_unseen`` marks the rows that their validating member was not tuned on.
    """
    table, (_, contamination, labels, limits, *_) = setup.table, specification
    order = np.argsort(np.concatenate([outcome.validated_rows for outcome in outcomes]))

    def merge[T](parts: list[T]) -> T:
        return jax.tree.map(lambda *leaves: np.concatenate(leaves)[order], *parts)

    predictives = [outcome.predictive for outcome in outcomes]
    pairs = list(zip(outcomes, predictives, strict=True))
    residuals = merge([p.compute_residuals(labels.y[one.validated_rows]) for one, p in pairs])
    rows = np.flatnonzero(is_unseen)[-calibration.CALIBRATION_ROWS :]
    sample = take_rows((labels, residuals), rows)
    mixture = calibration.fit_final_mixture(setup.config, contamination, *sample)
    score, log_odds = classify_rows(contamination.outliers, mixture, labels, residuals)
    # A cluster has its own evidence, so the bound from the pilot fit does not count it.
    cluster_share = 0 if mixture.cluster is None else mixture.cluster.shares.sum()
    max_share = min(contamination.max_share + cluster_share, MAX_OUTLIER_SHARE)
    offset = max(
        calibration.compute_log_odds_offset(log_odds, max_share),
        calibration.compute_log_odds_offset(log_odds[table.place], setup.settings.contamination),
    )
    mixture, log_odds = mixture._replace(log_odds_offset=offset), log_odds - offset
    groups = table.rows.x[rows, -1] if table.imputer.grouped else None
    errors = calibration.estimate_errors(
        mixture, sample[0], sample[1].standard, log_odds[rows], groups, setup.settings.fixes_loss
    )
    limits = calibration.select_limits(limits, predictives, errors)

    def summarize(predictive: Predictive) -> np.ndarray:
        return map_host_blocks(
            lambda part: summarize_predictive(
                Predictive(part[0], part[1], predictive.target), errors, limits
            ),
            predictive[:2],
            CHUNK_ROWS,
        )

    y, residual_std, unit = table.rows.y, errors.root_mean_square, contamination.outliers.spread
    mean, lower, upper = merge(list(map(summarize, predictives))).T
    diagnostics = Diagnostics(y, mean, lower, upper, score / residual_std, expit(log_odds))
    noise_share = merge([1 - one.held_out.variance / p.std**2 for one, p in pairs])
    is_inlier = ~diagnostics.outliers
    squares = ((y - diagnostics.held_out)[is_inlier] / unit) ** 2 * noise_share[is_inlier]
    noise = unit * np.sqrt(max(np.average(squares, weights=labels.weight[is_inlier]), 0))
    members = tuple(outcome.member for outcome in outcomes)
    model = Ensemble(
        table.imputer, members, np.full(len(members), 1 / len(members)), errors, limits
    )
    detector = Detector(contamination.outliers, setup.label_quantiles, mixture, residual_std)
    return model, detector, diagnostics, float(noise)
