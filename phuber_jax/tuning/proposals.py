"""Turn the cycles, steps and peaks that `series` finds into starts for the multi-start."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from ..gp.batching import take_rows
from ..gp.curve import Curve
from ..gp.cycles import Cycle
from ..gp.posterior import predict_mean
from ..gp.process import Process
from ..series.decomposition import MIN_POINTS, Decomposition, decompose
from ..series.periods import CALENDAR, Season, find_seasons, shows_line
from ..series.points import Points
from .long import clustered
from .regression import condition_on_rows
from .rows import usual_range
from .setup import Candidate, Setup
from .starts import Run, Start, find_central_rows
from .structure import cycle_of, structure_of
from .table import Prepared

STRAIGHT_BONUS = 3  # nats. A line extrapolates far better than a curve that fits as well
# Optimism of the held-out score, in nats, since the clock and the steps were placed with every
# label in view. Higher favours the start without them.
CLOCK_OPTIMISM, STEP_OPTIMISM = 5, 4
DECISIVE = 25  # nats of bonus, beyond which a start without a cycle is not worth running
USUAL_WIDTH = 0.25  # deviations of the column: that which the kernels' first bandwidths suit
SHARP = 3  # a width of fewer points' spacing marks a sharp feature
MAX_AXES = 3  # columns of a table that are searched for cycles
# Turns between the deciles of a column that is no date. Fewer are a curve, which the kernel fits.
MIN_TABLE_TURNS = 3


def with_decompositions(setup: Setup) -> Setup:
    """Add a curve's decompositions to the setup. A long series also gets its tuning rows first."""
    if not isinstance(setup.kernels, Curve):
        return setup
    table = setup.table
    (x, y, _), bars = table.rows, _error_bars(table)
    known = x[:, 1] == 0 if len(table.imputer.marked) else np.full(len(y), True)
    decompositions = decompose(x[known, 0], y[known], bars[known], CALENDAR * int(table.dates[0]))
    order = np.arange(len(y))
    if decompositions and setup.is_large:
        first = decompositions[0]
        order = clustered(x[:, 0], np.interp(x[:, 0], first.knots, first.bends**2 / first.widths))

    def for_all_rows(decomposition: Decomposition) -> Decomposition:
        marks = np.full((2, len(y)), False)
        marks[:, known] = decomposition.inliers, decomposition.in_run
        return decomposition._replace(inliers=marks[0, order], in_run=marks[1, order])

    decompositions = list(map(for_all_rows, decompositions))
    return replace(setup, table=table.reordered(order), decompositions=decompositions)


def _error_bars(table: Prepared) -> np.ndarray:
    """The rows' relative errors, with a lower bound so that no row outweighs all the others."""
    if (column := table.imputer.error_column) is None:
        return np.ones(len(table.keys))
    bars = table.rows.x[:, column]
    return np.maximum(bars, np.quantile(bars, 0.75) / 30 or 1)


def propose_curve_starts(setup: Setup) -> list[Start]:
    """Two or three starts for each decomposition of a curve; none for any other table."""
    if not isinstance(curve := setup.kernels, Curve) or not setup.decompositions:
        return []
    is_inlier = find_central_rows(setup)
    is_inlier |= setup.decompositions[0].inliers[: len(is_inlier)]
    each = (_make_curve_starts(setup, curve, found, is_inlier) for found in setup.decompositions)
    return _worth_running([start for starts in each for start in starts])


