"""Round shapes up, so that similar tables share compiled programs."""

from typing import Literal

import jax
import numpy as np

COLUMN_UNIT = 64  # the estimator's kernels pick their columns by index, so extra ones do no harm


def rounded_up(n: int, unit: int) -> int:
    return n + -n % unit


def size_class(n: int) -> int:
    """Round ``n`` up by at most an eighth, or 63."""
    return rounded_up(n, max(64, 1 << max(n.bit_length() - 4, 0)))


def width_class(n: int, least: int) -> int:
    """Round a number of features up to ``least``, to 32, or else to its `size_class`."""
    return least if n <= least else 32 if n <= 32 else size_class(n)


def padded(array: np.ndarray, size: int, mode: Literal["constant", "edge"] = "edge") -> np.ndarray:
    """With ``size`` rows. The new ones are zero, or copies of the last."""
    result = np.zeros((size, *array.shape[1:]), array.dtype)
    result[: len(array)] = array
    if mode == "edge":
        result[len(array) :] = array[-1]
    return result


def pad_inputs[T: (np.ndarray, jax.Array)](x: T, row_count: int) -> T:
    """Pad ``x`` to ``row_count`` rows, by copies, and to a multiple of `COLUMN_UNIT` columns."""
    xp, mode = x.__array_namespace__(), "edge" if len(x) else "constant"
    x = xp.pad(x, [(0, row_count - len(x)), (0, 0)], mode)
    return xp.pad(x, [(0, 0), (0, -x.shape[1] % COLUMN_UNIT)])
