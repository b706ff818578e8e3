"""The kernel of ``f`` for a table, as a function of its hyperparameters, and their prior."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from ..kernels import Constant, Gaussian, Kernel, Linear, Matern32, Radial, Transformed
from ..numerics.padding import size_class, width_class
from ..numerics.tracing import ScalarLike
from . import priors
from .arrays import Leaf, Numbers, namespace
from .features import AdditiveFeatures, Metric, PiecewiseWarp, TableFeatures
from .inputs import Bumps, Embedding, Indicators, Select, Warping, asinh
from .kernel_family import KernelFamily

# The centres of the bumps that make up each column's curve, in standard deviations. More give finer
# curves, and each adds a feature per column.
KNOTS = np.linspace(-2.8, 2.8, 8)
TERMS = ("Gaussian", "Matern-3/2", "linear", "a curve per column", "fine detail")
# Standard deviations of the Gaussian, Matern and fine-detail terms, in spreads.
INITIAL_AMPLITUDES = np.array([0.7, 0.35, 0.045])
INITIAL_SENSITIVITIES = np.array([1 / 1.5, 1, 0.5, 0.5])  # summed over the columns, in squares
# Widths of the priors. Maximum likelihood drops any term that a few hundred rows cannot prove, yet
# real tables nearly always have some of each. So they are narrow, with heavy tails.
AMPLITUDE_SPREADS = np.array([0.7, 0.3, 3, 3, 1])
LOG_SLOPE_PRIOR_SCALE, MIXING_PRIOR_SCALE = 0.5, 0.2
SEGMENT_COUNT = 32  # of each `PiecewiseWarp`
MAX_MIXED_FEATURES = 32  # a wider table has too few rows for a full `Metric`
INITIAL_RAW_RATIO = 0.3  # of the linear term on the raw columns to that on the warped ones
USUAL_BY_TERM, BY_TERM_SPREADS = np.array([0, 0.7, 0, 0]), np.array([0.7, 0.25, 0.5, 0.5])
# Spare columns pad a `Blend` to a shape that other tables share. As their ``by_column``, this
# leaves them no effect.
SPARE = -20.0
SPARE_KNEE = 1e15  # A spare feature reads the first column. With this knee it hardly varies
MIN_CURVES, MIN_FLAGS = 16, 32  # features of each kind: more are shared more widely, but cost time
MIN_WIDTH = 0.55  # of a bump: narrower ones would leave gaps between the knots


class Scales(NamedTuple):
    """The kernel's hyperparameters, as logarithms of ratios to their initial values.

    Each of four terms (Gaussian, Matern, linear, a curve per column) has a *sensitivity* to each
    column. In the first two it is an inverse bandwidth, which is automatic relevance determination
    (ARD); in the others it is a standard deviation. Its logarithm is ``by_term + by_column + own``,
    so the terms share what they learn about a column.
    """

    amplitudes: Float[Leaf, " 5"]  # of the smooth, rough, detail, group and raw linear terms
    by_term: Float[Leaf, " 4"]
    by_column: Float[Leaf, " d"]
    own: Float[Leaf, "4 d"]
    curve_widths: Float[Leaf, " k"]
    detail_width: Float[Leaf, ""]
    gaps: Float[Leaf, " d"]  # a missing value's deviation, over that of its column's effect
    log_slopes: Float[Leaf, "segments k"]  # of the `PiecewiseWarp`
    mixing: Float[Leaf, "m m"]  # of the `Metric`; not a logarithm

    @classmethod
    def start(cls, columns: int, curves: int, spare: int = 0) -> Self:
        by_column = np.repeat([0, SPARE], [columns, spare])
        mixed_count = curves * (curves <= MAX_MIXED_FEATURES)
        shapes = (4, len(by_column)), curves, (), len(by_column), (SEGMENT_COUNT, curves)
        rest = map(np.zeros, (*shapes, (mixed_count, mixed_count)))
        return cls(np.zeros(5), np.zeros(4), by_column, *rest)

    @property
    def real(self) -> Numbers:
        """Whether each column is one of the table's, and not a spare one."""
        return self.by_column > SPARE

    @property
    def sensitivities(self) -> Float[Leaf, "4 d"]:
        logs = self.by_term[:, None] + self.by_column + self.own
        return INITIAL_SENSITIVITIES[:, None] * namespace(logs).exp(logs) / self.real.sum() ** 0.5

    @property
    def bump_widths(self) -> Float[Leaf, " k"]:
        return MIN_WIDTH + namespace(self.curve_widths).exp(self.curve_widths) / 2

    def narrowed(self, factor: float | np.ndarray) -> "Scales":
        """With the bandwidths divided by ``factor ** (1 / sqrt(columns))``.

        The root is there because rows lie further apart when there are many columns.
        """
        step = np.log(factor) / self.real.sum() ** 0.5
        return self._replace(by_term=self.by_term + step * np.array([1, 1, 0, 0]))

    def damp_raw_term(self, power: ScalarLike) -> "Scales":
        """Shrink the raw linear term as ``g`` bends, since ``g^-1`` makes its line exponential."""
        log_factor = 2 * jnp.log(jnp.maximum(power, 0.1))
        return self._replace(amplitudes=self.amplitudes + log_factor * (np.arange(5) == 4))

    def log_prior(self, prior_width: ScalarLike) -> Array:
        """The log prior density. A smaller ``prior_width`` keeps the columns more alike."""
        # A rough enough kernel can pass for noise, so its mean squared slope is charged for.
        variances = (INITIAL_AMPLITUDES[:2] * jnp.exp(self.amplitudes[:2])) ** 2
        smooth, rough = variances * np.array([2, 3]) * (self.sensitivities[:2] ** 2).sum(1)
        return (
            priors.student(self.amplitudes, AMPLITUDE_SPREADS)
            + priors.student(self.by_term - USUAL_BY_TERM, BY_TERM_SPREADS)
            + priors.student(self.by_column * self.real, 1.5 * prior_width)
            + priors.student(self.own, prior_width)
            + priors.normal(self.curve_widths - np.log(2), 1)
            + priors.normal(self.detail_width, 1.5)
            + priors.student(self.gaps, 1)
            + priors.student(self.log_slopes, LOG_SLOPE_PRIOR_SCALE, freedom=3)
            + priors.normal(self.mixing, MIXING_PRIOR_SCALE)
            - 2 * jnp.log1p(smooth**2)
            - jnp.log1p((rough / 5) ** 2)
        )


