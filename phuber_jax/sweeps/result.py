"""What a sweep returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

if TYPE_CHECKING:
    import pandas as pd


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SweepResult:
    """Arrays over the grid, with one axis for each name in ``axes``.

    Attributes
    ----------
    axes
        ``"seed"`` if the data had a seed axis, then the grid's keys in alphabetical order.
    grid
        The values along each of the grid's axes.
    scores
        An array, or a dict of arrays by name where several scores were asked for.
    converged
        Whether the cell converged in every fold. A cell that did not never wins.
    steps
        The solver's steps, summed over the folds.
    ranking
        For each score, numbers in the same order that keep their precision beside a wild label.
    """

    grid: dict[str, Array]
    scores: Array | dict[str, Array]
    converged: Bool[Array, "..."]
    steps: Int[Array, "..."]
    ranking: tuple[Array, ...]
    axes: tuple[str, ...] = field(metadata={"static": True})
    score_names: tuple[str, ...] = field(metadata={"static": True})

    @property
    def failures(self) -> Int[Array, ""]:
        """How many cells did not converge."""
        return (~self.converged).sum()

    def best(
        self, over: str | Sequence[str] | None = None, *, score: str | None = None
    ) -> dict[str, Array]:
        """The winning value of each key in ``over``, for each place along the remaining axes.

        By default all the grid's keys compete, on the first score. Where no cell converged, the
        values are NaN.
        """
        keys = self._keys(over)
        winner, found = self._winner(keys, score)
        places = jnp.unravel_index(winner, [len(self.grid[key]) for key in keys])

        def value(key: str, place: Array) -> Array:
            chosen = jnp.asarray(self.grid[key])[place]
            per_feature = (1,) * (chosen.ndim - found.ndim)
            return jnp.where(found.reshape(found.shape + per_feature), chosen, jnp.nan)

        return {key: value(key, place) for key, place in zip(keys, places, strict=True)}

    def at_best(
        self, values: Array, over: str | Sequence[str] | None = None, *, score: str | None = None
    ) -> Array:
        """Read ``values``, such as another sweep's test scores, at the cells that `best` picks."""
        if values.shape != self.converged.shape:
            raise ValueError(f"values must have shape {self.converged.shape}, not {values.shape}.")
        keys = self._keys(over)
        winner, found = self._winner(keys, score)
        picked = jnp.take_along_axis(self._gathered(values, keys), winner[..., None], -1)
        return jnp.where(found, picked[..., 0], jnp.nan)

    def to_frame(self) -> "pd.DataFrame":
        """One row per cell: its values, scores, ``converged`` and ``steps``."""
        import pandas as pd

        places = np.indices(self.converged.shape).reshape(len(self.axes), self.converged.size)
        columns: dict[str, Any] = {
            axis: np.asarray(self.grid[axis])[place].tolist() if axis in self.grid else place
            for axis, place in zip(self.axes, places, strict=True)
        }
        scores = (
            self.scores if isinstance(self.scores, dict) else {self.score_names[0]: self.scores}
        )
        measures = scores | {"converged": self.converged, "steps": self.steps}
        return pd.DataFrame(columns | {name: np.ravel(array) for name, array in measures.items()})

    def _keys(self, over: str | Sequence[str] | None) -> list[str]:
        keys = list(self.grid if over is None else [over] if isinstance(over, str) else over)
        if not set(keys) <= set(self.grid) or len(set(keys)) < len(keys):
            raise ValueError(f"over must name different keys of {list(self.grid)}, but is {keys}.")
        return keys

    def _gathered(self, values: Array, keys: list[str]) -> Array:
        """Merge the competing axes into one, placed last."""
        moved = jnp.moveaxis(values, [self.axes.index(key) for key in keys], range(-len(keys), 0))
        return moved.reshape(*moved.shape[: moved.ndim - len(keys)], -1)

    def _winner(self, keys: list[str], score: str | None) -> tuple[Array, Array]:
        if score is not None and score not in self.score_names:
            raise ValueError(f"score must be one of {self.score_names}, but is {score!r}.")
        ranking = self.ranking[0 if score is None else self.score_names.index(score)]
        eligible = self.converged & ~jnp.isnan(ranking)
        ranks = self._gathered(jnp.where(eligible, ranking, jnp.inf), keys)
        return ranks.argmin(-1), ranks.min(-1) < jnp.inf
