"""Run the user's Optax optimiser in coordinates where the problem is well conditioned.

On raw ``alpha`` the curvature spans the kernel's whole spectrum and first-order methods stall.
Here it is at most 1 for ``p <= 2``, and the parameters are of order 1 whatever the labels' units.
"""

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array

from ..numerics.linalg import Vector, dot, norm
from .data import Data
from .iteration import State, first_state, iterate, plain_step_from
from .operators.exact import Spectral
from .operators.nystrom import Nystrom
from .operators.protocol import Iterate
from .surrogate import Surrogate


def optimise(
    optimizer: optax.GradientTransformation,
    operator: Spectral | Nystrom,
    data: Data,
    surrogate: Surrogate,
    guess: Vector | None,
    max_steps: Array,
) -> State[Iterate]:
    """Minimise over the intercept and the whitened coefficients of a spectral operator."""
    optimizer = optax.with_extra_args_support(optimizer)
    assert operator.values is not None
    whitening = jax.lax.rsqrt(operator.values + surrogate.ridge)

    def fitted(params: Vector) -> Vector:
        return data.spread * (params[0] * data.root + operator.synthesise(whitening * params[1:]))

    def objective(params: Vector) -> Array:
        """Equation (2.3) over ``c * spread^2``. Here the penalty is a sum of squares."""
        r = data.residual(fitted(params))
        misfit = dot(data.weight, surrogate.loss(jnp.zeros_like(r), r)) / surrogate.curvature
        return misfit / data.spread**2 + surrogate.ridge * ((whitening * params[1:]) ** 2).sum() / 2

    def step(state: State[Vector]) -> State[Vector]:
        value, gradient = jax.value_and_grad(objective)(state.params)
        error = norm(gradient) * data.spread / surrogate.threshold
        extras = {"value": value, "grad": gradient, "value_fn": objective}
        change, inner = optimizer.update(gradient, state.optimizer, state.params, **extras)
        params = jnp.where(error > 1, state.params + jnp.asarray(change), state.params)
        return State(params, inner, error, state.steps + 1)

    params = jnp.zeros(1 + len(whitening), whitening.dtype)
    if guess is not None:  # the transpose of `fitted` gives the ridge fit to the guess
        params = jax.vjp(fitted, params)[1](guess)[0] / data.spread**2
    state = first_state(params, optimizer.init(params), surrogate)
    state = iterate(step, state, max_steps, operator, data, surrogate, guess)
    # The coordinates leave alpha open along the kernel's null space; one plain step settles it.
    last = plain_step_from(fitted(state.params), operator, data, surrogate)
    return State(last, *state[1:])
