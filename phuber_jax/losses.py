"""The paper's five losses, elementwise and unreduced.

Results are float32 or float64, as JAX promotes predictions and targets. Half precision is
computed and returned in float32, since the square of 300 overflows float16.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, ArrayLike, Float

from .numerics.checks import as_parameters, working_dtype
from .numerics.tracing import ScalarLike, standard_promotion

# Any pytree that is called as ``loss(predictions, targets)``, and depends on their difference.
type LossLike = Callable[[Array, Array], Array]


class Loss:
    """Base of the losses. A subclass is a pytree dataclass that defines `of_residual`."""

    def of_residual(self, r: Float[Array, "..."]) -> Float[Array, "..."]:
        """The loss of ``r = targets - predictions``."""
        raise NotImplementedError

    @standard_promotion()
    def __call__(self, predictions: ArrayLike, targets: ArrayLike | None = None) -> Array:
        """The loss of each prediction. ``targets`` has the same shape, or is one number."""
        if (name := scale_field(self)) and getattr(self, name) is None:
            raise ValueError(f"{name} is None. Only fit and the sweeps can take it from the data.")
        r = residuals(predictions, targets)
        return as_parameters("loss", self, r.dtype).of_residual(r)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class PHuber(Loss):
    """Equation (2.1), for every real ``p``. See `p_huber_loss`.

    In `fit` and the sweeps, a ``delta`` of None is taken from the data, as is that of `Huber` and
    the ``sigma`` of `MCCR`.
    """

    p: ScalarLike = 0.5
    delta: ScalarLike = 1.0

    def of_residual(self, r: Float[Array, "..."]) -> Float[Array, "..."]:
        return scaled_p_huber(r, self.p, self.delta, np.ones((), r.dtype))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Huber(Loss):
    """Equation (1.4): ``r^2 / 2`` inside ``delta``, and ``delta |r| - delta^2 / 2`` outside."""

    delta: ScalarLike = 1.0

    def of_residual(self, r: Float[Array, "..."]) -> Float[Array, "..."]:
        inside = jnp.abs(r) < self.delta
        core = jnp.where(inside, r, 0)
        return jnp.where(inside, core**2 / 2, self.delta * (jnp.abs(r) - self.delta / 2))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class MCCR(Loss):
    """Equation (1.5), with its missing minus sign. See `mccr_loss`."""

    sigma: ScalarLike = 1.0

    def of_residual(self, r: Float[Array, "..."]) -> Float[Array, "..."]:
        flat = jnp.abs(r) > 30 * self.sigma  # exp(-900) is zero, and beyond it r^2 may overflow
        ratio = jnp.where(flat, 30, jnp.where(flat, 0, r) / self.sigma)
        return self.sigma**2 * _saturate(ratio**2)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class L1(Loss):
    """Equation (1.3): ``|r|``, with slope zero at zero."""

    def of_residual(self, r: Float[Array, "..."]) -> Float[Array, "..."]:
        return jnp.sign(r) * r


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class L2(Loss):
    """Equation (1.2): ``r^2``."""

    def of_residual(self, r: Float[Array, "..."]) -> Float[Array, "..."]:
        return r**2


def p_huber_loss(
    predictions: ArrayLike,
    targets: ArrayLike | None = None,
    *,
    p: ScalarLike = 0.5,
    delta: ScalarLike = 1.0,
) -> Array:
    """The p-Huber loss (2.1): ``r^2`` for ``|r| < delta``, and growing like ``|r|^p`` beyond.

    With ``L = log(|r| / delta)`` the tail is ``delta^2 (1 + 2 expm1(p L) / p)``. It is twice
    Huber's at ``p = 1``, logarithmic at ``p = 0`` and bounded for ``p < 0``.

    Parameters
    ----------
    predictions, targets
        Arrays of one shape. Without targets, the predictions are the errors.
    p, delta
        Any real power, and a positive threshold. Both broadcast against the predictions.

    Examples
    --------
    >>> p_huber_loss(jnp.array([0.5, 4.0]), p=0.5, delta=1.0).round(4).tolist()
    [0.25, 5.0]
    """
    return PHuber(p, delta)(predictions, targets)


def mccr_loss(
    predictions: ArrayLike, targets: ArrayLike | None = None, *, sigma: ScalarLike = 1.0
) -> Array:
    """The correntropy-induced loss (1.5): ``sigma^2 (1 - exp(-r^2 / sigma^2))``.

    Examples
    --------
    >>> mccr_loss(jnp.array([0.0, 100.0]), sigma=2.0).tolist()
    [0.0, 4.0]
    """
    return MCCR(sigma)(predictions, targets)


def residuals(predictions: ArrayLike, targets: ArrayLike | None) -> Array:
    """``targets - predictions``, in float32 at least."""
    pair = jnp.asarray(predictions), jnp.asarray(0 if targets is None else targets)
    if pair[1].shape not in (pair[0].shape, ()):
        raise ValueError(
            f"predictions have shape {pair[0].shape} but targets have {pair[1].shape}. They "
            "must match, since broadcasting would compare every row with every other."
        )
    dtype = working_dtype(*pair)
    return pair[1].astype(dtype) - pair[0].astype(dtype)


def scale_field(loss: Any) -> str | None:
    """The name of the field that is in the labels' units, for a loss of ours or its class."""
    kind = loss if isinstance(loss, type) else type(loss)
    return {PHuber: "delta", Huber: "delta", MCCR: "sigma"}.get(kind)


