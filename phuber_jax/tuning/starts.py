"""Multi-start: find the inliers, and how fine the signal is, on blocks of a few hundred rows.

The likelihood has a local maximum for each way of dividing the rows into inliers and outliers. So
several starts are run by successive halving: each takes a few steps, the better ones take more, and
the held-out log score chooses among them.
"""

from typing import NamedTuple

import numpy as np

from ..gp.arrays import weighted_quantile
from ..gp.process import Family, Hyperparameters
from ..gp.target import OTHER_SIGN, Limits
from .optimizer import Steps, Task
from .runner import compute_decay, schedule_steps
from .setup import Candidate, Setup, Specification
from .structure import Structure
from .variants import freeze_detail

CENTRAL_SPREADS, PLAUSIBLE_SPREADS = 3.5, 30  # from the median; a label beyond starts rejected
BULK_QUANTILE = 0.97  # of the distances from the median: the unit of "plausible" for all labels


class Start(NamedTuple):
    """One starting point: a candidate, initial robustness weights and initial bandwidths."""

    candidate: Candidate
    robustness: np.ndarray  # for the table's leading rows at least
    narrowing: float | np.ndarray = 1  # of the bandwidths
    has_long_warmup: bool = False
    bonus: float | None = None  # nats. With None it must beat the first start by more than chance
    noise: float | None = None  # its deviation in the labels' units, if that is known
    is_protected: np.ndarray | None = None  # rows that look like outliers until the kernel adapts

    def with_structure(self, structure: Structure) -> "Start":
        return self._replace(candidate=self.candidate._replace(structure=structure))

    def init_hyperparameters(self, setup: Setup, family: Family) -> Hyperparameters:
        start = setup.init_hyperparameters(family)
        start = start._replace(scales=start.scales.narrowed(self.narrowing))
        if self.noise is None:
            return start
        # It was measured on the labels as they are, and along the column.
        level = np.log(self.noise / family.target.spread)
        noise = start.noise._replace(level=level, profile_exponent=np.ones(()))
        return start._replace(power=np.ones(()), noise=noise)


class Run(NamedTuple):
    """A start that is being optimized."""

    start: Start
    specification: Specification
    task: Task


def find_central_rows(setup: Setup, spread_count: float = CENTRAL_SPREADS) -> np.ndarray:
    """Mask the labels near the median, on a linear scale or, if they share a sign, a log one."""
    y, (center, spread, log_center, log_spread) = setup.leading_rows.y, setup.label_scale
    is_central, size = np.abs(y - center) <= spread_count * spread, y * np.sign(center)
    if np.mean(size > 0) < 0.9:
        return is_central
    return is_central | (np.abs(np.log(np.maximum(size, 1e-300)) - log_center) <= 2 * log_spread)


def make_robust_starts(setup: Setup, candidate: Candidate, any_scale: bool = True) -> list[Start]:
    """The starts for any table, simplest first. ``any_scale`` adds some for fine signals.

    Only rows of the first block have weight. The others join once they have been classified.
    """
    y, median = setup.leading_rows.y, setup.label_scale.center
    # A bent g puts a rare label of the other sign so far away that it could wreck the fit.
    has_other_sign = y * np.sign(median) < 0
    is_usable = ~has_other_sign | (has_other_sign.mean() > OTHER_SIGN)
    is_usable &= np.arange(len(y)) < setup.block_rows
    near = find_central_rows(setup) & is_usable
    plausible = find_central_rows(setup, PLAUSIBLE_SPREADS) & is_usable
    starts = [
        Start(candidate, near),
        Start(candidate._replace(outlier_side=1), near & (y <= median)),
        Start(candidate._replace(outlier_side=-1), near & (y >= median)),
    ]
    if any_scale:
        starts += [
            Start(candidate, plausible, has_long_warmup=True),  # for peaks and steps
            Start(candidate, near, narrowing=12),  # for a fast signal
            Start(candidate, plausible, narrowing=64, has_long_warmup=True),
        ]
    if (side := Limits.of(y[candidate.is_inlier]).side(y)).any():  # a code, such as 0, for no data
        starts.append(Start(candidate, near & (side == 0), has_long_warmup=True))
    return [start for start in starts if start.robustness.any()]


