"""Fit one kernel regression."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from .kernels import Gaussian, KernelLike, expand
from .losses import LossLike, PHuber, scale_field
from .numerics import checks
from .numerics.compilation import jitted
from .numerics.devices import placed
from .numerics.host import serial_lapack
from .numerics.tracing import ScalarLike, is_traced
from .solver import defaults
from .solver.admm import surrogate_for
from .solver.data import Arrays, Data
from .solver.method import MAX_STEPS, Method, budget_of, plan, run_compiled, stopping_rule
from .solver.problem import Problem, Solution, Status
from .solver.solve import solve
from .solver.surrogate import COARSE_TOL

type Settings = tuple[KernelLike, LossLike, Array]  # and lam


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Model:
    """The function ``sum_i alpha_i kernel(., centres_i) + intercept``, and how its fit ended.

    ``kernel`` and ``loss`` hold the values that were used, given or taken from the data. With
    several targets, ``alpha`` and the fields after it have a last axis with one entry for each.
    """

    kernel: KernelLike
    centres: Float[Array, "m d"]
    alpha: Float[Array, "m *targets"]
    intercept: Float[Array, "*targets"]
    objective: Float[Array, "*targets"]
    converged: Bool[Array, "*targets"]
    steps: Int[Array, "*targets"]
    loss: LossLike | None = None

    def predict(self, x: ArrayLike) -> Float[Array, "n *targets"]:
        """Evaluate at ``x`` of ``(n, d)``, or ``(n,)`` for one feature, in bounded memory."""
        if self.centres.ndim > 2:
            raise ValueError("This is a batch of models: use jax.vmap(lambda m: m.predict(x)).")
        with placed(None, x, self) as place:
            dtype = jax.dtypes.canonicalize_dtype(self.alpha.dtype)
            rows = checks.as_rows("x", checks.as_array("x", x, dtype))
            if rows.shape[1] != self.centres.shape[1]:
                raise ValueError(
                    f"x has {rows.shape[1]} features, but the model has {self.centres.shape[1]}."
                )
            return jitted(_predict)(*place.hand_back((self, rows)))


def fit(
    x: ArrayLike,
    y: ArrayLike,
    *,
    loss: LossLike = PHuber(p=0.5, delta=None),
    kernel: KernelLike = Gaussian(bandwidth=None),
    lam: ScalarLike = 1e-3,
    sample_weight: ArrayLike | None = None,
    optimizer: optax.GradientTransformation | None = None,
    init: Model | ArrayLike | None = None,
    tol: ScalarLike | None = None,
    max_steps: int = MAX_STEPS,
    rank: int | None = None,
    memory_budget: int | None = None,
    devices: Sequence[Any] | None = None,
) -> Model:
    """Minimise ``mean(loss(y - f(x))) + lam * alpha' K alpha`` over ``f = K alpha + b`` (2.3).

    A non-convex loss ends at a local minimum: the one reached from the median, or from ``init``.
    The result is differentiable in the data, the weights, ``lam``, the loss and the kernel.

    Parameters
    ----------
    x, y
        Inputs of ``(n, d)``, or ``(n,)`` for one feature. Labels of ``(n,)``, or ``(n, k)`` for
        several targets, which are fitted each on its own with one factorisation (one each for L1).
    loss, kernel, lam
        Pytrees such as ``PHuber(0.5, 0.3)`` and ``Gaussian(1.0)``, and the positive penalty. A
        ``delta``, ``sigma`` or ``bandwidth`` of None is taken from the data's robust deviations,
        so the default fit is the same in any units.
    sample_weight
        Weight 2 is a repeated row. Weight 0 drops the row, even if it holds NaN.
    optimizer
        An Optax optimiser; it sees whitened coordinates of order 1, and is passed ``value``,
        ``grad`` and ``value_fn``, as line searches need. The default needs no learning rate and is
        the quickest. Each new optimiser object compiles again.
    init
        A warm start: an earlier model, or guessed values of ``f(x)``.
    tol, max_steps
        Stop when the root-mean-square step in ``f`` is below ``tol`` times the residuals' scale.
        The default is 1e-7 in float64 and 1e-4 in float32.
    rank
        Expand ``f`` on this many landmark rows only (Nystrom's method), for large ``n``.
    memory_budget
        The bytes that a device may spend to keep the n-by-rank matrix, which is otherwise
        recomputed at each step.
    devices
        With ``rank`` they share the rows; an exact fit uses the first. By default they are those
        that the data or JAX's settings name, or else all local ones.

    Warns
    -----
    ConvergenceWarning
        If the fit did not converge, or ``delta`` is far below the residuals. A traced call only
        sets ``converged`` to false, in the first case.

    Examples
    --------
    >>> import jax.numpy as jnp
    >>> x = jnp.linspace(-3, 3, 60)
    >>> y = jnp.sinc(x).at[30].add(50.0)
    >>> model = fit(x, y, loss=PHuber(0.0, 0.3), kernel=Gaussian(1.0), lam=1e-4)
    >>> bool(model.converged), round(float(model.predict(jnp.zeros(1))[0]), 1)
    (True, 1.0)
    """
    if optimizer is not None:
        surrogate_for(loss).require_smooth("optimizer")
    with placed(devices, x, y, sample_weight, kernel, loss, lam, init, tol, max_steps) as place:
        data = _checked_data(x, y, sample_weight)
        labels = data[1]
        kernel = checks.as_parameters("kernel", kernel, labels.dtype)
        loss = checks.as_parameters("loss", loss, labels.dtype)
        lam = checks.as_parameters("lam", lam, labels.dtype)
        checks.check_scalars(loss, lam, labels.shape[1:])
        guess = None if init is None else _guess(init, data[0], labels.shape)
        usual = 1e-7 if labels.dtype == np.float64 else COARSE_TOL
        stopping = stopping_rule(tol, max_steps, usual, labels.dtype)
        budget = budget_of(memory_budget)
        method = plan(len(labels), labels.dtype, kernel, loss, rank, budget, place, optimizer)
        if defaults.is_open(kernel, loss):
            chosen = jitted(defaults.completed)(kernel, loss, *data)
            kernel, loss = chosen if place.traced else jax.device_get(chosen)
        program = partial(run_compiled, solve_model if labels.ndim == 1 else _fit_several)
        if method.sketch_steps and labels.ndim == 1 and not place.traced:
            program = (
                solve_model  # what a sketch calls for is known once it has run: compile by stages
            )
        with serial_lapack():
            model, status = program(data, (kernel, loss, lam), guess, *stopping, method=method)
            if not is_traced(status, stopping):
                _warn_of_failure(model, jax.device_get(status), stopping[1])
        return place.hand_back(model)


def _checked_data(x: ArrayLike, y: ArrayLike, weight: ArrayLike | None) -> Arrays:
    rows, labels = checks.as_rows("x", checks.as_array("x", x)), checks.as_array("y", y)
    if labels.ndim not in (1, 2) or 0 in labels.shape[1:]:
        raise ValueError(f"y must have shape (n,) or (n, targets), but has {labels.shape}.")
    if weight is not None and (shape := checks.as_array("sample_weight", weight).shape)[1:]:
        raise ValueError(f"sample_weight must have shape {labels.shape[:1]}, but has {shape}.")
    rows, labels, weights = checks.as_data(rows, labels.T, weight)
    return rows, labels.T, weights


def _guess(init: Model | ArrayLike, x: Array, shape: tuple[int, ...]) -> Array:
    if isinstance(init, Model):
        guess = checks.as_array("init", init.predict(x), x.dtype)
    else:
        guess = checks.as_parameters("init", checks.as_array("init", init), x.dtype)
    if guess.shape != shape:
        raise ValueError(f"init must be a Model or values of shape {shape}, but has {guess.shape}.")
    return guess


def solve_model(
    arrays: Arrays,
    settings: Settings,
    guess: Array | None,
    tol: Array,
    max_steps: Array,
    method: Method,
) -> tuple[Model, Status]:
    """`fit` for arguments that are already validated. The loss's leaves may be one per row."""
    data = run_compiled(_prepared, arrays, method=method)
    solved = solve(data, *settings, tol=tol, max_steps=max_steps, method=method, guess=guess)
    return run_compiled(_model, *solved, method=method)


def _fit_several(
    arrays: Arrays,
    settings: Settings,
    guess: Array | None,
    tol: Array,
    max_steps: Array,
    method: Method,
) -> tuple[Model, Status]:
    """Nothing that the factorisation reads varies with the target, so ``vmap`` makes only one.

    Where the ridge does vary, as for L1, the targets take turns, and so need no more memory.
    """
    (x, y, weight), (kernel, loss, lam) = arrays, settings

    def one(k: Array) -> tuple[Model, Status]:
        own = jax.tree.map(lambda leaf: leaf[k] if jnp.ndim(leaf) else leaf, loss)
        first = None if guess is None else guess[:, k]
        return solve_model((x, y[:, k], weight), (kernel, own, lam), first, tol, max_steps, method)

    in_turn, targets = surrogate_for(loss).ridge_follows_labels, jnp.arange(y.shape[1])
    models, status = jax.lax.map(one, targets) if in_turn else jax.vmap(one)(targets)
    shared = {"kernel": kernel, "centres": models.centres[0], "loss": loss}
    return replace(models, alpha=models.alpha.T, **shared), status


def _prepared(arrays: Arrays, method: Method) -> Data:
    return Data.of(*arrays)


def _model(
    problem: Problem, solution: Solution, status: Status, method: Method
) -> tuple[Model, Status]:
    alpha, intercept, objective = solution
    function = problem.kernel, problem.centres, alpha, intercept + problem.data.centre
    return Model(*function, objective, status.converged, status.steps, problem.loss), status


def _predict(model: Model, x: Float[Array, "n d"]) -> Float[Array, "n *targets"]:
    return expand(model.kernel, x, model.centres, model.alpha) + model.intercept


def _warn_of_failure(model: Model, status: Status, max_steps: Array) -> None:
    failed = ~np.asarray(status.converged)
    if not (failed | status.saturated).any():
        return
    which = np.flatnonzero(failed | status.saturated).tolist()
    subject = f"The fit of targets {which}" if failed.ndim else "The fit"
    if status.saturated.any():
        checks.warn_saturated(subject, scale_field(model.loss))
    elif (failed & ~status.settled & (status.steps >= max_steps)).any():
        checks.warn(
            f"{subject} did not converge: it ran out of steps after {max_steps}. Raise max_steps, "
            "tol or lam."
        )
    else:
        checks.warn(
            f"{subject} did not converge: rounding or overflow in {model.alpha.dtype} spoilt it. "
            "Raise lam or use float64; if the kernel or optimizer is your own, check that it is "
            "positive definite, or stable."
        )
