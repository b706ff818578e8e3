"""Score held-out predictions, in sums that can be pooled over folds."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from ..numerics.linalg import Vector, dot
from ..solver.data import weighted

type Score = str | Callable[[Array, Array], Array]
BUILT_IN = ("mae", "mse", "rsse")


class HeldOut(NamedTuple):
    """One fold's rows. Padding comes last, and has no weight."""

    targets: Vector
    weight: Vector  # sums to one over all the folds
    size: Array
    variance: Array  # of the targets of all the folds
    centre: Array  # the training median


def score_names(score: Any) -> dict[str, Score]:
    """Name each requested score."""
    scores = tuple(score) if isinstance(score, tuple | list) else (score,)
    for one in scores or (None,):
        if not (callable(one) or one in BUILT_IN):
            raise ValueError(f"score must be a function or one of {BUILT_IN}, but is {one!r}.")
    names = [s if isinstance(s, str) else getattr(s, "__name__", type(s).__name__) for s in scores]
    if len(set(names)) < len(names):
        raise ValueError(f"Each score needs its own name, but they are {names}.")
    return dict(zip(names, scores, strict=True))


def fold_score(
    score: Score, predictions: Vector, fold: HeldOut, sizes: tuple[int, ...], has_weights: bool
) -> tuple[Array, Array]:
    """This fold's share of the score, and of a number that ranks cells in the same order."""
    y = fold.targets
    if score == "mae":
        # A wild label adds the same to every cell, and rounds their differences away. Rank on the
        # gain over the median, which stays the same when the label is clipped to the two guesses.
        near = jnp.clip(
            y, jnp.minimum(predictions, fold.centre), jnp.maximum(predictions, fold.centre)
        )
        gain = jnp.abs(near - fold.centre) - jnp.abs(near - predictions)
        return dot(jnp.abs(y - predictions), fold.weight), -dot(gain, fold.weight)
    if isinstance(score, str):
        total = dot((y - predictions) ** 2, fold.weight)
        return total / fold.variance if score == "rsse" else total, total
    total = _custom(score, predictions, fold, sizes, has_weights)
    return total, total


def _custom(
    score: Any, predictions: Vector, fold: HeldOut, sizes: tuple[int, ...], has_weights: bool
) -> Array:
    def on_rows(size: int) -> Array:
        values = jnp.asarray(score(predictions[:size], fold.targets[:size]), predictions.dtype)
        if values.shape != (size,) and (values.shape != () or has_weights):
            raise ValueError(
                "A score function must return one value per row or, without sample_weight, one "
                f"number; it returned shape {values.shape} for {size} rows."
            )
        return weighted(fold.weight[:size], values).sum()

    distinct = sorted(set(sizes))  # a function such as the median must not see the padding
    branch = (fold.size > jnp.array(distinct)).sum()
    return jax.lax.switch(branch, [partial(on_rows, size) for size in distinct])
