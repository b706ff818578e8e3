"""From data and hyperparameters to a checked, differentiable solution."""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from ..kernels import KernelLike, expand
from ..losses import LossLike, scale_field
from ..numerics.linalg import Vector, dot, norm, total
from ..numerics.tracing import only_if, varying_like
from .admm import Admm, surrogate_for
from .data import Data, weighted
from .derivative import implicit
from .iteration import State, iterate, iterate_cells, start, step
from .method import Method, run_compiled
from .operators.downdated import Downdated
from .operators.exact import Factored, Spectral
from .operators.landmarks import choose_landmarks
from .operators.nystrom import Features, Nystrom
from .operators.protocol import Iterate, Operator
from .operators.refined import Refined
from .operators.sketched import Sketch, Sketched
from .operators.statespace import Sequential, StateSpace
from .problem import Problem, Solution, Status
from .shrinking import iterate_shrinking
from .surrogate import Surrogate
from .whitened import optimise

MAX_DRIFT = 0.01  # of the labels' spread: how far rounding may part a fit from its coefficients
FAR = 30  # times delta or sigma, where a residual has next to no say in the fit
SATURATED_SHARE = 0.75  # of the rows beyond `FAR`; lower would warn of fits to very dirty labels
CHECKED_ROWS = 128  # rounding errors fall on all rows alike, so a sample shows them

Result = tuple[Solution, Status]


def solve(
    data: Data,
    kernel: KernelLike,
    loss: LossLike,
    lam: Array,
    *,
    tol: Array,
    max_steps: Array,
    method: Method,
    guess: Vector | None = None,
    fold: Downdated | None = None,
) -> tuple[Problem, Solution, Status]:
    """Minimise (2.3), and return the solution as a differentiable function of the problem.

    In a sweep, the loss and ``lam`` have a leading axis of cells, which share the Gram matrix.
    ``guess`` holds fitted values to start from. A ``fold`` is an operator that is already built.
    """
    landmarks = None
    if method.rank is not None:
        landmarks = choose_landmarks(*jax.lax.stop_gradient((kernel, data)), method.rank)
    problem = Problem(data, kernel, loss, lam, landmarks, method.mesh)
    frozen, tol, guess = jax.lax.stop_gradient((problem, tol, guess))
    if fold is not None:
        solution, status = _minimise_fold(frozen, tol, max_steps, fold, method)
    else:
        minimise = _sketch_first if method.sketch_steps else _minimise
        solution, status = minimise(frozen, tol, max_steps, guess, method=method)
    return problem, implicit(problem, solution, status.converged), status


def _sketch_first(
    problem: Problem, tol: Array, max_steps: Array, guess: Vector | None, *, method: Method
) -> Result:
    """Factorise the Gram matrix only if some cell cannot be solved sooner with a `Sketch` of it."""

    def stage(function: Any, *arguments: Any) -> Any:
        return run_compiled(function, problem, tol, *arguments, method=method)

    sketch, steps, nothing = stage(_draw_sketch, max_steps)
    nothing = varying_like(nothing, problem, tol, max_steps, guess)
    first = only_if(steps, lambda: stage(_minimise, steps, guess, sketch), nothing)
    return only_if(
        ~first[1].converged, lambda: stage(_factorise_rest, max_steps, guess, first), first
    )


def _draw_sketch(
    problem: Problem, tol: Array, max_steps: Array, *, method: Method
) -> tuple[Sketch, Array, Result]:
    """The sketch, the steps that each cell may take with it, and a result with no cell solved."""
    sketch, ridge = Sketch.of(problem.kernel, problem.data), _surrogate(problem, tol, method).ridge
    steps = jnp.where(sketch.extra_steps(ridge) < method.sketch_steps, max_steps, 0).astype(
        jnp.int32
    )
    zero, no = jnp.zeros_like(ridge), jnp.zeros_like(ridge, bool)
    alpha = jnp.zeros_like(ridge, shape=ridge.shape + problem.data.y.shape)
    nothing = Solution(alpha, zero, zero), Status(no, no, jnp.zeros_like(steps), no)
    return sketch, steps, nothing


def _factorise_rest(
    problem: Problem,
    tol: Array,
    max_steps: Array,
    guess: Vector | None,
    first: Result,
    *,
    method: Method,
) -> Result:
    """Solve afresh the cells that have not converged, and leave the others as they are."""
    done = first[1].converged
    second = _minimise(problem, tol, jnp.where(done, 0, max_steps), guess, method=method)
    return jax.tree.map(lambda a, b: jnp.where(done, a.T, b.T).T, first, second)


