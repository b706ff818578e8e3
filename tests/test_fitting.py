import re

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from oracles import (
    Cauchy,
    compilations,
    dirty,
    fit,
    gaussian,
    minimum,
    objective,
    p_huber,
    run_python,
)
from sklearn.svm import SVR

import phuber_jax as ph
from phuber_jax.numerics import checks

X, Y = dirty()
LOSS = ph.PHuber(0.5, 0.3)


def predictions(x=X, y=Y, loss=LOSS, **options):
    model = fit(x, y, loss=loss, **options)
    assert model.converged
    return np.asarray(model.predict(X))


@pytest.mark.parametrize("p", [1, 1.5, 2, 2.53, 4])
@pytest.mark.parametrize("lam", [1e-5, 1e-2])
def test_convex_fits_reach_the_minimum_that_scipy_finds(x64, p, lam):
    model = fit(X, Y, loss=ph.PHuber(p, 0.3), lam=lam)
    best = minimum(X, Y, 1, lam, lambda r: p_huber(r, p, 0.3))
    reached = objective(model, X, Y, 1, lam, lambda r: p_huber(r, p, 0.3)[0])
    np.testing.assert_allclose([reached, model.objective], best, rtol=1e-7)


def test_huber_and_l2_are_special_cases(x64):
    huber = predictions(loss=ph.Huber(0.3), lam=1e-3)
    np.testing.assert_allclose(huber, predictions(loss=ph.PHuber(1, 0.3), lam=2e-3), atol=1e-9)
    np.testing.assert_allclose(
        predictions(loss=ph.L2()), predictions(loss=ph.PHuber(2, 1)), atol=1e-9
    )


@pytest.mark.parametrize("lam", [1e-5, 1e-3, 1e-1])
def test_l1_agrees_with_svr(x64, lam):
    peer = SVR(gamma=1, epsilon=0, C=1 / (2 * len(Y) * lam), tol=1e-9).fit(X, Y)
    alpha, support = peer.dual_coef_[0], peer.support_vectors_
    best = np.abs(Y - peer.predict(X)).mean() + lam * alpha @ gaussian(support, support, 1) @ alpha
    reached = objective(fit(X, Y, loss=ph.L1(), lam=lam), X, Y, 1, lam, np.abs)
    assert best * (1 - 1e-4) < reached < best * (1 + 1e-5)


@pytest.mark.parametrize(
    ("loss", "slope"),
    [(ph.PHuber(p, 0.3), lambda r, p=p: p_huber(r, p, 0.3)[1]) for p in (0.5, 0, -2)]
    + [(ph.MCCR(0.5), lambda r: 2 * r * np.exp(-4 * r**2))]
    + [(Cauchy(0.02), lambda r: 2 * r / (0.02**2 + r**2))],
)
def test_non_convex_fits_are_stationary_and_descend(x64, loss, slope):
    model = fit(X, Y, loss=loss, lam=1e-3, tol=1e-11)
    pull = slope(Y - gaussian(X, X, 1) @ model.alpha - model.intercept) / len(Y)
    np.testing.assert_allclose(2e-3 * model.alpha, pull, atol=1e-8)
    assert abs(pull.sum()) < 1e-7
    assert model.objective < loss(Y - np.median(Y)).mean()


def test_a_factorisation_in_panels_solves_the_ridge_system(x64):
    x, y = dirty(700)
    system = np.block(
        [[gaussian(x, x, 1) + 0.7 * np.eye(700), np.ones((700, 1))], [np.ones(700), 0]]
    )
    model = fit(x, y, loss=ph.L2(), lam=1e-3)
    np.testing.assert_allclose(
        np.r_[model.alpha, model.intercept], np.linalg.solve(system, np.r_[y, 0]), atol=1e-9
    )


@pytest.mark.parametrize(
    "optimizer",
    [optax.adam(optax.exponential_decay(0.03, 500, 0.5)), optax.sgd(0.5, 0.8), optax.lbfgs()],
    ids=["adam", "momentum", "lbfgs"],
)
def test_optax_optimisers_reach_the_same_minimum(x64, optimizer):
    model = fit(X, Y, loss=ph.PHuber(1, 0.3), optimizer=optimizer)
    assert model.converged and model.steps > 5
    np.testing.assert_allclose(
        model.objective, minimum(X, Y, 1, 1e-3, lambda r: p_huber(r, 1, 0.3)), rtol=1e-8
    )


def test_a_warm_start_saves_steps_and_keeps_its_minimum(x64):
    cold = fit(X, Y, loss=LOSS, tol=1e-9)
    warm = fit(X, Y, loss=LOSS, init=cold)
    assert warm.steps <= 2 < cold.steps
    np.testing.assert_allclose(warm.predict(X), cold.predict(X), atol=1e-7)
    bent = fit(X, Y, loss=ph.PHuber(-2, 0.3), lam=1e-7, init=Y)
    assert np.abs(bent.predict(X) - Y).max() < 0.5


