"""A periodogram and a regression that outliers do not sway. Positions run from 0 to 1."""

from typing import NamedTuple, Self

import numpy as np
from scipy.fft import next_fast_len
from scipy.linalg import solveh_banded
from scipy.ndimage import median_filter
from scipy.sparse import csr_array

from .points import PerPoint, Points

OVERSAMPLING = 6  # frequencies for each one that the span can tell apart
FINENESS = 4  # cells of the transform's grid between close points
CLIP = 2  # times the scores' usual size: lower resists outliers, but blunts spiky cycles
WIDEST = 64  # frequencies on each side that make up the background


class Periodogram(NamedTuple):
    """Power at evenly spaced frequencies, which count turns over the span."""

    power: np.ndarray
    spacing: float

    @classmethod
    def of(cls, residuals: Points) -> Self:
        """The periodogram of the clipped residuals, by an FFT of their sums on an even grid."""
        t, highest = residuals.t, highest_frequency(residuals.t)
        cells = grid_cells(t) or round(2 * FINENESS * highest)
        size, psi = next_fast_len(OVERSAMPLING * cells, True) or 1, influence(residuals)
        grid = np.bincount(np.round(t * cells).astype(int), psi - psi.mean())
        power = np.abs(np.fft.rfft(grid, size)[: int(highest * size / cells) + 1]) ** 2
        return cls(power + 1e-300, cells / size)

    def at(self, frequencies: np.ndarray) -> np.ndarray:
        return np.interp(frequencies / self.spacing, np.arange(len(self.power)), self.power)

    def over_background(self, frequency: float) -> "Periodogram":
        """Divided by its running median, over a window that suits this frequency and the next."""
        thinning, reach = OVERSAMPLING // 2, int(np.clip(1.5 * frequency, 9, 2 * WIDEST))
        median = median_filter(self.power[::thinning], 2 * reach + 1, mode="reflect")
        return self._replace(
            power=self.power * np.log(2) / median.repeat(thinning)[: len(self.power)]
        )

    def significance(self, frequency: float, power: float) -> float:
        """``-log p`` in an F-test of this power against the median power around its frequency.

        Comparing with nearby frequencies, and not with white noise, keeps slow drift from passing
        for a cycle.
        """
        low = max(frequency / 2, frequency - WIDEST)
        high = frequency + np.clip(frequency / 2, 6, WIDEST)
        around = self.power[int(low / self.spacing) : int(high / self.spacing)]
        freedom = len(around) * self.spacing / 2  # a median makes half as much of them as a mean
        return float(freedom * np.log1p(power * np.log(2) / np.median(around) / freedom))


def highest_frequency(t: PerPoint) -> float:
    """The Nyquist frequency of the closer points, since uneven sampling shows faster cycles."""
    return min(0.5 / float(np.quantile(np.diff(t), 0.1)), 8.0 * len(t))


def grid_cells(t: PerPoint) -> int:
    """The number of cells in the even grid that the points lie on, gaps allowed; 0 if none."""
    cells = round(2 * highest_frequency(t))
    return cells * bool(np.abs(t * cells - np.round(t * cells)).max() < 0.5 / FINENESS)


def huber_weights(residuals: Points) -> PerPoint:
    """Huber's IRLS weight: the share of each residual that is left after clipping."""
    sizes = np.abs(residuals.scores) + 1e-300
    return np.minimum(CLIP * np.quantile(sizes, 0.6) / sizes, 1)


def influence(residuals: Points) -> PerPoint:
    """Huber's influence function, psi, of each score, over the point's error."""
    return huber_weights(residuals) * residuals.scores / residuals.error


def trend_pieces(frequency: float, points: int) -> int:
    """How many pieces a piecewise linear trend can have without following this frequency."""
    return int(np.clip(0.6 * frequency, 1, max(points // 12, 1)))


def robust_fit(points: Points, pieces: int, columns: np.ndarray) -> tuple[Points, np.ndarray]:
    """Huber regression, by IRLS, on a piecewise linear trend and ``columns``.

    Returns the residuals, and the coefficients of the columns.
    """
    t, y, error = points
    piece = np.minimum((t * pieces).astype(int), pieces - 1)
    right = t * pieces - piece
    places = np.tile(np.arange(len(t)), 2), np.r_[piece, piece + 1]
    hats = csr_array((np.r_[1 - right, right], places), shape=(len(t), pieces + 1))
    residuals, coefficients = points._replace(y=y - np.median(y)), np.zeros(columns.shape[1])
    table, precision = np.c_[y, columns], (np.median(error) / error) ** 2
    for _ in range(8):
        weight = np.maximum(huber_weights(residuals) * precision, 1e-12)
        # The line's normal equations are tridiagonal. A trace of stiffness bridges the gaps.
        beside = np.bincount(piece, weight * right * (1 - right), pieces) - 1e-6
        own = hats.T @ weight - np.pad(beside, (1, 0)) - np.pad(beside, (0, 1))
        sums = hats.T @ (weight[:, None] * table)
        left = table - hats @ solveh_banded([np.pad(beside, (1, 0)), own], sums)
        products = left.T @ (weight[:, None] * left)
        ridge = np.diag(1e-9 * np.diag(products)[1:] + 1e-2 * np.median(weight))
        coefficients = np.linalg.solve(products[1:, 1:] + ridge, products[1:, 0])
        residuals = points._replace(y=left[:, 0] - left[:, 1:] @ coefficients)
    return residuals, coefficients
