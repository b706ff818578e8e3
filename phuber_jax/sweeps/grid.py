"""Turn a grid of values into batches of kernels and of cells (a loss and a penalty)."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from ..kernels import KernelLike
from ..losses import LossLike
from ..numerics.checks import as_array, as_parameters, check_scalars
from ..numerics.tracing import ScalarLike
from ..solver.defaults import open_fields


class Grid(NamedTuple):
    """The values to try, by what they change. Only a new kernel needs a new factorisation."""

    kernel: KernelLike
    loss: LossLike
    lam: ScalarLike
    kernel_axes: dict[str, jax.Array]
    cell_axes: dict[str, jax.Array]

    @classmethod
    def of(cls, grid: Mapping[str, Any], kernel: Any, loss: Any, lam: Any, dtype: np.dtype) -> Self:
        if not isinstance(grid, Mapping):
            raise ValueError("grid must be a dict of lists, such as {'lam': [1e-4, 1e-3]}.")
        kernel_keys, cell_keys = set(_keys(kernel)), {*_keys(loss), "lam"}
        if unknown := sorted(set(grid) - kernel_keys - cell_keys):
            keys = ", ".join(sorted(kernel_keys | cell_keys))
            raise ValueError(f"grid has the unknown key {unknown[0]!r}. The keys are: {keys}.")
        if shared := sorted(set(grid) & kernel_keys & cell_keys):
            raise ValueError(f"grid key {shared[0]!r} is a field of both the kernel and the loss.")
        paths = [path for key, path in _keys(kernel).items() if key in grid]
        if twice := [path for path in paths if paths.count(path) > 1]:
            raise ValueError(f"grid names the field {twice[0]!r} twice.")
        axes = {key: _axis(key, grid[key], key in kernel_keys, dtype) for key in sorted(grid)}
        check_scalars(_instance(loss, axes), lam)
        return cls(
            as_parameters("kernel", _instance(kernel, axes), dtype),
            as_parameters("loss", _instance(loss, axes), dtype),
            as_parameters("lam", lam, dtype),
            {key: values for key, values in axes.items() if key in kernel_keys},
            {key: values for key, values in axes.items() if key in cell_keys},
        )

    @property
    def kernels(self) -> int:
        return math.prod(map(len, self.kernel_axes.values()))

    @property
    def cells(self) -> int:
        return math.prod(map(len, self.cell_axes.values()))

    def kernel_at(self, index: jax.Array) -> Any:
        return _with(self.kernel, _values_at(self.kernel_axes, index))

    def cell_at(self, index: jax.Array) -> tuple[Any, jax.Array]:
        values = _values_at(self.cell_axes, index)
        lam = values.pop("lam", self.lam)
        return _with(self.loss, values), lam

    def cells_by_lam(self) -> np.ndarray:
        """The cells' numbers, with a row for each value of ``lam``."""
        cells = np.arange(self.cells, dtype=np.int32).reshape([*map(len, self.cell_axes.values())])
        if "lam" not in self.cell_axes:
            return cells.reshape(1, -1)
        by_lam = np.moveaxis(cells, list(self.cell_axes).index("lam"), 0)
        return by_lam.reshape(len(by_lam), -1)

    def arrange(self, flat: Any) -> Any:
        """Reshape ``(seeds, kernels, cells)`` to one axis per key, in alphabetical order."""
        axes = self.kernel_axes | self.cell_axes
        order = sorted(range(len(axes)), key=list(axes).__getitem__)
        return flat.reshape(len(flat), *map(len, axes.values())).transpose(
            0, *(k + 1 for k in order)
        )


def _paths(template: Any) -> list[str]:
    """Each field that holds numbers, by its dotted path, such as ``left.kernel.bandwidth``."""
    paths = []
    for field in dataclasses.fields(template) if dataclasses.is_dataclass(template) else ():
        if not field.metadata.get("static"):
            part = getattr(template, field.name, None)
            inner = [f"{field.name}.{path}" for path in _paths(part)]
            paths += inner if dataclasses.is_dataclass(part) else [field.name]
    return paths


def _keys(template: Any) -> dict[str, str]:
    """The path that each grid key stands for. A field whose name is unique needs no path."""
    paths = _paths(template)
    names = [path.rpartition(".")[2] for path in paths]
    short = {name: path for name, path in zip(names, paths, strict=True) if names.count(name) == 1}
    return short | {path: path for path in paths}


def _axis(key: str, values: Any, per_feature: bool, dtype: np.dtype) -> Any:
    array = as_parameters(key.rpartition(".")[2], as_array(f"grid[{key!r}]", values), dtype)
    if array.ndim == 0 or len(array) == 0 or (array.ndim > 1 and not per_feature):
        raise ValueError(
            f"grid[{key!r}] must list one or more values, but has shape {array.shape}."
        )
    return array


def _instance(template: Any, axes: dict[str, Any]) -> Any:
    """An instance whose swept fields hold a value of the right shape.

    A class gives no values, so its scale is left to the data unless the grid varies it.
    """
    values = {key: axes[key][0] for key in _keys(template).keys() & axes}
    if not isinstance(template, type):
        return _with(template, values)
    try:
        return template(**open_fields(template) | values)
    except TypeError as error:
        raise ValueError(f"Give the missing field in grid, or pass an instance: {error}") from None


def _with(instance: Any, values: dict[str, Any]) -> Any:
    def replaced(record: Any, path: str, value: Any) -> Any:
        name, _, rest = path.partition(".")
        part = replaced(getattr(record, name), rest, value) if rest else value
        return dataclasses.replace(record, **{name: part})

    for key, value in values.items():
        instance = replaced(instance, _keys(instance)[key], value)
    return instance


def unravel(index: jax.Array, shape: Sequence[int]) -> list[jax.Array]:
    """``jnp.unravel_index`` without its care for signs, which is slow to compile."""
    rest, places = jnp.minimum(index, math.prod(shape) - 1).astype(jnp.uint32), []
    for size in map(np.uint32, reversed(shape)):
        rest, places = jax.lax.div(rest, size), [jax.lax.rem(rest, size), *places]
    return places


def _values_at(axes: dict[str, Any], index: jax.Array) -> dict[str, Any]:
    places = unravel(index, [len(values) for values in axes.values()])
    return {key: values[k] for (key, values), k in zip(axes.items(), places, strict=True)}
