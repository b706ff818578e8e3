"""The paper's synthetic problems, its noise and its error measure.

The generators take a key and return a pytree, so ``jax.vmap`` over keys gives the seed axis that
`sweep` and `cross_validate` accept. One key gives the same inputs and Gaussian noise at every
share of outliers.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray

from .losses import L2
from .numerics.checks import check_count
from .numerics.tracing import ScalarLike, is_traced, standard_promotion

__all__ = [
    "Dataset",
    "friedman1",
    "friedman2",
    "friedman3",
    "make_friedman",
    "make_sinc",
    "noise",
    "rsse",
    "sinc",
]


class Dataset(NamedTuple):
    """Inputs, noisy labels, the noise-free labels, and which labels an impulse hit."""

    x: Float[Array, "n d"]
    y: Float[Array, " n"]
    truth: Float[Array, " n"]
    outliers: Bool[Array, " n"]


@standard_promotion()
def noise(
    key: PRNGKeyArray, n: int, *, tau1: ScalarLike, tau2: ScalarLike, share: ScalarLike = 0.1
) -> tuple[Float[Array, " n"], Bool[Array, " n"]]:
    """Equation (3.1): Gaussian noise of deviation ``tau1``, plus impulses of ``+-tau2``.

    Each row is hit with probability ``share``, which the paper calls ``p``. Returns the noise and
    the mask of the rows that an impulse moved.
    """
    check_count("n", n)
    for name, value, most in (
        ("tau1", tau1, math.inf),
        ("tau2", tau2, math.inf),
        ("share", share, 1),
    ):
        if not is_traced(value) and not (0 <= value <= most and math.isfinite(value)):
            raise ValueError(f"{name} must be finite and from 0 to {most}, but is {value}.")
    gaussian, hit, sign = jax.random.split(key, 3)
    impulse = tau2 * (jax.random.uniform(hit, (n,)) < share) * jax.random.rademacher(sign, (n,))
    return tau1 * jax.random.normal(gaussian, (n,)) + impulse, impulse != 0


def sinc(x: ArrayLike) -> Array:
    """Equation (3.2): ``sin(pi x) / (pi x)``, elementwise."""
    return jnp.sinc(x)


def friedman1(x: Float[ArrayLike, "*n 10"]) -> Float[Array, "*n"]:
    """``10 sin(pi x1 x2) + 20 (x3 - 1/2)^2 + 10 x4 + 5 x5``; five more inputs are ignored."""
    x1, x2, x3, x4, x5, *_ = _columns(x, 10)
    return 10 * jnp.sin(jnp.pi * x1 * x2) + 20 * (x3 - 0.5) ** 2 + 10 * x4 + 5 * x5


def friedman2(x: Float[ArrayLike, "*n 4"]) -> Float[Array, "*n"]:
    """``sqrt(x1^2 + (x2 x3 - 1 / (x2 x4))^2)``, a circuit's impedance."""
    return jnp.hypot(*_circuit(x))


def friedman3(x: Float[ArrayLike, "*n 4"]) -> Float[Array, "*n"]:
    """``arctan((x2 x3 - 1 / (x2 x4)) / x1)``, that circuit's phase."""
    return jnp.arctan2(*_circuit(x))


class _Problem(NamedTuple):
    function: Callable[[Array], Array]
    low: tuple[float, ...]
    high: tuple[float, ...]
    tau1: float
    tau2: float


_CIRCUIT = (0, 40 * math.pi, 0, 1), (100, 560 * math.pi, 1, 11)
# 379 and 0.316 are the functions' standard deviations, so the signal has thrice the noise's power.
_FRIEDMAN = {
    1: _Problem(friedman1, (0,) * 10, (1,) * 10, 1.0, 30.0),
    2: _Problem(friedman2, *_CIRCUIT, 379 / math.sqrt(3), math.hypot(100, 560 * math.pi)),
    3: _Problem(friedman3, *_CIRCUIT, 0.316 / math.sqrt(3), math.pi / 2),
}


@standard_promotion()
def make_sinc(
    key: PRNGKeyArray,
    n: int = 100,
    *,
    tau1: ScalarLike = 0.1,
    tau2: ScalarLike = 1.0,
    share: ScalarLike = 0.1,
) -> Dataset:
    """Draw `sinc` at ``n`` uniform points of [-4, 4], and add `noise`.

    Examples
    --------
    >>> data = jax.vmap(make_sinc)(jax.random.split(jax.random.key(0), 2))
    >>> data.x.shape, data.y.shape
    ((2, 100, 1), (2, 100))
    """
    return _draw(key, n, _Problem(lambda x: sinc(x[:, 0]), (-4,), (4,), tau1, tau2), share)


@standard_promotion()
def make_friedman(
    key: PRNGKeyArray,
    number: int,
    n: int = 1000,
    *,
    tau1: ScalarLike | None = None,
    tau2: ScalarLike | None = None,
    share: ScalarLike = 0.1,
) -> Dataset:
    """Draw Friedman's function 1, 2 or 3 at ``n`` uniform points, and add `noise` (section 3.3).

    By default ``tau1`` is 1 for the first function, and gives the others a signal-to-noise power
    ratio of 3. ``tau2`` is the function's range.

    Examples
    --------
    >>> data = make_friedman(jax.random.key(0), 2, n=100, share=0.0)
    >>> data.x.shape, bool(data.outliers.any())
    ((100, 4), False)
    """
    if is_traced(number) or number not in _FRIEDMAN:
        raise ValueError(f"number must be 1, 2 or 3, and not traced, but is {number!r}.")
    given = {name: tau for name, tau in (("tau1", tau1), ("tau2", tau2)) if tau is not None}
    return _draw(key, n, _FRIEDMAN[number]._replace(**given), share)


@standard_promotion()
def rsse(predictions: ArrayLike, targets: ArrayLike) -> Array:
    """Equation (3.3): the squared error over the targets' variance, along the last axis.

    Examples
    --------
    >>> float(rsse(jnp.array([1.0, 1.0]), jnp.array([0.0, 2.0])))
    1.0
    """
    return L2()(predictions, targets).mean(-1) / jnp.var(jnp.asarray(targets), -1)


def _draw(key: PRNGKeyArray, n: int, problem: _Problem, share: ScalarLike) -> Dataset:
    inputs, labels = jax.random.split(key)
    errors, outliers = noise(labels, n, tau1=problem.tau1, tau2=problem.tau2, share=share)
    low, high = jnp.array(problem.low), jnp.array(problem.high)
    x = jax.random.uniform(inputs, (n, len(low)), minval=low, maxval=high)
    truth = problem.function(x)
    return Dataset(x, truth + errors, truth, outliers)


def _columns(x: ArrayLike, count: int) -> Array:
    x = jnp.asarray(x)
    if x.shape[-1:] != (count,):
        raise ValueError(f"x must have {count} features in its last axis, but has shape {x.shape}.")
    return jnp.moveaxis(x, -1, 0)


def _circuit(x: ArrayLike) -> tuple[Array, Array]:
    """The reactance and the resistance."""
    x1, x2, x3, x4 = _columns(x, 4)
    return x2 * x3 - 1 / (x2 * x4), x1
