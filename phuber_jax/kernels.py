"""Kernels, and the matrices and products that they give.

A new kernel of distance alone subclasses `Radial`; any other subclasses `Kernel` and defines
`Kernel.blocks`. One bandwidth for each feature is also called automatic relevance determination.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, ArrayLike, Float

from .numerics.blocks import over_blocks
from .numerics.checks import as_parameters, as_rows, working_dtype
from .numerics.distances import Window, by_product, squared_distances
from .numerics.linalg import Matrix, Spans, Symmetric, Vector, dot, panels
from .numerics.tracing import ScalarLike, standard_promotion

type Distances = Callable[[Array, Array, Array, list[Window]], list[Matrix]]


class HasProfile(Protocol):
    """What `Radial` asks of its subclasses."""

    @property
    def bandwidth(self) -> ScalarLike: ...

    def profile(self, squared_distance: Matrix) -> Matrix: ...


class HasExpand(Protocol):
    """A kernel with a structure that gives `expand` without the matrix."""

    def expand(self, x: Array, centres: Array, alpha: Vector) -> Vector: ...


# A pytree that is called as ``kernel(x, z) -> (n, m)``, or has a profile. The third form is the
# solver's own `StateSpace`.
type KernelLike = Callable[[Array, Array], Matrix] | HasProfile | HasExpand


class Kernel:
    """Base of the kernels. They add, multiply, and scale by a number, and the results are pytrees.

    Any other pytree that is callable as ``kernel(x, z) -> (n, m)`` is a kernel too, and can be
    added to or multiplied by one of these.

    Examples
    --------
    >>> kernel = 2.0 * Gaussian(1.0) + Linear(1.0) * Matern32(1.0)
    >>> float(kernel([3.0], [3.0])[0, 0])
    11.0
    """

    __array_ufunc__ = None  # so that a NumPy number on the left defers to `__rmul__`

    @standard_promotion()
    def __call__(self, x: ArrayLike, z: ArrayLike) -> Matrix:
        """The kernel between each row of ``x`` and each row of ``z``."""
        dtype = working_dtype(jnp.asarray(x), jnp.asarray(z))
        rows, others = as_rows("x", jnp.asarray(x, dtype)), as_rows("z", jnp.asarray(z, dtype))
        return gram(as_parameters("kernel", self, dtype), rows, others)

    def __add__(self, other: Any) -> "Sum":
        return Sum(self, other) if _is_kernel(other) else NotImplemented

    def __radd__(self, other: Any) -> "Sum":
        return Sum(other, self) if _is_kernel(other) else NotImplemented

    def __mul__(self, other: Any) -> "Product | Scaled":
        return Product(self, other) if _is_kernel(other) else Scaled(self, other)

    def __rmul__(self, other: Any) -> "Product | Scaled":
        return Product(other, self) if _is_kernel(other) else Scaled(self, other)

    def blocks(
        self, x: Array, z: Array, windows: list[Window], distances: Distances
    ) -> list[Matrix]:
        """``K(x[i], z[j])`` for each pair of slices in ``windows``, which may share work.

        ``distances(x, z, bandwidth, windows)`` gives their squared distances, in bandwidths.
        """
        raise NotImplementedError


@dataclass(frozen=True)
class Radial(Kernel):
    """Base of the kernels that depend on distance alone, with one bandwidth or one per feature.

    In `fit` and the sweeps, a bandwidth of None is taken from the data. A subclass is a pytree
    dataclass that defines `profile`.
    """

    bandwidth: ScalarLike = 1.0

    def profile(self, squared_distance: Matrix) -> Matrix:
        """The kernel's value at each squared distance, measured in bandwidths."""
        raise NotImplementedError


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Gaussian(Radial):
    """The paper's kernel, ``exp(-|x - z|^2 / bandwidth^2)``."""

    def profile(self, squared_distance: Matrix) -> Matrix:
        return jnp.exp(-squared_distance)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Matern32(Radial):
    """``(1 + t) exp(-t)`` with ``t = sqrt(3) |x - z| / bandwidth``."""

    def profile(self, squared_distance: Matrix) -> Matrix:
        return _matern32(3 * squared_distance)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Matern52(Radial):
    """``(1 + t + t^2 / 3) exp(-t)`` with ``t = sqrt(5) |x - z| / bandwidth``."""

    def profile(self, squared_distance: Matrix) -> Matrix:
        return _matern52(5 * squared_distance)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Linear(Kernel):
    """``(x / scale) . (z / scale)``, with one scale or one per feature: a straight-line fit."""

    scale: ScalarLike = 1.0

    def blocks(
        self, x: Array, z: Array, windows: list[Window], distances: Distances
    ) -> list[Matrix]:
        scale = _per_feature("scale", self.scale, x)
        return [dot(x[i] / scale, (z[j] / scale).T) for i, j in windows]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Periodic(Kernel):
    """``exp(-2 sin(pi (x - z) / period)^2 / bandwidth^2)``: a function that repeats exactly.

    The bandwidth is in radians: at 1 a cycle is nearly a sine wave, and a smaller one allows
    sharper shapes. With several features the exponents add, and each may have its own values.

    Examples
    --------
    >>> [round(float(k), 3) for k in Periodic(period=7.0, bandwidth=1.0)([0.0], [3.5, 14.0])[0]]
    [0.135, 1.0]
    """

    period: ScalarLike = 1.0
    bandwidth: ScalarLike = 1.0

    def blocks(
        self, x: Array, z: Array, windows: list[Window], distances: Distances
    ) -> list[Matrix]:
        period = _per_feature("period", self.period, x)
        bandwidth = _per_feature("bandwidth", self.bandwidth, x)

        def on_circle(rows: Array) -> Array:
            # The remainder is exact, so a large offset costs the phase no digits.
            phase = 2 * np.pi * jnp.remainder(rows, period) / period
            return jnp.hstack([jnp.cos(phase) / bandwidth, jnp.sin(phase) / bandwidth])

        squares = squared_distances(on_circle(x), on_circle(z), jnp.ones((), x.dtype), windows)
        return [jnp.exp(-square / 2) for square in squares]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Brownian(Kernel):
    """``(|x| + |z| - |x - z|) / 2`` of one feature: a random walk that starts at zero."""

    def blocks(
        self, x: Array, z: Array, windows: list[Window], distances: Distances
    ) -> list[Matrix]:
        return [(abs(x[i]) + abs(z[j].T) - abs(x[i] - z[j].T)) / 2 for i, j in windows]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Constant(Kernel):
    """1 for every pair of rows."""

    def blocks(
        self, x: Array, z: Array, windows: list[Window], distances: Distances
    ) -> list[Matrix]:
        return [jnp.ones((len(x[i]), len(z[j])), x.dtype) for i, j in windows]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Precomputed(Kernel):
    """Entries of a given matrix. Each row's one feature is its index."""

    matrix: Float[ArrayLike, "n n"]

    def blocks(
        self, x: Array, z: Array, windows: list[Window], distances: Distances
    ) -> list[Matrix]:
        rows, columns = x.astype(int), z.astype(int).T
        return [
            jnp.asarray(self.matrix)
            .at[rows[i], columns[:, j]]
            .get(mode="promise_in_bounds", wrap_negative_indices=False)
            for i, j in windows
        ]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Sum(Kernel):
    """``left + right``: a function of each kind, added."""

    left: KernelLike
    right: KernelLike

    def blocks(
        self, x: Array, z: Array, windows: list[Window], distances: Distances
    ) -> list[Matrix]:
        terms = (_blocks(kernel, x, z, windows, distances) for kernel in (self.left, self.right))
        return list(map(jnp.add, *terms))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Product(Kernel):
    """``left * right``: rows are alike only where both kernels say so."""

    left: KernelLike
    right: KernelLike

    def blocks(
        self, x: Array, z: Array, windows: list[Window], distances: Distances
    ) -> list[Matrix]:
        factors = (_blocks(kernel, x, z, windows, distances) for kernel in (self.left, self.right))
        return list(map(jnp.multiply, *factors))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Scaled(Kernel):
    """``amplitude * kernel``. The amplitude is a variance, so it cannot be negative."""

    kernel: KernelLike
    amplitude: ScalarLike

    def blocks(
        self, x: Array, z: Array, windows: list[Window], distances: Distances
    ) -> list[Matrix]:
        if jnp.ndim(self.amplitude):
            raise ValueError(
                f"amplitude must be one number, but has shape {jnp.shape(self.amplitude)}."
            )
        return [self.amplitude * block for block in _blocks(self.kernel, x, z, windows, distances)]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Transformed(Kernel):
    """``kernel(transform(x), transform(z))``, for a pytree ``transform`` that maps each row."""

    kernel: KernelLike
    transform: Callable[[Array], Array]

    def blocks(
        self, x: Array, z: Array, windows: list[Window], distances: Distances
    ) -> list[Matrix]:
        distances = by_product if getattr(self.transform, "standardises", False) else distances
        u = self.transform(x)
        return _blocks(self.kernel, u, u if z is x else self.transform(z), windows, distances)


