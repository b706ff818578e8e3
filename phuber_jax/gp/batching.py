"""Apply a function of rows in blocks of one shape, so that one program serves any row count."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np

from ..numerics.compilation import jitted
from ..numerics.devices import placed
from ..numerics.host import cores, in_threads
from ..numerics.padding import padded
from ..numerics.tracing import is_staging, is_traced

BLOCK_ROWS = 2048  # for work that is linear in the rows


@contextmanager
def use_float64() -> Iterator[None]:
    """Compute in float64 on the default device, whatever the caller's settings are."""
    with placed(None), jax.enable_x64(True):
        yield


def take_rows[T](tree: T, index: Any) -> T:
    """Index the first axis of every leaf."""
    return jax.tree.map(lambda leaf: leaf[index], tree)


def map_host_blocks[T](function: Callable[[Any], T], rows: Any, block_rows: int) -> T:
    """Apply ``function`` to slices of the pytree ``rows``, and concatenate the results."""
    starts = range(0, max(len(jax.tree.leaves(rows)[0]), 1), block_rows)
    blocks = [take_rows(rows, slice(start, start + block_rows)) for start in starts]
    results = list(in_threads(function, blocks, cores() if len(blocks) > 3 else 1))
    return jax.tree.map(lambda *parts: np.concatenate(parts), *results)


def map_compiled_blocks[T](
    function: Callable[..., T], shared: Any, rows: Any, block_rows: int = BLOCK_ROWS
) -> T:
    """``function(shared, rows)``, which treats each row on its own.

    Concrete rows are padded to blocks of ``block_rows``, and give NumPy arrays in float64. Under a
    trace it is a plain call.
    """
    if is_traced(shared, rows) or is_staging():
        return jax.jit(function)(shared, rows)

    def evaluate_block(block: Any) -> T:
        row_count = len(jax.tree.leaves(block)[0])
        mode = "edge" if row_count else "constant"
        block = jax.tree.map(lambda leaf: padded(np.asarray(leaf), block_rows, mode), block)
        return take_rows(jax.device_get(jitted(function)(shared, block)), slice(row_count))

    with use_float64():
        shared = jax.device_put(shared)
        return map_host_blocks(evaluate_block, rows, block_rows)
