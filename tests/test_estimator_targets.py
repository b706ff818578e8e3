"""Labels as real tables have them: skewed, tied at a limit, or wrong in subtle ways."""

import numpy as np
import pytest

import phuber_jax as ph

pytestmark = pytest.mark.slow

N, NEW = 360, 4000


def draw(seed, n=N + NEW):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, (n, 2))
    return rng, x, np.sin(2 * x[:, 0]) + x[:, 1] / 2


def fitted(x, y, n=N, **options):
    return ph.PHuberRegressor(progress=False).fit(x[:n], y[:n], **options)


def covered(model, x, y, coverage=0.9):
    lower, upper = model.predict_interval(x, coverage)
    return (lower <= y) & (y <= upper)


@pytest.mark.parametrize("informative", [True, False])
def test_many_zeros_beside_log_normal_amounts(informative):
    rng, x, f = draw(0)
    paid = rng.random(len(x)) < 0.55 + 0.3 * informative * x[:, 0]
    y = paid * np.exp(f / 2 + rng.normal(0, 0.8, len(x)))
    model = fitted(x, y)
    assert model.outliers_.mean() < 0.01
    assert model.predict(x[:N]).mean() == pytest.approx(y[:N].mean(), rel=0.08)
    assert 0.88 < covered(model, x[N:], y[N:]).mean() < 0.98
    assert model.predict_interval(x)[0].min() == 0


def test_rare_ones_among_zeros():
    rng, x, _ = draw(1)
    y = np.zeros(200)
    y[np.argsort(x[:200, 0] + rng.normal(0, 0.7, 200))[-11:]] = 1
    model = fitted(x, y, 200)
    chance = model.predict(x)
    assert not model.outliers_.any() and chance[:200].mean() == pytest.approx(11 / 200, abs=0.015)
    assert 0 <= chance.min() < chance[x[:, 0] > 0.8].mean() / 3 and chance.max() < 0.6
    assert covered(model, x[:200], y).mean() > 0.9
    assert set(np.unique(model.predict_quantiles(x[:50], [0.001, 0.9999]))) == {0, 1}


def test_counts_and_a_cap():
    rng, x, f = draw(2)
    y = np.minimum(rng.poisson(np.exp(1 + f)), 8)
    model, truth = fitted(x, y), np.minimum(rng.poisson(np.exp(1 + f), (200, len(x))), 8).mean(0)
    assert np.sqrt(np.mean((model.predict(x) - truth) ** 2)) < 0.35
    assert np.min(bounds := model.predict_interval(x)) == 0 and np.max(bounds) == 8
    assert model.outliers_.mean() < 0.01 and covered(model, x[N:], y[N:]).mean() > 0.85


def test_prices_typed_in_thousands_are_flagged():
    rng, x, f = draw(3, N)
    slipped = rng.random(N) < 0.03
    model = fitted(x, 1e5 * np.exp(1.5 * f + rng.normal(0, 0.2, N)) / np.where(slipped, 1000, 1))
    np.testing.assert_array_equal(model.outliers_, slipped)


def test_skewed_labels_have_right_totals_and_coverage_in_every_quarter():
    rng, x, f = draw(4)
    y = np.exp(1.2 * f + rng.normal(0, 0.7, len(x)))
    model = fitted(x, y)
    mean, inside = model.predict(x[N:]), covered(model, x[N:], y[N:])
    assert mean.sum() / np.exp(1.2 * f[N:] + 0.7**2 / 2).sum() == pytest.approx(1, abs=0.08)
    assert min(inside[rows].mean() for rows in np.split(np.argsort(mean), 4)) > 0.84
    lower, median, upper = model.predict_quantiles(x[N:], [0.05, 0.5, 0.95]).T
    assert lower.min() >= 0 and (upper - median > 1.5 * (median - lower)).mean() > 0.95
    assert (mean > median).all()


def test_a_rare_expensive_event_is_not_corruption():
    rng, x, f = draw(5)
    y = 10 + f + rng.normal(0, 0.3, len(x)) + 2 * (rng.random(len(x)) < 0.1)
    model = fitted(x, y)
    assert model.outliers_.mean() < 0.02 and covered(model, x[N:], y[N:], 0.99).mean() > 0.97


def test_flags_follow_a_calibrated_probability():
    rng, x, f = draw(6, 1000)
    wrong = rng.random(1000) < 0.05
    moves = wrong * rng.choice([-1, 1], 1000) * rng.uniform(4, 7, 1000)
    model = fitted(x, f + 0.2 * (rng.standard_normal(1000) + moves), 1000)
    assert model.outliers_[wrong].mean() > 0.8 and model.outliers_[~wrong].mean() < 0.005
    assert model.outlier_probabilities_.sum() == pytest.approx(wrong.sum(), rel=0.25)
    np.testing.assert_array_equal(model.outliers_, model.outlier_probabilities_ > 0.5)


def test_copying_every_row_changes_nothing():
    rng, x, f = draw(7, 40)
    y = f + rng.normal(0, 0.02, 40) + 5 * (np.arange(40) < 4)
    once, copied = fitted(x, y), fitted(x.repeat(5, 0), y.repeat(5))
    np.testing.assert_allclose(copied.predict(x), once.predict(x), atol=1e-6)
    assert np.abs(once.predict(x) - f).mean() < 0.03 and copied.outliers_.sum() == 20


