"""Choose how each column enters the kernel."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from ..gp.covariance import Blend, Plain
from ..gp.curve import NO_SHARP_TERMS, Curve
from ..gp.inputs import NO_LEVEL, Embedding, Gaps, Imputer, Indicators, Profile, Warp, Warping
from ..kernels import Gaussian, Kernel, Linear, Product, Radial, Scaled, Sum
from .rows import Rows, usual_range
from .settings import Settings

MAX_FEATURES = 5000
PILOT_ROWS = 4096  # that the pilot fit describes: enough to see a column's shape, and cheap
TYPICAL_VALUES = 128  # quantiles by which a warp is standardised at each step of tuning
# The least bandwidth of a long series' Gaussian term, in standard deviations. Narrower would need
# more landmarks.
LONG_BANDWIDTH = 0.25
SENTINEL_DISTANCE, MIN_DISTINCT_VALUES = 8, 12  # the first in ranges of the other values
RARE_SHARE = 0.01  # a value held by fewer rows may be missing from a random sample
# How many rows with rare values are always tuned on. More show their effects better, but make the
# sample less like the table.
ROWS_PER_RARE_VALUE, MAX_RARE_ROWS = 8, 96


class Columns(NamedTuple):
    """Each column is a category, a flag of two values, a number to warp, or a constant.

    The last ``marks`` of them mark missing values, as the `Imputer` has it.
    """

    levels: np.ndarray  # of each category column, and 0 for others
    least: np.ndarray
    most: np.ndarray
    warped: np.ndarray  # the indices of the columns
    marks: int

    @classmethod
    def of(cls, x: np.ndarray, levels: np.ndarray, imputer: Imputer) -> Self:
        levels = np.pad(levels, (0, len(imputer.marked)))
        x = x[:, : len(levels)]
        least, most = x.min(0), x.max(0)
        warped = np.flatnonzero(((x > least) & (x < most)).any(0) & (levels == 0))
        return cls(levels, least, most, warped, len(imputer.marked))

    def kernels(self, x: np.ndarray, settings: Settings, is_long: bool) -> Blend | Curve | Plain:
        """The kernel family: `Plain` if the user gave one, `Curve` for one number, or `Blend`."""
        x = x[:PILOT_ROWS, : len(self.levels)]
        if settings.kernel is not None:
            return self._plain(x, settings.kernel)
        blend = self._blend(x)
        if len(self.levels) - self.marks > 1 or not len(self.warped):
            return blend.padded(len(self.levels))
        span = self.most[:1] - self.least[:1]
        deviation = np.std(x[:, 0] / span) * span or span
        standard = Indicators(self.warped, np.median(x[:, :1], 0), 1 / deviation)
        level = Profile(np.arange(2.0), np.zeros(2))
        least = np.float64(is_long * LONG_BANDWIDTH)
        return Curve(
            blend.embedding.warp, blend.typical, standard, level, None, NO_SHARP_TERMS, least
        )

    def build_embedding(self, x: np.ndarray) -> Embedding:
        """The padded embedding of the rows ``x``, standardized, before any warp is learnt."""
        blend = self._blend(x[:, : len(self.levels)]).padded(len(self.levels))
        warp = Warping.start(blend.typical.shape[1]).applied(blend.embedding.warp, blend.typical)
        return replace(blend.embedding, warp=warp)

    def gaps(self, imputer: Imputer) -> Gaps:
        """Where values are missing. The variance is 1, or 0 if the known values are all alike."""
        levels, least, most = (v[: len(imputer.fill)] for v in (self.levels, self.least, self.most))
        return Gaps.of(imputer, levels > 0, 1.0 * (most > np.where(levels, 0, least)))

    def rare_rows(self, x: np.ndarray) -> np.ndarray:
        """The indices of a few rows for each rare category, and for each nearly constant column."""
        found = [np.arange(0)]
        for column, levels in zip(x.T, self.levels, strict=False):
            codes = column.astype(int) + 1 if levels else 1 * (column != np.median(column[:1001]))
            counts = np.bincount(codes)
            rare = np.flatnonzero((counts > 1) & (counts < RARE_SHARE * len(x)))
            found += [np.flatnonzero(codes == code)[:ROWS_PER_RARE_VALUE] for code in rare[:24]]
        # A flag is a whole column, so it comes before one level among many.
        rows = np.concatenate(sorted(found, key=lambda rows: -len(rows))[:MAX_RARE_ROWS])
        return np.unique(rows[: min(MAX_RARE_ROWS, len(x) // 20)])

    def _indicators(self, others: np.ndarray, origin: np.ndarray, slope: np.ndarray) -> Indicators:
        """One for each category's level, the unknown one included, and for each of ``others``."""
        features = [(k, origin[k], slope[k]) for k in others]
        for k in np.flatnonzero(self.levels):
            codes = range(-1 * (self.least[k] < 0), self.levels[k] + 1)
            features += [(k, code, 0) for code in codes]
        columns, level, slopes = np.array(sorted(features), float).reshape(-1, 3).T
        return Indicators(columns.astype(int), level, slopes)

    def _plain(self, x: np.ndarray, kernel: Kernel | type[Radial]) -> Plain:
        zero = np.zeros(len(self.levels))
        features = self._indicators(np.flatnonzero(self.levels == 0), zero, zero + 1)
        # A bandwidth must be finite, even where a constant column has no range.
        units = np.minimum(usual_range(x) / 2.5, 1e12 * np.maximum(np.abs(x).max(0), 1))
        units = np.where(self.levels, 1, units)
        if isinstance(kernel, type):
            return Plain(features, units, None, kernel)
        return Plain(features, units, self._per_feature(kernel, features), Gaussian)

    def _per_feature(self, kernel: Any, features: Indicators) -> Any:
        """Each bandwidth or scale that is given per column, repeated for that column's features."""
        if isinstance(kernel, Sum | Product | Scaled):
            parts = {name: self._per_feature(part, features) for name, part in vars(kernel).items()}
            return replace(kernel, **parts)
        name = "scale" if isinstance(kernel, Linear) else "bandwidth"
        if not isinstance(kernel, Radial | Linear) or np.size(given := getattr(kernel, name)) == 1:
            return kernel
        if np.shape(given) != (count := len(self.levels) - self.marks,):
            raise ValueError(
                f"{name} must be one number or one for each of the {count} features, but has "
                f"shape {np.shape(given)}."
            )
        # The marks of missing values take their scale from no one, so they get 1.
        return replace(kernel, **{name: np.r_[given, np.ones(self.marks)][features.columns]})

    def _blend(self, x: np.ndarray) -> Blend:
        flags = np.flatnonzero((self.levels == 0) & (self.most > self.least))
        flags, span = np.setdiff1d(flags, self.warped), self.most - self.least
        indicators = self._indicators(flags, self.least, 2**0.5 / np.where(span, span, 1))
        values = x[:, indicators.columns] - indicators.level
        mean = np.where(indicators.slope == 0, values == 0, values * indicators.slope).mean(0)
        numbers = x[:, self.warped]
        typical = np.sort(numbers, axis=0)[
            np.linspace(0, len(x) - 1, TYPICAL_VALUES).round().astype(int)
        ]
        pivot, knee = np.array([_first_warp(column) for column in numbers.T]).reshape(-1, 2).T
        embedding = Embedding(
            Warp(self.warped, pivot, knee, 0 * knee, 0 * knee + 1), indicators, mean
        )
        return Blend(embedding, typical, np.r_[self.warped, indicators.columns])


