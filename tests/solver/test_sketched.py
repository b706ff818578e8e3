"""Exact problems that are solved without factorising the Gram matrix."""

import jax
import numpy as np
import pytest
from oracles import Periodic, compilations, dirty, fit, gaussian, p_huber

import phuber_jax as ph
from phuber_jax.solver import jacobian
from phuber_jax.solver.operators import sketched

N = sketched.LEAST_ROWS + 2
LOSS = ph.PHuber(0.5, 0.3)
pytestmark = [
    pytest.mark.slow,
    pytest.mark.usefixtures("x64"),
    pytest.mark.skipif(jax.default_backend() != "cpu", reason="only a CPU sketches"),
]


def imbalance(model, x, y, weight, bandwidth, lam):
    """Of the optimality condition, in the labels' units."""
    alpha = np.asarray(model.alpha)
    slope = p_huber(y - gaussian(x, x, bandwidth) @ alpha - float(model.intercept), 0.5, 0.3)[1]
    return max(np.abs(2 * lam * weight.sum() * alpha - weight * slope).max(), abs(alpha.sum()))


def test_a_smooth_kernel_is_never_factorised_and_a_rough_one_is():
    x, y = dirty(N)
    weight = np.arange(N) % 3
    x[1:20] *= 1e3

    def solved(bandwidth, lam, y=y):
        with compilations() as names:
            options = {"kernel": ph.Gaussian(bandwidth), "lam": lam, "sample_weight": weight}
            model = fit(x, y, loss=LOSS, tol=1e-9, **options)
        assert model.converged and imbalance(model, x, y, weight, bandwidth, lam) < 1e-6
        assert all(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(model))
        return " ".join(names)

    assert "_factorise_rest" not in solved(0.7, 1e-4)
    assert solved(1.0, 1e-7, y + 1) == ""
    assert "_factorise_rest" in solved(0.05, 1e-6)


def test_steps_do_not_depend_on_the_labels_units():
    x, y = dirty(N)
    usual, *others = (
        fit(x, unit * y, loss=ph.PHuber(0.5, 0.3 * unit), kernel=ph.Gaussian(0.5), tol=1e-4)
        for unit in (1, 1e-299, 1e200)
    )
    for model, unit in zip(others, (1e-299, 1e200), strict=True):
        assert model.converged and model.steps < 2 * usual.steps
        np.testing.assert_allclose(model.predict(x) / unit, usual.predict(x), atol=1e-3)


@pytest.mark.parametrize("loss", [LOSS, ph.L1()])
@pytest.mark.parametrize("name", ["init", "tol", "max_steps"])
def test_shard_map_accepts_any_one_argument_that_varies(name, loss):
    x, y = dirty(N)
    values = {"init": np.zeros((1, N)), "tol": np.array([1e-3]), "max_steps": np.array([9])}[name]
    mesh, spec = jax.sharding.Mesh(np.array(jax.devices()[:1]), ("i",)), jax.P("i")
    each = jax.shard_map(
        lambda v: fit(x, y, loss=loss, **{name: v[0]}).alpha[None],
        mesh=mesh,
        in_specs=spec,
        out_specs=spec,
    )
    assert jax.eval_shape(each, values).shape == (1, N)


def test_a_gradient_lowers_under_shard_map():
    x, y = dirty(N)
    mesh, spec = jax.sharding.Mesh(np.array(jax.devices()[:1]), ("i",)), jax.P("i")
    slope = jax.grad(lambda h: fit(x, y, kernel=ph.Gaussian(h[0])).intercept)
    each = jax.jit(jax.shard_map(slope, mesh=mesh, in_specs=spec, out_specs=spec))
    assert each.lower(np.ones(1)).out_info.shape == (1,)


@pytest.mark.usefixtures("unoptimised")
def test_a_whole_jacobian_takes_the_memory_of_a_few_matrices():
    x, y = dirty(N)
    hat = jax.jit(jax.jacrev(lambda y: fit(x, y).predict(x))).lower(y).compile()
    assert hat.memory_analysis().temp_size_in_bytes < 10 * N * N * 8


def test_a_batch_gives_each_fit_its_own_operator():
    x, y = dirty(N)
    bandwidths, ones = np.array([0.05, 1.0, -1.0]), np.ones(N)
    models = jax.vmap(lambda h: fit(x, y, loss=LOSS, kernel=ph.Gaussian(h), lam=1e-6, tol=1e-9))(
        bandwidths
    )
    assert models.converged.tolist() == [True, True, False]
    for k in (0, 1):
        model = jax.tree.map(lambda leaf, k=k: leaf[k], models)
        assert imbalance(model, x, y, ones, bandwidths[k], 1e-6) < 1e-6


