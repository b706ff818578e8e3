import pickle
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from oracles import compilations, dirty
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import phuber_jax as ph
from phuber_jax.numerics import host
from phuber_jax.tuning import regression

X, Y = dirty(120)
X_NEW = dirty(2000, seed=1)[0]
TRUTH = np.sin(2 * X_NEW[:, 0]) + X_NEW[:, 1] / 2
FRAME = pd.DataFrame(X, columns=["$a$ $", "b"])


def fitted(x=X, y=Y, weight=None, **settings):
    return ph.PHuberRegressor(progress=False, **settings).fit(x, y, sample_weight=weight)


def error(estimator, x=X_NEW, truth=TRUTH):
    return np.sqrt(np.mean((estimator.predict(x) - truth) ** 2))


def coverage(estimator):
    lower, upper = estimator.predict_interval(X_NEW)
    observed = TRUTH + np.random.default_rng(0).normal(0, 0.1, len(TRUTH))
    return np.mean((lower < observed) & (observed < upper))


@pytest.fixture(scope="module")
def model():
    return fitted()


def test_a_table_of_the_same_size_class_compiles_nothing(model):
    x, y = dirty(75)
    frame = pd.DataFrame(np.c_[x, x[::-1]], columns=list("abcd")).assign(
        site=np.tile(["a", "b", "c"], 25)
    )
    frame.iloc[::9, 3] = np.nan
    model.predict(X)
    with compilations() as names:
        predictions = fitted(frame, y).predict(frame)
    assert names == [] and np.median(np.abs(predictions - y)) < 0.1


def test_finds_the_signal_the_noise_and_the_outliers(model):
    assert error(model) < 0.06 and 0.08 < model.noise_ < 0.12
    assert np.flatnonzero(model.outliers_).tolist() == list(range(0, 120, 10))
    assert model.outlier_scores_[model.outliers_].min() > 10
    assert model.predict(X).dtype == np.float64 and not jax.config.jax_enable_x64


def test_each_member_is_a_converged_p_huber_fit(model):
    for member in model.model_.members:
        assert isinstance(fit := member.posterior.model, ph.Model)
        assert fit.converged and fit.steps > 0 and len(fit.alpha) >= 120
        assert isinstance(fit.loss, ph.PHuber) and 0 <= fit.loss.p <= 1


def test_the_pytree_predicts_the_same_under_jit_and_grad(model):
    x, expected = X_NEW[:5], model.predict(X_NEW[:5])
    np.testing.assert_array_equal(model.model_.predict(x), expected)
    with pytest.raises(ValueError, match="enable_x64"):
        jax.jit(model.model_.predict)(x)
    with jax.enable_x64(True):
        traced = jax.jit(lambda pytree, x: pytree.predict(x))(model.model_, x)
        slope = jax.jit(jax.grad(lambda x: model.model_.predict(x[None])[0]))(x[0])
    np.testing.assert_allclose(traced, expected, atol=1e-9)
    steps = 1e-4 * np.eye(2)
    differences = (model.predict(x[0] + steps) - model.predict(x[0] - steps)) / 2e-4
    np.testing.assert_allclose(slope, differences, atol=1e-4)


def test_the_deviation_of_the_mean_matches_its_error(model):
    mean, deviation = model.predict(X_NEW, return_std=True)
    assert 0.6 < np.std((mean - TRUTH) / deviation) < 1.4


def test_quantiles_agree_with_intervals(model):
    quantiles = model.predict_quantiles(X, [0.05, 0.5, 0.95])
    np.testing.assert_allclose(quantiles[:, ::2].T, model.predict_interval(X), atol=1e-12)
    assert (np.diff(quantiles) > 0).all()
    with pytest.raises(ValueError, match="between 0 and 1"):
        model.predict_quantiles(X, [5, 95])