def influence(loss: LossLike, r: Float[Array, "..."]) -> Float[Array, "..."]:
    """The influence function, ``psi(r) = loss'(r)``."""
    return jax.jvp(lambda r: loss(jnp.zeros_like(r), r), (r,), (jnp.ones_like(r),))[1]


def compute_irls_weight(loss: LossLike, r: Float[Array, "..."]) -> Float[Array, "..."]:
    """``psi(r) / (2 r)``: the weight that gives ``r^2`` the slope of a loss that equals it at 0."""
    return jnp.where(r == 0, 1, influence(loss, r) / (2 * jnp.where(r == 0, 1, r)))


def curvature(loss: LossLike, r: Float[Array, "..."]) -> Float[Array, "..."]:
    """``loss''(r)``."""
    return jax.jvp(lambda r: influence(loss, r), (r,), (jnp.ones_like(r),))[1]


@jax.custom_jvp
def _saturate(t: Array) -> Array:
    return -jnp.expm1(-t)


# JAX's own rule, expm1 + 1, rounds the far tail's slope to zero.
_saturate.defjvps(lambda dt, _, t: jnp.exp(-t) * dt)


def _log_excess(r: Array, threshold: Array) -> Array:
    """``log(|r| / threshold)`` in the tail and zero inside, though the ratio may overflow."""
    return jnp.log(jnp.where(jnp.abs(r) < threshold, threshold, jnp.abs(r))) - jnp.log(threshold)


def tail_growth(excess: Array, p: Array, delta: Array, power: int) -> Array:
    """``delta^power expm1(p excess) / p``, smooth through ``p = 0`` and without early overflow."""
    t = p * excess
    near = jnp.abs(t) < 0.5
    small, series = jnp.where(near, t, 0), 0.0
    for k in range(8 if t.dtype == jnp.float32 else 15, 0, -1):
        series = series * small + 1 / math.factorial(k)
    far = (jnp.exp(t + power * jnp.log(delta)) - delta**power) / jnp.where(near, 1, p)
    return jnp.where(near, delta**power * excess * series, far)


@jax.custom_jvp
@jax.jit
def scaled_p_huber(r: Array, p: Array, delta: Array, scale: Array) -> Array:
    """The loss (2.1) of ``r / scale``, also where that ratio would overflow.

    The paper's tail is ``(2 / p) delta^(2 - p) |r|^p - (2 - p) delta^2 / p``. Here it is written as
    ``delta^2 (1 + 2 expm1(p L) / p)``, with ``L = log(|r| / delta)``, so it holds at ``p = 0``.
    """
    tail = delta**2 + 2 * tail_growth(_log_excess(r, delta * scale), p, delta, 2)
    return jnp.where(jnp.abs(r) < delta * scale, (r * (1 / scale)) ** 2, tail)


@jax.jit
def _by_residual(r: Array, p: Array, delta: Array, scale: Array) -> Array:
    tail = jnp.sign(r) * jnp.exp((p - 1) * _log_excess(r, delta * scale) + jnp.log(delta))
    return 2 / scale * jnp.where(jnp.abs(r) < delta * scale, r * (1 / scale), tail)


def _by_p(r: Array, p: Array, delta: Array, scale: Array) -> Array:
    excess = _log_excess(r, delta * scale)
    return 2 * jax.jvp(lambda p: tail_growth(excess, p, delta, 2), (p,), (jnp.ones_like(p),))[1]


def _by_delta(r: Array, p: Array, delta: Array, scale: Array) -> Array:
    growth = tail_growth(_log_excess(r, delta * scale), p, delta, 1)
    return 2 * (2 - p) * jnp.where((p == 2) & jnp.isinf(growth), 0, growth)


def _by_scale(r: Array, p: Array, delta: Array, scale: Array) -> Array:
    inside = jnp.abs(r) < delta * scale
    tail = jnp.exp(p * _log_excess(r, delta * scale) + 2 * jnp.log(delta))
    return -2 / scale * jnp.where(inside, (jnp.where(inside, r, 0) * (1 / scale)) ** 2, tail)


@standard_promotion()
def _p_huber_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    """Each partial derivative on its own, so that one may overflow and leave the others right."""
    partials = zip((_by_residual, _by_p, _by_delta, _by_scale), tangents, strict=True)
    terms = [by(*primals) * step for by, step in partials if not isinstance(step, SymbolicZero)]
    return scaled_p_huber(*primals), sum(terms[1:], terms[0])


scaled_p_huber.defjvp(_p_huber_jvp, symbolic_zeros=True)
