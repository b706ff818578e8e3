"""Find cycles: a robust periodogram proposes them, and a harmonic regression tests each."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.ndimage import maximum_filter1d

from .points import CODE_DISTANCE, PerPoint, Points
from .spectrum import (
    OVERSAMPLING,
    Periodogram,
    grid_cells,
    highest_frequency,
    huber_weights,
    influence,
    robust_fit,
    trend_pieces,
)

CALENDAR = (1.0, 7.0, 365.2425)  # days
MAX_CYCLES, MAX_HARMONICS = 4, 96
MIN_TURNS = 1.9  # of a cycle within the data
BAND = 4  # the ratio of the frequencies that share one trend
# The significance, -log p, that a cycle needs: one found by search, beyond the log of the number of
# frequencies tried, and one of the calendar. Lower finds fainter cycles, and false ones.
SEARCH_THRESHOLD, CALENDAR_THRESHOLD = 10, 6
HARMONIC_THRESHOLD = 3  # the significance that each harmonic must bring
FAINT = 0.1  # of the strongest harmonic's amplitude. A fainter one cannot lengthen the period
NEAR_WHOLE = 0.2  # turns over the span, by which a period may differ from a whole number of points
MAX_PRECISE = 0.3  # of the median error; a few points with less would be all that a test sees
SIDEBAND = 1.5  # turns. A line so near a cycle's is that cycle, growing or fading


class Season(NamedTuple):
    """A cycle that was found: its period, its harmonics and its value at each point."""

    period: float
    harmonics: np.ndarray
    values: PerPoint
    significance: float  # -log p
    calendar: bool  # whether the period came from the calendar, and not from the search
    exact: bool  # whether the period is known, and not only estimated


class Waves(NamedTuple):
    """A robust regression on a trend and some harmonics of one frequency."""

    frequency: float
    harmonics: np.ndarray
    turns: np.ndarray  # exp(2 pi i frequency harmonic t), for each point and harmonic
    amplitudes: np.ndarray  # complex
    residuals: Points
    extra: np.ndarray  # the coefficients of any other columns

    @classmethod
    def of(cls, points: Points, frequency: float, harmonics: np.ndarray, *extra: PerPoint) -> Self:
        turns = np.exp(2j * np.pi * frequency * np.outer(points.t - 0.5, harmonics))
        columns = np.column_stack([turns.view(float), *extra])
        residuals, fitted = robust_fit(points, trend_pieces(frequency, len(turns)), columns)
        own, others = np.split(fitted, [2 * len(harmonics)])
        return cls(frequency, harmonics, turns, own.view(complex).conj(), residuals, others)

    @property
    def values(self) -> PerPoint:
        return (self.turns @ self.amplitudes).real

    def refined(self, points: Points) -> "Waves":
        """The regression after one Gauss-Newton step on the frequency."""
        rates = 2j * np.pi * self.harmonics * self.amplitudes
        slope = (points.t - 0.5) * (self.turns @ rates).real
        step = Waves.of(points, self.frequency, self.harmonics, slope).extra[0]
        return Waves.of(points, self.frequency + np.clip(step, -0.25, 0.25), self.harmonics)

    def significance(self) -> np.ndarray:
        """``-log p`` for each harmonic, against the spectrum of the residuals."""
        residuals, count = self.residuals, len(self.turns)
        # Clipping shrinks the noise's part in the cycle, as it does in what is left.
        cycle = self.values / residuals.error**2 * np.mean(huber_weights(residuals) == 1)
        powers = np.abs((cycle + influence(residuals)) @ self.turns) ** 2
        fitted = 2 * len(self.harmonics) + trend_pieces(self.frequency, count)
        left, frequencies = Periodogram.of(residuals), self.frequency * self.harmonics
        return np.array(list(map(left.significance, frequencies, powers * (1 - fitted / count))))


def find_seasons(points: Points, calendar: Sequence[float] = ()) -> list[Season]:
    """The cycles, strongest first. Each is subtracted before the next is sought.

    The periods in ``calendar`` are tested as they stand, against a lower threshold.
    """
    sane = _within(points.t, 5) & _within(points.y, CODE_DISTANCE)
    t, y, error = points.take(sane)
    span, seasons = t[-1] - t[0], []
    rest = Points(
        (t - t[0]) / span, y / (np.ptp(y) or 1), np.maximum(error / np.median(error), MAX_PRECISE)
    )
    highest, known = highest_frequency(rest.t), span / np.array(calendar)
    for _ in range(MAX_CYCLES):
        found = (_tested(rest, *candidate) for candidate in _candidates(rest, known))
        needed = {True: CALENDAR_THRESHOLD, False: SEARCH_THRESHOLD + np.log(highest)}
        if not (proven := [s for s in found if s.significance > needed[s.calendar]]):
            break
        seasons.append(best := max(proven, key=lambda season: season.values.std()))
        rest = rest._replace(y=rest.y - best.values)
        known = known[np.abs(known - 1 / best.period) > 0.5]

    def in_units(season: Season) -> Season:
        values = np.interp(points.t, t, season.values * np.ptp(y))
        # Rounded, so that a period of 7 does not come back as 7.000000000000001.
        return season._replace(period=float(f"{season.period * span:.13g}"), values=values)

    return list(map(in_units, _merged(seasons)))


def shows_line(residuals: Points, columns: int) -> bool:
    """A quick test for a spectral line in nearly white residuals, corrected for so many columns."""
    t = residuals.t
    power = Periodogram.of(residuals._replace(t=(t - t[0]) / (t[-1] - t[0]))).power
    return bool(power.max() / power.mean() > np.log(columns * len(power)) + HARMONIC_THRESHOLD)


def _within(values: PerPoint, ranges: float) -> np.ndarray:
    """Whether each is within so many interquartile ranges of the median."""
    low, median, high = np.quantile(values, [0.25, 0.5, 0.75])
    return np.abs(values - median) <= ranges * (high - low or np.inf)


def _candidates(points: Points, known: np.ndarray) -> Iterator[tuple[float, np.ndarray, bool]]:
    """Yield each band's strongest line and calendar frequencies, as arguments for `_tested`."""
    highest, low, count = highest_frequency(points.t), MIN_TURNS, len(points.t)
    while low < highest:
        residuals = robust_fit(points, trend_pieces(low, count), np.empty((count, 0)))[0]
        periodogram = Periodogram.of(residuals)
        power, lines = periodogram.power, periodogram.over_background(low)
        frequencies = periodogram.spacing * np.arange(len(power))
        peaks = power == maximum_filter1d(power, OVERSAMPLING + 1)
        ratios = lines.power * (peaks & (frequencies >= low) & (frequencies < BAND * low))
        # In the lowest band a line's own leakage is much of its background.
        if ratios.max() > np.log(BAND * low) + (1 if low == MIN_TURNS else SEARCH_THRESHOLD / 2):
            # Gaps give a line aliases that stand out as much, but are weaker.
            strongest = np.argmax(power * (ratios > ratios.max() / 4))
            frequency = _fundamental(lines, frequencies[strongest], highest)
            if not (np.abs(known - frequency) < 0.5).any():
                yield frequency, _harmonics(lines, frequency, highest), False
        for frequency in known[(known >= low) & (known < min(BAND * low, 0.9 * highest))]:
            yield frequency, _harmonics(lines, frequency, highest), True
        low *= BAND


