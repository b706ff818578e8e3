from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.gaussian_process.kernels import RBF, Matern

import phuber_jax as ph

PEERS = {
    ph.Gaussian: lambda h: RBF(h / np.sqrt(2)),
    ph.Matern32: lambda h: Matern(h, nu=1.5),
    ph.Matern52: lambda h: Matern(h, nu=2.5),
}


@pytest.mark.parametrize("kernel", PEERS)
@pytest.mark.parametrize(("features", "double"), [(2, True), (8, True), (40, False)])
def test_agrees_with_scikit_learn_despite_an_offset_and_a_wild_row(kernel, features, double):
    rng = np.random.default_rng(0)
    x = 10_000 + rng.integers(0, 4, (12, features)).astype(float)
    x[0] = 1e9
    bandwidth = rng.uniform(1, 2, features) * np.sqrt(features)
    with jax.enable_x64(double):
        matrix = jax.jit(lambda k: k(x, x))(kernel(bandwidth))
    np.testing.assert_allclose(matrix, PEERS[kernel](bandwidth)(x), atol=1e-9 if double else 1e-6)


@pytest.mark.parametrize("bandwidth", [20.0, 3.5, 0.05])
def test_float32_with_many_features_is_right_at_any_bandwidth(bandwidth):
    x = np.random.default_rng(0).normal(100, 1, (30, 40)).astype(np.float32)
    x[15:] = x[:15] + np.float32(bandwidth / 20)  # so that each row has a neighbour
    matrix = jax.jit(lambda k: k(x, x))(ph.Gaussian(bandwidth))
    np.testing.assert_allclose(matrix, PEERS[ph.Gaussian](bandwidth)(x.astype(float)), atol=4e-6)


def test_10000_and_10001_are_one_apart_in_float32():
    value = ph.Gaussian(1.0)(jnp.array([10000.0]), jnp.array([10001.0]))
    np.testing.assert_allclose(value, [[np.exp(-1)]], rtol=1e-6)


@pytest.mark.parametrize(("kernel", "bend"), [(ph.Matern32, -3), (ph.Matern52, -5 / 3)])
def test_matern_derivatives_at_zero_distance(kernel, bend):
    def value(x):
        return kernel(1.0)(x[None], jnp.zeros(1))[0, 0]

    assert jax.jit(jax.grad(value))(0.0) == 0
    np.testing.assert_allclose(jax.jit(jax.hessian(value))(0.0), bend, rtol=1e-5)


def test_float32_bandwidth_gradients_ignore_a_distant_cluster():
    slope = jax.jit(jax.grad(lambda h, x: ph.Gaussian(h)(x, x).sum()))
    np.testing.assert_allclose(slope(1.0, jnp.array([0, 1, 1e4, 1e4 + 1])), 8 / np.e, rtol=1e-5)


def test_a_bandwidth_of_the_wrong_length_is_refused():
    with pytest.raises(ValueError, match="each of the 2 features"):
        ph.Gaussian(np.ones(3))(np.ones((4, 2)), np.ones((4, 2)))


def test_a_redefined_kernel_never_runs_the_program_of_an_earlier_one():
    def constant(height):
        @jax.tree_util.register_dataclass
        @dataclass(frozen=True)
        class Constant:
            def __call__(self, x, z):
                return jnp.full((len(x), len(z)), height, x.dtype)

        return ph.Model(Constant(), np.zeros((1, 1), "f4"), np.ones(1, "f4"), 0.0, 0.0, True, 0)

    assert [float(constant(k).predict([0.0])[0]) for k in range(100)] == list(range(100))
