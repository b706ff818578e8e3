"""Divide the rows into folds, and remember the division for a warm start."""

from typing import NamedTuple

import numpy as np

from ..gp.covariance import Detail
from ..gp.cycles import Cycle
from ..gp.process import Hyperparameters
from .variants import Variant


class Assumptions(NamedTuple):
    """The fields of the winning `Candidate` that a warm start reuses."""

    is_trusting: bool
    is_gross_only: bool
    is_linear: bool
    outlier_side: int


class Resume(NamedTuple):
    """Where each member's tuning ended, and which fold each of the leading rows was in."""

    hyperparameters: tuple[Hyperparameters, ...]
    detail: Detail | None
    keys: np.ndarray
    folds: np.ndarray
    signature: str  # of the settings and the columns; see `Setup.signature`
    cycles: tuple[Cycle, ...]
    variants: tuple[Variant, ...]
    assumptions: Assumptions


def row_keys(x: np.ndarray) -> np.ndarray:
    """A hash of each row's inputs."""
    bits = np.ascontiguousarray(np.nan_to_num(x, nan=np.pi) + 0.0).view(np.uint64)
    multipliers = np.random.default_rng(0).integers(2**63, size=x.shape[1], dtype=np.uint64)
    return ((bits ^ bits >> 32) * (2 * multipliers + 1)).sum(1)


def assign_folds(
    units: np.ndarray, count: int, keys: np.ndarray, earlier: Resume | None
) -> np.ndarray:
    """Each row's fold, out of ``count``. Rows with the same value in ``units`` share a fold.

    On a warm start, a row that the ``earlier`` fit knew (by its hash in ``keys``) keeps its fold.
    Otherwise it could be validated by a member that was tuned on it.
    """
    _, first, unit = np.unique(units, return_index=True, return_inverse=True)
    fold = np.argsort(np.argsort(first)) % count
    if earlier is not None:
        _, now, then = np.intersect1d(keys, earlier.keys, return_indices=True)
        reused = fold.copy()
        reused[unit[now]] = earlier.folds[then]
        if len(np.unique(reused)) == count:  # groups that share their inputs can empty a fold
            fold = reused
    return fold[unit]