def _multiples(frequency: float, highest: float) -> np.ndarray:
    return np.arange(1, min(max(int(1.001 * highest / frequency), 1), MAX_HARMONICS) + 1)


def _fundamental(lines: Periodogram, frequency: float, highest: float) -> float:
    """The fundamental of a line: the fraction of its frequency whose multiples have most power."""

    def support(k: int) -> float:
        ratios = lines.at(frequency / k * _multiples(frequency / k, highest))
        return np.cumsum(np.minimum(ratios, 9) - HARMONIC_THRESHOLD - 0.5)[k - 1 :].max(
            initial=-np.inf
        )

    return frequency / max(range(1, min(int(frequency / MIN_TURNS), 16) + 1), key=support)


def _harmonics(lines: Periodogram, frequency: float, highest: float) -> np.ndarray:
    """The harmonics to fit: the first three, and those that stand out until they thin out."""
    multiples = _multiples(frequency, highest)
    ratios = lines.at(frequency * multiples)
    last = np.argmax(np.cumsum(np.minimum(ratios, 20) - HARMONIC_THRESHOLD)) + 1
    return multiples[(multiples <= 3) | ((ratios > HARMONIC_THRESHOLD / 2) & (multiples <= last))]


def _tested(points: Points, frequency: float, harmonics: np.ndarray, calendar: bool) -> Season:
    """Refine a candidate's frequency by harmonic regression, and compute its significance."""
    count, exact = len(points.t), calendar
    waves = Waves.of(points, frequency, harmonics := harmonics[: max(count // 6, 1)])
    if not calendar:
        waves = waves.refined(points).refined(points)
        # Evenly spaced labels usually follow a calendar, whose cycles hold a whole number of them.
        whole = grid_cells(points.t) / max(round(grid_cells(points.t) / waves.frequency), 1)
        if abs(whole - waves.frequency) < NEAR_WHOLE:
            candidate = Waves.of(points, whole, harmonics)
            misfit, own = (np.abs(fit.residuals.scores).sum() for fit in (candidate, waves))
            waves, exact = (
                (candidate, True) if misfit < own * (1.05 + 4 / count) else (waves, False)
            )
    each, sizes = waves.significance(), np.abs(waves.amplitudes)
    shown = each >= min(2 * HARMONIC_THRESHOLD, each.max())
    common = np.gcd.reduce(harmonics[shown & (sizes >= FAINT * sizes[shown].max())])
    if common > 1 and not calendar:
        multiples = harmonics[harmonics % common == 0] // common
        return _tested(points, float(common * waves.frequency), multiples, calendar)
    significance = max(each.max(), each.sum() - HARMONIC_THRESHOLD * harmonics[-1])
    return Season(
        1 / waves.frequency, harmonics[shown], waves.values, significance, calendar, exact
    )


def _merged(seasons: list[Season]) -> list[Season]:
    """Merge each cycle into an earlier one, if its frequency is a multiple of that one's."""
    merged: list[Season] = []
    for season in seasons:
        for k, earlier in enumerate(merged):
            multiple = round(earlier.period / season.period)
            leeway = SIDEBAND if multiple == 1 else NEAR_WHOLE
            if abs(multiple / earlier.period - 1 / season.period) < leeway and not season.calendar:
                harmonics = np.union1d(earlier.harmonics, multiple * season.harmonics)
                values = earlier.values + season.values
                merged[k] = earlier._replace(harmonics=harmonics, values=values)
                break
        else:
            merged.append(season)
    return merged
