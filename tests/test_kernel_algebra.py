"""Sums, products and multiples of kernels, wherever a kernel can go."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from oracles import Periodic, dirty
from sklearn.gaussian_process.kernels import RBF, DotProduct, ExpSineSquared, Matern
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge

import phuber_jax as ph

pytestmark = pytest.mark.usefixtures("x64")

X, Y = dirty(60)
KERNEL = 2.0 * ph.Gaussian(1.5) + ph.Linear(2.0) * ph.Matern32(3.0)
PEER = 2.0 * RBF(1.5 / 2**0.5) + 0.25 * DotProduct(0) * Matern(3.0, nu=1.5)


def test_agrees_with_scikit_learn_eagerly_and_as_an_argument():
    np.testing.assert_allclose(KERNEL(X, X[:7]), PEER(X, X[:7]), atol=1e-12)
    np.testing.assert_allclose(jax.jit(lambda k: k(X, X))(KERNEL), PEER(X), atol=1e-12)


def test_periodic_is_scikit_learns_in_each_feature():
    expected = ExpSineSquared(0.7, 1.3)(X[:, :1]) * ExpSineSquared(2.0, 0.5)(X[:, 1:])
    kernel = ph.Periodic(np.array([1.3, 0.5]), np.array([0.7, 2.0]))
    np.testing.assert_allclose(kernel(X, X), expected, atol=1e-12)
    with pytest.raises(ValueError, match="period must be positive"):
        ph.Periodic(0.0)(X, X)


def test_a_period_can_be_swept_and_differentiated():
    x, y = X[:, 0], np.sin(5 * X[:, 0])
    result = ph.cross_validate(x, y, grid={"period": [1, 1.26, 2]}, kernel=ph.Periodic, folds=3)
    assert result.best()["period"] == 1.26

    def ahead(period):
        return ph.fit(x, y, kernel=ph.Periodic(period), tol=1e-11).predict(np.array([9.0]))[0]

    slope = (ahead(1.26 + 1e-6) - ahead(1.26 - 1e-6)) / 2e-6
    assert float(jax.grad(ahead)(1.26)) == pytest.approx(float(slope), rel=1e-5)


def test_numbers_and_other_kernels_go_on_either_side():
    own, gaussian = Periodic(2.0, 1.0), ph.Gaussian(1.0)
    a, b = own(X, X), gaussian(X, X)
    np.testing.assert_allclose((own + gaussian * own)(X, X), a + a * b, atol=1e-12)
    for factor in 3, np.float64(3), jnp.array(3.0):
        np.testing.assert_allclose((factor * gaussian + gaussian * factor)(X, X), 6 * b)
    with pytest.raises(TypeError):
        _ = gaussian + 1.0


@pytest.mark.parametrize("rank", [None, 60])
def test_a_fit_is_kernel_ridge_regression(rank):
    model = ph.fit(X, Y, loss=ph.L2(), kernel=KERNEL, lam=0.01, rank=rank, tol=1e-10)
    peer = KernelRidge(alpha=0.6, kernel="precomputed").fit(PEER(X) + 1e6, Y)
    np.testing.assert_allclose(model.predict(X), peer.predict(PEER(X) + 1e6), atol=1e-5)


def test_the_linear_kernel_is_ridge_regression():
    scale = np.array([2.0, 0.5])
    model = ph.fit(X, Y, loss=ph.L2(), kernel=ph.Linear(scale), lam=0.01)
    peer = Ridge(alpha=0.6).fit(X / scale, Y)
    np.testing.assert_allclose(model.predict(9 * X), peer.predict(9 * X / scale), atol=1e-6)


def test_gradients_reach_every_leaf():
    @jax.jit
    def error(kernel):
        model = ph.fit(X[:40], Y[:40], loss=ph.PHuber(1.5, 0.3), kernel=kernel, tol=1e-12)
        return jnp.mean((model.predict(X[40:]) - Y[40:]) ** 2)

    leaves, structure = jax.tree.flatten(KERNEL)
    slopes = [
        (error(structure.unflatten(leaves + h)) - error(structure.unflatten(leaves - h))) / 2e-5
        for h in 1e-5 * np.eye(len(leaves))
    ]
    np.testing.assert_allclose(jax.tree.leaves(jax.grad(error)(KERNEL)), slopes, atol=1e-6)


def test_a_sweep_names_a_part_by_its_field_or_its_path():
    grid = {"amplitude": [0.5, 4.0], "right.right.bandwidth": [1.0, 2.0, 5.0]}
    options = {"loss": ph.Huber(0.3), "lam": 1e-3}
    result = ph.sweep(X[:40], Y[:40], X[40:], Y[40:], grid=grid, kernel=KERNEL, **options)
    kernel = 4.0 * ph.Gaussian(1.5) + ph.Linear(2.0) * ph.Matern32(5.0)
    errors = ph.fit(X[:40], Y[:40], kernel=kernel, **options).predict(X[40:]) - Y[40:]
    assert result.scores[1, 2] == pytest.approx(np.abs(errors).mean(), rel=1e-3)
    with pytest.raises(ValueError, match=r"right\.right\.bandwidth"):
        ph.sweep(X, Y, X, Y, grid={"bandwidth": [1.0]}, kernel=KERNEL)


@pytest.mark.parametrize(
    ("kernel", "name"), [(-1.0 * ph.Gaussian(), "amplitude"), (ph.Linear(0.0), "scale")]
)
def test_a_bad_part_is_named(kernel, name):
    with pytest.raises(ValueError, match=name):
        ph.fit(X, Y, kernel=ph.Gaussian() + kernel)
