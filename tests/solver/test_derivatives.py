from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from oracles import Cauchy, Periodic, dirty, run_python

import phuber_jax as ph

X, Y = dirty(20)
X[1] = X[2]  # a repeated row makes the Gram matrix singular
X_NEW = dirty(4, seed=1)[0]
BANDWIDTH = np.array([1.2, 2.0])

pytestmark = pytest.mark.usefixtures("x64")


def summary(arguments, **options):
    """One number that depends on everything that a fit returns."""
    arguments = dict(arguments)
    x_new = arguments.pop("x_new", X_NEW)
    model = ph.fit(**{"x": X, "y": Y} | arguments, tol=1e-12, **options)
    return jnp.sin(model.predict(x_new)).sum() + model.objective


@cache
def compiled(function):
    return jax.jit(jax.value_and_grad(function))


def assert_matches_differences(function, arguments):
    """Check each leaf's gradient along a random direction."""
    arguments = jax.tree.map(lambda leaf: jnp.asarray(leaf, float), arguments)
    both, rng = compiled(function), np.random.default_rng(0)
    leaves, structure = jax.tree.flatten(jax.device_get(arguments))
    for k, gradient in enumerate(jax.tree.leaves(both(jax.device_get(arguments))[1])):
        step = 1e-5 * rng.standard_normal(gradient.shape) * (np.abs(leaves[k]).max() or 1)
        ends = [
            float(
                both(
                    structure.unflatten([*leaves[:k], np.asarray(leaves[k] + s), *leaves[k + 1 :]])
                )[0]
            )
            for s in (step, -step)
        ]
        along = np.sum(np.asarray(gradient) * step)
        np.testing.assert_allclose(along, (ends[0] - ends[1]) / 2, rtol=1e-5, atol=1e-12)


def everything(loss, kernel):
    weights = np.linspace(0.5, 2, len(Y))
    return dict(x=X, y=Y, x_new=X_NEW, sample_weight=weights, lam=1e-2, loss=loss, kernel=kernel)


@pytest.mark.parametrize("p", [-2.0, 0.0, 0.5, 1.0, 2.53])
def test_gradients_for_each_power(p):
    assert_matches_differences(summary, everything(ph.PHuber(p, 0.4), ph.Gaussian(BANDWIDTH)))


@pytest.mark.parametrize(
    ("loss", "kernel"),
    [
        (ph.Huber(0.4), ph.Matern32(BANDWIDTH)),
        (ph.MCCR(1.0), ph.Matern52(1.5)),
        (ph.L2(), ph.Gaussian(1.5)),
        (Cauchy(0.5), Periodic(5.0, 1.0)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_gradients_for_the_other_losses_and_kernels(loss, kernel):
    assert_matches_differences(summary, everything(loss, kernel))


def test_gradients_at_low_rank():
    arguments = everything(ph.PHuber(0.5, 0.4), ph.Matern32(BANDWIDTH))
    assert_matches_differences(lambda arguments: summary(arguments, rank=8), arguments)


def test_gradients_through_cross_validation():
    def score(arguments):
        return ph.cross_validate(X, folds=3, score="mse", tol=1e-12, **arguments).scores.sum()

    assert_matches_differences(
        score, {"y": Y, "grid": {"lam": np.array([1e-2, 1e-1]), "bandwidth": BANDWIDTH}}
    )


def of_hyperparameters(point):
    return summary({"lam": point[0], "kernel": ph.Matern32(point[1]), "loss": ph.PHuber(0.5, 0.4)})


def test_second_derivatives_and_both_modes_under_vmap():
    point, steps = np.array([1e-2, 1.5]), np.diag([1e-7, 1e-5])
    gradients = jax.jit(jax.vmap(jax.grad(of_hyperparameters)))(np.r_[point + steps, point - steps])
    differences = (gradients[:2] - gradients[2:]) / (2 * steps.sum(1))[:, None]
    np.testing.assert_allclose(
        jax.jit(jax.hessian(of_hyperparameters))(point), differences, rtol=1e-4
    )
    forward = jax.jacfwd(jax.jit(jax.vmap(of_hyperparameters)))(point[None])
    np.testing.assert_allclose(ravel_pytree(forward)[0], gradients.mean(0), rtol=1e-6)


def test_an_unconverged_fit_has_nan_gradients_and_spares_its_batch():
    def gradient(max_steps):
        return jax.grad(lambda lam: summary({"lam": lam}, max_steps=max_steps))(1e-2)

    failed, finished = jax.jit(jax.vmap(gradient))(jnp.array([2, 1000]))
    assert np.isnan(failed) and np.isfinite(finished)


def test_l1_refuses_a_derivative():
    with pytest.raises(ValueError, match="L1 loss cannot be differentiated"):
        jax.jit(jax.grad(lambda lam: summary({"lam": lam, "loss": ph.L1()})))(1e-2)


def test_two_vmapped_fits_in_one_program_do_not_hang():
    run_python("""
import jax, numpy as np, phuber_jax as ph
x, y = np.random.default_rng(0).normal(size=(2, 2, 8, 300))
fits = jax.vmap(lambda x, y: ph.fit(x, y, lam=0.1).converged)
both = jax.jit(lambda x, y: fits(x[0], y[0]) & fits(x[1], y[1]))
assert all(both(x, y).all() for _ in range(30))
""")
