"""Work on a tall kernel matrix a block of rows at a time, on one device or several."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import Mesh, PartitionSpec

from .devices import AXIS, profile
from .tracing import varying_like


def over_blocks(
    function: Callable[[Any, Any], tuple[Any, Any]],
    rows: Any,
    shared: Any,
    *,
    width: int,
    least: int = 1,
    mesh: Mesh | None = None,
) -> tuple[Any, Any]:
    """Apply ``function(block_of_rows, shared) -> (per_row, summand)`` to all rows.

    Returns the joined per-row results and the sum of the summands. A block holds ``least`` rows
    or more, chosen for ``width`` kernel values a row. Rows of zeros pad the last block: they must
    add nothing to the sum, and their per-row results stay on the end for the caller to cut.
    """
    n, devices = len(jax.tree.leaves(rows)[0]), 1 if mesh is None else mesh.size
    count = devices * -(-n // (devices * max(profile().block_elements // width, least)))
    if count <= 1:
        return function(rows, shared)
    size = -(-n // count)

    def cut(array: jax.Array) -> jax.Array:
        padding = [(0, count * size - n)] + [(0, 0)] * (array.ndim - 1)
        return jnp.pad(array, padding).reshape(count, size, *array.shape[1:])

    def scan(blocks: Any, shared: Any) -> tuple[Any, Any]:
        @jax.checkpoint  # a gradient recomputes each block, so its memory stays bounded too
        def step(total: Any, block: Any) -> tuple[Any, Any]:
            per_row, summand = function(block, shared)
            return jax.tree.map(jnp.add, total, summand), per_row

        _, shapes = jax.eval_shape(function, jax.tree.map(lambda a: a[0], blocks), shared)
        zero = jax.tree.map(lambda shape: jnp.zeros(shape.shape, shape.dtype), shapes)
        total, per_row = jax.lax.scan(step, varying_like(zero, blocks, shared), blocks)
        joined = jax.tree.map(lambda a: a.reshape(-1, *a.shape[2:]), per_row)
        return joined, total if mesh is None else jax.lax.psum(total, AXIS)

    specs = (PartitionSpec(AXIS), PartitionSpec())
    run = scan
    if mesh is not None:
        run = jax.shard_map(scan, mesh=mesh, in_specs=specs, out_specs=specs, check_vma=False)
    return run(jax.tree.map(cut, rows), shared)