def gram(kernel: KernelLike, x: Float[Array, "n d"], z: Float[Array, "m d"]) -> Matrix:
    """The ``(n, m)`` matrix of any kernel."""
    return _blocks(kernel, x, z, [np.s_[:, :]])[0]


def upper_strips(kernel: KernelLike, x: Float[Array, "n d"], spans: Spans) -> list[Matrix]:
    """``gram(kernel, x, x)[i:j, i:]`` for each span: all that a symmetric matrix needs."""
    return _blocks(kernel, x, x, [np.s_[i:j, i:] for i, j in spans])


def symmetric_gram(kernel: KernelLike, x: Float[Array, "n d"]) -> Symmetric:
    spans = panels(len(x), 4)
    corners, rests = [np.s_[i:j, i:j] for i, j in spans], [np.s_[i:j, j:] for i, j in spans[:-1]]
    parts = _blocks(kernel, x, x, corners + rests)
    return Symmetric(parts[: len(spans)], parts[len(spans) :])


def _is_kernel(value: Any) -> bool:
    return callable(value) or hasattr(value, "profile")


def _blocks(
    kernel: Any, x: Array, z: Array, windows: list[Window], distances: Distances = squared_distances
) -> list[Matrix]:
    if hasattr(kernel, "profile"):
        bandwidth = _per_feature("bandwidth", kernel.bandwidth, x)
        return [kernel.profile(square) for square in distances(x, z, bandwidth, windows)]
    if type(kernel).__call__ is Kernel.__call__:
        return kernel.blocks(x, z, windows, distances)
    return [_called(kernel, x[i], z[j]) for i, j in windows]