def _minimise(
    problem: Problem,
    tol: Array,
    max_steps: Array,
    guess: Vector | None,
    sketch: Sketch | None = None,
    *,
    method: Method,
) -> Result:
    """Build the operator, iterate, and check the result: for one fit, or for a sweep's cells."""
    surrogate = _surrogate(problem, tol, method)
    operator = build_operator(
        problem, method, None if method.any_ridge else surrogate.ridge, sketch
    )
    if method.batch is None:
        state = _iterate_one(operator, problem, surrogate, guess, max_steps, method)
        return _conclude(problem, operator, surrogate, state)
    states = iterate_cells(operator, problem.data, surrogate, method.batch, max_steps)
    return _conclude_cells(problem, operator, surrogate, states)


def _minimise_fold(
    problem: Problem, tol: Array, max_steps: Array, fold: Downdated, method: Method
) -> Result:
    """Step with float32 products, then refit in float64 and step on until the cells pass again."""
    assert method.batch is not None
    cells = _surrogate(problem, tol, method).stiffened(fold.stiffening)
    rough = iterate_cells(fold.rounded(), problem.data, cells.coarsely(), method.batch, max_steps)
    states = iterate_cells(fold, problem.data, cells, method.batch, max_steps, rough)
    return _conclude_cells(problem, fold, cells, states)


def _conclude_cells(
    problem: Problem, operator: Operator, cells: Surrogate, states: State[Iterate]
) -> Result:
    def conclude(lam: Array, cell: Surrogate, state: State[Iterate]) -> Result:
        return _conclude(replace(problem, loss=cell.loss, lam=lam), operator, cell, state)

    return jax.vmap(conclude)(problem.lam, cells, states)


def _surrogate(problem: Problem, tol: Array, method: Method) -> Surrogate:
    make = partial(
        surrogate_for(problem.loss).of, kernel=problem.kernel, data=problem.data, tol=tol
    )
    return (make if method.batch is None else jax.vmap(make))(problem.loss, problem.lam)


def _iterate_one(
    operator: Operator,
    problem: Problem,
    surrogate: Surrogate,
    guess: Vector | None,
    max_steps: Array,
    method: Method,
) -> State[Iterate]:
    data = problem.data
    if guess is not None:
        guess = jnp.where(data.weight > 0, data.root * (guess - data.centre), 0)
    if method.optimizer is not None:
        assert isinstance(operator, Spectral | Nystrom)
        return optimise(method.optimizer, operator, data, surrogate, guess, max_steps)
    if isinstance(operator, Sketched) and isinstance(surrogate, Admm):
        return iterate_shrinking(problem.kernel, operator, data, surrogate, guess, max_steps)
    parts = surrogate.fit_optimizer(sketched=False), operator, data, surrogate
    first = start(*parts, guess)
    return iterate(partial(step, *parts), first, max_steps, problem, surrogate, guess)


def build_operator(
    problem: Problem, method: Method, ridge: Array | None, sketch: Sketch | None
) -> Operator:
    """Factorise for one ridge, or with None for all."""
    kernel, data = problem.kernel, problem.data
    if sketch is not None:
        return Sketched.of(kernel, data, sketch, ridge)
    match method.operator, kernel, ridge:
        case "cholesky", _, jax.Array() as one:
            return Factored.of(kernel, data, one)
        case "spectral", _, _:
            return Spectral.of(kernel, data)
        case "refined", _, jax.Array() as one:
            return Refined.of(kernel, data, problem.centres, one)
        case "kalman", StateSpace() as series, jax.Array() as one:
            return Sequential.of(series, data.x, data.root, one)
        case "nystrom", _, _:
            features = Features.of(kernel, data, problem.centres, method.mesh)
            return Nystrom.of(features, method.keep, ridge)
    raise NotImplementedError(method.operator)


def _conclude(
    problem: Problem, operator: Operator, surrogate: Surrogate, state: State[Iterate]
) -> Result:
    """Check the fit that the loop carried against the true kernel: rounding can part the two."""
    data, fitted = problem.data, state.params.fitted
    alpha = operator.alpha(state.params, surrogate.ridge)
    carried, rows = data.unscaled(fitted), data.sample(CHECKED_ROWS)
    gap = carried[rows] - expand(problem.kernel, data.x[rows], problem.centres, alpha)
    share = data.weight[rows] / total(data.weight[rows])
    intercept, settled = total(weighted(share, gap)), state.error <= 1
    drift = jnp.sqrt(total(weighted(share, ((gap - intercept) / data.spread) ** 2)))
    allowed = MAX_DRIFT * jnp.maximum(norm(fitted / data.spread), 1)
    solution = Solution(alpha, intercept, problem.objective(alpha, intercept, carried - intercept))
    saturated = _is_saturated(problem.loss, data.y - carried, data.weight)
    return solution, Status(settled & (drift < allowed), settled, state.steps, saturated)


def _is_saturated(loss: LossLike, r: Vector, weight: Vector) -> Array:
    """Whether the loss takes most rows for gross outliers. One without a scale never does."""
    name = scale_field(loss)
    scale = getattr(loss, name) if name else jnp.inf
    return dot(weight, abs(r) > FAR * scale) > SATURATED_SHARE
