"""Several targets at once."""

import jax
import numpy as np
import pandas as pd
import pytest
from oracles import dirty

import phuber_jax as ph

X, Y = dirty()
TARGETS = np.c_[Y, 5 - 20 * Y**2, X[:, 0] + Y / 10]


@pytest.mark.parametrize(
    "options",
    [{}, {"rank": 12, "sample_weight": np.arange(40) % 3}, {"loss": ph.L1(), "lam": 0.01}],
    ids=["defaults", "weighted and low rank", "L1"],
)
def test_each_target_gets_its_own_fit_from_one_factorisation(x64, options):
    model = ph.fit(X, TARGETS, tol=1e-9, **options)
    alone = [ph.fit(X, y, tol=1e-9, **options) for y in TARGETS.T]
    assert model.converged.tolist() == [True] * 3
    expected = np.column_stack([one.predict(X[:7]) for one in alone])
    np.testing.assert_allclose(model.predict(X[:7]), expected, atol=1e-5)
    np.testing.assert_allclose(model.objective, [one.objective for one in alone], rtol=1e-6)
    text = str(jax.make_jaxpr(lambda y: ph.fit(X, y, **options))(TARGETS))
    assert not {"[3,40,40]", "[3,12,12]"} & {text[k : k + 9] for k in range(len(text))}


def test_warm_starts_and_gradients_serve_each_target(x64):
    cold = ph.fit(X, TARGETS, tol=1e-10)
    assert (ph.fit(X, TARGETS, init=cold, loss=cold.loss).steps <= 2).all()
    together = jax.grad(lambda y: ph.fit(X, y).predict(X[:2])[:, 1].sum())(TARGETS)
    alone = jax.grad(lambda y: ph.fit(X, y).predict(X[:2]).sum())(TARGETS[:, 1])
    np.testing.assert_allclose(together, np.outer(alone, [0, 1, 0]), atol=1e-6)


def test_a_bad_or_failing_target_is_named():
    with pytest.raises(ValueError, match=r"y has NaN.*row 3"):
        ph.fit(X, np.where(np.arange(120).reshape(40, 3) == 10, np.nan, TARGETS))
    with pytest.warns(ph.ConvergenceWarning, match=r"targets \[1\].*delta"):
        ph.fit(X, TARGETS * [1, 1e6, 1], loss=ph.PHuber())


def test_the_estimator_gives_each_target_what_it_would_get_alone():
    y = pd.DataFrame(TARGETS[:, ::2], columns=["first", "second"])
    both = ph.PHuberRegressor().fit(X, y)
    alone = ph.PHuberRegressor().fit(X, y["second"])
    for answer in (
        lambda model: model.predict(X, return_std=True),
        lambda model: model.predict_interval(X),
        lambda model: model.predict_quantiles(X, [0.1, 0.5, 0.7]),
        lambda model: model.outlier_probabilities_,
        lambda model: model.noise_,
    ):
        np.testing.assert_allclose(np.asarray(answer(both))[..., 1], answer(alone), atol=1e-9)
    pd.testing.assert_frame_equal(both.diagnose()["second"], alone.diagnose())
    pd.testing.assert_frame_equal(both.diagnose(X, y.iloc[:, ::-1]), both.diagnose(X, y))
    assert both.estimators_[1].summary() == alone.summary() in both.summary()
    with pytest.raises(ValueError, match="y must have 2 columns"):
        both.diagnose(X, Y)
    assert not hasattr(both.fit(X, Y), "estimators_")
