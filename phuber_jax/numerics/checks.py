"""Checks on what the public functions receive.

Concrete values raise an error that names the argument. Traced values cannot, so the same rules
give a flag, which compiled code reports as ``converged=False``.
"""

import numbers
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool

from .tracing import is_traced, on_explicit_mesh

POSITIVE = frozenset({"bandwidth", "delta", "lam", "period", "scale", "sigma", "tol"})
NOT_NEGATIVE = frozenset({"amplitude"})


class ConvergenceWarning(UserWarning):
    """A fit stopped before it passed its convergence test, or its loss left it nothing to fit."""


def warn(message: str) -> None:
    """A `ConvergenceWarning` that points at the caller's own line."""
    package = f"{Path(__file__).parents[1]}{os.sep}"
    warnings.warn(message, ConvergenceWarning, skip_file_prefixes=(package,))


def warn_saturated(subject: str, name: str | None) -> None:
    warn(
        f"{subject} takes most rows for gross outliers, because {name} is far below their "
        f"residuals. It is in the units of y: raise it, or let {name}=None choose it."
    )


def as_array(name: str, value: Any, dtype: Any = None) -> Any:
    """Convert to real numbers, staying in NumPy where possible: it is quicker on small input."""
    try:
        array = jnp.asarray(value) if is_traced(value) else np.asarray(value)
        if array.dtype == object:  # a data frame whose columns differ in type
            array = array.astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None
    if not (array.dtype.kind in "biu" or jnp.issubdtype(array.dtype, jnp.floating)):
        raise ValueError(f"{name} must hold real numbers, but its dtype is {array.dtype}.")
    if dtype is None:
        return array
    with np.errstate(over="ignore"):  # what overflows is then reported as infinite
        return array.astype(dtype)  # a copy, since JAX may read it after the caller has moved on


def working_dtype(*arrays: Any) -> np.dtype:
    """The floating dtype that JAX gives these arrays, and at least float32."""
    return jnp.promote_types(jnp.result_type(*arrays, float), jnp.float32)


def as_rows(name: str, x: Any) -> Any:
    """Give ``(n,)`` its feature axis."""
    if x.ndim not in (1, 2) or 0 in x.shape[1:]:
        raise ValueError(f"{name} must have shape (n, features) or (n,), but has {x.shape}.")
    return x[:, None] if x.ndim == 1 else x


def as_parameters[T](name: str, tree: T, dtype: Any) -> T:
    """Check a loss, kernel or number, and give its leaves one dtype, so that jit sees one type."""
    if isinstance(tree, type):
        raise ValueError(f"{name} must be an instance, such as {tree.__name__}(...), not a class.")

    def convert(path: Any, leaf: Any) -> Any:
        if leaf is tree and (callable(leaf) or hasattr(leaf, "profile")):
            raise ValueError(
                f"{name} must be a pytree: decorate its class with @dataclass(frozen=True) "
                "and @jax.tree_util.register_dataclass."
            )
        field, given = _leaf_name(path, name), leaf
        leaf = as_array(field, given, dtype)
        if isinstance(leaf, np.ndarray) and not (allowed := _allowed(field, leaf, np)).all():
            rule = "positive and finite" if field in POSITIVE else "finite"
            rule += " and not negative" * (field in NOT_NEGATIVE)
            raise ValueError(f"{field} must be {rule}, but is {leaf[~allowed].flat[0]}.")
        keeps_sharding = isinstance(given, jax.Array) and on_explicit_mesh()
        return given.astype(dtype) if keeps_sharding else leaf

    return jax.tree.map_with_path(convert, tree)


def parameters_valid(**trees: Any) -> Bool[Array, ""]:
    """The rules of `as_parameters`, for compiled code."""
    return jnp.concatenate([_allowed(*item, jnp).ravel() for item in _named_leaves(trees)]).all()


def check_scalars(loss: Any, lam: Any, targets: tuple[int, ...] = ()) -> None:
    """A fit has one penalty and one loss for all its rows. Each target may have its own loss."""
    for name, value in (("lam", lam), *_named_leaves({"loss": loss})):
        if np.shape(value) not in ((), () if name == "lam" else targets):
            raise ValueError(
                f"{name} must be one number, but has shape {np.shape(value)}. To try several, "
                "put them in a sweep's grid."
            )


def check_count(name: str, value: Any, least: int = 1) -> None:
    if not isinstance(value, numbers.Integral) or value < least:
        raise ValueError(f"{name} must be an integer of at least {least}, but is {value!r}.")


def as_data(
    x: Any, y: Any, weight: Any, names: tuple[str, str] = ("x", "y"), dtype: Any = None
) -> tuple[Any, Any, Any]:
    """Check ``x`` of ``(..., n, d)`` and ``y`` of ``(..., n)``. Weight 0 excuses a row."""
    n, dtype = y.shape[-1], dtype or working_dtype(x, y)
    x, y = _cast(names[0], x, dtype, axis=-2), _cast(names[1], y, dtype, axis=-1)
    weight = as_array("sample_weight", np.ones(n) if weight is None else weight, dtype)
    if x.shape[-2] != n:
        raise ValueError(f"{names[0]} has {x.shape[-2]} rows, but {names[1]} has {n}.")
    if n == 0:
        raise ValueError(f"{names[0]} and {names[1]} have no rows.")
    if weight.shape not in (y.shape, (n,)):
        raise ValueError(f"sample_weight must have shape {y.shape}, but has {weight.shape}.")
    if is_traced(weight):
        return x, y, weight
    if not (np.isfinite(weight) & (weight >= 0)).all():
        raise ValueError("sample_weight must be finite and not negative.")
    if not weight.any(axis=-1).all():
        raise ValueError("sample_weight is zero for every row.")
    for name, values in zip(names, (x, y[..., None]), strict=True):
        if is_traced(values) or np.isfinite(values).all():
            continue
        if (bad := ~np.isfinite(values).all(-1) & (weight > 0)).any():
            raise ValueError(
                f"{name} has NaN or infinite values (as {values.dtype}), first in row "
                f"{np.argwhere(bad)[0, -1]}. Drop such rows, or give them a sample_weight of 0."
            )
    return x, y, weight


def _cast(name: str, values: Any, dtype: Any, axis: int) -> Any:
    """Refuse to round away the variation of, say, time stamps, as JAX's default float32 would."""
    cast = as_array(name, values, dtype)
    if is_traced(values) or values.size == 0 or values.itemsize <= cast.itemsize:
        return cast
    with np.errstate(invalid="ignore"):
        lost, span = np.abs(cast - values).max(axis), np.ptp(values, axis)
    # A span within the input's own rounding is a constant, and what overflows is reported later.
    if ((lost > 1e-3 * span) & (span > 1e-6 * lost) & np.isfinite(lost)).any():
        raise ValueError(
            f"{name} varies too little beside its size to be held in {cast.dtype}. Subtract its "
            "mean first, or compute in float64 with jax.enable_x64(True)."
        )
    return cast


def _leaf_name(path: Any, default: str) -> str:
    return jax.tree_util.keystr(path[-1:], simple=True) or default


def _named_leaves(trees: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    return ((_leaf_name(path, ""), leaf) for path, leaf in jax.tree.leaves_with_path(trees))


def _allowed(name: str, value: Any, xp: Any) -> Any:
    signed = value > 0 if name in POSITIVE else value >= 0 if name in NOT_NEGATIVE else True
    return xp.isfinite(value) & signed