def make_trusting_start(setup: Setup, start: Start) -> Start:
    """The ``start`` without outliers. It omits only a series' runs, and a few absurd labels."""
    _, y, weight = setup.leading_rows
    distance = np.abs(y - setup.label_scale.center)
    bulk = max(weighted_quantile(distance, weight, BULK_QUANTILE), setup.label_scale.spread)
    is_inlier = (distance <= PLAUSIBLE_SPREADS * bulk) & ~setup.is_in_run[: len(y)]
    is_inlier |= setup.settings.contamination == 0
    candidate = start.candidate._replace(is_inlier=is_inlier, is_trusting=True, max_share=0.0)
    return start._replace(candidate=candidate, robustness=is_inlier)


def run_starts(setup: Setup, starts: list[Start], extra: Start | None = None) -> list[Run]:
    """Run the starts, and return the winner, followed by ``extra``, which is never eliminated.

    The first start must have every cycle that any other has.
    """
    config, block_rows, row_count = setup.config, setup.block_rows, len(setup.leading_rows.y)
    step_count = config.screening_steps + config.finalist_steps
    rates = config.learning_rate * compute_decay(step_count, config.finalist_steps)
    first_rates, last_rates = np.split(rates, [config.screening_steps])
    superset, count = starts[0].candidate.structure, len(starts)
    runs = [_init_run(setup, start, superset) for start in [*starts, *filter(None, [extra])]]

    first_block = np.arange(min(block_rows, row_count))
    warmups = [
        config.long_warmup_steps if run.start.has_long_warmup else config.warmup_steps
        for run in runs
    ]
    schedules = [
        schedule_steps(first_block, block_rows, first_rates, stride=0, warmup_steps=warmup)
        for warmup in warmups
    ]
    runs = _advance_runs(setup, runs, schedules)
    ranking = np.argsort(
        -_compute_advantages(runs[:count], first_block, config.start_penalty), kind="stable"
    )
    finalists = [runs[k] for k in np.sort(ranking[: config.finalist_count])]

    # The window slides once over all the rows, so each row is new in one block and known in more.
    rows, stride = np.arange(row_count), row_count / config.finalist_steps
    schedule = schedule_steps(rows, block_rows, last_rates, stride=stride, first_step=1)
    runs, count = finalists + runs[count:], len(finalists)
    runs = _advance_runs(setup, runs, [schedule] * len(runs))
    return [
        runs[_compute_advantages(runs[:count], rows, config.start_penalty).argmax()],
        *runs[count:],
    ]


def _init_run(setup: Setup, start: Start, superset: Structure) -> Run:
    row_count, structure = len(setup.leading_rows.y), start.candidate.structure.like(superset)
    specification = setup.specify(start.candidate._replace(structure=structure), row_count)
    hyperparameters = start.init_hyperparameters(setup, specification.family)
    task = setup.init_task(specification, hyperparameters, 1.0 * start.robustness[:row_count])
    return Run(
        start, specification, task._replace(learning_rates=freeze_detail(task.learning_rates))
    )


def _advance_runs(setup: Setup, runs: list[Run], schedules: list[Steps]) -> list[Run]:
    tasks = setup.runner.run([run.task for run in runs], schedules)
    return [run._replace(task=task) for run, task in zip(runs, tasks, strict=True)]


def _compute_advantages(runs: list[Run], rows: np.ndarray, penalty: float) -> np.ndarray:
    """Each run's held-out score on ``rows``, less that of a reference run.

    The reference is the best run with a bonus, or else the first. Any other run without a bonus is
    charged two standard errors and ``penalty``, so that it cannot win by chance.
    """
    weight = runs[0].task.objective.labels.weight[rows]
    scores = np.array([run.task.state.rows.log_score[rows] * weight for run in runs])
    is_proposed = np.array([run.start.bonus is not None for run in runs])
    totals = scores.sum(1) + [run.start.bonus or 0 for run in runs]
    reference = np.argmax(np.where(is_proposed, totals, -np.inf))
    charge = 2 * (scores - scores[reference]).std(1) * len(rows) ** 0.5 + penalty
    return (
        totals - totals[reference] - charge * (~is_proposed & (np.arange(len(runs)) != reference))
    )
