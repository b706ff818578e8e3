"""Stopwatches, and the floor that the machine's own kernels set."""

import resource
import sys
import time
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from phuber_jax.numerics.devices import CPU, profile
from phuber_jax.numerics.host import cores, in_threads
from phuber_jax.numerics.linalg import dot


class Timing(NamedTuple):
    result: Any
    first: float
    warm: float  # the median of the later calls

    def __str__(self) -> str:
        return f"{self.warm:.4g} s (first call {self.first:.3g} s)"


def once(function: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return jax.block_until_ready(function()), time.perf_counter() - start


def measure(function: Callable[[], Any], repeats: int = 5) -> Timing:
    result, first = once(function)
    return Timing(result, first, float(np.median([once(function)[1] for _ in range(repeats)])))


def peak_gib() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**30


@cache
def flop_rate(dtype: str = "float64") -> float:
    """Of a large square matrix product."""
    n = 2000 if profile() is CPU else 8000
    matrix, product = jax.random.normal(jax.random.key(0), (n, n), dtype), jax.jit(dot)
    return 2 * n**3 / measure(lambda: product(matrix, matrix)).warm


def sweep_floor(matrix: np.ndarray, factorisations: int, steps: float) -> float:
    """Eigendecompositions of such a matrix, and two products a step at the machine's best rate."""
    eigh = jax.jit(jnp.linalg.eigh)
    if profile() is CPU:  # one on each core, which is quicker than LAPACK's own threads
        one, batch = jnp.asarray(matrix), cores() * max(1, 2**22 // matrix.size)
        each = (
            measure(
                lambda: list(
                    in_threads(lambda _: eigh(one)[0].block_until_ready(), range(batch), cores())
                ),
                2,
            ).warm
            / batch
        )
    else:
        stack = jnp.asarray(np.stack([matrix] * min(factorisations, max(1, 2**25 // matrix.size))))
        each = measure(lambda: eigh(stack), 2).warm / len(stack)
    return factorisations * each + steps * 4 * matrix.size / flop_rate(matrix.dtype.name)
