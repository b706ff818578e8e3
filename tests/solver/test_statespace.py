"""The sequential operator against dense linear algebra."""

import jax.numpy as jnp
import numpy as np
import pytest
from oracles import gaussian
from sklearn.gaussian_process.kernels import Matern

import phuber_jax as ph
from phuber_jax.gp.inputs import Select
from phuber_jax.kernels import Brownian
from phuber_jax.solver.operators.statespace import Sequential, StateSpace

pytestmark = pytest.mark.usefixtures("x64")

RNG = np.random.default_rng(0)
X = RNG.uniform(-3, 3, (80, 1)).round(1)  # so some rows coincide
Y = np.sin(3 * X[:, 0]) + 0.1 * RNG.standard_normal(80) + 5 * (np.arange(80) % 10 == 0)
WEIGHT = RNG.choice([0.0, 1, 3], 80)
FIRST = Select(np.array([0]))
KERNEL = (
    0.7 * ph.Transformed(ph.Matern32(0.4), FIRST) + 0.2 * ph.Transformed(Brownian(), FIRST)
) + 2.0 * ph.Gaussian(3.0)


def state_space():
    return StateSpace.of(KERNEL, jnp.asarray(X), jnp.asarray(WEIGHT), 24)


def test_fit_gives_the_dense_solution_also_beyond_the_data():
    options = {"loss": ph.PHuber(1.0, 0.2), "lam": 1e-3, "sample_weight": WEIGHT, "tol": 1e-10}
    dense, sequential = (ph.fit(X, Y, kernel=k, **options) for k in (KERNEL, state_space()))
    x = np.linspace(-3.5, 3.5, 50)
    np.testing.assert_allclose(sequential.predict(x), dense.predict(x), atol=1e-5)


def test_the_variances_are_those_of_the_gaussian_process():
    walk = np.minimum(X, X.T) + 3
    prior = 0.7 * Matern(0.4, nu=1.5)(X) + 0.2 * walk + 2 * gaussian(X, X, 3.0) + 1e5
    seen = WEIGHT > 0
    noisy = prior[seen][:, seen] + np.diag(0.01 / WEIGHT[seen])
    expected = np.diag(prior - prior[:, seen] @ np.linalg.solve(noisy, prior[seen]))
    operator = Sequential.of(state_space(), jnp.asarray(X), jnp.sqrt(WEIGHT), jnp.array(0.01))
    np.testing.assert_allclose(operator.variances(), expected, rtol=1e-4)
