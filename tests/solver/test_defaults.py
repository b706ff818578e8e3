import jax
import numpy as np
import pytest
from oracles import dirty
from scipy.stats import norm

import phuber_jax as ph

pytestmark = pytest.mark.usefixtures("x64")

X, Y = dirty()
X = np.c_[X, X[:, 0] > 1, np.full(40, 7.0)]  # a column that is mostly tied, and a constant one
X_NEW = X[:5] + 0.1
UNITS, ORIGINS = np.array([1e-6, -1e5, 3, 1e3]), np.array([1e-3, 1e9, -2, 5])


@pytest.mark.parametrize("size", [1e-6, 1e5])
def test_a_line_is_fitted_in_any_units(size):
    x = np.linspace(-2, 2, 20)
    y = size * (3 + x)
    assert ph.datasets.rsse(ph.fit(x, y).predict(x), y) < 1e-3
    assert ph.sweep(x, y, x, y, grid={"p": [0, 1]}, score="rsse").scores.max() < 1e-3


def test_the_model_shows_what_was_chosen_and_keeps_what_was_given():
    model = ph.fit(X[:, :2], Y)
    columns = np.c_[X[:, :2], Y]
    distances = np.abs(columns - np.median(columns, 0))
    spreads = np.quantile(distances, 0.75, 0, method="averaged_inverted_cdf") / norm.ppf(0.875)
    np.testing.assert_allclose(model.kernel.bandwidth, 2**0.5 * spreads[:2], rtol=1e-4)
    np.testing.assert_allclose([model.loss.p, model.loss.delta], [0.5, spreads[2]], rtol=1e-4)
    again = ph.fit(X[:, :2], Y, loss=model.loss, kernel=model.kernel)
    np.testing.assert_array_equal(again.alpha, model.alpha)

    mixed = ph.fit(X[:, :2], Y, loss=ph.MCCR(None), kernel=2.0 * ph.Matern32(None) + ph.Gaussian())
    assert mixed.loss.sigma == model.loss.delta and mixed.kernel.right.bandwidth == 1
    np.testing.assert_array_equal(mixed.kernel.left.kernel.bandwidth, model.kernel.bandwidth)


def in_first_units(a, units, y=Y):
    model = ph.fit(X * units + ORIGINS, a * y + 7 * a, tol=1e-11)
    return model.predict(X_NEW * units + ORIGINS) / a - 7


def test_units_change_nothing_eagerly_or_under_transformations():
    expected = ph.fit(X, Y, tol=1e-11).predict(X_NEW)
    sizes, units = np.array([1e-6, -1e6]), np.array([UNITS, -2 * UNITS])
    for found in (
        in_first_units(1e6, UNITS),
        *jax.jit(jax.vmap(in_first_units))(sizes, units),
    ):
        np.testing.assert_allclose(found, expected, atol=1e-8)

    slopes = jax.jit(jax.grad(lambda *a: in_first_units(*a).sum(), (0, 1, 2)))
    by_size, by_units, by_labels = slopes(1e3, UNITS, Y)
    np.testing.assert_allclose(np.r_[by_size * 1e3, by_units * UNITS], 0, atol=1e-6)
    step = 1e-6 * np.random.default_rng(0).normal(size=40)
    ends = [in_first_units(1e3, UNITS, Y + s).sum() for s in (step, -step)]
    np.testing.assert_allclose(by_labels @ step, (ends[0] - ends[1]) / 2, rtol=1e-4)


def test_weights_are_repeats_and_wild_rows_hardly_count():
    counts = np.resize([1, 0, 2, 5], 40)
    weighted = ph.fit(
        np.where(counts[:, None], X, np.nan), Y + 1e9 * (counts == 0), sample_weight=counts
    )
    repeated = ph.fit(np.repeat(X, counts, 0), np.repeat(Y, counts))
    np.testing.assert_allclose(weighted.predict(X_NEW), repeated.predict(X_NEW), atol=1e-6)

    far, farther = (
        ph.fit(np.r_[[[wild, 0, 0, 7]], X[1:]], np.r_[Y[:-1], wild]).predict(X_NEW)
        for wild in (1e6, 1e30)
    )
    np.testing.assert_allclose(far, farther, atol=0.01)


def test_labels_that_mostly_rest_near_one_value_are_fitted():
    rng = np.random.default_rng(0)
    x = np.c_[
        rng.normal(size=(300, 3)), rng.dirichlet([1, 1, 1], 300).sum(1)
    ]  # 1, but for rounding
    y = np.maximum(x[:, 0] - 0.3, 0) + 1e-3 * rng.normal(size=300)
    model = ph.fit(x[:200], y[:200])
    assert ph.datasets.rsse(model.predict(x[200:]), y[200:]) < 0.15
    assert model.kernel.bandwidth[-1] > 1e300


def test_each_fold_takes_its_own_scales_as_fit_does():
    folds = np.arange(40) % 2
    result = ph.cross_validate(X, Y, grid={"p": [0.5]}, folds=folds, tol=1e-9)
    errors = [
        ph.fit(X[folds != k], Y[folds != k]).predict(X[folds == k]) - Y[folds == k] for k in (0, 1)
    ]
    np.testing.assert_allclose(result.scores, np.abs(errors).mean(), rtol=1e-6)


@pytest.mark.parametrize("lam", [1e-3, 1e-12])
@pytest.mark.parametrize(("loss", "name"), [(ph.PHuber(0.5, 1.0), "delta"), (ph.MCCR(1), "sigma")])
def test_a_scale_far_below_the_residuals_is_named(loss, name, lam):
    options = {"loss": loss, "lam": lam, "max_steps": 3}
    with pytest.warns(ph.ConvergenceWarning, match=f"{name} is far below") as caught:
        ph.fit(X, 1e7 * Y, **options)
    assert [warning.filename for warning in caught] == [__file__]
    with pytest.warns(ph.ConvergenceWarning, match=f"{name} is far below"):
        ph.sweep(X, 1e7 * Y, X, Y, grid={}, **options)


def test_none_is_refused_where_no_data_can_fill_it():
    with pytest.raises(ValueError, match="delta is None"):
        ph.PHuber(delta=None)(Y)
    with pytest.raises(ValueError, match="bandwidth is None"):
        ph.fit(X, Y, kernel=ph.Periodic(1.0, None))
