"""The input transform ``t``: from a table's columns to the features that the kernels compare."""

from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from ..numerics.linalg import Matrix, dot
from ..numerics.padding import padded
from ..numerics.tracing import ScalarLike
from . import priors
from .arrays import Leaf, Numbers, namespace

Inputs = Float[Leaf, "n d"]
PerColumn = Float[Leaf, " d"]

NO_GROUP = NO_LEVEL = -1.0


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Imputer:
    """Fills in missing values, and appends a 0/1 column that marks them in each ``marked`` column.

    If the model was fitted with error bars, the next column holds them, and new rows have the
    usual one. With groups, a last column holds the group, and new rows are in none.
    """

    fill: PerColumn
    marked: Int[Leaf, " k"]
    grouped: bool = field(default=False, metadata={"static": True})
    usual_error: ScalarLike | None = None
    sentinels: Float[Leaf, "2 d"] | None = None  # each column's codes for no value, or NaN

    def find_missing(self, x: Inputs) -> Numbers:
        is_missing = namespace(x).isnan(x)
        return (
            is_missing
            if self.sentinels is None
            else is_missing | (x[:, None] == self.sentinels).any(1)
        )

    def __call__(self, x: Inputs, y_error: Float[Leaf, " n"] | None = None) -> Inputs:
        xp = namespace(x)
        missing, group = self.find_missing(x), xp.full((len(x), int(self.grouped)), NO_GROUP)
        columns = [xp.where(missing, self.fill, x), missing[:, self.marked]]
        if self.usual_error is not None:
            columns.append(xp.full(len(x), self.usual_error) if y_error is None else y_error)
        return xp.column_stack([*columns, group])

    @property
    def error_column(self) -> int | None:
        return None if self.usual_error is None else len(self.fill) + len(self.marked)


class Gaps(NamedTuple):
    """The variance that missing values add to ``f``. Called on imputed rows, it gives each one's.

    A row had no value in column ``k`` if it now holds ``codes[k]`` in column ``indices[k]``.
    """

    variance: PerColumn  # that each column adds where it is missing
    indices: Int[Leaf, " d"]
    codes: PerColumn

    @classmethod
    def of(cls, imputer: Imputer, is_category: np.ndarray, variance: np.ndarray) -> Self:
        count = len(imputer.fill)
        indices, codes = np.arange(count), np.where(is_category, NO_LEVEL, np.nan)
        indices[imputer.marked], codes[imputer.marked] = count + np.arange(len(imputer.marked)), 1
        return cls(variance, indices, codes)

    def padded(self, size: int) -> "Gaps":
        """For so many columns, of which the new ones add nothing."""
        return Gaps(*(padded(values, size, "constant") for values in self))

    def __call__(self, x: Inputs) -> Float[Leaf, " n"]:
        return ((x[:, self.indices] == self.codes) * self.variance).sum(1)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Warp:
    """``(asinh((x - pivot) / knee) - mean) / deviation`` of some columns.

    It is linear within a knee of the pivot and logarithmic beyond, so it can straighten a skewed
    column or draw in a heavy-tailed one, much as ranks would.
    """

    columns: Int[Leaf, " k"]
    pivot: Float[Leaf, " k"]
    knee: Float[Leaf, " k"]
    mean: Float[Leaf, " k"]
    deviation: Float[Leaf, " k"]

    def __call__(self, x: Inputs) -> Matrix:
        bent = asinh((_take(x, self.columns) - self.pivot) / self.knee)
        return (bent - self.mean) / self.deviation


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Indicators:
    """Features ``x == level`` where ``slope`` is zero, and ``(x - level) * slope`` elsewhere.

    The first kind codes a category one-hot, so an unseen one has no feature. The second maps a
    column of two values to 0 and 1.
    """

    columns: Int[Leaf, " k"]
    level: Float[Leaf, " k"]
    slope: Float[Leaf, " k"]

    def __call__(self, x: Inputs) -> Matrix:
        values = _take(x, self.columns)
        scaled = (values - self.level) * self.slope
        return namespace(x).where(self.slope == 0, values == self.level, scaled)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Embedding:
    """The warped numbers, followed by the indicators less their ``mean``."""

    warp: Warp
    indicators: Indicators
    mean: Float[Leaf, " k"]
    standardises: ClassVar = True  # so distances may come from a matrix product

    def __call__(self, x: Inputs) -> Matrix:
        return namespace(x).hstack([self.warp(x), self.indicators(x) - self.mean])


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Bumps:
    """Gaussian bumps at the ``knots`` of each of the first features.

    A linear kernel on them gives a smooth curve per feature, of about this ``variance``, far more
    cheaply than a kernel apiece would.
    """

    knots: Float[Leaf, " knots"]
    width: Float[Leaf, " k"]
    variance: Float[Leaf, " k"]

    def __call__(self, features: Matrix) -> Matrix:
        u, knots, rate = features[:, : len(self.width)], self.knots[:, None], -1 / self.width**2
        variance = jnp.maximum(self.variance, jnp.finfo(u.dtype).tiny)
        level = jnp.log(variance / jnp.exp(2 * rate * knots**2).sum(0)) / 2
        # level + rate (u - knot)^2, by powers of the knot: its gradient is then one contraction.
        terms = jnp.stack(jnp.broadcast_arrays(level + rate * u**2, -2 * rate * u, rate), axis=1)
        powers = jnp.hstack([jnp.ones_like(knots), knots, knots**2])
        return jnp.exp(dot(powers, terms)).reshape(len(u), len(knots) * len(self.width))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Select:
    """Some columns, as they are."""

    columns: Int[Leaf, " k"]

    def __call__(self, x: Inputs) -> Matrix:
        return _take(x, self.columns)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Profile:
    """A piecewise linear function of the first column, which is constant beyond its knots."""

    knots: Float[Leaf, " k"]
    values: Float[Leaf, " k"]

    def __call__(self, x: Inputs) -> Float[Leaf, "n 1"]:
        return namespace(x, self.values).interp(x[:, :1], self.knots, self.values)

    def __mul__(self, factor: ScalarLike) -> "Profile":
        return Profile(self.knots, self.values * factor)


