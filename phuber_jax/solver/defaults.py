"""Take the settings that have units from the data, so that a default fit has none.

A robust deviation is the upper quartile of the distances from the median, among the values that are
not tied with it, scaled to match a Gaussian's standard deviation. It follows any scaling and shift
of the values, and is differentiable in them.
"""

from dataclasses import replace
from typing import Any, cast

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ..kernels import Gaussian, KernelLike, Matern32, Matern52, Radial, Transformed
from ..losses import LossLike, scale_field
from ..numerics.linalg import Vector
from .data import centre_and_spread

# A lower level would bear more outliers, but take a signal for outliers where most labels rest near
# one value. This bears a quarter of gross outliers, and three quarters of labels at rest.
LEVEL = 0.75
GAUSSIAN_DISTANCE = 1.1503  # at that level, in standard deviations
ROUNDING = 8  # units in the last place, within which a column counts as constant


def is_open(kernel: KernelLike, loss: LossLike | None) -> bool:
    """Whether either has a field that is left to the data."""
    return _open_field(loss) is not None or any(map(_is_open_radial, _parts(kernel)[0]))


def completed(
    kernel: KernelLike,
    loss: LossLike,
    x: Float[Array, "n d"],
    y: Float[Array, "n ..."],
    weight: Vector,
) -> tuple[KernelLike, LossLike]:
    """The kernel and the loss, with values from the data wherever they had None.

    ``delta`` or ``sigma`` is one robust deviation of the labels, for each target. A column's
    bandwidth is its robust deviation times the square root of the number of columns that vary, so
    that two typical rows are about equally alike however many there are.
    """
    if name := _open_field(loss):
        deviations = _deviations(y.reshape(len(y), -1), weight).reshape(y.shape[1:])
        loss = replace(cast(Any, loss), **{name: jnp.where(deviations == 0, 1, deviations)})
    parts, structure = _parts(kernel)
    if any(map(_is_open_radial, parts)):
        deviations = _deviations(x, weight)
        widths = deviations * jnp.sqrt(jnp.maximum((deviations > 0).sum(dtype=x.dtype), 1))
        # A column that never varied has no units to go by, and so has no say in a prediction.
        # Its bandwidth leaves room for a user to scale it.
        widths = jnp.where(deviations == 0, jnp.finfo(x.dtype).max / 2**10, widths)
        parts = [replace(p, bandwidth=widths) if _is_open_radial(p) else p for p in parts]
    return structure.unflatten(parts), loss


def open_fields(kind: type) -> dict[str, None]:
    """The arguments that leave the scale of one of our own classes to the data."""
    name = "bandwidth" if kind in (Gaussian, Matern32, Matern52) else scale_field(kind)
    return {name: None} if name else {}


def _deviations(columns: Float[Array, "n k"], weight: Vector) -> Float[Array, " k"]:
    """The robust deviation of each column, or zero for a constant one."""
    present = jnp.where(weight[:, None] > 0, columns, 0)
    centres, spreads = jax.vmap(lambda v: centre_and_spread(v, weight, LEVEL), 1)(present)
    varies = spreads > ROUNDING * jnp.finfo(columns.dtype).eps * jnp.abs(centres)
    return jnp.where(varies, spreads / GAUSSIAN_DISTANCE, 0)


def _open_field(loss: Any) -> str | None:
    name = scale_field(loss)
    return name if name and getattr(loss, name) is None else None


def _is_open_radial(part: Any) -> bool:
    return isinstance(part, Radial) and part.bandwidth is None


def _parts(kernel: Any) -> tuple[list[Any], Any]:
    """The terms of a combined kernel. What a transform makes of the columns has other units."""
    return jax.tree.flatten(kernel, lambda part: isinstance(part, Radial | Transformed))
