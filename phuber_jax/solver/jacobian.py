"""Solve with the Jacobian of the optimality condition, or with its transpose.

For the exact problem that is ``[[diag(h) K + 2 lam I, h], [1, 0]]``. ``h``, the misfit's diagonal
``hessian``, is each row's weight times the loss's curvature. Tails may curve downwards, so Cholesky
does not apply.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_batching import custom_vmap
from jax.scipy.linalg import lu_factor, lu_solve
from jaxtyping import Array

from ..kernels import diagonal, gram, symmetric_gram
from ..losses import curvature
from ..numerics.linalg import Matrix, Vector, dot, norm, peak, safe_norm
from ..numerics.tracing import in_shard_map, only_if
from .krylov import conjugate_residuals
from .operators.nystrom import Features
from .operators.sketched import Sketch, factorisation_steps
from .problem import Problem

ACCURACY = 1e-7  # of an iterated solve, relatively; tighter would fall back on LU more often
LU_OVER_CHOLESKY = 3  # in time
FEW_SIDES = 4  # right-hand sides that cost less to iterate than one factorisation does

Solver = Callable[[Vector, int], Vector]  # of a right-hand side, and whether to transpose


def jacobian_solver(problem: Problem, fitted: Vector) -> Solver:
    """By LU, on the landmarks if there are any; or for a large exact fit, by a Krylov method."""
    weight = problem.data.weight
    curved = jnp.where(weight > 0, curvature(problem.loss, problem.data.y - fitted), 0)
    if problem.landmarks is not None:
        return _low_rank(problem, curved)
    # JAX cannot type a linear solve that mixes values which vary over devices with others.
    if (steps := factorisation_steps(len(weight), None)) and not in_shard_map():
        return partial(_sketch_first, problem, weight * curved, LU_OVER_CHOLESKY * steps)
    return _factorised(problem, weight * curved)


def _factorised(problem: Problem, hessian: Vector) -> Solver:
    inner = hessian[:, None] * gram(problem.kernel, problem.data.x, problem.data.x)
    return _bordered(
        inner, 2 * problem.lam, hessian, jnp.ones_like(hessian), jnp.zeros_like(hessian[0])
    )


def _low_rank(problem: Problem, curved: Vector) -> Solver:
    """The landmarks' Gram matrix is nearly singular, so this solves on whitened features."""
    features = Features.of(problem.kernel, problem.data, problem.centres, problem.mesh)
    _, (lower, first) = features.moments(curved, keep=False)
    second = jnp.tril(lower) + jnp.tril(lower, -1).T
    solve = _bordered(second, 2 * problem.lam, first, first, dot(problem.data.weight, curved))

    def whitened(v: Vector, transposed: int) -> Vector:
        w = solve(jnp.append(dot(features.whitener, v[:-1]), v[-1]), transposed)
        return jnp.append(dot(w[:-1], features.whitener), w[-1])

    return whitened


def _sketch_first(
    problem: Problem, hessian: Vector, steps: int, v: Vector, transposed: int
) -> Vector:
    """Iterate on a `Sketch` where that is quick, and factorise unless the result is accurate."""

    def by_lu(problem: Problem, hessian: Vector, v: Vector) -> Vector:
        return _factorised(problem, hessian)(v, transposed)

    @custom_vmap
    def solve(problem: Problem, hessian: Vector, v: Vector) -> Vector:
        sketch = Sketch.of(problem.kernel, problem.data)
        # The estimate is rough, so it must leave half of the steps to spare.
        promising = sketch.extra_steps(2 * problem.lam / jnp.abs(hessian).sum()) < steps / 2
        attempt = partial(_iterated, problem, hessian, sketch.factor, v, transposed, steps)
        nothing = jnp.zeros_like(v), jnp.zeros((), bool)
        u, solved = only_if(promising, attempt, nothing)
        return only_if(~solved, partial(by_lu, problem, hessian, v), u)

    @solve.def_vmap
    def _(size: int, batched: list[Any], *arguments: Any) -> tuple[Matrix, bool]:
        """A whole Jacobian shares one factorisation. Iterating side by side would fill memory."""
        if size > FEW_SIDES and not any(jax.tree.leaves(batched[:2])):
            return jax.vmap(by_lu, (None, None, 0))(*arguments), True

        def member(k: Array) -> Vector:
            return solve(*jax.tree.map(lambda a, has: a[k] if has else a, [*arguments], batched))

        return jax.lax.map(member, jnp.arange(size)), True

    return solve(problem, hessian, v)


def _iterated(
    problem: Problem, hessian: Vector, factor: Matrix, v: Vector, transposed: int, steps: int
) -> tuple[Vector, Array]:
    """Solve ``[[diag(left) K diag(right) + 2 lam I, left], [right, 0]] u = v`` by iteration.

    The preconditioner has ``factor' factor`` in place of ``K``. Also say whether ``u`` is accurate.
    """
    ones = jnp.ones_like(hessian)
    left, right = (ones, hessian) if transposed else (hessian, ones)
    matrix, two_lam = symmetric_gram(problem.kernel, problem.data.x), 2 * problem.lam
    border, inner = dot(factor, hessian), dot(factor * hessian, factor.T)
    solve_sketched = _bordered(inner, two_lam, border, border, hessian.sum())
    balance = jnp.abs(left).mean()  # makes the last equation as large as the others
    v = v.at[-1].multiply(balance)
    unit, eps = peak(v), jnp.finfo(v.dtype).eps
    largest = dot(jnp.abs(hessian), diagonal(problem.kernel, problem.data.x))  # bounds the spectrum

    def times(u: Vector) -> Vector:
        product = left * (matrix.times(right * u[:-1]) + u[-1])
        return jnp.append(product + two_lam * u[:-1], balance * dot(right, u[:-1]))

    def precondition(w: Vector) -> Vector:
        """By Woodbury's identity."""
        scaled = right * w[:-1]
        s = solve_sketched(
            jnp.append(dot(factor, scaled), scaled.sum() - two_lam * w[-1] / balance), 0
        )
        return jnp.append((w[:-1] - left * (dot(s[:-1], factor) + s[-1])) / two_lam, s[-1])

    def allowed(u: Vector) -> Array:
        """A residual moves the solution by up to itself over ``2 lam``. LU too rounds."""
        return (ACCURACY * two_lam + eps * largest) * safe_norm(u[:-1]) + eps * norm(v / unit)

    u, solved = conjugate_residuals(times, precondition, v / unit, allowed, steps)
    return unit * u, solved


def _bordered(inner: Matrix, two_lam: Array, column: Vector, row: Vector, corner: Array) -> Solver:
    """Factorise ``[[inner + 2 lam I, column], [row, corner]]``."""
    shifted = inner + two_lam * jnp.eye(len(inner), dtype=inner.dtype)
    matrix = jnp.block([[shifted, column[:, None]], [row, corner]])
    factors = lu_factor(matrix)
    return lambda v, transposed: lu_solve(factors, v, trans=transposed)