def _make_curve_starts(
    setup: Setup, curve: Curve, decomposition: Decomposition, is_inlier: np.ndarray
) -> Iterator[Start]:
    """A start with a narrow Matern term; then a line, or else two other ways to be curved."""
    structure = structure_of(curve, decomposition, setup.is_large)
    bonus, t = _bonus(decomposition.seasons), setup.table.rows.x[:, 0]
    is_sharp = decomposition.widths < SHARP * np.gradient(decomposition.knots)
    start = Start(
        Candidate(structure, is_inlier),
        decomposition.inliers,
        has_long_warmup=True,
        bonus=bonus,
        noise=decomposition.usual_noise,
        is_protected=(np.interp(t, decomposition.knots, 1.0 * is_sharp) > 0)
        & decomposition.inliers,
    )
    # The detail that is everywhere may be smooth or rough, and the other term takes the trend.
    narrowing = max(USUAL_WIDTH / (np.median(decomposition.widths) * curve.standard.slope[0]), 1)
    rough = start._replace(narrowing=np.array([1, narrowing, 1]))
    yield rough
    if decomposition.straight:
        yield start.with_structure(structure.straightened())._replace(bonus=bonus + STRAIGHT_BONUS)
    else:
        yield start._replace(narrowing=np.array([narrowing, 1, 1]))
        bonus += CLOCK_OPTIMISM + STEP_OPTIMISM * min(np.count_nonzero(decomposition.jumps), 3)
        smooth = rough.with_structure(structure.without_sharp_terms())
        yield smooth._replace(bonus=bonus, is_protected=None)


def propose_cycle_starts(setup: Setup, run: Run, process: Process) -> list[Start]:
    """Starts with cycles for a table of several columns, from the residuals of a ``run`` without.

    That fit may have absorbed a cycle into a column's effect, so the effect is added back before
    the column is searched. A cycle that is not along a date gets no bonus, so it must win clearly.
    """
    table, x, rows = setup.table, setup.leading_rows.x, run.task.state.rows
    residuals = process.target(run.task.objective.labels.y) - rows.held_out.mean
    if not (axes := list(islice(_find_axes(table, x, residuals), MAX_AXES))):
        return []
    sites, known = take_rows((rows.sites, x), slice(setup.block_rows))
    precision = sites.weight / sites.compute_variance(process, process.compute_row_noise(known))
    model = condition_on_rows(process, known, sites.compute_labels(process), precision).model
    labels, spans = residuals + predict_mean(model, x), usual_range(x)
    found: list[tuple[Season, Cycle]] = []
    for k in axes:
        still = np.where(np.arange(x.shape[1]) == k, np.median(x[:, k]), x)
        own = (labels - predict_mean(model, still)) * process.target.spread
        points, _ = Points.of(x[:, k], own, np.ones(len(x)))
        for season in find_seasons(points, CALENDAR * int(table.dates[k])):
            if table.dates[k] or spans[k] > MIN_TABLE_TURNS * season.period:
                found.append((season, cycle_of(season, k, np.ptp(points.t), setup.is_large)))
    found.sort(key=lambda pair: -pair[0].significance)

    def make_start(count: int) -> Start:
        seasons = [season for season, cycle in found[:count] if table.dates[cycle.column[0]]]
        cycles = tuple(cycle for _, cycle in found[:count])
        start = run.start.with_structure(run.start.candidate.structure._replace(cycles=cycles))
        return start._replace(bonus=_bonus(seasons) if seasons else None)

    return _worth_running(list(map(make_start, range(len(found), 0, -1))))


def _find_axes(table: Prepared, x: np.ndarray, residuals: np.ndarray) -> Iterator[int]:
    """The dates, and then the other columns along which the residuals show a spectral line."""
    numbers = table.columns.warped
    for k in sorted(numbers, key=lambda k: not table.dates[k]):
        points, _ = Points.of(x[:, k], residuals, np.ones(len(x)))
        if len(points.t) < 2 * MIN_POINTS:
            continue
        if table.dates[k] or shows_line(points, len(numbers)):
            yield k


def _worth_running(starts: list[Start]) -> list[Start]:
    """The starts whose bonus is within `DECISIVE` of the highest."""
    bonuses = [start.bonus or 0 for start in starts]
    return [s for s, bonus in zip(starts, bonuses, strict=True) if bonus > max(bonuses) - DECISIVE]


def _bonus(seasons: Sequence[Season]) -> float:
    """Nats to add to a start's held-out score for the significance of its cycles.

    That score sees only a few hundred rows, while the periodogram has seen them all.
    """
    return float(sum(season.significance / 4 - 7 for season in seasons))
