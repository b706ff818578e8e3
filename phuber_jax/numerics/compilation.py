"""Compile sooner on a CPU, and keep a bounded number of compiled programs."""

import gc
import inspect
import itertools
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache, partial, update_wrapper
from typing import Any

import jax
import numpy as np
from jax.sharding import PartitionSpec, auto_axes

from .devices import profile
from .tracing import is_traced, on_explicit_mesh

# On a CPU, XLA builds each small kernel apart, and a small fit has dozens. This stops it splitting
# every sum into several, for accuracy that only long sums need.
QUICK = {"xla_disable_hlo_passes": "tree_reduction_rewriter"}
KEPT_SHAPES = 16  # for each function; a fit's programs take about 12 MB for each set of shapes
PROGRAMS_PER_CLEARING = 64  # each leaves about 0.4 MB of traces behind; see `forget_inner_traces`

type Recall = Callable[..., Any]  # stands in for its first argument, a function, on the others
_recalls: list[Recall] = []
_programs_made = itertools.count(1)


def may_be_quick(rows: int) -> bool:
    """Whether `QUICK` suits a table of this size. A long one would run slower with it."""
    return rows <= profile().quick_rows


@cache
def jitted(function: Callable[..., Any], quick: bool = False) -> Callable[..., Any]:
    """``jax.jit`` with static keywords, which forgets the shapes that were least recently used.

    JAX refuses ``quick`` inside a caller's transformation.
    """

    @lru_cache(KEPT_SHAPES)
    def program(shapes: tuple[Any, ...], recall: Recall | None, /, **static: Any) -> Any:
        if next(_programs_made) % PROGRAMS_PER_CLEARING == 0:
            forget_inner_traces()
        # JAX keeps a function's programs for as long as the function lives, so each gets its own.
        own = partial(function, **static)
        own = update_wrapper(partial(recall, own) if recall else own, function)
        return jax.jit(own, compiler_options=quick_options(quick))

    def call(*arguments: Any, **static: Any) -> Any:
        # Under a trace the call may be differentiated, which takes the function itself.
        recall = _recalls[-1] if _recalls and not is_traced(arguments) else None
        with lock:  # threads that ask at once share one program
            chosen = program(tuple(map(np.shape, jax.tree.leaves(arguments))), recall, **static)
        if on_explicit_mesh():  # a fit couples all rows, so the compiler had better divide it
            chosen = auto_axes(chosen, out_sharding=PartitionSpec())
        # Without jit, nothing would turn NumPy's arrays and numbers into JAX's.
        return chosen(*(jax.device_put(arguments) if jax.config.jax_disable_jit else arguments))

    lock = threading.Lock()
    return call


@contextmanager
def tracing_through(recall: Recall) -> Iterator[None]:
    """Meanwhile `jitted` traces ``recall(function, *arguments)``, in every thread.

    It lets the owner of a process supply traces that it has kept.
    """
    _recalls.append(recall)
    try:
        yield
    finally:
        _recalls.remove(recall)


def forget_inner_traces() -> None:
    """Clear the caches of functions that come jitted, such as ``jnp.where`` and our losses.

    Each keeps a trace of every shape that it has met inside any program, without a limit, even
    once that program is gone. Unlike ``jax.clear_caches``, this spares the caller's functions.
    JAX has no list of them, so the garbage collector's serves.
    """
    kind: Any = type(jax.jit(lambda: ()))
    for function in [each for each in gc.get_objects() if type(each) is kind]:
        if _is_decorated_in_library(function.__wrapped__):
            function.clear_cache()


def _is_decorated_in_library(body: Callable[..., Any]) -> bool:
    """Whether JAX or this package wrote ``@jit`` over ``body``, and so hid it from callers.

    A caller's ``jit(fit)`` wraps a function that its module shows, and ``jit(grad(fit))`` one that
    wraps another.
    """
    if not inspect.isfunction(body) or hasattr(body, "__wrapped__") or "<" in body.__qualname__:
        return False
    is_shown = body.__globals__.get(body.__name__) is body
    return str(body.__module__).startswith(("jax.", "phuber_jax.")) and not is_shown


@cache
def quick_options(quick: bool) -> dict[str, Any] | None:
    """`QUICK`, unless this version of XLA does not know it."""
    if not quick:
        return None
    try:
        jax.jit(lambda: ()).lower().compile(QUICK)
    except jax.errors.JaxRuntimeError:
        return None
    return QUICK