def test_a_flag_that_a_subsample_would_miss_keeps_its_effect():
    rng, x, f = draw(8, 20_000)
    x[:, 1], f = np.arange(20_000) % 4000 == 7, f - x[:, 1] / 2
    model = fitted(x, f + 5 * x[:, 1] + rng.normal(0, 0.3, 20_000), 20_000)
    assert np.diff(model.predict([[0, 0], [0, 1]]))[0] == pytest.approx(5, abs=0.5)
    assert not model.outliers_[x[:, 1] == 1].any()


@pytest.mark.parametrize("n", [8, 18])
def test_intervals_cover_on_very_few_rows(n):
    shares = []
    for rng, x, f in (draw(seed, 300) for seed in range(12)):
        y = f + rng.normal(0, 0.2, 300)
        shares.append(covered(fitted(x, y, n), x[n:], y[n:]).mean())
    assert 0.85 < np.mean(shares) < 0.985


def test_a_held_out_prediction_hardly_depends_on_its_own_label():
    rng, x, f = draw(9, 60)
    y = f + rng.normal(0, 0.2, 60)
    moves = []
    for row in range(4):
        low, high = (fitted(x, y + step * (np.arange(60) == row)) for step in (-0.2, 0.2))
        moves.append((high.held_out_predictions_ - low.held_out_predictions_)[row] / 0.4)
    assert np.abs(moves).max() < 0.03


def test_groups_leave_a_subject_out_whole():
    rng, x, f = draw(10, 50 + 2000)
    offsets, subject = rng.normal(0, 1, len(x)), np.arange(50).repeat(6)
    rows = x[subject] + rng.normal(0, 0.003, (300, 2))
    y = (2 * f + offsets)[subject] + rng.normal(0, 0.1, 300)
    model, new = fitted(rows, y, groups=subject.astype(str)), (2 * f + offsets)[50:]
    claimed, actual = y - model.held_out_predictions_, new - model.predict(x[50:])
    assert claimed.std() / actual.std() == pytest.approx(1, abs=0.25) and actual.std() < 1.2
    assert 0.8 < covered(model, x[50:], new).mean() < 0.98 and model.outliers_.mean() < 0.03


@pytest.mark.parametrize(("offset", "step"), [(3, 2), (0, 2), (0, 1.5)])
def test_ratings_that_are_mostly_the_middle_one(offset, step):
    rng, x, f = draw(11)
    y = offset + np.round((f + rng.normal(0, 0.1, len(x))) / step)
    model = fitted(x, y)
    assert model.score(x[N:], y[N:]) > 0.7 and model.outliers_.mean() < 0.01


def test_rare_counts_have_no_cap():
    rng, x, _ = draw(12, N)
    y = rng.permutation(np.repeat([0, 1, 2, 3], [303, 50, 6, 1]))
    assert fitted(x, y).predict_quantiles(x, [0.999]).max() > 1


def test_negative_amounts_are_fitted_as_their_mirror_image():
    rng, x, f = draw(4, N)
    y = np.exp(1.2 * f + rng.normal(0, 0.7, N))
    gains, costs = fitted(x, y), fitted(x, -y)
    np.testing.assert_allclose(costs.predict(1.5 * x), -gains.predict(1.5 * x), rtol=0.1)
    assert costs.outliers_.mean() < 0.01 and costs.predict_interval(3 * x)[1].max() <= 0


def test_a_trend_in_labels_that_happen_to_be_positive_goes_through_zero():
    rng, x, _ = draw(13, N)
    model = fitted(x, 10 + 8 * x[:, 0] + rng.normal(0, 0.1, N))
    assert model.predict([[-1.5, 0]])[0] == pytest.approx(-2, abs=0.3)


@pytest.mark.parametrize("share", [0, 0.05, 0.2])
def test_a_row_with_a_missing_value_has_a_wide_interval_and_is_no_outlier(share):
    rng, x, f = draw(14)
    y, lacking = f + rng.normal(0, 0.1, len(x)), np.c_[np.full(len(x), np.nan), x[:, 1]]
    model = fitted(np.where(rng.random((len(x), 1)) < share, lacking, x), y)
    assert covered(model, lacking[N:], y[N:]).mean() > 0.8 and model.outliers_.mean() < 0.01
    assert (model.diagnose(lacking[N:], y[N:]).probability > 0.5).mean() < 0.01
    assert np.mean(np.subtract(*model.predict_interval(x[N:])[::-1])) < 0.4


def test_a_label_beyond_a_floor_is_flagged():
    rng, x, f = draw(15, N)
    y, wrong = np.maximum(f + rng.normal(0, 1, N), 0), np.arange(N) < 6
    model = fitted(x, np.where(wrong, rng.uniform(-2, -0.5, N), y))
    assert model.outliers_[wrong].all() and model.outliers_[~wrong].mean() < 0.01


def test_a_negative_price_at_the_edge_of_the_data_is_not_fitted():
    rng, x, _ = draw(16, 200)
    size = np.exp(1.2 * x[:, :1] + rng.normal(0, 0.3, (200, 1)))
    y = 1000 * size[:, 0] ** 1.5 * np.exp(rng.normal(0, 0.15, 200))
    y[size.argmax()] = -np.median(y)
    model = fitted(np.c_[size, x[:, 1]], y)
    assert model.outliers_[size.argmax()] and model.predict([[size.max(), 0]])[0] > y.max() / 2
