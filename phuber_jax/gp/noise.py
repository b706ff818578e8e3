"""The noise's standard deviation ``s``, as a function of ``f`` and of the columns."""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Array, Float

from ..numerics.tracing import ScalarLike
from . import priors
from .arrays import Leaf, Numbers, namespace
from .inputs import Embedding, Inputs

WEIGHT_PRIOR_SCALE = 0.04  # of Student's t on `Noise.weights`, which shrinks ``s`` to a constant


class NoiseFeatures(NamedTuple):
    """The features on which ``log s`` is linear: each bounded column, and each number's square."""

    embedding: Embedding
    mean: Float[Leaf, " k"]

    @classmethod
    def from_rows(cls, embedding: Embedding, x: np.ndarray) -> Self:
        """Center the features on the rows ``x``."""
        return cls(embedding, cls(embedding, np.zeros(()))(x).mean(0))

    def __call__(self, x: Inputs) -> Float[Leaf, "n k"]:
        features = _bound(self.embedding(x))
        squares = features[:, : len(self.embedding.warp.columns)] ** 2 / 2
        return namespace(x).hstack([features, squares]) - self.mean


class Noise(NamedTuple):
    """``log s = level + slope u + curvature (u^2 - 1) / 2 + weights . features(x)``.

    ``u = 2 tanh(f / 2)`` levels the noise off where few rows constrain it. On a curve,
    ``profile_exponent`` is the exponent of a further factor: the noise that the series filters
    measured along the column, in the labels' units. `Process.compute_noise_variance` applies it.
    """

    level: ScalarLike
    slope: ScalarLike = 0.0
    curvature: ScalarLike = 0.0
    profile_exponent: ScalarLike = 0.0
    weights: Float[Leaf, " k"] = np.zeros(0)

    @classmethod
    def init(cls, feature_count: int) -> Self:
        return cls(*np.array([-1.0, 0, 0, 0]))._replace(weights=np.zeros(feature_count))

    def log_prior(self, prior_width: ScalarLike) -> Array:
        """The log prior density. That of the level stops a kernel interpolating a few rows."""
        return (
            priors.student(self.level + 1, 1)
            + priors.normal(self.slope, 0.4)
            + priors.normal(self.curvature, 0.4)
            + priors.normal(self.profile_exponent, 0.7)
            + priors.student(self.weights, WEIGHT_PRIOR_SCALE * prior_width, freedom=1.5)
        )

    def compute_log_std(self, prediction: Numbers) -> Numbers:
        """The part of ``log s`` that depends on ``f`` alone."""
        u = _bound(prediction)
        return self.level + self.slope * u + self.curvature * (u**2 - 1) / 2


def _bound(values: Numbers) -> Numbers:
    return 2 * namespace(values).tanh(values / 2)