def test_a_sweep_matches_ridge_regression_whichever_operator_a_cell_takes():
    (x, y), (x_test, y_test) = dirty(N), dirty(30, seed=1)
    lams = np.array([1e-9, 1e-3])
    options = {"loss": ph.L2(), "kernel": ph.Gaussian(0.2), "tol": 1e-9}
    result = ph.sweep(x, y, x_test, y_test, grid={"lam": lams}, **options)
    assert result.steps[0] <= 3 < result.steps[1]  # a factorisation solves least squares at once
    for lam, score in zip(lams, result.scores, strict=True):
        u, v = np.linalg.solve(gaussian(x, x, 0.2) + N * lam * np.eye(N), np.c_[y, np.ones(N)]).T
        intercept = u.sum() / v.sum()
        predictions = gaussian(x_test, x, 0.2) @ (u - intercept * v) + intercept
        np.testing.assert_allclose(score, np.abs(predictions - y_test).mean(), rtol=1e-6)


def test_l1_with_an_own_kernel_in_float32_matches_the_factorised_fit(monkeypatch):
    x, y = dirty(N)
    options = {"loss": ph.L1(), "kernel": Periodic(9.0, 0.5), "lam": 1e-3}
    with jax.enable_x64(False):
        model = fit(x, y, **options)
        single = np.asarray(model.predict(x))
    monkeypatch.setattr(sketched, "LEAST_ROWS", N + 1)
    np.testing.assert_allclose(single, fit(x, y, **options).predict(x), atol=5e-3)
    assert model.steps < fit(x, y, tol=1e-4, **options).steps


@pytest.mark.parametrize(("bandwidth", "lam"), [(0.7, 1e-4), (1.0, 1e-6)])
def test_l1_on_a_working_set_closes_the_duality_gap_of_all_rows(bandwidth, lam):
    x, y = dirty(N)
    weight = np.arange(N) % 3 / (N - 1)
    options = {"loss": ph.L1(), "kernel": ph.Gaussian(bandwidth), "lam": lam, "tol": 1e-9}
    with compilations() as names:
        model = fit(x, np.where(weight > 0, y, np.nan), sample_weight=weight, **options)
    assert model.converged and "_factorise_rest" not in " ".join(names)
    alpha, share = np.asarray(model.alpha), weight / weight.sum()
    r = y - gaussian(x, x, bandwidth) @ alpha - float(model.intercept)
    assert (np.abs(2 * lam * alpha) <= share * (1 + 1e-6)).all() and abs(lam * alpha.sum()) < 1e-12
    assert abs(share @ np.abs(r) - 2 * lam * alpha @ r) < 1e-8


@pytest.mark.usefixtures("unoptimised")
@pytest.mark.parametrize("double", [True, False])
def test_derivatives_on_a_sketch_match_the_factorised_ones_in_both_modes(monkeypatch, double):
    x, y = dirty(N)
    point = {"y": y, "weight": np.arange(N) % 3.0, "bandwidth": np.array([0.3, 0.5])}

    def derivatives():
        def summary(at):
            options = {"kernel": ph.Gaussian(at["bandwidth"]), "sample_weight": at["weight"]}
            model = fit(x, at["y"], loss=LOSS, lam=1e-4, **options)
            return (model.predict(x[:9]) ** 2).sum()

        def both(at):
            value, along = jax.linearize(summary, at)
            (gradient,) = jax.linear_transpose(along, at)(1 + 0 * value)
            return gradient, along(jax.tree.map(jax.numpy.cos, at))

        with jax.enable_x64(double):
            return jax.tree.leaves(jax.device_get(jax.jit(both)(point)))

    with monkeypatch.context() as patch:
        patch.setattr(jacobian, "_factorised", lambda *_: lambda v, _: np.nan * v)
        iterated = derivatives()
    monkeypatch.setattr(jacobian, "conjugate_residuals", lambda _, __, v, *___: (v, v[0] != v[0]))
    jax.clear_caches()
    for ours, by_lu in zip(iterated, derivatives(), strict=True):
        assert np.abs(ours - by_lu).max() < (1e-7 if double else 3e-3) * np.abs(by_lu).max()
    jax.clear_caches()