def test_diagnose_describes_training_rows_and_new_ones(model):
    table = model.diagnose()
    assert list(table) == ["observed", "expected", "lower", "upper", "score", "probability"]
    np.testing.assert_array_equal(table.observed, Y)
    assert 0.85 < table.observed.between(table.lower, table.upper)[~model.outliers_].mean() < 0.96
    new = model.diagnose(X_NEW[:4], TRUTH[:4] + np.array([0, 3, -3, np.nan]))
    np.testing.assert_allclose(new.expected, model.predict(X_NEW[:4]))
    np.testing.assert_allclose(new.probability, [0, 1, 1, np.nan], atol=0.05)
    assert new.score[2] < -15 and new.score[1] > 15


def test_a_warm_start_takes_fewer_steps_to_as_good_a_fit(monkeypatch):
    steps = []
    monkeypatch.setattr(host.tqdm, "update", lambda _, count: steps.append(count))
    estimator = fitted(X[:100], Y[:100], warm_start=True)
    cold, steps[:] = sum(steps), []
    estimator.fit(X, Y)
    assert sum(steps) < cold / 2 and error(estimator) < 0.06 and estimator.outliers_.sum() == 12
    assert estimator.set_params(p=1).fit(X, Y).hyperparameters_["power"] == 1
    assert error(estimator.set_params(p=None).fit(X, 100 - Y), truth=100 - TRUTH) < 0.06


@pytest.mark.slow
def test_a_warm_start_begins_afresh_when_a_column_gains_missing_values():
    gap = np.arange(len(Y)) % 15 == 1
    x, y = np.c_[X, np.where(gap, np.nan, X[::-1, 0])], Y + 0.3 * gap
    warm = fitted(np.c_[X, X[::-1, 0]], warm_start=True).fit(x, y)
    np.testing.assert_allclose(warm.predict(x), fitted(x, y).predict(x))


def test_a_warm_start_on_another_function_is_as_good_as_a_cold_one():
    ripple = 0.4 * np.sin(5 * X[:, 1])
    warm = fitted(warm_start=True).fit(X, Y + ripple)
    np.testing.assert_allclose(warm.predict(X), fitted(X, Y + ripple).predict(X))


def test_a_given_scale_for_each_column_holds_beside_gaps_and_categories():
    frame = FRAME.assign(c=np.tile(["u", "v", "w"], len(X) // 3))
    frame.iloc[0, 0] = np.nan
    kernel = 2.0 * ph.Gaussian(np.array([1.0, 2.0, 50.0])) + ph.Linear(np.array([9.0, 9.0, 99.0]))
    new = pd.DataFrame(X_NEW, columns=FRAME.columns).assign(c="u")
    assert error(fitted(frame, kernel=kernel), new) < 0.1
    with pytest.raises(ValueError, match=r"scale must be .* each of the 3 features"):
        fitted(frame, kernel=ph.Linear(np.ones(2)))


def test_the_training_rows_are_diagnosed_under_their_own_index():
    frame = FRAME.set_axis(np.arange(len(X))[::-1])
    pd.testing.assert_index_equal(fitted(frame).diagnose().index, frame.index)


def test_a_failed_refit_leaves_the_estimator_as_it_was():
    estimator = fitted(FRAME)
    before = estimator.predict(FRAME)
    with pytest.raises(ValueError, match="y has NaN"):
        estimator.fit(FRAME.set_axis(["c", "d"], axis=1), np.r_[np.nan, Y[1:]])
    np.testing.assert_array_equal(estimator.predict(FRAME), before)


def test_one_weight_for_all_rows_changes_nothing(model):
    np.testing.assert_allclose(fitted(weight=2.0).predict(X), model.predict(X), atol=1e-9)


@pytest.mark.parametrize("category", [ConvergenceWarning, ph.ConvergenceWarning])
def test_either_filter_catches_the_convergence_warning(category, monkeypatch):
    monkeypatch.setattr(regression, "_solve_member", partial(_stalled, regression._solve_member))
    with pytest.warns(category, match="did not converge"):
        fitted()


def _stalled(solve, *arguments, **options):
    model, *others = solve(*arguments, **options)
    return replace(model, converged=False), *others


def test_a_frame_as_it_comes():
    rng, n = np.random.default_rng(0), 500
    frame = pd.DataFrame(
        {
            "size": np.where(rng.random(n) < 0.1, np.nan, rng.random(n)),
            "colour": rng.choice(["red", "green", "blue", None], n),
            "sold": rng.random(n) < 0.5,
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, n), "D"),
            "name": [f"row {k}" for k in range(n)],
        }
    )
    effects = frame.colour.map({"red": 1, "green": -1, "blue": 0}).fillna(2)
    truth = frame["size"].fillna(3) + effects + frame.sold + frame.day.dt.day_of_year / 100
    y = truth + rng.normal(0, 0.1, n) + 9 * (np.arange(n) % 20 == 0)
    estimator, new = fitted(frame[:120], y[:120]), frame[120:]
    assert error(estimator, new, truth[120:]) < 0.08 and estimator.relevance_[4] < 1e-6
    assert np.flatnonzero(estimator.outliers_).tolist() == list(range(0, 120, 20))
    known, unseen = (new.assign(colour=colour) for colour in ("blue", "mauve"))
    widths = [np.ptp(estimator.predict_interval(rows), axis=0) for rows in (known, unseen)]
    assert (widths[1] > 2 * widths[0]).all()
    assert -1 < np.mean(estimator.predict(unseen) - estimator.predict(known)) < 2
    for feature in "colour", "day", "size":
        ph.plots.plot_fit(estimator, frame[:120], y[:120], feature=feature).figure.canvas.draw()
    plt.close("all")


