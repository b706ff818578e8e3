import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from oracles import p_huber
from scipy import integrate, special, stats

import phuber_jax as ph

SHAPES = [
    *itertools.product([1e-3, 0.02, 0.5, 1, 2, 2.53, 10], [1e-3, 0.3, 0.99, 1, 1.01, 2, 30]),
    *itertools.product([0, 1e-9], [1.001, 1.5, 30]),
]


def log_area(p, delta):
    """Of ``exp(-loss / 2)``: in closed form by the incomplete gamma function, or by SciPy."""
    core = np.log(np.sqrt(2 * np.pi) * special.erf(delta / np.sqrt(2)))
    if p == 0:
        tail = -np.log(delta**2 - 1)
    elif (left := special.gammaincc(1 / p, a := delta**2 / p)) > 1e-200 and p > 1e-6:
        tail = a - np.log(a) / p - np.log(p) + special.gammaln(1 / p) + np.log(left)
    else:
        end = 40 / (delta**2 - 1)
        height = lambda t: np.exp(t - delta**2 * np.expm1(p * t) / p)  # noqa: E731
        tail = np.log(integrate.quad(height, 0, end, epsabs=0, epsrel=1e-12)[0])
    return np.logaddexp(core, np.log(2 * delta) - delta**2 / 2 + tail)


def sample(p, delta, scale, n):
    """By inverting the distribution function on a fine grid."""
    sizes = np.r_[0, np.geomspace(1e-4, 1e12, 200_000)]
    below = integrate.cumulative_trapezoid(np.exp(-p_huber(sizes, p, delta)[0] / 2), sizes)
    rng = np.random.default_rng(0)
    return scale * rng.choice([-1, 1], n) * np.interp(rng.random(n), below / below[-1], sizes[1:])


def test_the_normaliser_is_right_over_the_whole_range(x64):
    p, delta = np.array(SHAPES).T
    expected = [log_area(*shape) for shape in SHAPES]
    np.testing.assert_allclose(ph.p_huber_nll(0.0, p=p, delta=delta), expected, rtol=0, atol=1e-8)


@pytest.mark.parametrize(("p", "delta"), [(0, 1.5), (0.5, 1), (0.2, 0.5), (1, 1.345), (4, 0.1)])
def test_the_density_integrates_to_one(x64, p, delta):
    logs = np.log(3 * delta) + np.linspace(-30, 60, 180_001)
    heights = np.exp(logs - ph.p_huber_nll(np.exp(logs), p=p, delta=delta, scale=3.0))
    assert abs(2 * integrate.simpson(heights, x=logs) - 1) < 1e-8


def test_it_is_gaussian_at_p_two(x64):
    r = np.linspace(-9, 9, 7)
    found = ph.p_huber_nll(np.zeros(7), r, p=2.0, delta=0.7, scale=1.7)
    np.testing.assert_allclose(found, -stats.norm(scale=1.7).logpdf(r), rtol=1e-10)


@pytest.mark.parametrize("point", [(0.01, 1.5, 1), (0.5, 1, 0.3), (0.3, 0.4, 2), (2.53, 2, 0.1)])
def test_gradients_agree_with_finite_differences_of_the_formula(x64, point):
    r = np.array([0, 0.05, -0.9, 7, -1e3])

    def formula(v):
        return p_huber(r / v[2], v[0], v[1])[0] / 2 + np.log(v[2]) + log_area(v[0], v[1])

    point = np.array(point, float)
    expected = [(formula(point + h) - formula(point - h)) / 2e-6 for h in 1e-6 * np.eye(3)]
    for mode in (jax.jacfwd, jax.jacrev):
        found = mode(lambda v: ph.p_huber_nll(r, p=v[0], delta=v[1], scale=v[2]))(point)
        np.testing.assert_allclose(found.T, expected, rtol=1e-5, atol=1e-6)


def test_gradient_descent_recovers_the_shape_of_each_column():
    truth = np.array([[0.5, 1.0, 0.3], [1.0, 1.345, 5.0], [0.1, 1.5, 1.0]])
    r = np.column_stack([sample(*row, 40_000) for row in truth])
    optimizer = optax.adam(optax.cosine_decay_schedule(0.2, 400), b2=0.9)

    @jax.jit
    def step(loss, state):
        change, state = optimizer.update(jax.grad(lambda loss: loss(r).mean())(loss), state)
        return optax.apply_updates(loss, change), state

    loss = ph.AdaptivePHuber.init(*np.ones((3, 3)))
    state = optimizer.init(loss)
    for _ in range(400):
        loss, state = step(loss, state)
    np.testing.assert_allclose(np.c_[loss.p, loss.delta, loss.scale], truth, rtol=0.08, atol=0.02)


@pytest.mark.parametrize("dtype", [jnp.float16, jnp.bfloat16, jnp.float32])
def test_extreme_values_in_low_precision_match_float64(dtype):
    r = jnp.array([0, 1e-3, 2, 300, jnp.finfo(dtype).max], dtype)
    values = np.array(list(itertools.product([1e-4, 0.5], [0.5, 1, 2, 200], [1e-4, 1, 300])), dtype)

    def both(r, v):
        def nll(r, v):
            return ph.p_huber_nll(r, p=v[0], delta=v[1], scale=v[2])

        wide = jnp.promote_types(r.dtype, jnp.float32)
        return nll(r, v), jax.grad(lambda *a: nll(*a).sum(), (0, 1))(r.astype(wide), v.astype(wide))

    found, gradients = jax.vmap(both, (None, 0))(r, values)
    assert found.dtype == jnp.float32 and all(np.isfinite(part).all() for part in gradients)
    with jax.enable_x64(True):
        expected = jax.vmap(both, (None, 0))(r.astype(float), values.astype(float))[0]
    np.testing.assert_allclose(found, expected, rtol=3e-5, atol=1e-5)


def test_any_leaves_give_a_proper_density():
    leaves = np.array(list(itertools.product([-1e4, -20, 0, 3], [-1e4, 0, 1e4], [-20, 0, 1e4])))
    loss = ph.AdaptivePHuber(*leaves.T.astype(np.float32))
    value, gradient = jax.value_and_grad(lambda loss: loss(0.3).sum())(loss)
    assert np.isfinite(value) and np.isfinite(jax.tree.leaves(gradient)).all()


def test_an_improper_density_is_refused_or_infinite():
    for p, delta in ((-1.0, 2.0), (0.0, 1.0)):
        with pytest.raises(ValueError, match="p must be positive, or zero with delta above 1"):
            ph.p_huber_nll(0.0, p=p, delta=delta)
        assert jax.jit(ph.p_huber_nll)(0.0, p=p, delta=delta) == np.inf
    with pytest.raises(ValueError, match="scale must be positive"):
        ph.p_huber_nll(0.0, scale=0.0)
    with pytest.raises(ValueError, match="p must be above"):
        ph.AdaptivePHuber.init(p=0.0)
    with pytest.raises(ValueError, match="must match"):
        ph.p_huber_nll(np.zeros((3, 1)), np.zeros(3))
