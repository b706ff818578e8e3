"""Fix all that is not learnt by gradient: the target's range, its limits, and the priors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import jax
import numpy as np

from ..gp.arrays import weighted_quantile
from ..gp.batching import take_rows
from ..gp.curve import Curve
from ..gp.cycles import CycleScales
from ..gp.kernel_family import KernelFamily
from ..gp.labels import Labels
from ..gp.mixture import MAX_OUTLIER_SHARE, Contamination
from ..gp.noise import Noise, NoiseFeatures
from ..gp.outliers import Outliers, estimate_resolution
from ..gp.process import Family, Hyperparameters
from ..gp.shapes import make_shapes
from ..gp.sites import Sites
from ..gp.target import BoxCox, Limits
from ..series.decomposition import Decomposition
from .config import TuningConfig
from .folds import Assumptions
from .optimizer import Objective, Task, init_state
from .rows import LabelScale, Rows
from .runner import Runner
from .settings import Settings
from .structure import Structure
from .table import Prepared
from .variants import Variant, get_learning_rates

MAX_GROWTH = 100  # times its largest label, up to which a curve's target transform goes on bending
AMPLE_ROWS_PER_COLUMN = 40  # with fewer, a column's hyperparameters fit noise, so priors narrow
QUANTILE_COUNT = 1024  # of the labels, for their density


class Candidate(NamedTuple):
    """The assumptions that one start, or the whole ensemble, is fitted under."""

    structure: Structure
    is_inlier: np.ndarray  # which leading rows set the range of g and the limits
    is_trusting: bool = False  # whether g is scaled by all those labels, tails included
    is_gross_only: bool = False  # as in `Contamination`
    max_share: float = MAX_OUTLIER_SHARE  # of outliers; 0 for the candidate without any
    is_linear: bool = False  # whether g is held linear
    outlier_side: int = 0  # as `Outliers.side`

    @property
    def assumptions(self) -> Assumptions:
        return Assumptions(*(getattr(self, name) for name in Assumptions._fields))


class Specification(NamedTuple):
    """A `Candidate` in the form that the compiled programs take. ``labels`` has every row."""

    family: Family
    contamination: Contamination
    labels: Labels
    limits: Limits
    learns_power: bool
    learns_noise_curve: bool  # whether the noise depends on f

    def get_learning_rates(
        self, start: Hyperparameters, variant: Variant = "ard"
    ) -> Hyperparameters:
        return get_learning_rates(start, self.learns_power, self.learns_noise_curve, variant)


@dataclass(frozen=True)
class Setup:
    """What is known before any tuning."""

    table: Prepared
    settings: Settings
    kernels: KernelFamily
    config: TuningConfig
    on_steps: Callable[[int], object]  # receives each number of steps taken
    decompositions: Sequence[Decomposition] = ()  # of a curve

    @cached_property
    def leading_rows(self) -> Rows:
        """The rows that are tuned on, with their tuning weights."""
        rows = self.table.rows._replace(weight=self.table.tuning_weight)
        return rows.take(slice(self.config.exact_rows))

    @cached_property
    def runner(self) -> Runner:
        return Runner(self.leading_rows.x, self.config.exact_rows, self.on_steps)

    @cached_property
    def label_scale(self) -> LabelScale:
        return LabelScale.from_rows(self.leading_rows, self.config.exact_rows)

    @cached_property
    def label_quantiles(self) -> np.ndarray:
        """In spreads from the median."""
        (_, y, weight), count = self.leading_rows, min(len(self.leading_rows.y), QUANTILE_COUNT)
        quantiles = weighted_quantile(y, weight, (np.arange(count) + 0.5) / count)
        return Outliers(*self.label_scale[:2], 0).standardize(quantiles)

    @cached_property
    def noise_features(self) -> NoiseFeatures | None:
        """None for a curve, whose noise has a profile, and for a fixed loss, with one level."""
        if isinstance(self.kernels, Curve) or self.settings.fixes_loss:
            return None
        x = self.leading_rows.x
        return NoiseFeatures.from_rows(self.table.columns.build_embedding(x), x)

    @property
    def is_large(self) -> bool:
        """Whether there are more rows than are tuned on, or fitted exactly."""
        return len(self.table.keys) > self.config.exact_rows

    @property
    def block_rows(self) -> int:
        """The block size of every step but a member's last."""
        config, is_curve = self.config, isinstance(self.kernels, Curve)
        max_rows = config.curve_block_rows if is_curve else config.table_block_rows
        return config.choose_block_rows(len(self.leading_rows.y), max_rows)

    @property
    def is_in_run(self) -> np.ndarray:
        """For every row, whether the series filters put it in a run of bad labels."""
        if not self.decompositions or self.settings.contamination == 0:
            return np.zeros_like(self.table.is_verified)
        return self.decompositions[0].in_run & ~self.table.is_verified

    @property
    def signature(self) -> str:
        """What must be the same for hyperparameters to mean the same, and so to carry over."""
        columns, marked = self.table.columns, self.table.imputer.marked
        extras = self.table.imputer.error_column, self.table.imputer.grouped
        layout = len(columns.levels), columns.warped.tolist(), marked.tolist(), extras
        return repr((self.settings, layout))

    def specify(self, candidate: Candidate, row_count: int | None = None) -> Specification:
        """The model for a ``candidate``, with the labels of the first ``row_count`` rows."""
        table, settings, (x, y, _) = self.table, self.settings, self.leading_rows
        is_inlier = candidate.is_inlier | table.is_verified[: len(y)] | ~candidate.is_inlier.any()
        error_column, (center, spread, *_) = table.imputer.error_column, self.label_scale
        is_linear = settings.fixes_loss or error_column is not None or candidate.structure.linear
        limits = Limits() if settings.fixes_loss else Limits.of(y[is_inlier])
        learns_power = not (is_linear or candidate.is_linear)
        target = self._choose_target(is_inlier, limits, candidate.is_trusting, not learns_power)
        kernels, cycles, noise_profile, _ = candidate.structure.in_spreads(float(target.spread))
        column_count = len(table.columns.levels)
        family = Family(
            kernels=kernels,
            target=jax.tree.map(np.float64, target),
            gaps=table.columns.gaps(table.imputer).padded(len(kernels.start(column_count)[1].gaps)),
            prior_width=min(len(y) / (AMPLE_ROWS_PER_COLUMN * column_count), 1.0) ** 0.25,
            ridge=None if settings.lam is None else settings.lam * table.rows.weight.sum(),
            group_column=x.shape[1] - 1 if table.imputer.grouped else None,
            cycles=cycles,
            noise_profile=None if settings.fixes_loss else noise_profile,
            error_column=None if error_column is None else np.array(error_column),
            noise_features=self.noise_features,
        )
        resolution = estimate_resolution(y[is_inlier], limits.side(y[is_inlier]) == 0)
        curve_noise = self.decompositions[0].usual_noise if self.decompositions else 0.0
        outliers = Outliers(
            center, spread, resolution / spread, curve_noise / spread, candidate.outlier_side
        )
        max_share = min(settings.contamination, candidate.max_share)
        contamination = Contamination(outliers, max_share, candidate.is_gross_only)
        per_row = table.rows.y, table.tuning_weight, self.is_in_run, table.is_verified
        y, *others = take_rows(per_row, slice(row_count))
        labels = outliers.make_labels(self.label_quantiles, limits, y, *others)
        return Specification(family, contamination, labels, limits, learns_power, not is_linear)

    def init_hyperparameters(self, family: Family) -> Hyperparameters:
        feature_count = 0 if self.noise_features is None else len(self.noise_features.mean)
        return Hyperparameters(
            *family.kernels.start(len(self.table.columns.levels)),
            power=family.target.power,
            noise=Noise.init(feature_count),
            cycles=(CycleScales.start(),) * len(family.cycles),
        )

    def init_task(
        self,
        specification: Specification,
        start: Hyperparameters,
        robustness: np.ndarray,
        expected: np.ndarray | float = 0.0,
    ) -> Task:
        """A task on the leading rows, which have these robustness weights and guesses of ``f``."""
        family, contamination, labels, *_ = specification
        labels = take_rows(labels, slice(len(robustness)))
        robustness = np.maximum(robustness, labels.is_verified)
        sites = Sites.init(labels, robustness, family.target.centre, expected)
        state = init_state(start, make_shapes(self.config.noise_shapes), sites, robustness)
        if contamination.max_share == 0:
            state = state._replace(mixture=state.mixture._replace(shares=0 * state.mixture.shares))
        rates = specification.get_learning_rates(start)
        return Task(Objective(family, contamination, labels), rates, state)

    def _choose_target(
        self, is_inlier: np.ndarray, limits: Limits, is_trusting: bool, is_linear: bool
    ) -> BoxCox:
        """The initial ``g``. It is linear for labels such as 0 and 1, which have no shape."""
        _, y, weight = self.leading_rows
        is_between = is_inlier & (limits.side(y) == 0)
        if self.settings.fixes_loss:
            target = BoxCox.linear(*self.label_scale[:2])
        elif len(np.unique(y[is_between])) >= 3:
            target = BoxCox.of(y, weight * is_between)
        else:
            target = BoxCox.of(y, weight * is_inlier)
            target = BoxCox.linear(float(target.centre), float(target.spread))
        powers = [1.0] if is_linear or not target.bends else [0.7, 0.35, 0.01]
        target = target.with_power(powers[0])
        if is_trusting:
            target = target.standardize(powers, y[is_inlier], weight[is_inlier])
        return target.extended(MAX_GROWTH) if self.kernels.extrapolates else target
