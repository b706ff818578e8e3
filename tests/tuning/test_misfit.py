"""The tests that tell wrong labels from misfit, on constructed held-out predictions."""

import numpy as np
import pytest

from phuber_jax.tuning.misfit import HeldOutFit, detect_misfit

IS_FLAGGED = np.arange(400) < 40


def detect(excess=10.0, predicted_count=0, flagged_variance=0.0, gain=5.0):
    rng = np.random.default_rng(0)
    y, zero = rng.normal(size=400) + excess * IS_FLAGGED, np.zeros(400)
    robust = HeldOutFit(zero, y, rng.random(400) + flagged_variance * IS_FLAGGED, gain * IS_FLAGGED)
    prediction = rng.normal(0, 0.1, 400) + excess * (np.arange(400) < predicted_count)
    return detect_misfit(y, IS_FLAGGED, robust, HeldOutFit(prediction, y - prediction, zero, zero))


@pytest.mark.parametrize("predicted_count", [0, 2])
def test_far_unpredictable_labels_are_outliers(predicted_count):
    assert not detect(predicted_count=predicted_count).is_present


def test_only_the_predicted_rows_are_explained():
    misfit = detect(predicted_count=20)
    assert np.flatnonzero(misfit.is_explained).tolist() == list(range(20)) and not misfit.is_noise


def test_flags_that_depend_on_the_row_are_noise():
    assert detect(flagged_variance=1).is_noise


def test_flags_that_continue_the_tail_are_noise():
    assert detect(excess=np.resize(np.geomspace(3, 12, 40), 400), gain=1).is_noise
    assert not detect(excess=6, gain=1).is_noise
