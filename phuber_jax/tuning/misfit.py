"""Decide whether the robust candidate's flags are wrong labels, or rows that it fails to fit.

A mixture can describe a table well while calling the wrong part corrupt, so the held-out log score
alone cannot choose between it and the candidate without outliers. Three properties of wrong labels
can, and each is tested on held-out predictions:

1. Nothing predicts a wrong label.
2. Whether a label is wrong does not depend on its row.
3. Wrong labels stand apart from the noise, and do not continue its tail.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc

EXPLAINED_RATIO = 0.5  # of a flagged row's residual without outliers to its robust one
CHANCE_MATCH_COUNT = 2  # two wrong labels that are neighbours predict each other
MAX_CHANCE_PROBABILITY = 3e-3
MAX_COMPARED_ROWS = 256  # flagged rows whose chance of a match is computed
MIN_FLAGGED_SHARE = 0.02  # fewer flags do no harm, and are too few for tests 2 and 3
MIN_AUC, MIN_AUC_SCORE = 0.66, 3.5  # the second in standard errors
# The product of the log score gained per flag and the flags' distance, in widths of the noise. A
# skewed tail has one side, so flags on one side need more.
MIN_SEPARATION, ONE_SIDED_SEPARATION = 2, 4
MIN_TAIL_RANGE = 2.5  # the ratio of the flagged residuals' deciles; less is a cluster, and no tail
MAX_ROW_GAIN = 10  # nats


class HeldOutFit(NamedTuple):
    """One candidate's held-out results, with one value for each row."""

    prediction: np.ndarray  # the median, in the labels' units
    residual: np.ndarray  # on the scale of g
    variance: np.ndarray  # of f
    log_score: np.ndarray


class Misfit(NamedTuple):
    is_explained: np.ndarray  # the flagged rows that the columns predict
    is_noise: bool  # whether the other flagged rows are broad noise, and not wrong labels

    @property
    def is_present(self) -> bool:
        return self.is_noise or bool(self.is_explained.any())


def detect_misfit(
    y: np.ndarray, is_flagged: np.ndarray, robust: HeldOutFit, trusting: HeldOutFit
) -> Misfit:
    """Test the ``robust`` candidate's flags against the ``trusting`` one, which has no outliers."""
    residual, difference = y - robust.prediction, trusting.prediction - robust.prediction
    is_explained = _find_explained_rows(residual, difference, is_flagged)
    is_left = is_flagged & ~is_explained
    if is_left.mean() < MIN_FLAGGED_SHARE or is_flagged.all():
        return Misfit(is_explained, False)
    signals = np.abs(difference - np.median(difference)), robust.variance
    is_predictable = any(_predicts_flags(s[~is_explained], is_left[~is_explained]) for s in signals)
    gain = np.clip(robust.log_score - trusting.log_score, -MAX_ROW_GAIN, MAX_ROW_GAIN)
    is_tail = not is_explained.any() and _continues_tail(robust.residual, gain, is_flagged)
    return Misfit(is_explained, is_predictable or is_tail)


def _find_explained_rows(
    residual: np.ndarray, difference: np.ndarray, is_flagged: np.ndarray
) -> np.ndarray:
    """Mask the flagged rows whose ``residual`` the ``difference`` predicts, if not by chance."""

    def is_match(residual: np.ndarray) -> np.ndarray:
        return np.abs(residual - difference) < EXPLAINED_RATIO * np.abs(residual)

    is_explained = is_flagged & is_match(residual)
    if (count := is_explained.sum() - CHANCE_MATCH_COUNT) <= 0:
        return np.zeros_like(is_flagged)
    chance = is_match(residual[is_flagged][:MAX_COMPARED_ROWS, None]).mean()
    probability = bdtrc(count - 1, is_flagged.sum() - CHANCE_MATCH_COUNT, chance)
    return is_explained & (probability < MAX_CHANCE_PROBABILITY)


def _predicts_flags(signal: np.ndarray, is_flagged: np.ndarray) -> bool:
    """Whether flagged rows have the higher ``signal``, by the area under the ROC curve (AUC)."""
    others, values = np.sort(signal[~is_flagged]), signal[is_flagged]
    ranks = [np.searchsorted(others, values, side) for side in ("left", "right")]
    auc, standard_error = (
        np.mean(ranks) / len(others),
        np.sqrt((1 / len(values) + 1 / len(others)) / 12),
    )
    return bool(auc > max(MIN_AUC, 0.5 + MIN_AUC_SCORE * standard_error))


def _continues_tail(residual: np.ndarray, gain: np.ndarray, is_flagged: np.ndarray) -> bool:
    """Whether the flagged rows lie near the noise, and ``gain`` little log score as outliers."""
    size, one_sidedness = np.abs(residual), abs(np.sign(residual[is_flagged]).mean())
    separation = gain.sum() / is_flagged.sum() * np.median(size[is_flagged])
    low, high = np.quantile(size[is_flagged], [0.1, 0.9])
    if high < MIN_TAIL_RANGE * low:
        return False
    noise_width = np.quantile(size[~is_flagged], 0.95)
    return bool(separation < (MIN_SEPARATION + ONE_SIDED_SEPARATION * one_sidedness) * noise_width)
