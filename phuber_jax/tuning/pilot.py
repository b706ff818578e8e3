"""The pilot fit: a cheap first fit to the leading rows, from which every member starts."""

from typing import NamedTuple

import jax
import numpy as np

from ..gp.batching import take_rows
from ..gp.covariance import Blend
from ..gp.curve import Curve
from ..gp.errors import Errors
from ..gp.mixture import MAX_OUTLIER_SHARE
from ..gp.predictive import Predictive
from ..gp.process import Hyperparameters
from .detail import find_detail
from .diagnosis import Diagnostics
from .folds import Resume
from .misfit import HeldOutFit, detect_misfit
from .proposals import propose_curve_starts, propose_cycle_starts
from .regression import build_processes
from .setup import Candidate, Setup
from .starts import (
    PLAUSIBLE_SPREADS,
    Run,
    Start,
    find_central_rows,
    make_robust_starts,
    make_trusting_start,
    run_starts,
)
from .structure import Structure
from .tuned import Tuned

# A warm start is refused if the earlier model's mean squared score on the new rows is over so many
# times that on its own. Higher reuses more models, and worse ones.
MAX_SCORE_GROWTH = 1.5
FLAG_GROWTH, EXTRA_FLAGGED_SHARE, EXTRA_FLAG_COUNT = 1.2, 0.015, 2


class Pilot(NamedTuple):
    """What the pilot fit diagnostics. Unless noted, arrays have a value for each leading row."""

    start: Start  # its candidate is the ensemble's, and its robustness weights are the members'
    expected: np.ndarray  # a first prediction of each label
    is_protected: np.ndarray  # whether other rows predict it, so that it keeps its weight
    is_sharp: np.ndarray  # for all the rows: whether each is part of a curve's sharp feature
    hyperparameters: tuple[Hyperparameters, ...] = ()  # to continue from: one in all, or one each
    filter_weight: np.ndarray | None = None  # a curve's robustness weights from `series`; all rows
    resume: Resume | None = None  # if this continues an earlier fit


def run_pilot(setup: Setup) -> Pilot:
    """Run the multi-start, and let its winner compete with the candidate without outliers."""
    proposed = propose_curve_starts(setup)
    return _run_curve_pilot(setup, proposed) if proposed else _run_table_pilot(setup)


def _run_table_pilot(setup: Setup) -> Pilot:
    """Run the usual starts, and then search the residuals for cycles and for fine detail."""
    table, (x, _, _), structure = setup.table, setup.leading_rows, Structure(setup.kernels)
    starts = make_robust_starts(setup, Candidate(structure, find_central_rows(setup)))
    run, is_explained = _choose_run(setup, starts)
    is_blend = isinstance(setup.kernels, Blend)
    (process,) = build_processes([run.task])
    if is_blend and (cyclic := propose_cycle_starts(setup, run, process)):
        (run,) = run_starts(setup, [*cyclic, run.start._replace(bonus=0)])
        (process,) = build_processes([run.task])
    labels, held_out = run.task.objective.labels, run.task.state.rows.held_out
    predictive = Predictive.from_latent(held_out, process, process.compute_row_noise(x))
    detail, is_matched = find_detail(
        x[:, : len(table.columns.levels)],  # a group's rows are expected to be alike
        table.columns.warped if is_blend else np.arange(0),
        predictive.compute_residuals(labels.y).standard * (labels.side == 0),
    )
    start = run.start.with_structure(run.start.candidate.structure.with_detail(detail))
    is_protected = is_matched & find_central_rows(setup) | is_explained
    start = start._replace(
        candidate=_bound_share(start.candidate, run.task.state.rows.log_odds > 0)
    )
    return _make_pilot(setup, run._replace(start=start), is_protected)


def _bound_share(candidate: Candidate, is_flagged: np.ndarray) -> Candidate:
    """Let the members flag few more rows than ``is_flagged`` marks, which were tested for misfit.

    Without a bound, each rejected row narrows the noise, which rejects the next.
    """
    share = (
        FLAG_GROWTH * is_flagged.mean() + EXTRA_FLAGGED_SHARE + EXTRA_FLAG_COUNT / len(is_flagged)
    )
    return candidate._replace(max_share=min(share, MAX_OUTLIER_SHARE))


def _run_curve_pilot(setup: Setup, proposed: list[Start]) -> Pilot:
    """Run the proposed starts, and the simplest usual ones in case outliers misled the filters."""
    row_count, first = len(setup.leading_rows.y), proposed[0]
    stationary = first.candidate._replace(structure=first.candidate.structure.stationary())
    starts = proposed + make_robust_starts(setup, stationary, any_scale=False)
    run, is_explained = _choose_run(setup, starts)
    start, end = run.start, run.task.state.hyperparameters
    is_sharp = np.full(len(setup.table.keys), False)
    is_sharp = is_sharp if start.is_protected is None else start.is_protected
    # A curve has too few hyperparameters to overfit, so its members continue from where this ended.
    return _make_pilot(setup, run, is_sharp[:row_count] | is_explained)._replace(
        hyperparameters=(end._replace(cycles=end.cycles[: len(start.candidate.structure.cycles)]),),
        is_sharp=is_sharp,
        filter_weight=1.0 * (start if len(start.robustness) > row_count else first).robustness,
    )


