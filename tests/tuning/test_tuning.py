"""Tables on which a robust tuner can go wrong without a sign."""

import numpy as np
import pytest
from oracles import p_huber

import phuber_jax as ph
from benchmarks.hard_problems import HARD
from benchmarks.problems import wide_table
from phuber_jax.losses import compute_irls_weight

pytestmark = pytest.mark.slow

RNG = np.random.default_rng(0)
X, X_NEW, NOISE = RNG.random((200, 5)), RNG.random((500, 5)), RNG.standard_normal(200)


def tuned(x, y):
    return ph.tune(x, y, progress=False)


def error(result, x, truth):
    return np.sqrt(np.mean((result.predict(x) - truth) ** 2))


@pytest.mark.filterwarnings("ignore::phuber_jax.ContaminationWarning")
@pytest.mark.parametrize("name", HARD)
def test_hard_cases_are_within_their_limits(name, x64):
    problems = map(HARD[name].draw, range(3))
    errors = [p.rsse(tuned(p.x, p.y).predict(p.x_test)) ** 0.5 for p in problems]
    assert np.mean(errors) < HARD[name].limit


def test_a_weak_signal_is_not_interpolated():
    result = tuned(X, X[:, 0] + NOISE)
    assert error(result, X_NEW, X_NEW[:, 0]) < 0.25 and result.noise > 0.8


def test_a_flat_majority_does_not_make_the_signal_an_outlier():
    result = tuned(X, (X[:, 0] - 0.7).clip(0) + 1e-3 * NOISE)
    assert error(result, X_NEW, (X_NEW[:, 0] - 0.7).clip(0)) < 0.005
    assert result.relevance[0] > 0.99


def test_a_constant_with_or_without_outliers():
    """Two values alone would be 0/1 labels, so the outliers lie on both sides."""
    for y in (np.full(200, 3.0), np.where(np.arange(200) % 20, 3.0, 3 + 6 * np.sign(NOISE))):
        result = tuned(X, y)
        assert error(result, X_NEW, 3) < 1e-6
        np.testing.assert_array_equal(result.diagnostics.outliers, y != 3)


def test_replicates_and_tied_labels():
    level = RNG.integers(0, 5, 200)
    exact, chance = np.array([10, 30, 20, 50, 40])[level], 0.1 + 0.2 * level
    assert error(tuned(level, exact), level, exact) < 1e-3
    coins = tuned(level, RNG.random(200) < chance)
    assert error(coins, level, chance) < 0.1 and not coins.diagnostics.outliers.any()


def test_constant_duplicate_and_one_hot_columns():
    def table(x, constant):
        group = x[:, 1] > 0.88
        return np.c_[x[:, 0], x[:, 0], group, ~group, np.full(len(x), constant)], x[
            :, 0
        ] + 60 * group

    x, y = table(X, 7.0)
    result = tuned(x, y + 0.2 * NOISE)
    assert error(result, *table(X_NEW, -1e3)) < 0.1 and result.relevance[4] < 1e-12


@pytest.mark.parametrize("n", [1, 2, 3, 5])
def test_a_handful_of_rows(n):
    x, y = np.arange(n), 2 * np.arange(n) + 0.05 * NOISE[:n]
    result = tuned(x, y)
    assert error(result, x, y) <= y.std() / max(n - 1, 1) + 1e-9
    assert not result.diagnostics.outliers.any()
    assert np.isfinite(result.predict_interval(x)).all()


def test_more_features_than_rows():
    x, x_new = RNG.standard_normal((2, 30, 50))
    assert error(tuned(x, 2 * x[:, 7] + 0.1 * NOISE[:30]), x_new, 2 * x_new[:, 7]) < 0.7


@pytest.mark.parametrize(("name", "limit"), [("sparse", 0.3), ("linear", 0.05), ("radial", 0.5)])
def test_few_rows_a_feature_neither_fit_noise_nor_flatter_the_errors(name, limit, x64):
    errors, inside, claims = [], [], []
    for p in (wide_table(name, 100, 30, seed) for seed in range(3)):
        result = tuned(p.x, p.y)
        new = p.truth + p.noise * np.tile(NOISE, 5)
        lower, upper = result.predict_interval(p.x_test)
        errors.append(p.rsse(result.predict(p.x_test)))
        inside.append((lower < new) & (new < upper))
        claimed = np.abs(p.y - result.diagnostics.held_out)[~p.changed].mean()
        claims.append(claimed / np.abs(new - result.predict(p.x_test)).mean())
    assert np.mean(errors) < limit and 0.82 < np.mean(inside) < 0.97
    assert 0.8 < np.mean(claims) < 1.4


def test_skewed_features_are_straightened_on_few_rows_a_feature():
    errors = []
    for rng in map(np.random.default_rng, range(4)):
        z = rng.standard_normal((600, 30))
        x, truth = np.exp(1.5 * z), np.sin(2 * z[:, 0]) + z[:, 1]
        errors.append(error(tuned(x[:100], truth[:100] + 0.3 * NOISE[:100]), x[100:], truth[100:]))
    assert np.mean(errors) < 0.33


def test_exact_labels_on_few_rows_a_feature():
    x, x_new = np.random.default_rng(1).standard_normal((2, 100, 30))
    for function in (lambda x: 0 * x[:, 0] + 3, lambda x: x[:, 0] - x[:, 1]):
        result = tuned(x, function(x))
        assert error(result, x_new, function(x_new)) < 0.05
        assert np.ptp(result.predict_interval(x_new), axis=0).max() < 0.5


@pytest.mark.parametrize("p", [-6, 0, 0.5, 1])
def test_the_tuners_weights_pull_as_the_loss_does(p, x64):
    r = np.array([-40, -0.7, 0.1, 0.69, 3])
    np.testing.assert_allclose(
        2 * r * compute_irls_weight(ph.PHuber(p, 0.7), r), p_huber(r, p, 0.7)[1]
    )


def test_relevance_among_many_features_follows_the_function():
    x = np.random.default_rng(0).normal(size=(100, 30))
    shares = tuned(x, 4 * x[:, 2] + x[:, 29] + 0.01 * NOISE[:100]).relevance
    np.testing.assert_allclose(shares[[2, 29]], [16 / 17, 1 / 17], atol=0.03)
    assert shares.shape == (30,) and np.delete(shares, [2, 29]).max() < 1e-4
