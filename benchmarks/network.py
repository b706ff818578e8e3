"""One small network on real tables, trained with a loss that learns its shape and with others."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise, product
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd

import phuber_jax as ph

from .real_problems import FAMILIAR, HELD_BACK, Source, split

WIDTH, RATE, BATCH = 32, 3e-3, 64
CHECKS, STEPS = 40, 50  # of the validation error, and between two of them
SEEDS = 3
# From bounded to Huber's, and least squares.
GRID = np.array([*product([-2, 0, 0.5, 1], [0.03, 0.1, 0.3, 1]), (2, 1)], np.float32)

type Objective = Callable[[Any, jax.Array], jax.Array]  # of the loss's own parameters and residuals


def barron_loss(r: jax.Array, alpha: jax.Array) -> jax.Array:
    """Equation 1 of Barron, "A General and Adaptive Robust Loss Function" (CVPR 2019)."""
    return (2 - alpha) / alpha * jnp.expm1(alpha / 2 * jnp.log1p(r**2 / (2 - alpha)))


def barron_nll(raw: jax.Array, r: jax.Array) -> jax.Array:
    """His adaptive form, for ``0 < alpha < 2``. Quadrature stands in for his spline of ``Z``."""
    alpha, scale = 1e-3 + 1.998 * jax.nn.sigmoid(raw[0]), jnp.exp(raw[1])
    t = jnp.linspace(-15, 15, 121, dtype=r.dtype)  # the trapezoid rule, with r = sinh(t)
    area = (jnp.exp(-barron_loss(jnp.sinh(t), alpha)) * jnp.cosh(t)).sum() / 4
    return barron_loss(r / scale, alpha) + jnp.log(scale * area)


OBJECTIVES: dict[str, Objective] = {
    "learnt": lambda loss, r: loss(r),
    "Barron": barron_nll,
    "Huber": lambda _, r: optax.huber_loss(r),
    "fixed": lambda shape, r: ph.PHuber(*jax.lax.stop_gradient(shape))(r),
}


def _forward(layers: Any, x: jax.Array) -> jax.Array:
    for weights, bias in layers[:-1]:
        x = jax.nn.silu(x @ weights + bias)
    return (x @ layers[-1][0] + layers[-1][1])[:, 0]


def _train(objective: Objective, shape: Any, key: jax.Array, data: Any) -> jax.Array:
    """The validation and test errors at the point where the first was least.

    Every loss gets the same start, batches and optimiser. A fifth of the training rows, as dirty as
    the others, are held out and judged by their absolute error.
    """
    x, y, x_test, y_test = data
    sizes, keys = (x.shape[1], WIDTH, WIDTH, 1), jax.random.split(key, 4)
    draw, seen = jax.nn.initializers.lecun_normal(), 4 * len(y) // 5
    layers = [(draw(keys[k], size), jnp.zeros(size[1])) for k, size in enumerate(pairwise(sizes))]
    optimizer = optax.adam(RATE)

    def step(carry: Any, rows: jax.Array) -> tuple[Any, None]:
        params, state = carry
        slopes = jax.grad(lambda p: objective(p[1], y[rows] - _forward(p[0], x[rows])).mean())
        change, state = optimizer.update(slopes(params), state)
        return (optax.apply_updates(params, change), state), None

    def check(carry: Any, batches: jax.Array) -> tuple[Any, jax.Array]:
        (layers, _), _ = carry = jax.lax.scan(step, carry, batches)[0]
        validation = jnp.abs(_forward(layers, x[seen:]) - y[seen:]).mean()
        test = jnp.mean((_forward(layers, x_test) - y_test) ** 2) / jnp.var(y_test)
        return carry, jnp.stack([validation, test])

    batches, params = jax.random.randint(keys[-1], (CHECKS, STEPS, BATCH), 0, seen), (layers, shape)
    errors = jax.lax.scan(check, (params, optimizer.init(params)), batches)[1]
    return errors[errors[:, 0].argmin()]


_trained = jax.jit(_train, static_argnums=0)


def _errors(source: Source, dirty: bool) -> dict[str, float]:
    # Barron's starts where ours does, at a power of 0.2 and a scale of 0.1.
    starts = {
        "learnt": ph.AdaptivePHuber.init(),
        "Barron": jnp.log(jnp.array([1 / 9, 0.1])),
        "Huber": jnp.zeros(()),
    }
    cases = [split(source, dirty, seed).standardised() for seed in range(SEEDS)]
    data = [[jnp.asarray(a) for a in (c.x, c.y, c.x_test, c.y_test)] for c in cases]

    def by_seed(name: str, shape: Any) -> np.ndarray:
        train = partial(_trained, OBJECTIVES[name], shape)
        return np.array([train(jax.random.key(seed), rows) for seed, rows in enumerate(data)])

    errors = {name: by_seed(name, shape)[:, 1].mean() for name, shape in starts.items()}
    validation, test = np.array([by_seed("fixed", shape) for shape in GRID[0 if dirty else -1 :]]).T
    errors["squares"] = test[:, -1].mean()
    if dirty:  # the grid's winner as a user would find it, and as the test rows would pick it
        errors["tuned"] = test[np.arange(SEEDS), validation.argmin(1)].mean()
        errors["hindsight"] = test.mean(0).min()
    return errors


def _compare(sources: dict[str, Source]) -> None:
    for dirty in (True, False):
        with jax.enable_x64(False):
            errors = pd.DataFrame({name: _errors(s, dirty) for name, s in sources.items()}).T
        print(f"{'Dirty' if dirty else 'Clean'} labels: test MSE over the labels' variance")
        print(errors.to_string(float_format="%.3f"))
        ratios = errors.rdiv(errors.pop("learnt"), axis=0).median()
        print(
            "Median of learnt over each:", *(f"{k} {v:.3f}" for k, v in ratios.items()), flush=True
        )


def network(peers: bool) -> None:
    _compare(FAMILIAR)


def held_back_network(peers: bool) -> None:
    _compare(HELD_BACK)