def test_a_composite_kernel_is_used_as_it_stands(x64):
    kernel = 2.0 * ph.Gaussian(np.array([1.0, 3.0])) + ph.Linear(2.0)
    estimator = fitted(kernel=kernel, lam=1e-3, p=1, delta=0.2)
    direct = ph.fit(X, Y, loss=ph.PHuber(1, 0.2), kernel=kernel, lam=1e-3)
    np.testing.assert_allclose(estimator.predict(X), direct.predict(X), atol=1e-4)


def test_intervals_cover_and_widen_away_from_the_data(model):
    assert 0.85 < coverage(model) < 0.95
    near, far = np.ptp(model.predict_interval([[0, 0], [6, 0]]), axis=0)
    assert far > 3 * near
    assert np.ptp(model.predict_interval([[0, 0]], 0.9999)) > np.ptp(
        model.predict_interval([[0, 0]], 0.995)
    )
    with pytest.raises(ValueError, match="coverage"):
        model.predict_interval(X, 90)


def test_what_the_user_sets_is_used_in_the_units_of_the_data(x64):
    x, y, settings = (
        100 * X,
        10 * Y,
        {"bandwidth": [90.0, 300.0], "lam": 1e-4, "delta": 2.0, "p": 1.5},
    )
    estimator = fitted(x, y, kernel="matern52", **settings)
    kernel = ph.Matern52(np.array(settings["bandwidth"]))
    direct = ph.fit(x, y, loss=ph.PHuber(1.5, 2.0), kernel=kernel, lam=1e-4)
    np.testing.assert_allclose(estimator.predict(x), direct.predict(x), atol=1e-4)
    for name, value in settings.items():
        np.testing.assert_array_equal(estimator.hyperparameters_[name], value)


def test_intervals_describe_the_model_that_the_user_asked_for():
    least_squares = fitted(p=2)
    assert error(least_squares) > 0.15 and coverage(least_squares) > 0.8


