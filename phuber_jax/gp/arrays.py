"""Lets one formula run in NumPy on the host, and in JAX under a trace."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

# A NumPy array on the host, and a JAX array under a trace. A union would need a cast wherever one
# goes to the kernels or the solver, which only ever see the second kind.
type Numbers = Any
Leaf = Any  # the same, where jaxtyping gives the shape


def namespace(*arrays: Numbers) -> Any:
    """``jax.numpy`` if any of these is a JAX array, and otherwise NumPy."""
    return jnp if any(isinstance(array, jax.Array) for array in arrays) else np


def weighted_quantile(values: np.ndarray, weight: np.ndarray, levels: ArrayLike) -> Any:
    """The quantiles of ``values`` at these levels, each value counting ``weight`` times."""
    return np.quantile(values, np.asarray(levels), weights=weight, method="inverted_cdf")


def geometric_mean(values: ArrayLike, weight: np.ndarray | None = None) -> float:
    """As SciPy's ``gmean``, whose module takes a third of a second to import."""
    return np.exp(np.average(np.log(np.asarray(values)), weights=weight))
