"""The implicit derivative: from the solution's optimality condition, and never from the loop.

At a solution ``s`` of a problem ``q``, ``condition(s, q) = 0``. So by the implicit function theorem

    ds = -(d condition / ds)^-1 (d condition / dq) dq

which is one linear solve, however many steps the fit took.
"""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array

from ..numerics.linalg import Vector
from ..numerics.tracing import standard_promotion
from .admm import surrogate_for
from .jacobian import jacobian_solver
from .problem import Problem, Solution


@jax.custom_jvp
def implicit(problem: Problem, solution: Solution, converged: Array) -> Solution:
    """Return ``solution`` as a differentiable function of the problem that it solves.

    The loss, ``lam`` and the solution may share a leading axis of cells. A fit that did not
    converge has NaN derivatives, but adds nothing to the gradient of a result that does not use it.
    """
    return solution


@standard_promotion()
def _implicit_jvp(primals: Any, tangents: Any) -> tuple[Solution, Solution]:
    problem, _, converged = primals
    surrogate_for(problem.loss).require_smooth("A derivative")
    solution = implicit(*primals)  # itself differentiable, which gives the higher orders
    # Most leaves do not move, and differentiating in those that do saves whole matrix products.
    change = jax.tree.map(lambda t: None if isinstance(t, SymbolicZero) else t, tangents[0])
    if converged.ndim == 0:
        return solution, _tangent(problem, change, solution, converged)

    @jax.checkpoint  # so that only one cell's Jacobian is held at a time
    def one(cell: Any) -> Solution:
        fields, changes, *rest = cell
        return _tangent(replace(problem, **fields), replace(change, **changes), *rest)

    by_cell = [{"loss": tree.loss, "lam": tree.lam} for tree in (problem, change)]
    return solution, jax.lax.map(one, (*by_cell, solution, converged))


implicit.defjvp(_implicit_jvp, symbolic_zeros=True)


def _tangent(problem: Problem, change: Problem, solution: Solution, converged: Array) -> Solution:
    """The change in one solution for this change in the problem. Leaves that stay put are None."""
    alpha, intercept, _ = solution
    leaves, structure = jax.tree.flatten(problem)
    given = {k: t for k, t in enumerate(structure.flatten_up_to(change)) if t is not None}
    # In reverse mode this selection comes last, and stops the NaN that a failed fit is full of.
    moving = {k: jnp.where(converged, t, 0) for k, t in given.items()}

    def at_solution(moved: dict[int, Array]) -> tuple[tuple[Vector, Array], Vector]:
        other = structure.unflatten(moved.get(k, leaf) for k, leaf in enumerate(leaves))
        point = alpha, intercept, other.expansion(alpha)
        return (other.condition(*point), other.objective(*point)), point[2]

    # The objective is stationary in the solution, so its partial derivative is the whole one.
    primal = {k: leaves[k] for k in moving}
    _, (shift, objective), expansion = jax.jvp(at_solution, (primal,), (moving,), has_aux=True)

    def jacobian_times(v: Vector) -> Vector:
        point, direction = (alpha, intercept, expansion), (v[:-1], v[-1], problem.expansion(v[:-1]))
        return jax.jvp(problem.condition, point, direction)[1]

    solve = jacobian_solver(*jax.lax.stop_gradient((problem, expansion + intercept)))
    step = jax.lax.custom_linear_solve(
        jacobian_times, -shift, lambda _, v: solve(v, 0), lambda _, v: solve(v, 1)
    )
    undefined = _undefined(jnp.stack([t.sum() for t in given.values()]).sum())
    return Solution(*(jnp.where(converged, t, undefined) for t in (step[:-1], step[-1], objective)))


def _undefined(tangent: Array) -> Array:
    """``tangent`` times NaN. In reverse mode a cotangent of zero stays zero, unlike a product's."""
    return jax.lax.custom_linear_solve(
        lambda t: t, tangent, lambda _, t: t * jnp.nan, lambda _, t: jnp.where(t == 0, t, jnp.nan)
    )
