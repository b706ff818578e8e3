"""Cross-validation whose folds share one factorisation for each kernel and penalty."""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from ..numerics.devices import profile
from ..solver.data import Arrays, Data
from ..solver.defaults import is_open
from ..solver.operators.downdated import FOLD_AXES, Downdated
from ..solver.operators.sketched import LEAST_ROWS as SKETCHED_ROWS
from ..solver.surrogate import CURVATURES
from .folds import Folds
from .grid import Grid, unravel
from .job import Job, Outcome

LEAST_ROWS = 400  # below this the gain is a small part of the time that it adds to compiling
MOST_FOLDS = 32  # a task holds all of them in memory
INVERSES_PER_EIGH = 4  # in time, for one size of matrix
LEAST_LAM = 1e-10  # below it, an inverse loses digits that an eigendecomposition keeps
HEAVIEST_ROW = 0.05  # of all the weight. A fold that holds out much of it needs many more steps
COLUMNS = 128  # of a product, beyond which it gains no speed


def pays(folds: Folds, grid: Grid, weight: np.ndarray) -> bool:
    """Whether the folds can share their inverses, and these cost less than eigendecompositions."""
    rows, count = sum(folds.sizes), len(folds.sizes)
    # Neither the kernel nor the ridge may depend on a fold's rows.
    possible = not is_open(grid.kernel, None) and type(grid.loss) in CURVATURES
    suits = weight.dtype == np.float64 and profile().flops_are_dear and count <= MOST_FOLDS
    suits = suits and np.asarray(grid.cell_axes.get("lam", grid.lam)).min() >= LEAST_LAM
    suits = suits and bool((weight.max(-1) <= HEAVIEST_ROW * weight.sum(-1)).all())
    saved = INVERSES_PER_EIGH * count * (1 - max(folds.sizes) / rows) ** 3
    cheaper = len(grid.cells_by_lam()) < saved and 3 * max(folds.sizes) < rows
    return possible and suits and cheaper and LEAST_ROWS <= rows < SKETCHED_ROWS


def cells_per_step(block: int, folds: int) -> int:
    """For each fold. The slowest cell takes several times the mean, so more would idle."""
    return min(-(-block // 4), COLUMNS // folds)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class JointJob(Job):
    """A task solves a block of the cells that have one ``lam``, on all folds at once."""

    @property
    def folds(self) -> Folds:
        assert isinstance(self.held_out, Folds)
        return self.held_out

    @property
    def shape(self) -> tuple[int, int, int, int]:
        """The tasks by seed, kernel, ``lam`` and block of cells."""
        lams, cells = self.grid.cells_by_lam().shape
        return len(self.train.y), self.grid.kernels, lams, -(-cells // self.block)

    @property
    def fits(self) -> int:
        return self.block * len(self.fold_sizes)

    def run(self, task: Array) -> Outcome:
        seed, kernel, lam, block = unravel(task, self.shape)
        cells = jnp.asarray(self.grid.cells_by_lam())[lam].take(self._in_block(block), mode="clip")
        folds = jnp.arange(len(self.fold_sizes), dtype=block.dtype)
        operators = Downdated.of_folds(
            self.grid.kernel_at(kernel),
            Data.of(*self.train.of_seed(seed)),
            2 * self.grid.cell_at(cells[0])[1] / CURVATURES[type(self.grid.loss)],
            *jax.vmap(self.folds.rows)(folds)[1],
        )
        on_fold = partial(self._solve_and_score, seed, kernel, cells)
        outcomes = jax.vmap(on_fold, (0, FOLD_AXES))(folds, operators)
        return jax.tree.map(lambda by_fold: by_fold.sum(0, dtype=by_fold.dtype), outcomes)

    def _by_cell(self, by_task: Array) -> Array:
        cells = self.grid.cells_by_lam()
        by_lam = by_task[..., : cells.shape[1]].reshape(*self.shape[:2], -1)
        return by_lam[..., np.argsort(cells.ravel())]

    def _training(self, arrays: Arrays, rows: Int[Array, " m"], used: Array) -> Arrays:
        x, y, weight = arrays
        return x, y, weight * jnp.zeros_like(weight).at[rows].add(used)
