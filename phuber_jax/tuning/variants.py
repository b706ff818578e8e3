"""Learning rates, and the variants of a member, which differ in what they hold fixed."""

from typing import Literal

import jax
import numpy as np

from ..gp.covariance import Scales
from ..gp.process import Hyperparameters

# "ard" learns a scale for each column, and "tied" one for all. "flexible" adds to "ard" a
# piecewise warp of each column and a full metric.
type Variant = Literal["ard", "tied", "flexible"]
NOISE_WEIGHT_RATE, MIXING_RATE, SLOPE_RATE = 0.2, 0.08, 0.6
DETAIL_RATE = 1.8  # that term starts small, and is learnt in the last steps only
FULL_RATE_COLUMN_COUNT = 8


def get_learning_rates(
    start: Hyperparameters, learns_power: bool, learns_noise_curve: bool, variant: Variant
) -> Hyperparameters:
    """Each hyperparameter's factor on the learning rate, where 0 holds it fixed.

    It is lower for one with a narrow range, or whose effect others share.
    """
    warping, scales, _, noise, cycles = jax.tree.map(np.ones_like, start)
    by_column, is_flexible = float(variant != "tied"), float(variant == "flexible")
    noise_weight_rate = NOISE_WEIGHT_RATE * by_column
    if isinstance(start.scales, Scales):
        real = 1.0 * start.scales.real
        # Adam's jitter in the weights adds up over the columns, and must not become noise itself.
        noise_weight_rate *= min(1, FULL_RATE_COLUMN_COUNT / real.sum())
        scales = scales._replace(
            amplitudes=np.array([1, 1, DETAIL_RATE, 1, 1]),
            by_column=real * by_column,
            own=scales.own * real * by_column / 2,
            curve_widths=scales.curve_widths * by_column,
            gaps=real,
            log_slopes=scales.log_slopes * is_flexible * SLOPE_RATE,
            mixing=scales.mixing * is_flexible * MIXING_RATE,
        )
    shape_rate = np.float64(0.3 * learns_noise_curve)
    noise = noise._replace(
        level=np.float64(1.4),
        slope=shape_rate,
        curvature=shape_rate,
        profile_exponent=np.float64(0.4),
        weights=noise.weights * noise_weight_rate,
    )
    warping = jax.tree.map(lambda rate: rate * by_column / 2, warping)
    return Hyperparameters(warping, scales, np.float64(0.4 * learns_power), noise, cycles)


def freeze_detail(rates: Hyperparameters, has_detail: bool = False) -> Hyperparameters:
    """The rates with the fine-detail term held fixed, for blocks too sparse to show it.

    If the table ``has_detail``, the noise's weights are held too, or they would absorb it.
    """
    if not isinstance(scales := rates.scales, Scales):
        return rates
    amplitudes = scales.amplitudes * [1, 1, 0, 1, 1]
    return rates._replace(
        scales=scales._replace(amplitudes=amplitudes, detail_width=np.zeros(())),
        noise=rates.noise._replace(weights=rates.noise.weights * (not has_detail)),
    )
