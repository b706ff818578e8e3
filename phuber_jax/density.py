"""The p-Huber density, whose negative logarithm is a loss that can learn its own shape."""

from dataclasses import dataclass
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import erf
from jaxtyping import Array, ArrayLike

from .losses import Loss, residuals, scaled_p_huber, tail_growth
from .numerics.checks import as_array, as_parameters, working_dtype
from .numerics.tracing import ScalarLike, is_traced, standard_promotion

NODES, WEIGHTS = np.polynomial.legendre.leggauss(24)  # on each side of the integrand's mode
DROP = 30  # the integral ends where the integrand has fallen by this much, in its logarithm
LEAST_P = 1e-3  # of a learnt p, so that rounding cannot make it zero
LOG_SCALE_RANGE = 60  # within which a learnt scale and its inverse fit float32


@standard_promotion()
def p_huber_nll(
    predictions: ArrayLike,
    targets: ArrayLike | None = None,
    *,
    p: ScalarLike = 0.5,
    delta: ScalarLike = 2.0,
    scale: ScalarLike = 1.0,
) -> Array:
    """The negative log of the density ``exp(-p_huber_loss(r / scale) / 2) / (scale * Z)``.

    The density is Gaussian within ``delta`` deviations of size ``scale``, and its tails are
    heavier the smaller ``p`` is. Because it is normalised, the gradients in ``p``, ``delta`` and
    ``scale`` lead to the shape that the residuals have. `AdaptivePHuber` keeps them in range.

    Parameters
    ----------
    predictions, targets
        Arrays of one shape. Without targets, the predictions are the errors.
    p, delta, scale
        They broadcast against the predictions. The density exists for ``p > 0``, and for ``p = 0``
        with ``delta > 1``. Other values are an error or, if traced, give no finite result.

    Examples
    --------
    >>> round(float(jnp.exp(p_huber_nll(0.0, p=0.0, delta=1.5))), 3)  # Z
    2.951
    """
    r, named = residuals(predictions, targets), {"p": p, "delta": delta, "scale": scale}
    p, delta, scale = (
        as_parameters(k, v if hasattr(v, "shape") else as_array(k, v), r.dtype)
        for k, v in named.items()
    )
    if not is_traced(p) and not _is_proper(p, np.inf if is_traced(delta) else delta).all():
        raise ValueError(
            "p must be positive, or zero with delta above 1: otherwise the tails have no finite "
            "area. p_huber_loss takes any p."
        )
    return _nll(r, p, delta, scale)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class AdaptivePHuber(Loss):
    """`p_huber_nll` with unconstrained leaves, to be trained beside a model's own parameters.

    Any real leaves give a proper density, with ``p > 0`` and ``delta > sqrt(2) exp(-p)``. So its
    tails are never heavier than Cauchy's; heavier ones would reward a network for passing exactly
    through a few labels and giving up on the rest. The leaves broadcast, so each may be one number,
    one for each output, or a network's prediction for each row. Start with `init`.

    Examples
    --------
    >>> loss = AdaptivePHuber.init(p=1.0, scale=0.5)
    >>> round(float(loss.p), 3), round(float(loss.scale), 3)
    (1.0, 0.5)
    >>> gradient = jax.grad(lambda loss: loss(jnp.array([3.0, -4.0])).mean())(loss)
    >>> bool(gradient.log_scale < 0)  # these residuals call for a larger scale
    True
    """

    raw_p: ScalarLike
    raw_delta: ScalarLike
    log_scale: ScalarLike

    @classmethod
    @standard_promotion()
    def init(cls, p: ScalarLike = 0.2, delta: ScalarLike = 1.5, scale: ScalarLike = 0.1) -> Self:
        """The loss with these values, each one number or an array.

        The defaults suit standardised labels. They start with heavy tails and a small scale, since
        a network that has learnt the outliers in its first steps is slow to forget them.
        """
        dtype = working_dtype(*(arrays := [jnp.asarray(value) for value in (p, delta, scale)]))
        p, delta, scale = (array.astype(dtype) for array in arrays)
        raw_p, raw_delta = map(_inverse_softplus, (p - LEAST_P, delta - _least_delta(p)))
        loss = cls(raw_p, raw_delta, jnp.log(scale))
        if not is_traced(loss) and not all(np.isfinite(v).all() for v in jax.tree.leaves(loss)):
            raise ValueError(
                f"p must be above {LEAST_P}, delta above sqrt(2) exp(-p), and scale above 0."
            )
        return loss

    @property
    def p(self) -> Array:
        return LEAST_P + jax.nn.softplus(self.raw_p)

    @property
    @standard_promotion()
    def delta(self) -> Array:
        return _least_delta(self.p) + jax.nn.softplus(self.raw_delta)

    @property
    def scale(self) -> Array:
        return jnp.exp(jnp.clip(self.log_scale, -LOG_SCALE_RANGE, LOG_SCALE_RANGE))

    def of_residual(self, r: Array) -> Array:
        return _nll(r, self.p, self.delta, self.scale)