@pytest.mark.parametrize("a", [1e-6, 1e6])
def test_the_fit_follows_the_units_of_y(x64, a):
    def back(loss, lam):
        return (predictions(y=a * Y + 7 * a, loss=loss, lam=lam) - 7 * a) / a

    np.testing.assert_allclose(back(ph.PHuber(0.5, 0.3 * a), 1e-3), predictions(), atol=1e-7)
    np.testing.assert_allclose(back(ph.MCCR(a), 1e-3), predictions(loss=ph.MCCR(1)), atol=1e-7)
    np.testing.assert_allclose(back(ph.L1(), 1e-3 / a), predictions(loss=ph.L1()), atol=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_row_order_and_the_units_of_x_change_nothing(x64, seed):
    rng = np.random.default_rng(seed)
    order, unit = rng.permutation(len(Y)), 10 ** rng.uniform(-6, 6, 2)
    moved = (X + rng.uniform(-1e4, 1e4, 2)) * unit
    model = fit(moved[order], Y[order], loss=LOSS, kernel=ph.Gaussian(unit))
    np.testing.assert_allclose(model.predict(moved), predictions(), atol=1e-7)


@pytest.mark.parametrize("seed", range(5))
def test_weights_are_repeats(x64, seed):
    counts = np.random.default_rng(seed).permutation([0] * 13 + [1] * 20 + [2] * 5 + [5] * 2)
    spoilt = np.where(counts == 0, np.resize([np.nan, 1e9, 1e300], len(Y)), Y)
    x = np.where(counts[:, None] == 0, np.nan, X)
    repeated = predictions(np.repeat(X, counts, 0), np.repeat(Y, counts))
    np.testing.assert_allclose(predictions(x, spoilt, sample_weight=counts), repeated, atol=1e-7)


def test_one_heavy_weight_does_not_slow_the_fit(x64):
    assert fit(X, Y, loss=LOSS, sample_weight=np.r_[np.ones(39), 1e4], lam=1e-5).steps < 200


def test_degenerate_labels_and_rows(x64):
    np.testing.assert_allclose(predictions(y=np.full(40, 3.0)), 3)
    np.testing.assert_allclose(predictions(X[:1], Y[:1]), Y[0])
    tied = np.where(np.arange(40) < 25, 1.0, Y)
    for x, y in ((X, tied), (np.repeat(X[:10], 4, 0), Y)):
        model = fit(x, y, loss=ph.PHuber(1, 0.3))
        np.testing.assert_allclose(
            model.objective, minimum(x, y, 1, 1e-3, lambda r: p_huber(r, 1, 0.3)), rtol=1e-8
        )


def test_float32_refuses_data_that_it_would_flatten():
    with pytest.raises(ValueError, match=r"x varies too little.*float32"):
        fit(1.7e9 + 5 * np.arange(40), Y)


def test_a_data_frame_of_mixed_columns_is_numbers():
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1] > 0})
    np.testing.assert_array_equal(predictions(frame), predictions(frame.to_numpy(float)))


def test_an_astronomical_label_pulls_no_harder_than_a_large_one():
    large, huge = (np.r_[label, Y[1:]] for label in (1e3, 1e30))
    loss = ph.PHuber(1, 0.3)
    np.testing.assert_allclose(
        predictions(y=huge, loss=loss), predictions(y=large, loss=loss), atol=1e-3
    )


@pytest.mark.filterwarnings("ignore::phuber_jax.ConvergenceWarning")
def test_float32_is_right_or_says_that_it_is_not():
    x, y = dirty(1000)
    converged = {}
    for lam in 10.0 ** -np.arange(3, 10):
        options = {"loss": ph.PHuber(1, 0.3), "kernel": ph.Gaussian(4), "lam": lam}
        single = fit(x, y, **options)
        assert single.alpha.dtype == np.float32
        with jax.enable_x64(True):
            double = np.asarray(fit(x, y, **options).predict(x))
        converged[lam] = bool(single.converged)
        assert not single.converged or np.abs(single.predict(x) - double).max() < 0.02 * y.std()
    assert all(ok for lam, ok in converged.items() if lam > 9e-6) and not all(converged.values())


BAD = [
    ({"x": np.r_[X[1:], [[np.nan, 0]]]}, "x has NaN.*row 39"),
    ({"y": np.r_[np.inf, Y[1:]]}, "y has NaN or infinite.*row 0"),
    ({"lam": 0.0}, "lam must be positive"),
    ({"loss": ph.PHuber(0.5, -1.0)}, "delta must be positive"),
    ({"loss": ph.PHuber(np.nan, 1.0)}, "p must be finite"),
    ({"kernel": ph.Gaussian(-1.0)}, "bandwidth must be positive"),
    ({"sample_weight": np.r_[-1, np.ones(39)]}, "sample_weight.*not negative"),
    ({"sample_weight": np.zeros(40)}, "sample_weight is zero"),
]
MALFORMED = [
    ({"y": Y[1:]}, "x has 40 rows, but y has 39"),
    ({"y": Y[:, None, None]}, r"y must have shape \(n,\)"),
    ({"x": X[:0], "y": Y[:0]}, "no rows"),
    ({"x": X.astype(str)}, "x must hold real numbers"),
    ({"loss": ph.PHuber}, "loss must be an instance"),
    ({"loss": optax.huber_loss}, "loss must be a pytree"),
    ({"loss": ph.PHuber(np.ones(2), 1.0)}, "p must be one number"),
    ({"lam": [1, 2]}, "lam must be one number"),
    ({"sample_weight": np.ones(3)}, "sample_weight must have shape"),
    ({"init": np.ones(3)}, "init must be a Model"),
    ({"max_steps": 0}, "max_steps must be an integer"),
    ({"rank": 0}, "rank must be an integer"),
    ({"loss": ph.L1(), "optimizer": optax.sgd(1)}, "optimizer needs a smooth loss"),
]