def _choose_run(setup: Setup, starts: list[Start]) -> tuple[Run, np.ndarray]:
    """The winning run, and a mask of the far labels that the columns explain.

    Where the robust winner's flags are misfit, the run without outliers replaces it. Its members
    may still have outliers: on its scale, or only gross ones.
    """
    y, start = setup.leading_rows.y, make_trusting_start(setup, starts[0])
    is_explained, is_judged = np.full(len(y), False), ~setup.is_in_run[: len(y)]
    if setup.settings.contamination == 0:
        # Starts that differ only in their initial inliers are then the same.
        others = [s for s in starts[1:] if s.bonus is not None or np.any(s.narrowing != 1)]
        starts = [start, *(make_trusting_start(setup, other) for other in others)]
        return run_starts(setup, starts)[0], is_explained
    robust, trusting = run_starts(setup, starts, start)
    fits = (_get_held_out_fit(run) for run in (robust, trusting))
    misfit = detect_misfit(*take_rows((y, robust.task.state.rows.log_odds > 0, *fits), is_judged))
    if not misfit.is_present:
        return robust, is_explained
    is_explained[is_judged] = misfit.is_explained
    if not misfit.is_noise:  # the flags that no column explains stand
        is_inlier = (robust.task.state.rows.log_odds < 0) | is_explained
        candidate = start.candidate._replace(is_inlier=is_inlier, max_share=MAX_OUTLIER_SHARE)
        return run_starts(setup, [start._replace(candidate=candidate, robustness=is_inlier)])[
            0
        ], is_explained
    # The likelihood fits g to the bulk, and g^-1 may then magnify broad noise in the mean. So a
    # linear g competes, by the mean's own error.
    candidate = start.candidate._replace(max_share=MAX_OUTLIER_SHARE, is_gross_only=True)
    linear = start._replace(candidate=candidate._replace(is_linear=True))
    runs = run_starts(setup, [start._replace(candidate=candidate)], linear)
    return min(runs, key=lambda run: _compute_squared_error(setup, run)), is_explained


def _get_held_out_fit(run: Run) -> HeldOutFit:
    state = run.task.state
    target = run.specification.family.target.with_power(state.hyperparameters.power)
    mean, variance = state.rows.held_out
    residual = target(run.task.objective.labels.y) - mean
    return HeldOutFit(target.inverse(mean), residual, variance, state.rows.log_score)


def _compute_squared_error(setup: Setup, run: Run) -> float:
    """The mean squared error of the run's held-out means, over its inliers."""
    (x, y, weight), (process,) = setup.leading_rows, build_processes([run.task])
    held_out, labels = run.task.state.rows.held_out, run.task.objective.labels
    predictive = Predictive.from_latent(held_out, process, process.compute_row_noise(x))
    is_inlier, standard = (
        run.start.candidate.is_inlier,
        predictive.compute_residuals(labels.y).standard,
    )
    errors = Errors.from_residuals(standard, labels.side, weight * is_inlier, 1.0, is_inlier.sum())
    difference = (y - predictive.compute_mean(errors, run.specification.limits))[is_inlier]
    return float(
        np.average((difference / setup.label_scale.spread) ** 2, weights=weight[is_inlier])
    )


def _make_pilot(setup: Setup, run: Run, is_protected: np.ndarray) -> Pilot:
    table, start, state = setup.table, run.start, run.task.state
    # Rare structure that repeats is signal, but its rows can predict each other only if all of them
    # start as inliers.
    is_rare = np.arange(len(is_protected)) < table.rare
    is_rare &= find_central_rows(setup, PLAUSIBLE_SPREADS)
    robustness = np.maximum(state.rows.robustness, is_protected | is_rare)
    is_inlier = (state.rows.log_odds < 0) | is_protected
    if start.candidate.is_trusting:
        is_inlier = start.candidate.is_inlier
        robustness = robustness * is_inlier
    candidate = start.candidate._replace(is_inlier=is_inlier)
    return Pilot(
        start=start._replace(candidate=candidate, robustness=robustness),
        expected=_get_held_out_fit(run).prediction,
        is_protected=is_protected,
        is_sharp=np.full(len(table.keys), False),
    )


def resume_pilot(setup: Setup, earlier: Tuned | None, member_count: int) -> Pilot | None:
    """Use an earlier result as the pilot fit; None if the table or the settings differ too much."""
    if earlier is None or (resume := earlier.resume) is None or isinstance(setup.kernels, Curve):
        return None
    if resume.signature != setup.signature or len(resume.hyperparameters) != member_count:
        return None
    y = setup.leading_rows.y
    diagnostics = earlier.diagnose(setup.table.raw[: len(y)], y)
    if _compute_mean_square(diagnostics) > MAX_SCORE_GROWTH * _compute_mean_square(
        earlier.diagnostics
    ):
        return None
    structure = Structure(setup.kernels, resume.cycles).with_detail(resume.detail)
    candidate = Candidate(structure, ~diagnostics.outliers, **resume.assumptions._asdict())
    initial = setup.init_hyperparameters(setup.specify(candidate, 1).family)
    if jax.tree.map(np.shape, initial) != jax.tree.map(np.shape, resume.hyperparameters[0]):
        return None
    start = Start(
        _bound_share(candidate, diagnostics.outliers),
        (1 - diagnostics.probability) * ~diagnostics.outliers,
    )
    masks = np.full(len(y), False), np.full(len(setup.table.keys), False)
    return Pilot(start, diagnostics.held_out, *masks, resume.hyperparameters, resume=resume)


def _compute_mean_square(diagnostics: Diagnostics) -> float:
    """The mean squared score, in which an outlier counts as three deviations."""
    return float(np.nanmean(np.minimum(diagnostics.outlier_scores, 3) ** 2))
