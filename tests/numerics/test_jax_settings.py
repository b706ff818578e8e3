"""The functions under a caller's own settings, optimisers and failures."""

from contextlib import contextmanager

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from oracles import compilations, dirty, minimum, p_huber

import phuber_jax as ph
from phuber_jax.numerics import compilation

X, Y = dirty(20)


@contextmanager
def strict():
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        yield


def everything(width):
    kernel = ph.Matern32(width) + ph.Periodic(3.0, np.array([1, 2]))
    fitted = ph.fit(X, Y, kernel=kernel, rank=8).predict(X) + ph.fit(X, X).predict(X)[:, 0]
    swept = ph.cross_validate(X, Y, grid={"p": [0, 1]}, kernel=kernel, folds=2)
    drawn = ph.datasets.make_sinc(jax.random.key(0), n=20)
    losses = [
        ph.p_huber_nll(fitted, drawn.y, scale=width),
        ph.AdaptivePHuber.init(np.array([1, 2]))(X),
        ph.p_huber_loss(jnp.arange(3), delta=width),
        ph.mccr_loss(X, sigma=jnp.stack([width, width])),
    ]
    return sum(map(jnp.sum, [*losses, kernel(X, X), swept.at_best(swept.scores)]))


@pytest.mark.slow
def test_strict_promotion_changes_nothing(unoptimised):
    with strict():
        found = everything(1.5), *jax.value_and_grad(everything)(1.5)
    value, slope = jax.value_and_grad(everything)(1.5)
    np.testing.assert_allclose(found, [value, value, slope], rtol=1e-4)


def test_the_estimator_bears_strict_promotion():
    with strict():
        model = ph.PHuberRegressor().fit(X, Y)
        found = model.predict(X), model.diagnose(X, Y)["expected"]
    np.testing.assert_allclose(found, [model.predict(X)] * 2)


@pytest.mark.slow
def test_without_jit_the_results_are_the_same(unoptimised):
    def results():
        swept = ph.cross_validate(X, Y, grid={"p": [1]}, folds=2, lam=0.1)
        return np.r_[ph.fit(X, Y, lam=0.1).predict(X), swept.scores]

    with jax.disable_jit():
        found = results()
    np.testing.assert_allclose(found, results(), atol=1e-4)


@pytest.mark.parametrize("key", ["lam", "delta", "bandwidth"])
def test_a_failed_cell_adds_nothing_to_the_gradient_unless_it_is_used(x64, key):
    @jax.jit
    @jax.grad
    def slope(shared, second, cell):
        grid = {"lam": [0.01], "delta": [0.5], "bandwidth": [1.0]}
        grid[key] = jnp.array([grid[key][0], second])
        return ph.cross_validate(*shared, grid=grid, folds=2).scores.ravel()[cell]

    expected = slope((X, Y), 2.0, 0)
    for bad in (np.nan, -1.0, 0.0):
        for found, right in zip(slope((X, Y), bad, 0), expected, strict=True):
            np.testing.assert_allclose(found, right, atol=1e-12)
        assert np.isnan(slope((X, Y), bad, 1)[1]).any()


def test_a_failed_seed_adds_nothing_to_the_gradient(x64):
    @jax.jit
    @jax.grad
    def slope(shared, y):
        options = {"kernel": ph.Gaussian(shared[0]), "lam": shared[1], "grid": {}, "folds": 2}
        return ph.cross_validate(np.stack([X, X]), y, **options).scores[0]

    shared = np.array([1.0, 0.01])
    expected = slope(shared, np.stack([Y, Y]))
    np.testing.assert_allclose(slope(shared, np.stack([Y, np.r_[np.nan, Y[1:]]])), expected)


OPTIMISERS = {
    "backtracking": lambda: optax.chain(optax.sgd(1.0), optax.scale_by_backtracking_linesearch(20)),
    "plateau": lambda: optax.chain(
        optax.sgd(1.0), optax.contrib.reduce_on_plateau(rtol=0, atol=1e-30)
    ),
    "polyak": lambda: optax.polyak_sgd(1.0),
    "momo": lambda: optax.contrib.momo(1.0),
}


@pytest.mark.parametrize("name", OPTIMISERS)
def test_optimisers_get_the_extra_arguments_that_they_need(x64, name):
    options = {"loss": ph.PHuber(1, 0.3), "kernel": ph.Gaussian(1.0), "tol": 1e-4}
    model = ph.fit(X, Y, optimizer=OPTIMISERS[name](), **options)
    best = minimum(X, Y, 1, 1e-3, lambda r: p_huber(r, 1, 0.3))
    np.testing.assert_allclose(model.objective, best, rtol=1e-5)


def test_a_compiler_option_that_xla_has_dropped_is_left_out(monkeypatch):
    monkeypatch.setattr(compilation, "QUICK", {"xla_option_of_the_past": True})
    compilation.quick_options.cache_clear()
    try:
        assert compilation.jitted(lambda x: x + 1, True)(1) == 2
    finally:
        compilation.quick_options.cache_clear()


def test_programs_for_many_row_counts_are_let_go(monkeypatch):
    monkeypatch.setattr(compilation, "KEPT_SHAPES", 2)
    program, client = compilation.jitted(lambda x: x + 1), jax.devices()[0].client
    before = len(client.live_executables())
    for rows in range(1, 9):
        program(np.ones(rows))
    assert len(client.live_executables()) <= before + 2


def test_inner_traces_are_let_go_but_not_the_callers_programs(monkeypatch):
    def inner_trace():
        return jax.make_jaxpr(lambda x: jnp.flip(x))(Y).eqns[0].params["jaxpr"]

    functions = lambda x: jnp.where(x > 0, x, 0), jnp.tanh, jnp.sum, ph.p_huber_loss
    theirs = [jax.jit(each) for each in (*functions, jax.vmap(ph.p_huber_loss))]
    for function in theirs:
        function(Y)
    trace = inner_trace()
    assert inner_trace() is trace
    monkeypatch.setattr(compilation, "PROGRAMS_PER_CLEARING", 1)
    compilation.jitted(lambda x: x + 1)(1)
    assert inner_trace() is not trace
    with compilations() as names:
        for function in theirs:
            function(Y)
    assert names == []


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_a_fit_a_sweep_and_a_gradient_lower_for_accelerators(platform):
    def both(y):
        swept = ph.cross_validate(X, y, grid={"p": [0, 1]}, folds=2)
        return ph.fit(X, y).predict(X).sum() + swept.scores.sum()

    lowered = jax.jit(jax.grad(both)).trace(Y).lower(lowering_platforms=(platform,))
    assert "lapack" not in lowered.as_text()