@pytest.mark.parametrize(("change", "message"), BAD + MALFORMED)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        fit(**{"x": X, "y": Y} | change)


traced_fit = jax.jit(lambda arguments: fit(**arguments))


@pytest.mark.parametrize("change", [{}] + [change for change, _ in BAD])
def test_bad_traced_input_fails_at_once(change):
    usual = {"x": X, "y": Y, "lam": 1e-3, "loss": LOSS, "kernel": ph.Gaussian(1.0)}
    model = traced_fit(usual | {"sample_weight": np.ones(40)} | change)
    assert bool(model.converged) == (model.steps > 1) == (not change)


def test_running_out_of_steps_warns():
    with pytest.warns(ph.ConvergenceWarning, match="ran out of steps"):
        model = fit(X, Y, max_steps=2)
    assert not model.converged and model.steps == 2


def test_predict_checks_its_input_and_handles_any_length():
    model = fit(X, Y)
    with pytest.raises(ValueError, match="x has 3 features"):
        model.predict(np.ones((2, 3)))
    assert model.predict(X[:0]).shape == (0,)
    many = np.random.default_rng(0).normal(size=(30_001, 2))
    expected = gaussian(many, X, 1) @ np.asarray(model.alpha) + float(model.intercept)
    np.testing.assert_allclose(model.predict(many), expected, atol=1e-4)


def test_new_values_compile_nothing():
    fit(X, Y).predict(X)
    with compilations() as names:
        fit(X + 1, 2 * Y, loss=ph.PHuber(2.53, 2), lam=1, tol=1e-3, max_steps=99).predict(X)
    assert names == []


@pytest.mark.parametrize("rank", [None, 10])
def test_float32_products_never_round_to_tf32(rank):
    def both(h):
        options = {"kernel": ph.Gaussian(h), "rank": rank}
        swept = ph.cross_validate(X, Y, grid={"p": [1, 2]}, **options)
        return fit(X, Y, **options).predict(X).sum() + swept.scores.sum()

    text = str(jax.make_jaxpr(jax.grad(both))(1.0))
    precisions = re.findall(r"dot_general\[(.*?)\n *\]", text, re.DOTALL)
    assert len(precisions) > 20 and all("F32_F32_F32" in details for details in precisions)


def test_importing_and_fitting_leave_the_process_as_it_was():
    run_python("""
import sys, jax, scipy.linalg, threadpoolctl
before = dict(jax.config.values), threadpoolctl.threadpool_info()
import phuber_jax as ph
ph.fit(jax.numpy.arange(3.0), [1, 2, 4])
assert (dict(jax.config.values), threadpoolctl.threadpool_info()) == before
assert not {"sklearn", "pandas", "matplotlib"} & set(sys.modules)
""")


def test_targets_under_vmap_share_one_factorisation(x64):
    targets = jnp.stack([Y, -Y, Y**2])
    batched = jax.jit(jax.vmap(lambda y: fit(X, y, loss=LOSS).predict(X)))
    np.testing.assert_allclose(batched(targets), [predictions(y=y) for y in targets], atol=1e-9)
    text = str(jax.make_jaxpr(batched)(targets))
    assert "f64[40,40] = cholesky" in text and "[3,40,40]" not in text


@pytest.mark.parametrize(("offset", "fill", "weight"), [(0, 1e9, 0), (1e9, np.nan, 0), (0, 1e9, 1)])
def test_far_rows_at_both_ends_leave_the_others_alone(x64, offset, fill, weight):
    x = np.random.default_rng(0).integers(-9, 9, (40, 6)) / 4
    y, weights = np.sin(x[:, 0]), np.r_[weight, np.ones(38), weight]
    far, nearer = x + offset, x.copy()
    far[[0, -1], 0], nearer[[0, -1], 0] = fill, 100
    expected, found = (
        _fitted_and_slope(3.0, rows, y, weights, x[1:-1] + shift)
        for rows, shift in ((nearer, 0), (far, offset))
    )
    np.testing.assert_allclose(found, expected, rtol=1e-6)


@jax.jit
@jax.value_and_grad
def _fitted_and_slope(bandwidth, x, y, weights, at):
    return fit(x, y, kernel=ph.Gaussian(bandwidth), sample_weight=weights).predict(at).var()


def test_checked_arrays_never_share_memory_with_the_callers():
    """JAX reads them later, and may keep them."""
    x = np.ones(3, np.float32)
    assert not np.shares_memory(checks.as_array("x", x, x.dtype), x)
