"""Put the training rows in a form that does not depend on their order or on repeats."""

from typing import NamedTuple, Self

import jax
import numpy as np
from scipy.spatial import KDTree

from ..numerics.compilation import jitted
from ..numerics.linalg import Matrix, Vector
from ..numerics.padding import padded
from ..solver.data import centre_and_spread

NEARLY_EQUAL = 1e-4  # of a column's usual range
FEW_ROWS = 12  # distinct; if they recur, they are an experiment's settings
MAX_REPLICATES = 2_000_000  # beyond this many, counts stay weights
MAX_WEIGHT_RATIO = 10  # to the upper quartile, beyond which one row cannot discount the others
MAD_TO_STD = 1.48

type Index = np.ndarray | slice


class Rows(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    weight: np.ndarray

    @classmethod
    def distinct(cls, x: np.ndarray, y: np.ndarray, weight: np.ndarray) -> tuple[Self, np.ndarray]:
        """Merge copies into weights, and shuffle. Also return where each row went.

        Left out alone, a row would be predicted by its copy. But where both inputs and labels take
        few values, equal rows are separate observations, and each of them stays a row.
        """
        table = np.c_[np.where(np.isnan(x), np.inf, x), y]
        table, kept, place = np.unique(table, axis=0, return_index=True, return_inverse=True)
        weight = np.bincount(place, weight)
        if _are_replicates(table, weight):
            counts = weight.astype(int)
            kept, place = kept.repeat(counts), (np.cumsum(counts) - counts)[place]
            weight = np.ones(len(kept))
        order = np.random.default_rng(0).permutation(len(kept))
        return cls(x[kept[order]], y[kept[order]], weight[order]), np.argsort(order)[place]

    def without_near_copies(self) -> tuple["Rows", np.ndarray]:
        """Merge rows that differ only by rounding. Also return where each row went."""
        table = np.c_[self.y, self.x]
        scaled = np.clip((table - np.median(table, axis=0)) / usual_range(table), -1e100, 1e100)
        twins = KDTree(scaled).query_ball_point(scaled, NEARLY_EQUAL, p=np.inf)
        first = np.array([min(group) for group in twins])
        replicate = (table[first] == table).all(1)  # `distinct` has kept these apart
        first = np.where(replicate, np.arange(len(first)), first)
        kept, place = np.unique(first, return_inverse=True)
        return Rows(self.x[kept], self.y[kept], np.bincount(place, self.weight)), place

    def take(self, index: Index) -> "Rows":
        return Rows(*(array[index] for array in self))


class LabelScale(NamedTuple):
    """The median and a robust standard deviation of the labels, and of their sizes' logarithms."""

    center: float
    spread: float
    log_center: float
    log_spread: float

    @classmethod
    def from_rows(cls, rows: Rows, padded_row_count: int) -> Self:
        y, weight = (
            padded(rows.y, padded_row_count),
            padded(rows.weight, padded_row_count, "constant"),
        )
        log_size = np.log(np.maximum(y * np.sign(np.median(rows.y)), 1e-300))
        centers, spreads = jax.device_get(jitted(_compute_scales)(np.stack([y, log_size]), weight))
        spreads = np.where(spreads > 0, MAD_TO_STD * spreads, np.where(centers, abs(centers), 1))
        return cls(centers[0], spreads[0], centers[1], spreads[1])


def _compute_scales(values: Matrix, weight: Vector) -> tuple[Vector, Vector]:
    return jax.vmap(centre_and_spread, (0, None))(values, weight)


def normalize_weights(weight: np.ndarray) -> np.ndarray:
    """Scale the weights to sum to their effective sample size (Kish's), as their precision does."""
    weight = weight / np.quantile(weight, 0.75)
    capped = np.minimum(weight, MAX_WEIGHT_RATIO)
    return weight * capped.sum() / (capped @ capped)


def usual_range(table: np.ndarray) -> np.ndarray:
    """Each column's range between its deciles, else its whole range, else infinity."""
    least, low, high, most = np.quantile(table, [0, 0.1, 0.9, 1], axis=0)
    return np.where(high > low, high - low, np.where(most > least, most - least, np.inf))


def _are_replicates(table: np.ndarray, weight: np.ndarray) -> bool:
    """Whether equal rows are separate observations that coincide, and not copies of one.

    ``table`` has the distinct rows in order, with the label last, and ``weight`` their counts.
    """
    if weight.max() < 2 or weight.sum() > MAX_REPLICATES or (weight % 1).any():
        return False
    if len(table) <= FEW_ROWS:
        return bool(weight.mean() >= 5)
    same = (table[1:, :-1] == table[:-1, :-1]).all(1)
    _, label, counts = np.unique(table[:, -1], return_inverse=True, return_counts=True)
    shared = (np.r_[same, False] | np.r_[False, same]) & (counts[label] > 1)
    return bool(np.average(shared, weights=weight - 1) > 0.5)
