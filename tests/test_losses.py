from decimal import Decimal, localcontext

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import phuber_jax as ph

LOSSES = [ph.PHuber(0.5, 1.0), ph.Huber(1.0), ph.MCCR(1.0), ph.L1(), ph.L2()]


def exact(r, p, delta):
    """The loss and its three derivatives, from (2.1) in 150-digit arithmetic."""

    def loss(r, p, delta):
        if abs(r) < delta:
            return r * r
        p = p or Decimal("1e-60")
        return 2 * delta ** (2 - p) / p * abs(r) ** p - (2 - p) / p * delta**2

    with localcontext(prec=150):
        point, h = np.array([Decimal(float(v)) for v in (r, p, delta)]), Decimal("1e-25")
        steps = np.diag([h * max(abs(point[0]), 1), h, h])
        slopes = [(loss(*point + e) - loss(*point - e)) / (2 * e.sum()) for e in steps]
        return [float(value) for value in (loss(*point), *slopes)]


@jax.jit
@jax.vmap
def computed(r, p, delta):
    def loss(r, p, delta):
        return ph.p_huber_loss(r, p=p, delta=delta)

    return jnp.array([loss(r, p, delta), *jax.grad(loss, (0, 1, 2))(r, p, delta)])


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 3e-5), (np.float64, 1e-11)])
@pytest.mark.parametrize("p", [-2, 0, 1e-6, 0.5, 1, 2, 2.53])
def test_value_and_derivatives_wherever_they_fit_the_dtype(p, dtype, rtol):
    pairs = [(r, 0.7) for r in (0, 0.3, 0.7, -0.7, 1.0, -5, 1e4, 1e30, -1e30)] + [(1e18, 1e-3)]
    points = np.array([(r, p, delta) for r, delta in pairs], dtype)
    expected = np.array([exact(*point) for point in points])
    with jax.enable_x64(dtype == np.float64):
        actual = np.asarray(computed(*points.T))
    fits = np.abs(expected) < float(np.finfo(dtype).max)
    assert actual.dtype == dtype
    np.testing.assert_allclose(actual[fits], expected[fits], rtol=rtol, atol=1e-20)


def test_special_cases_agree_with_optax_and_the_formulas(x64):
    r = jnp.linspace(-4, 4, 17)
    huber = optax.huber_loss(r, delta=1.5)
    np.testing.assert_allclose(ph.Huber(1.5)(r), huber)
    np.testing.assert_allclose(ph.p_huber_loss(r, p=1, delta=1.5), 2 * huber)
    np.testing.assert_allclose(ph.p_huber_loss(r + 1, jnp.ones(17), p=2), ph.L2()(r))
    np.testing.assert_allclose(ph.L1()(r), np.abs(r))
    np.testing.assert_allclose(ph.mccr_loss(r, sigma=2), 4 * (1 - np.exp(-(r**2) / 4)))


def test_mccr_slopes_are_right_in_the_far_tail():
    by_r, by_sigma = jax.vmap(jax.grad(lambda r, s: ph.mccr_loss(r, sigma=s), (0, 1)), (0, None))(
        jnp.array([0.0, 5.0, 1e30]), 1.0
    )
    np.testing.assert_allclose(by_r, [0, 10 * np.exp(-25), 0], rtol=1e-5)
    np.testing.assert_allclose(by_sigma, [0, 2, 2], rtol=1e-5)


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
def test_narrow_dtypes_become_float32_and_float32_stays(loss, x64):
    for dtype in (jnp.float16, jnp.bfloat16, jnp.float32):
        value = loss(jnp.array([300], dtype), jnp.zeros(1, dtype))
        assert value.dtype == jnp.float32
        np.testing.assert_allclose(value, loss(np.array([300.0])), rtol=1e-5)
    np.testing.assert_allclose(loss(np.uint8([3]), np.uint8([1])), loss(np.array([2.0])), rtol=1e-6)


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
def test_a_column_never_broadcasts_against_a_vector(loss):
    with pytest.raises(ValueError, match=r"\(3, 1\).*\(3,\)"):
        loss(jnp.ones((3, 1)), jnp.ones(3))


def test_parameters_broadcast_and_are_checked():
    values = ph.p_huber_loss(jnp.full(3, 4.0), p=jnp.array([[1.0], [2.0]]), delta=jnp.ones(3))
    np.testing.assert_allclose(values, [[7] * 3, [16] * 3], rtol=1e-6)
    with pytest.raises(ValueError, match="delta must be positive"):
        ph.p_huber_loss(1.0, delta=0)
    with pytest.raises(ValueError, match="sigma must be positive"):
        ph.mccr_loss(1.0, sigma=-1)