def log_normaliser(p: Array, delta: Array) -> Array:
    """``log Z``: the Gaussian core's area, and the tails' by Gauss-Legendre quadrature.

    With ``L = log(|r| / delta)``, the tails' area is ``2 delta exp(-delta^2 / 2)`` times the
    integral over ``L > 0`` of ``exp(L - delta^2 expm1(p L) / p)``, which is log-concave.
    """
    core = jnp.log(np.sqrt(2 * np.pi).item() * erf(delta * 0.5**0.5))
    # The nodes stay put under a derivative, which is then the quadrature of the true derivative.
    excess, weights = _quadrature(*jax.lax.stop_gradient((p, delta)))
    heights = excess - tail_growth(excess, p[..., None], delta[..., None], 2)
    peak = jax.lax.stop_gradient(heights.max(-1))
    integral = peak + jnp.log((weights * jnp.exp(heights - peak[..., None])).sum(-1))
    return jnp.logaddexp(core, jnp.log(2 * delta) - delta**2 / 2 + integral)


def _quadrature(p: Array, delta: Array) -> tuple[Array, Array]:
    """Nodes and weights on a last axis, out to where the integrand has fallen by `DROP`."""
    p = jnp.maximum(p, jnp.finfo(p.dtype).tiny ** 0.5)
    mode, c = jnp.maximum(-2 * jnp.log(delta), 0) / p, jnp.maximum(delta**2, 1)
    # At t from the mode it has fallen by c expm1(p t) / p - t. These t bound that from below.
    before = jnp.minimum(mode, (DROP + jnp.sqrt(DROP**2 + 8 * DROP / p)) / 2)
    after = 2 * DROP / (c - 1 + jnp.hypot(c - 1, jnp.sqrt(2 * DROP * c * p)))
    after = jnp.log1p(p * (DROP + after) / c) / p  # tighter, where p is large
    spans = jnp.stack([-before, after], -1)[..., None]
    nodes = mode[..., None, None] + spans * ((NODES + 1) / 2).astype(p.dtype)
    weights = jnp.abs(spans) * (WEIGHTS / 2).astype(p.dtype)
    return nodes.reshape(*mode.shape, 2 * len(NODES)), weights.reshape(*mode.shape, 2 * len(NODES))


@jax.jit
def _nll(r: Array, p: Array, delta: Array, scale: Array) -> Array:
    constant = jnp.where(_is_proper(p, delta), log_normaliser(p, delta), jnp.inf) + jnp.log(scale)
    return scaled_p_huber(r, p, delta, scale) / 2 + constant


def _is_proper(p: ScalarLike, delta: ScalarLike) -> ScalarLike:
    return (p > 0) | ((p == 0) & (delta > 1))


def _least_delta(p: Array) -> Array:
    return 2**0.5 * jnp.exp(-jnp.minimum(p, 5))  # which stays clear of zero


def _inverse_softplus(value: Array) -> Array:
    return value + jnp.log(-jnp.expm1(-value))
