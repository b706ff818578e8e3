"""The terms that only some tables need, and how what `series` proposes becomes such terms."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..gp.covariance import NO_DETAIL, Blend, Detail
from ..gp.curve import HORIZON, LINE_AND_STEPS, NO_SHARP_TERMS, Curve, PerTerm
from ..gp.cycles import Cycle
from ..gp.inputs import Profile
from ..gp.kernel_family import KernelFamily
from ..numerics.padding import padded, size_class
from ..series.decomposition import Decomposition
from ..series.periods import Season

MIN_TURNS = 2  # for which a cycle's shape lasts
PHASE_ERROR = 0.01  # turns over the span, for each radian of bandwidth: a step in learning a period


class Structure(NamedTuple):
    """The terms of one model. Sizes are in the labels' units, since ``g`` is chosen later."""

    kernels: KernelFamily
    cycles: tuple[Cycle, ...] = ()
    noise_profile: Profile | None = None
    linear: bool = False  # whether the labels stay untransformed, with noise that ignores f

    def with_detail(self, detail: Detail | None) -> "Structure":
        if not isinstance(self.kernels, Blend):
            return self
        return self._replace(kernels=replace(self.kernels, detail=detail or NO_DETAIL))

    def in_spreads(self, spread: float) -> "Structure":
        cycles = tuple(cycle._replace(size=cycle.size / spread) for cycle in self.cycles)
        return self._replace(kernels=self.kernels.in_spreads(spread), cycles=cycles)

    def like(self, fullest: "Structure") -> "Structure":
        """Padded with cycles of size zero to the shape of ``fullest``, to share compiled code."""
        absent = (cycle._replace(size=0.0) for cycle in fullest.cycles[len(self.cycles) :])
        return self._replace(cycles=(*self.cycles, *absent))

    def without_sharp_terms(self) -> "Structure":
        """A curve without its sharp features and steps, in arrays of the same shapes."""
        assert isinstance(self.kernels, Curve)
        return self._replace(
            kernels=replace(self.kernels, sizes=self.kernels.sizes * NO_SHARP_TERMS)
        )

    def stationary(self) -> "Structure":
        """A curve without sharp features, steps, cycles or varying noise."""
        return Structure(
            self.without_sharp_terms().kernels, (), self.noise_profile and self.noise_profile * 0.0
        )

    def straightened(self) -> "Structure":
        """A curve that is a line with steps and cycles, on untransformed labels."""
        assert isinstance(self.kernels, Curve)
        kernels = replace(self.kernels, sizes=self.kernels.sizes * LINE_AND_STEPS)
        return self._replace(kernels=kernels, linear=True)


def cycle_of(season: Season, column: int, span: float, is_long: bool) -> Cycle:
    """The kernel term for a season. Its bandwidth is narrow enough for the last harmonic."""
    least_drift = max(MIN_TURNS * season.period, is_long * span / 2)
    bandwidth = 2 / season.harmonics.max()
    leeway = (not season.exact) * PHASE_ERROR * bandwidth * season.period / span
    numbers = season.period, 1.5 * season.values.std(), bandwidth, span, least_drift, leeway
    return Cycle(np.array([column]), *map(np.float64, numbers))


def structure_of(curve: Curve, decomposition: Decomposition, is_long: bool) -> Structure:
    """The curve with this decomposition's clock, steps, cycles and noise."""
    knots, span = decomposition.knots, float(np.ptp(decomposition.knots))
    size = size_class(len(knots) + 2)

    def profile(values: np.ndarray, first_slope: float = 0, last_slope: float = 0) -> Profile:
        far = HORIZON * span
        ends = values[0] - far * first_slope, values[-1] + far * last_slope
        table = np.r_[knots[0] - far, knots, knots[-1] + far], np.r_[ends[0], values, ends[1]]
        return Profile(*(padded(column, size) for column in table))

    widths, squares = decomposition.widths, np.cumsum(decomposition.jumps**2)
    ticks = decomposition.ticks
    total = squares[-1]
    shares = squares / (total or 1) - 0.5
    kernels = replace(
        curve,
        clock=profile(ticks - ticks[-1] / 2, 1 / widths[0], 1 / widths[-1]),
        steps=profile(shares, 1 / span, 1 / span) if total else None,  # they go on as they came
        sizes=np.array(PerTerm(sharp=decomposition.bends.max() / 2, steps=np.sqrt(total))),
    )
    cycles = tuple(cycle_of(season, 0, span, is_long) for season in decomposition.seasons)
    log_noise = np.log(decomposition.noise)
    return Structure(kernels, cycles, profile(log_noise - np.median(log_noise)))
