"""A sweep as numbered tasks. Each solves a block of cells on one Gram matrix."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from ..kernels import expand
from ..numerics.tracing import differentiable_if
from ..solver.data import Arrays, Data, weighted
from ..solver.defaults import completed
from ..solver.method import Method
from ..solver.operators.downdated import Downdated
from ..solver.solve import solve
from .folds import Folds
from .grid import Grid, unravel
from .scores import HeldOut, Score, fold_score

STATIC = {"static": True}


class Sample(NamedTuple):
    """Rows for each seed. A seed axis of length one is shared by all."""

    x: Float[Array, "seeds n d"]
    y: Float[Array, "seeds n"]
    weight: Float[Array, "seeds n"]

    def of_seed(self, seed: Array) -> Arrays:
        x, y, weight = (array[seed if len(array) > 1 else 0] for array in self)
        return x, y, weight


class Outcome(NamedTuple):
    """What each cell gives. Every field is summed over the folds."""

    scores: tuple[Array, ...]
    ranking: tuple[Array, ...]
    failures: Array
    steps: Array
    saturated: Array


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Job:
    train: Sample
    held_out: Sample | Folds
    grid: Grid
    tol: Array
    max_steps: Array
    scores: tuple[Score, ...] = field(metadata=STATIC)
    has_weights: bool = field(metadata=STATIC)  # whether the held-out rows are weighted
    method: Method = field(metadata=STATIC)
    block: int = field(metadata=STATIC)  # cells in a task

    @property
    def fold_sizes(self) -> tuple[int, ...]:
        held_out = self.held_out
        return held_out.sizes if isinstance(held_out, Folds) else held_out.y.shape[1:]

    @property
    def shape(self) -> tuple[int, int, int, int]:
        """The tasks by seed, kernel, fold and block of cells."""
        blocks = -(-self.grid.cells // self.block)
        return len(self.train.y), self.grid.kernels, len(self.fold_sizes), blocks

    @property
    def tasks(self) -> int:
        return math.prod(self.shape)

    @property
    def fits(self) -> int:
        """In one task."""
        return self.block

    def run(self, task: Array) -> Outcome:
        seed, kernel, fold, block = unravel(task, self.shape)
        return self._solve_and_score(seed, kernel, self._in_block(block), fold)

    def _in_block(self, block: Array) -> Int[Array, " cells"]:
        return block * self.block + jnp.arange(self.block, dtype=block.dtype)

    def _solve_and_score(
        self,
        seed: Array,
        kernel_index: Array,
        cell_indices: Int[Array, " cells"],
        fold: Array,
        operator: Downdated | None = None,
    ) -> Outcome:
        train, data, x_test, held_out = self._split(seed, fold)
        kernel, loss = completed(self.grid.kernel_at(kernel_index), self.grid.loss, *train)
        cells = jax.vmap(self.grid._replace(loss=loss).cell_at)(cell_indices)
        options = {"tol": self.tol, "max_steps": self.max_steps, "method": self.method}
        problem, solution, status = solve(data, kernel, *cells, **options, fold=operator)
        # A failed cell's NaN must not reach, as zero times NaN, the gradient of what it shares.
        shared = differentiable_if(status.converged.any(), (kernel, x_test, problem.centres))

        def judge(alpha: Array, intercept: Array) -> Any:
            finite = jnp.isfinite(alpha).all() & jnp.isfinite(intercept)
            usable = jnp.where(finite, alpha, 0)
            predictions = expand(*shared, usable) + jnp.where(finite, intercept, 0) + data.centre
            layout = self.fold_sizes, self.has_weights
            pairs = [fold_score(score, predictions, held_out, *layout) for score in self.scores]
            broken = intercept + jnp.nan  # with NaN derivatives too
            pairs = jax.tree.map(lambda value: jnp.where(finite, value, broken), pairs)
            return tuple(zip(*pairs, strict=True))

        scores, ranking = jax.vmap(judge)(solution.alpha, solution.intercept)
        failures, saturated = jnp.int32(~status.converged), jnp.int32(status.saturated)
        return Outcome(scores, ranking, failures, status.steps, saturated)

    def pool(self, outcomes: Outcome) -> Outcome:
        """Sum the tasks' outcomes over the folds, and give them one axis per grid key."""

        def one(by_task: Array) -> Array:
            unpadded = by_task[: self.tasks].reshape(*self.shape[:3], -1)
            return self.grid.arrange(self._by_cell(unpadded))

        return jax.tree.map(one, outcomes)

    def _by_cell(self, by_task: Array) -> Array:
        """From the tasks' `shape`, with the blocks joined, to ``(seeds, kernels, cells)``."""
        return by_task.sum(2, dtype=by_task.dtype)[..., : self.grid.cells]

    def _training(self, arrays: Arrays, rows: Int[Array, " m"], used: Array) -> Arrays:
        x, y, weight = arrays
        return x[rows], y[rows], weight[rows] * used

    def _split(self, seed: Array, fold: Array) -> tuple[Arrays, Data, Array, HeldOut]:
        """The training rows as given and as the solver wants them, and the rows to score on."""
        train = x, y, weight = self.train.of_seed(seed)
        if isinstance(self.held_out, Sample):
            x, y, weight = self.held_out.of_seed(seed)
            rows, present = slice(None), jnp.ones(len(y), bool)
        else:
            (seen, used), (rows, present) = self.held_out.rows(fold)
            train = self._training(train, seen, used)
        data, share = Data.of(*train), weight / weight.sum()
        variance = weighted(share, (y - weighted(share, y).sum()) ** 2).sum()
        counted = share[rows] * present
        x_test = jnp.where(counted[:, None] > 0, x[rows], 0)
        targets = jnp.where(counted > 0, y[rows], data.centre)
        return train, data, x_test, HeldOut(targets, counted, present.sum(), variance, data.centre)