def _per_feature(name: str, value: ScalarLike, x: Array) -> Array:
    if value is None:
        raise ValueError(
            f"{name} is None. Only fit and the sweeps can take it from the data, and only for a "
            "radial kernel of the columns themselves."
        )
    if jnp.shape(value) not in ((), (1,), x.shape[1:]):
        raise ValueError(
            f"{name} must be one number or one for each of the {x.shape[1]} features, "
            f"but has shape {jnp.shape(value)}."
        )
    return jnp.asarray(value)


def _called(kernel: Any, x: Array, z: Array) -> Matrix:
    matrix = kernel(x, z)
    if matrix.shape != (len(x), len(z)):
        raise ValueError(f"kernel(x, z) must have shape {len(x), len(z)}, but has {matrix.shape}.")
    return matrix


def diagonal(kernel: KernelLike, x: Float[Array, "n d"]) -> Vector:
    """``K(x_i, x_i)`` for each row."""

    def own(row: Array) -> Array:
        return gram(kernel, row, row)[0, 0]

    return jax.vmap(own)(x[:, None])


def expand(
    kernel: KernelLike,
    x: Float[Array, "n d"],
    centres: Float[Array, "m d"],
    alpha: Float[Array, " m"],
    mesh: Mesh | None = None,
) -> Vector:
    """``sum_i alpha_i K(x, centre_i)``, without holding the whole matrix."""
    if own := getattr(kernel, "expand", None):  # it has a structure that gives the sums sooner
        return own(x, centres, alpha)

    def block(x: Array, shared: Any) -> tuple[Array, None]:
        kernel, centres, alpha = shared
        return dot(gram(kernel, x, centres), alpha), None

    shared = kernel, centres, alpha
    return over_blocks(block, x, shared, width=len(centres), least=64, mesh=mesh)[0][: len(x)]


def _root(square: Array) -> Array:
    """A square root with finite derivatives at zero, capped where ``exp(-root)`` has vanished."""
    return jnp.sqrt(jnp.clip(square, jnp.finfo(square.dtype).eps ** 2, 1e6))


# The chain rule through the square root is 0 / 0 at zero distance; these slopes are its limit.
@jax.custom_jvp
def _matern32(square: Array) -> Array:
    t = _root(square)
    return (1 + t) * jnp.exp(-t)


@jax.custom_jvp
def _matern52(square: Array) -> Array:
    t = _root(square)
    return (1 + t + t**2 / 3) * jnp.exp(-t)


_matern32.defjvps(lambda step, _, square: -jnp.exp(-_root(square)) / 2 * step)
_matern52.defjvps(lambda step, _, square: -_matern32(square) / 6 * step)
