"""Common mistakes that would explain a suspect label."""

import re
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy.ndimage import median_filter
from scipy.special import ndtri

from ..tuning.diagnosis import COVERAGE, Diagnostics

FACTORS = np.array([-1, 10, 100, 1000, 1e6, 0.1, 0.01, 0.001, 1e-6])  # the label over the truth
LEAST_ODDS = 1.5  # for a factor, against a label of any size
LEAST_EXCESS = 5  # how many times commoner than usual a label must be, to count as a code
NEARBY_LABELS = 21
_SENTINEL = re.compile(
    r"0|-1|-?9{2,}(\.9+)?|-?9\.9+e\+\d+|-?8{3,}|-?3276[78]|65535|-?214748364[78]"
)


class Slip(NamedTuple):
    kind: Literal["sentinel", "sign", "too large", "too small"]
    size: float  # the sentinel, or how many times too large or too small

    def undone(self, label: float) -> float:
        """What the label would be without the slip. A sentinel hides that."""
        match self.kind:
            case "sign":
                return -label
            case "too large":
                return label / self.size
            case "too small":
                return label * self.size
            case "sentinel":
                return np.nan


def likely_slips(suspects: Diagnostics, trusted: np.ndarray) -> list[Slip | None]:
    """A slip for each suspect row that one fits. ``trusted`` holds the other rows' labels."""
    factors = _factors(suspects)
    sentinels = _sentinels(suspects, trusted, np.isnan(factors))
    pairs = zip(suspects.observed.tolist(), factors.tolist(), strict=True)
    return [Slip("sentinel", y) if y in sentinels else _slip_by(factor) for y, factor in pairs]


def _sentinels(suspects: Diagnostics, trusted: np.ndarray, unexplained: np.ndarray) -> set[float]:
    """Codes for "no value": customary ones that no trusted row has, and any that keep recurring.

    Among thousands of suspects many labels recur by chance, so a code must be far commoner than
    the labels next to it. Copies of one row share their prediction, and count once.
    """
    predictions = pd.Series(np.where(unexplained, suspects.held_out, np.nan))
    repeats = predictions.groupby(suspects.observed).nunique()
    labels, counts, known = repeats.index.to_numpy(float), repeats.to_numpy(), np.sort(trusted)
    among_trusted = np.searchsorted(known, labels, "right") - np.searchsorted(known, labels)
    customary = np.array([bool(_SENTINEL.fullmatch(f"{y:.12g}")) for y in labels], bool)
    usual = np.maximum(median_filter(counts, NEARBY_LABELS, mode="constant"), among_trusted)
    recurring = counts > LEAST_EXCESS * np.maximum(usual, 1)
    return set(labels[(customary & (among_trusted == 0)) | recurring].tolist())


def _factors(suspects: Diagnostics) -> np.ndarray:
    """The factor whose removal puts each label where it was expected, or NaN.

    The expected range gives a normal density for the logarithm of the true label. A label of any
    size would have a density of one for each decade, so the corrected label's density is the odds
    for the slip. A range that spans a decade, or holds zero, would suit any label and gets none.
    """
    with np.errstate(all="ignore"):  # where a logarithm does not exist, no factor fits
        sign = np.sign(suspects.upper)
        low, high = np.log10(sign * suspects.lower), np.log10(sign * suspects.upper)
        deviation = np.abs(high - low) / (2 * ndtri((1 + COVERAGE) / 2))
        logarithms = np.log10(sign * suspects.observed / FACTORS[:, None])
        scores = (logarithms - (low + high) / 2) / deviation
        odds = np.nan_to_num(np.exp(-(scores**2) / 2) / (np.sqrt(2 * np.pi) * deviation))
    return np.where(odds.max(0) >= LEAST_ODDS, FACTORS[odds.argmax(0)], np.nan)


def _slip_by(factor: float) -> Slip | None:
    if np.isnan(factor):
        return None
    if factor < 0:
        return Slip("sign", 1)
    return Slip("too large", factor) if factor > 1 else Slip("too small", round(1 / factor))
