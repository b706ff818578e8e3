"""Finish an L1 fit on the rows that it passes near, as solvers for support vector machines do.

Any other row's coefficient is at its bound, with the sign of its residual. A few steps show which
rows those are, and ADMM's many later steps then need only the Gram matrix of the rest.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from ..kernels import KernelLike
from ..numerics.linalg import Vector, dot, total
from ..numerics.tracing import only_if, varying_like
from .admm import Admm
from .data import Data
from .iteration import State, first_state, iterate, start, step
from .operators.exact import Factored
from .operators.protocol import Iterate
from .operators.sketched import Sketched

WORKING_SHARE = 1 / 8  # of the rows
ROUND_STEPS = 15  # on all rows, before each working set
ROUNDS = 4  # after which the steps on all rows go on alone
WORKING_STEPS = 2500  # at most, on each set


def iterate_shrinking(
    kernel: KernelLike,
    operator: Sketched,
    data: Data,
    admm: Admm,
    guess: Vector | None,
    max_steps: Array,
) -> State[Iterate]:
    """Alternate between all rows and a working set. Only a step on all rows can end the fit."""
    optimizer = admm.fit_optimizer(sketched=True)
    parts, inputs = (optimizer, operator, data, admm), (kernel, data, admm, guess)
    size = int(WORKING_SHARE * len(data.y))

    def one_round(carry: tuple[State[Iterate], Array]) -> tuple[State[Iterate], Array]:
        state, done = carry
        pause = jnp.where(done < ROUNDS, state.steps + ROUND_STEPS, max_steps)
        state = iterate(partial(step, *parts), state, jnp.minimum(pause, max_steps), *inputs)
        margin = admm.margin(data, state.params.fitted, state.params.dual)
        wanted = state.running(max_steps) & ((margin < 0).sum() < size)

        def shrink() -> State[Iterate]:
            rows = jax.lax.top_k(-(margin / data.spread).astype(jnp.float32), size)[1]
            allowed = jnp.minimum(WORKING_STEPS, max_steps - state.steps)
            params, last = _solve_on(rows, kernel, operator, data, admm, state.params, allowed)
            steps = state.steps + last.steps
            shrunk = State(params, optimizer.init(params.dual), state.error, steps)
            # From a set that is only half solved, the steps on all rows can stall.
            return jax.tree.map(partial(jnp.where, wanted & (last.error <= 1)), shrunk, state)

        return only_if(wanted, shrink, state), done + 1

    first = varying_like((start(*parts, guess), jnp.zeros((), jnp.int32)), max_steps, *inputs)
    return jax.lax.while_loop(lambda carry: carry[0].running(max_steps), one_round, first)[0]


def _solve_on(
    rows: Int[Array, " m"],
    kernel: KernelLike,
    operator: Sketched,
    data: Data,
    admm: Admm,
    now: Iterate,
    max_steps: Array,
) -> tuple[Iterate, State[Iterate]]:
    """Hold all other rows' coefficients at their bounds, and converge on these.

    Returns the iterate of all rows, and the state in which the working rows ended.
    """
    working = data._replace(x=data.x[rows], y=data.y[rows], weight=data.weight[rows])
    root = working.root

    def with_dual(old: Iterate, dual: Vector) -> Iterate:
        return Iterate(old.fitted + operator.times((dual - old.dual) / admm.ridge), dual)

    def level(excess: Array) -> Array:
        """The constant on the working rows whose weighted sum is ``excess``."""
        return excess / total(working.weight)

    bounded = now.dual - admm.gradient(data, now.fitted, now.dual)[0]
    # The coefficients must still sum to zero.
    now = with_dual(now, bounded.at[rows].add(-root * level(dot(data.root, bounded))))
    optimizer = admm.fit_optimizer(sketched=True)
    parts = optimizer, Factored.of(kernel, working, admm.ridge), working, admm
    first = first_state(Iterate(now.fitted[rows], now.dual[rows]), optimizer.init(root), admm)
    last = iterate(partial(step, *parts), first, max_steps, kernel, data, admm)
    now = with_dual(now, now.dual.at[rows].set(last.params.dual))
    intercept = level(dot(root, last.params.fitted - now.fitted[rows]))
    return now._replace(fitted=now.fitted + intercept * data.root), last