@pytest.mark.parametrize("shift", [-1000, -7, 7])
def test_labels_of_one_sign_may_bend_about_zero_but_fit_as_well(model, shift):
    moved = fitted(y=Y + shift)
    assert error(moved, truth=TRUTH + shift) < 1.1 * error(model)
    np.testing.assert_array_equal(moved.outliers_, model.outliers_)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_row_order_units_and_repeats_change_nothing(model, seed):
    rng = np.random.default_rng(seed)
    order, units, counts = (
        rng.permutation(120),
        10 ** rng.uniform(-9, 9, 3),
        rng.integers(0, 6, 120),
    )
    moved = fitted((X[order] + 50) * units[:2], (Y[order] - 0.5) * units[2])
    back = moved.predict((X_NEW + 50) * units[:2]) / units[2] + 0.5
    np.testing.assert_allclose(back, model.predict(X_NEW), atol=1e-3)
    np.testing.assert_array_equal(moved.outliers_, model.outliers_[order])
    weighted = fitted(y=np.where(counts, Y, np.nan), weight=counts)
    repeated = fitted(X.repeat(counts, 0), Y.repeat(counts))
    np.testing.assert_allclose(weighted.predict(X_NEW), repeated.predict(X_NEW), atol=1e-9)


def test_one_heavy_row_does_not_make_outliers_of_the_rest():
    heavy = fitted(weight=np.r_[np.ones(119), 1e4])
    assert heavy.outliers_.sum() == 12 and coverage(heavy) > 0.8


@pytest.mark.slow
def test_works_in_model_selection_without_compiling_for_each_clone():
    pipeline = make_pipeline(StandardScaler(), ph.PHuberRegressor(progress=False))
    search = GridSearchCV(pipeline, {"phuberregressor__lam": [None, 10.0]}, cv=5).fit(X, Y)
    assert search.best_params_ == {"phuberregressor__lam": None}
    with compilations() as names:
        scores = cross_val_score(pipeline, X[1:], Y[1:], cv=5, scoring="neg_median_absolute_error")
    assert names == [] and scores.min() > -0.15


def test_takes_jax_and_pandas_input_and_pickles(model):
    assert error(fitted(jnp.asarray(X), jnp.asarray(Y))) < 0.06
    framed = pickle.loads(pickle.dumps(fitted(FRAME.convert_dtypes(), pd.Series(Y))))
    np.testing.assert_array_equal(framed.predict(FRAME), model.predict(X))
    with pytest.raises(ValueError, match=r"(?s)unseen at fit time.*- c.*missing.*- b"):
        framed.predict(FRAME.rename(columns={"b": "c"}))


@pytest.mark.parametrize("values", [np.inf, 1j], ids=repr)
def test_a_bad_column_is_named(values):
    with pytest.raises(ValueError, match="Column 'b' of X"):
        fitted(FRAME.assign(b=values))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kernel": "rbf"}, "kernel must be"),
        ({"bandwidth": [1, 2, 3]}, "each of the 2 features"),
        ({"delta": -1}, "delta must be positive"),
        ({"y": np.r_[np.nan, Y[1:]]}, "y has NaN"),
        ({"x": np.zeros((120, 5001))}, "limit is 5,000"),
    ],
)
def test_bad_settings_and_labels_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        fitted(**settings)


def test_plots_show_the_outliers_and_take_any_name():
    y = np.r_[1e30, Y[1:]]
    estimator, axes = fitted(FRAME, y), plt.subplots(3)[1]
    assert ph.plots.plot_fit(estimator, FRAME, y, axes[0], feature="$a$ $").get_xlabel() == "$a$ $"
    ph.plots.plot_residuals(estimator, y, axes[1])
    assert len(ph.plots.plot_relevance(estimator, axes[2]).patches) == 2
    axes[0].figure.canvas.draw()
    for ax in axes[:2]:
        assert sum(len(line.get_xdata()) for line in ax.lines if "outl" in line.get_label()) == 12
        assert ax.get_ylim()[1] < 20
    plt.close("all")


@pytest.mark.slow
def test_a_large_table_is_tuned_on_a_sample_and_fitted_at_low_rank():
    large = fitted(*dirty(2500))
    assert "rank 256" in large.summary() and "2,048 distinct rows" in large.summary()
    assert error(large) < 0.015 and 0.87 < coverage(large) < 0.93
    assert large.outliers_[::10].all() and large.outliers_.sum() < 255