class Detail(NamedTuple):
    """The column on which the fine-detail term acts, and that term's initial bandwidth."""

    column: Int[Leaf, " 1"]
    width: ScalarLike
    size: ScalarLike = np.float64(1)  # a factor on its variance


NO_DETAIL = Detail(np.zeros(1, int), np.float64(1), np.float64(0))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Blend(KernelFamily[Scales]):
    """The default family of kernels: a sum of five terms.

    On the embedded features, after a `PiecewiseWarp`: a Gaussian and a Matern-3/2 kernel, each with
    a `Metric`, and a curve per column. A linear kernel acts on the embedded features and on the raw
    numbers, so that a line continues beyond the data. Where the residuals call for it, on one raw
    column: a short Matern-3/2 kernel, for detail such as the effect of a day, times the Gaussian.
    """

    embedding: Embedding  # with the initial warp
    typical: Float[Leaf, "m k"]  # quantiles of the warped columns
    owners: Int[Leaf, " features"]  # the column whose sensitivities each feature takes
    detail: Detail = NO_DETAIL

    @property
    def name(self) -> str:
        return "blend"

    @property
    def _curved(self) -> Numbers:
        """The owners of the warped features."""
        return self.owners[: self.typical.shape[1]]

    def padded(self, columns: int) -> "Blend":
        """With spare features, so that tables of similar width share compiled programs.

        They belong to the first spare column after the table's ``columns``.
        """
        warp, indicators, mean = self.embedding.warp, self.embedding.indicators, self.embedding.mean
        curves, flags = len(warp.columns), len(indicators.columns)
        spare = width_class(curves, MIN_CURVES) - curves, width_class(flags, MIN_FLAGS) - flags

        def grown(tree: Any, count: int) -> Any:
            return jax.tree.map(lambda values: np.pad(values, (0, count)), tree)

        warp = replace(grown(warp, spare[0]), knee=np.r_[warp.knee, [SPARE_KNEE] * spare[0]])
        usual = np.linspace(-SPARE_KNEE, SPARE_KNEE, len(self.typical))[:, None].repeat(spare[0], 1)
        owners = np.r_[
            self.owners[:curves], [columns] * spare[0], self.owners[curves:], [columns] * spare[1]
        ]
        embedding = Embedding(warp, *grown((indicators, mean), spare[1]))
        return Blend(embedding, np.c_[self.typical, usual], owners.astype(int), self.detail)

    def start(self, columns: int) -> tuple[Warping, Scales]:
        curves, room = len(self._curved), size_class(columns + 1)
        return Warping.start(curves), Scales.start(columns, curves, room - columns)

    def kernel(self, scales: Scales, warping: Warping) -> tuple[Kernel, Array]:
        """The sum of the terms, and its approximate variance at a typical row."""
        features, curve_count = self._build_features(scales, warping), len(self._curved)
        smooth, rough, linear, curve = scales.sensitivities[:, self.owners]
        variances, (numbers, indicators) = self.variances(scales), jnp.split(linear, [curve_count])
        raw = numbers * INITIAL_RAW_RATIO * jnp.exp(scales.amplitudes[4])
        bumps = Bumps(jnp.asarray(KNOTS), scales.bump_widths, curve[:curve_count] ** 2)
        additive = AdditiveFeatures(bumps, jnp.concatenate([indicators, numbers, raw]))
        fine = Matern32(self.detail.width * jnp.exp(scales.detail_width))
        fine = Transformed(fine, Select(np.array([len(linear) + 2 * curve_count]))) * variances[4]
        terms = (
            Transformed(Gaussian(), Metric(smooth, scales.mixing))
            * (Constant() * variances[0] + fine)
            + Transformed(Matern32(), Metric(rough, scales.mixing)) * variances[1]
            + Transformed(Linear(), additive)
        )
        return Transformed(terms, features), variances.sum()

    def _build_features(self, scales: Scales, warping: Warping) -> TableFeatures:
        warp = warping.applied(self.embedding.warp, self.typical)
        levels = np.linspace(0, len(self.typical) - 1, SEGMENT_COUNT + 1, dtype=int)
        knots = (
            asinh((self.typical[levels] - warp.pivot) / warp.knee) - warp.mean
        ) / warp.deviation
        raw_std = jnp.sqrt(self.typical.var(0) + 1e-24 * self.embedding.warp.knee**2)
        return TableFeatures(
            replace(self.embedding, warp=warp),
            PiecewiseWarp.from_log_slopes(knots, scales.log_slopes),
            Indicators(warp.columns, self.typical.mean(0), 1 / raw_std),
            Select(self.detail.column),
        )

    def variances(self, scales: Scales) -> Numbers:
        """The variance of each of the `TERMS` at a typical row."""
        xp, (_, _, linear, curve) = namespace(scales.amplitudes), scales.sensitivities**2
        smooth, rough, detail = (INITIAL_AMPLITUDES * xp.exp(scales.amplitudes[:3])) ** 2
        curves = curve[self._curved].sum()
        raw = linear[self._curved].sum() * (INITIAL_RAW_RATIO * xp.exp(scales.amplitudes[4])) ** 2
        return xp.stack([smooth, rough, linear.sum() + raw, curves, detail * self.detail.size])

    def effects(self, scales: Scales) -> Array:
        """The approximate variance of ``f`` along each column, with the others held fixed."""
        variances, (smooth, rough, linear, curve) = self.variances(scales), scales.sensitivities**2
        curves = curve * jnp.zeros_like(curve).at[self._curved].set(1)
        radial = variances[0] * jnp.expm1(-2 * smooth) + variances[1] * jnp.expm1(-3 * rough)
        return linear + curves - radial

    def bandwidths(self, scales: Scales) -> np.ndarray:
        """The bandwidths, in the columns' units, of a Gaussian kernel that falls off as quickly."""
        variances, (smooth, rough, linear, curve) = self.variances(scales), scales.sensitivities**2
        rate, unit = variances[0] * smooth + 1.5 * variances[1] * rough + linear / 2, 1 + 0 * smooth
        warped, indicators = self._curved, self.embedding.indicators
        rate[warped] += curve[warped] / scales.bump_widths**2 / 2
        unit[warped] = 1.25 * np.abs(self.typical - np.median(self.typical, axis=0)).mean(0)
        unit[self.owners[len(warped) :]] = 1 / np.where(indicators.slope, indicators.slope, 1)
        return unit * np.sqrt(variances.sum() / rate)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Plain(KernelFamily[Scales]):
    """The user's kernel on the raw columns: one ``given`` whole, or a ``kind`` with ARD."""

    features: Indicators
    units: Float[Leaf, " d"]  # a usual distance along each column
    given: Kernel | None
    kind: type[Radial] = field(metadata={"static": True})

    @property
    def name(self) -> str:
        return (self.kind if self.given is None else type(self.given)).__name__.lower()

    def start(self, columns: int) -> tuple[Warping, Scales]:
        return Warping.start(0), Scales.start(columns, 0)

    def kernel(self, scales: Scales, warping: Warping) -> tuple[Kernel, Array]:
        """The kernel, and the amplitude that is a factor of it."""
        kernel, amplitude = self.given, jnp.exp(2 * scales.amplitudes[0])
        if kernel is None:
            kernel = self.kind(self.bandwidths(scales)[self.features.columns])
        return Transformed(kernel, self.features) * amplitude, amplitude

    def effects(self, scales: Scales) -> Array:
        """As `Blend.effects`."""
        return -jnp.exp(2 * scales.amplitudes[0]) * jnp.expm1(-2 * scales.sensitivities[0] ** 2)

    def bandwidths(self, scales: Scales) -> Numbers:
        """One for each column; NaN if the given kernel has none of its own."""
        if self.given is None:
            return self.units / scales.sensitivities[0]
        bandwidths = np.empty(len(self.units))
        bandwidths[self.features.columns] = getattr(self.given, "bandwidth", np.nan)
        return bandwidths


def group_effect(log_amplitude: Array, column: int) -> Kernel:
    """The kernel of a random intercept: constant within a group, and zero between groups."""
    same_group = Transformed(Gaussian(0.1), Select(jnp.array([column])))  # codes are integers
    return same_group * (0.3 * jnp.exp(log_amplitude)) ** 2
