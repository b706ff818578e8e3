"""Which rows each fold trains on and holds out."""

from dataclasses import dataclass, field
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from ..numerics.checks import check_count
from ..numerics.compilation import jitted
from ..numerics.tracing import is_traced


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Folds:
    """The rows in order of their fold, and each fold's size."""

    order: Int[Array, " n"]
    sizes: tuple[int, ...] = field(metadata={"static": True})

    @classmethod
    def of(cls, folds: Any, n: int, key: Any) -> Self:
        if is_traced(folds):
            raise ValueError("folds fixes array shapes, so it cannot be traced: close over it.")
        if np.ndim(folds) == 0:
            check_count("folds", folds, least=2)
            if folds > n:
                raise ValueError(f"folds is {folds}, but there are only {n} rows.")
            sizes = tuple(n // folds + (k < n % folds) for k in range(folds))
            return cls(jitted(_shuffle)(0 if key is None else key, n=n), sizes)
        if np.shape(folds) != (n,):
            raise ValueError(f"folds must be a count or {n} labels, but has {np.shape(folds)}.")
        _, labels, counts = np.unique(np.asarray(folds), return_inverse=True, return_counts=True)
        if len(counts) < 2:
            raise ValueError("folds must have at least two different labels.")
        order: Any = np.argsort(labels, kind="stable").astype(np.int32)
        return cls(order, tuple(counts.tolist()))

    @property
    def train_size(self) -> int:
        return sum(self.sizes) - min(self.sizes)

    def rows(self, fold: Array) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
        """The training and the held-out rows, padded to one length, each with a mask."""
        sizes = np.array(self.sizes, np.uint32)  # unsigned indices compile to less
        size, end = jnp.asarray([sizes, sizes.cumsum(dtype=np.uint32)])[:, fold]
        train, test = (jnp.arange(k, dtype=np.uint32) for k in (self.train_size, max(self.sizes)))
        n = np.uint32(sum(self.sizes))
        return (
            (self.order[jax.lax.rem(end + train, n)], train < n - size),
            (self.order[jax.lax.rem(end - size + test, n)], test < size),
        )


def _shuffle(key: Any, n: int) -> Int[Array, " n"]:
    is_seed = key.ndim == 0 and jnp.issubdtype(key.dtype, jnp.integer)
    return jax.random.permutation(jax.random.key(key) if is_seed else key, n)
