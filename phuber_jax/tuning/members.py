"""Tune each member of the ensemble without one fold of the rows.

With several hyperparameters a column, the kernel itself can fit noise, and even leave-one-out
residuals come out too small. So each row is scored by the member that was tuned without it (nested
cross-validation), and averaging the members cancels much of what each has overfitted.
"""

from collections.abc import Sequence

import jax
import numpy as np
from scipy.special import ndtr

from ..gp.covariance import Blend
from .optimizer import Steps, Task
from .pilot import Pilot
from .runner import compute_decay, schedule_steps
from .setup import Setup, Specification
from .variants import Variant, freeze_detail

# Nats a row. Members with ARD differ far more than tied ones do, so their average is better than
# the score of one says.
ARD_AVERAGING_GAIN = 0.1
MAX_LOG_SCORE_DEFICIT = 3  # nats


def tune_members(
    setup: Setup, specification: Specification, pilot: Pilot, is_held_out: np.ndarray
) -> tuple[list[Task], list[Variant]]:
    """Tune one member for each row of the mask ``is_held_out``, and return each one's variant.

    After shared steps each member forks into its variants. Their held-out scores, pooled over the
    folds, set how many members keep each one. Those end with a few steps on larger blocks.
    """
    config, runner, is_resumed = setup.config, setup.runner, pilot.resume is not None
    row_count, member_count = len(setup.leading_rows.y), len(is_held_out)
    all_rows = np.arange(row_count)
    member_rows = [all_rows[~mask | mask.all()] for mask in is_held_out[:, :row_count]]
    final_steps = config.low_rank_final_steps if setup.is_large else config.final_steps
    variant_steps = config.variant_steps if pilot.filter_weight is None else config.curve_steps
    step_counts = config.shared_steps, variant_steps, final_steps
    rates = config.learning_rate * compute_decay(sum(step_counts), config.decay_steps)
    shared_rates, variant_rates, final_rates = np.split(rates, np.cumsum(step_counts)[:2])
    block_rows = setup.block_rows

    def schedule(rates: np.ndarray, mask: np.ndarray, size: int, **options: int) -> list[Steps]:
        return [
            schedule_steps(rows, size, rates, is_protected=mask[..., rows], **options)
            for rows in member_rows
        ]

    def set_variant(task: Task, variant: Variant) -> Task:
        rates = specification.get_learning_rates(task.state.hyperparameters, variant)
        return task._replace(learning_rates=rates)

    def freeze(task: Task) -> Task:
        kernels = specification.family.kernels
        has_detail = isinstance(kernels, Blend) and kernels.detail.size > 0
        return task._replace(learning_rates=freeze_detail(task.learning_rates, has_detail))

    tasks = _init_tasks(setup, specification, pilot, member_count)
    alternative = None if is_resumed else _choose_alternative(setup)
    variants: list[Variant] = (
        list(pilot.resume.variants) if pilot.resume else ["ard"] * member_count
    )
    tasks = list(map(set_variant, tasks, variants))
    alternatives = [set_variant(task, "tied") for task in tasks if alternative == "tied"]
    if not pilot.hyperparameters:
        # These blocks are too sparse to show fine detail, or for their rows to judge each other.
        is_inlier = pilot.start.candidate.is_inlier & (not pilot.start.candidate.is_trusting)
        steps = schedule(shared_rates, is_inlier, block_rows, warmup_steps=config.warmup_steps)
        frozen = list(map(freeze, tasks + alternatives))
        frozen = runner.run(frozen, steps * (len(frozen) // member_count))
        tasks = [set_variant(task, "ard") for task in frozen[:member_count]]
        alternatives = frozen[member_count:]
    alternatives = [set_variant(t, alternative) for t in alternatives or tasks if alternative]

    # The last steps only evaluate: they give the held-out rows their scores and their sites.
    no_rates = np.zeros(-(-row_count // block_rows))
    evaluation = schedule_steps(
        all_rows, block_rows, no_rates, stride=block_rows, is_protected=pilot.is_sharp[:row_count]
    )
    steps = [
        jax.tree.map(lambda *parts: np.concatenate(parts), part, evaluation)
        for part in schedule(variant_rates, pilot.is_protected, block_rows, first_step=len(rates))
    ]
    final_rows = max(config.choose_block_rows(max(map(len, member_rows))), block_rows)
    batch = tasks + alternatives
    if final_rows > block_rows:
        batch = list(map(freeze, batch))
    tasks = runner.run(batch, steps * (1 + bool(alternatives)))
    if alternative:
        tasks, alternatives = tasks[:member_count], tasks[member_count:]
        share = _estimate_share(tasks, alternatives, is_held_out[:, :row_count], alternative)
        count = round(share * member_count)
        tasks[:count] = alternatives[:count]
        variants = [alternative if k < count else "ard" for k in range(member_count)]

    is_last = np.arange(final_steps)[:, None] >= final_steps - config.unprotected_steps
    is_protected = np.where(is_last, pilot.is_sharp[:row_count], pilot.is_protected)
    is_disputed = _find_disputed_rows(tasks, is_held_out[:, :row_count]) & ~pilot.is_protected
    member_rows = [rows[~is_disputed[rows]] for rows in member_rows]
    tasks = list(map(set_variant, tasks, variants))
    return runner.run(tasks, schedule(final_rates, is_protected, final_rows)), variants


def _init_tasks(
    setup: Setup, specification: Specification, pilot: Pilot, member_count: int
) -> list[Task]:
    """The rows start with the pilot fit's robustness weights and predictions."""
    family, robustness = specification.family, pilot.start.robustness
    starts = pilot.hyperparameters or (pilot.start.init_hyperparameters(setup, family),)
    return [
        setup.init_task(
            specification, start, robustness, family.target.with_power(start.power)(pilot.expected)
        )
        for start in starts
    ] * (member_count // len(starts))


def _find_disputed_rows(tasks: Sequence[Task], is_held_out: np.ndarray) -> np.ndarray:
    """Mask the held-out outliers that only the members that were tuned on them can predict.

    Such a row, often one of high leverage, has bent those members' hyperparameters towards itself.
    """
    log_scores = np.array([task.state.rows.log_score for task in tasks])
    deficits = np.median(log_scores, axis=0) - log_scores
    is_flagged = np.array([task.state.rows.log_odds > 0 for task in tasks])
    return (is_held_out & is_flagged & (deficits > MAX_LOG_SCORE_DEFICIT)).any(0)


def _choose_alternative(setup: Setup) -> Variant | None:
    """The variant that competes with ARD: a simpler one on few rows, and a richer one on many."""
    table, config = setup.table, setup.config
    row_count, column_count = len(table.keys), len(table.columns.levels)
    if setup.kernels.ard and 1 < column_count > row_count / config.min_rows_per_column:
        return "tied"
    has_numbers = isinstance(setup.kernels, Blend) and len(table.columns.warped)
    min_rows = max(config.small_table_rows, config.flexible_rows_per_column * column_count)
    return "flexible" if has_numbers and row_count > min_rows else None


def _estimate_share(
    tasks: Sequence[Task], alternatives: Sequence[Task], is_held_out: np.ndarray, variant: Variant
) -> float:
    """The probability that the alternative variant has the higher held-out score."""
    weight = tasks[0].objective.labels.weight
    gains = np.concatenate(
        [
            ((other.state.rows.log_score - task.state.rows.log_score) * weight)[mask]
            for task, other, mask in zip(tasks, alternatives, is_held_out, strict=True)
        ]
    )
    gain = gains.mean() - ARD_AVERAGING_GAIN * (variant == "tied")
    return float(ndtr(gain * len(gains) ** 0.5 / (gains.std() + 1e-12)))