def imputer_for(rows: Rows, levels: np.ndarray, grouped: bool, has_error_bars: bool) -> Imputer:
    """A missing number becomes the median, and a missing category a level of its own."""
    x = rows.x[:, : len(levels)]
    sentinels = np.array([_find_sentinels(column[:PILOT_ROWS]) for column in x.T]).T
    sentinels[:, levels > 0] = np.nan
    is_missing = np.isnan(x) | (x == sentinels[0]) | (x == sentinels[1])
    missing = is_missing.any(0)
    known = (column[~mask][:PILOT_ROWS] for column, mask in zip(x.T, is_missing.T, strict=True))
    medians = [np.median(values) if len(values) else 0.0 for values in known]
    fill = np.where(levels > 0, np.where(missing, NO_LEVEL, levels), medians)
    usual_error = np.median(rows.x[:, len(levels)]) if has_error_bars else None
    return Imputer(fill, np.flatnonzero(missing & (levels == 0)), grouped, usual_error, sentinels)


def _find_sentinels(column: np.ndarray) -> tuple[float, float]:
    """The lowest and the highest value, each if it is a code such as -999, and otherwise NaN.

    A code recurs, and lies so far from the other values that it cannot be on their scale.
    """
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    if len(values) < MIN_DISTINCT_VALUES:
        return np.nan, np.nan
    gaps = np.array([values[1] - values[0], values[-1] - values[-2]])
    is_code = (counts[[0, -1]] > 1) & (gaps / SENTINEL_DISTANCE > values[-2] - values[1])
    low, high = np.where(is_code, values[[0, -1]], np.nan)
    return low, high


def _first_warp(column: np.ndarray) -> tuple[float, float]:
    """The pivot and knee of the mildest warp that leaves neither skew nor heavy tails."""
    least, low, median, high, most = np.quantile(column, [0, 0.25, 0.5, 0.75, 1])
    if least == most:
        return median, max(abs(median), 1)
    scale = (most - least) * np.std(column / (most - least))
    scale = min(scale, high - low or scale)
    pivots, knees = np.meshgrid(
        [median, least, most], scale * np.array([3, 1, 0.3, 0.1, 0.03, 0.01])
    )
    bent = np.arcsinh((column[:, None] - pivots.ravel()) / knees.ravel())
    bent = (bent - bent.mean(0)) / np.maximum(bent.std(0), 1e-100)
    square = bent * bent
    badness = np.maximum((square * square).mean(0), 3) + np.abs((square * bent).mean(0))
    # A sharp knee at an end makes a logarithm, but one in the middle makes a step.
    sharpness = np.log(3 * scale / knees) * np.where(pivots == median, 0.3, 0.12)
    best = np.argmin(badness + (sharpness + 0.2 * (pivots != median)).ravel())
    return pivots.flat[best], knees.flat[best]
