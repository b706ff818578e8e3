"""What it takes to behave under ``jit``, ``vmap`` or ``shard_map``, ours or a caller's."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.ad_checkpoint import checkpoint_name
from jax.core import Tracer
from jax.custom_batching import custom_vmap

# A number, or an array of them. Not ArrayLike, since JAX also puts tracers and gradients here.
type ScalarLike = Any


def is_traced(*trees: Any) -> bool:
    """Whether any leaf is a tracer, whose value the host cannot read."""
    return any(isinstance(leaf, Tracer) for leaf in jax.tree.leaves(trees))


def is_staging() -> bool:
    """Whether a caller's ``jit`` is recording, which turns even constants into tracers."""
    return is_traced(checkpoint_name(np.True_, "probe"))  # an operation that compiles nothing


@contextmanager
def standard_promotion() -> Iterator[None]:
    """JAX's usual rules for mixing dtypes and ranks. Stricter ones are for the caller's own code.

    It belongs on each entry point, and on each derivative rule, which JAX calls later.
    """
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        yield


def differentiable_if[T](flag: Any, tree: T) -> T:
    """The same values. Where ``flag`` is false no derivative passes, not even a NaN."""
    return jax.tree.map(lambda leaf: jnp.where(flag, leaf, jax.lax.stop_gradient(leaf)), tree)


def on_explicit_mesh() -> bool:
    """Whether a caller's mesh makes each array's division among devices a part of its type."""
    return bool(jax.sharding.get_abstract_mesh().explicit_axes)


def in_shard_map() -> bool:
    return bool(jax.sharding.get_abstract_mesh().manual_axes)


def varying_like[T](carry: T, *sources: Any) -> T:
    """Return a loop's first carry, typed to vary across devices wherever ``sources`` do.

    ``shard_map`` rejects a carry that starts alike on all devices and then differs. The compiler
    removes these selections.
    """
    if not in_shard_map():
        return carry
    flag = sum(jnp.size(leaf) and jnp.sum(leaf) for leaf in jax.tree.leaves(sources)) > 0
    return jax.tree.map(lambda leaf: jnp.where(flag, leaf, leaf), carry)


def only_if[T](flags: Any, compute: Callable[[], T], otherwise: T) -> T:
    """Compute if any flag is not zero. A call from the host does not even compile what it skips."""
    if not is_traced(flags):
        return compute() if np.asarray(flags).any() else otherwise
    return jax.lax.cond(any_in_batch(flags), compute, lambda: otherwise)


@custom_vmap
def any_in_batch(flags: Any) -> Any:
    """Whether any flag is set, in any member of a batch that ``vmap`` makes."""
    return flags.any()


# One answer for the whole batch, since vmap turns any other condition into computing both sides.
any_in_batch.def_vmap(lambda _size, _batched, flags: (any_in_batch(flags), False))