class Warping(NamedTuple):
    """The hyperparameters of a `Warp`: how far its pivots and knees have moved."""

    shift: Float[Leaf, " k"]  # of the pivot, in knees
    log_stretch: Float[Leaf, " k"]  # of the knee

    @classmethod
    def start(cls, count: int) -> Self:
        return cls(*np.zeros((2, count)))  # pyright: ignore[reportArgumentType]

    def log_prior(self, deviation: ScalarLike) -> Array:
        return priors.normal(self.shift, deviation) + priors.normal(self.log_stretch, deviation)

    def applied(self, guess: Warp, typical: Float[Leaf, "m k"]) -> Warp:
        """The warp ``guess``, moved, and rescaled to standardise the ``typical`` values."""
        stretch = namespace(self.log_stretch).exp(self.log_stretch)
        pivot, knee = guess.pivot + guess.knee * self.shift, guess.knee * stretch
        bent = asinh((typical - pivot) / knee)
        return Warp(guess.columns, pivot, knee, bent.mean(0), (bent.var(0) + 1e-24) ** 0.5)


def _take(x: Inputs, columns: Array) -> Matrix:
    indices = columns.astype(int)  # `fit` makes every leaf a float
    return namespace(x, columns).take(x, indices, axis=1, mode="clip")


def asinh(t: Numbers) -> Numbers:
    return _asinh(t) if isinstance(t, jax.Array) else np.arcsinh(t)


@jax.custom_jvp
def _asinh(t: Array) -> Array:
    """``jnp.arcsinh`` to within an absolute rounding error, and far quicker to compile."""
    size = jnp.minimum(jnp.abs(t), jnp.sqrt(jnp.finfo(t.dtype).max) / 2)
    return jnp.sign(t) * jnp.log(size + jnp.sqrt(size**2 + 1))


_asinh.defjvps(lambda step, _, t: step * jax.lax.rsqrt(t**2 + 1))
