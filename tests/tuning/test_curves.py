"""The estimator on curves and series. Most have 100 or 400 rows, and so share compiled code."""

import jax
import numpy as np
import pandas as pd
import pytest

import phuber_jax as ph
from benchmarks.curve_problems import FAMILIAR, lorentzian

pytestmark = pytest.mark.slow

T = np.arange(400.0)


def fitted(x, y, **options):
    x = x if isinstance(x, pd.DataFrame) else x[:, None]
    return ph.PHuberRegressor(progress=False).fit(x, y, **options)


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


@pytest.mark.parametrize("name", [name for name, c in FAMILIAR.items() if len(c.x) in (100, 400)])
def test_a_curve_meets_its_limits_in_other_units(name):
    case = FAMILIAR[name]
    assert case.passes(score := case.score(11, x_unit=60, y_unit=-0.01, origin=1e6)), score


def test_steps_are_reported_and_noise_gets_none():
    noise = np.random.default_rng(0).standard_normal(400)
    model = fitted(T, noise)
    assert model.hyperparameters_["steps"] == model.hyperparameters_["periods"] == []
    model = fitted(T, noise + 10 * (T > 150))
    assert model.hyperparameters_["steps"] == [150.5]
    assert rms(model.predict(T[:, None]) - 10 * (T > 150)) < 0.2


def test_flagged_rows_do_not_bend_the_fit():
    truth, bad = 5 * np.sin(T / 40), (T >= 200) & (T < 225)
    y = truth + np.random.default_rng(1).standard_normal(400) + 12 * bad
    y[[20, 71, 150, 333]] += 5
    model = fitted(T, y)
    assert model.outliers_[bad].all() and rms(model.predict(T[:, None]) - truth) < 0.3
    for member in model.model_.members:
        fit = member.posterior.model
        flagged = np.isin(fit.centres[:, 0], T[model.outliers_])
        assert np.abs(fit.alpha[flagged]).max() < 1e-3 * np.abs(fit.alpha).max()


def test_intervals_follow_the_noise_along_the_input():
    deviation = np.where(np.abs(T - 200) < 70, 5, 0.5)
    model = fitted(T, deviation * np.random.default_rng(2).standard_normal(400))
    lower, upper = model.predict_interval([[50], [200], [350]])
    np.testing.assert_allclose((upper - lower) / 3.29, [0.5, 5, 0.5], rtol=0.35)
    assert model.outliers_.mean() <= 0.01


def test_intervals_widen_beyond_a_wandering_series():
    model = fitted(T, np.random.default_rng(3).standard_normal(400).cumsum())
    lower, upper = model.predict_interval([[400], [424], [499]])
    np.testing.assert_allclose((upper - lower) / 3.29, [1, 5, 10], rtol=0.5)


@pytest.mark.parametrize("scatter", [0, 1])
def test_error_bars_set_weights_and_scores_and_the_rest_is_learnt(scatter):
    rng, truth = np.random.default_rng(4), 5 * np.sin(T / 40)
    bars = rng.choice([0.2, 10], 400)
    y = truth + np.hypot(bars, scatter) * rng.standard_normal(400)
    bars[[100, 300]], y[[100, 300]] = [0.2, 10], truth[[100, 300]] + 12
    model = fitted(T, y, y_error=bars)
    assert model.outliers_[100] and not model.outliers_[300]
    assert rms(model.predict(T[:, None]) - truth) < 0.4 * np.hypot(0.2, scatter)
    new = model.diagnose([[200], [200]], truth[[200, 200]] + 5, y_error=[0.2, 10])
    np.testing.assert_allclose(new["score"], 5 / np.hypot([0.2, 10], scatter), rtol=0.2)


@pytest.mark.parametrize("bars", [-1, np.full(400, np.nan), np.ones(3)])
def test_bad_error_bars_are_refused(bars):
    with pytest.raises(ValueError, match="y_error must be"):
        fitted(T, T, y_error=bars)


def test_a_date_among_other_columns_continues_its_week_and_its_year():
    rng, days = np.random.default_rng(5), pd.date_range("2020-01-01", periods=1500)
    X = pd.DataFrame({"day": days, "price": rng.uniform(1, 3, 1500)})
    truth = 50 - 8 * X["price"] + 12 * (days.day_of_week >= 5) + 9 * np.sin(days.day_of_year / 58.1)
    rows = rng.choice(1200, 380, replace=False)
    model = fitted(X.iloc[rows], truth[rows] + rng.standard_normal(380))
    periods = sorted(period for _, period in model.hyperparameters_["periods"])
    assert periods == pytest.approx([7, 365.2425])
    assert rms(model.predict(X[1200:]) - truth[1200:]) < 0.8


def test_a_long_series_keeps_its_detail_and_survives_saving(tmp_path, x64):
    rng, t = np.random.default_rng(6), np.arange(6000.0)
    truth = 4 * np.sin(t / 9 + 5 * np.sin(t / 170)) + 40 * lorentzian(t, 1234) + 3000 * (t > 5500)
    spiked = rng.random(6000) < 0.02
    model = fitted(t, truth + rng.standard_normal(6000) + 30 * spiked)
    assert model.outliers_[spiked].all() and model.outliers_[~spiked].mean() < 0.002
    mean, deviation = model.predict(t[:, None], return_std=True)
    assert rms(mean - truth) < 0.45 and 0.7 < rms((mean - truth) / deviation) < 1.2
    model.save(tmp_path / "model.npz")
    x = np.array([[-50.0], [1234.5], [7000.0]])
    again = ph.PHuberRegressor.load(tmp_path / "model.npz").model_
    np.testing.assert_allclose(jax.jit(again.predict)(x), model.predict(x), rtol=1e-9)


def test_the_plot_has_the_curves_band_inside_that_of_observations():
    y = 5 * np.sin(T / 40) + np.random.default_rng(7).standard_normal(400)
    ax = ph.plots.plot_fit(fitted(T, y), T[:, None], y, extend=0.1)
    outer, inner = (band.get_paths()[0].vertices for band in ax.collections)
    assert outer[:, 0].max() == pytest.approx(399 * 1.1)
    heights = [np.ptp(band[band[:, 0] == 200, 1]) for band in (outer, inner)]
    assert heights[0] == pytest.approx(3.29, rel=0.15) and 0 < heights[1] < 1
