"""What the user may fix."""

from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np

from ..kernels import Gaussian, Kernel, Matern32, Matern52, Radial
from ..numerics.checks import as_parameters, check_count

KERNELS = {"gaussian": Gaussian, "matern32": Matern32, "matern52": Matern52}
MAX_CONTAMINATION = 0.5

type KernelSetting = Kernel | type[Radial] | str | None


class Settings(NamedTuple):
    """The user's values, in the data's own units. None leaves the choice to the tuner."""

    kernel: Kernel | type[Radial] | None  # a class has its bandwidths still to learn
    lam: float | None
    delta: float | None
    p: float | None
    rank: int | None
    contamination: float = MAX_CONTAMINATION  # the bound on the outliers' share

    @classmethod
    def checked(
        cls,
        features: int,
        kernel: KernelSetting,
        bandwidth: Any,
        rank: int | None,
        contamination: float | str,
        **numbers: Any,
    ) -> Self:
        if rank is not None:
            check_count("rank", rank)
        given = {name: _number(name, value, features) for name, value in numbers.items()}
        given["contamination"] = _validate_contamination(contamination)
        return cls(kernel=_kernel(kernel, bandwidth, features), rank=rank, **given)

    @property
    def fixes_loss(self) -> bool:
        """Whether the user chose the loss. If so it alone handles outliers, on the raw labels."""
        return self.p is not None or self.delta is not None


def _validate_contamination(value: Any) -> float:
    if isinstance(value, str) and value == "auto":
        return MAX_CONTAMINATION
    if isinstance(value, bool) or not (
        isinstance(value, Real) and 0 <= float(value) <= MAX_CONTAMINATION
    ):
        raise ValueError(
            f'contamination must be "auto" or a number from 0 to {MAX_CONTAMINATION}, but is '
            f"{value!r}."
        )
    return float(value)


def _kernel(kernel: Any, bandwidth: Any, features: int) -> Kernel | type[Radial] | None:
    if isinstance(kernel, Kernel):
        if bandwidth is not None:
            raise ValueError("Give the bandwidth once: in the kernel, or as bandwidth.")
        if type(kernel) not in KERNELS.values():
            return as_parameters("kernel", kernel, np.float64)
        kernel, bandwidth = type(kernel), vars(kernel)["bandwidth"]
    if kernel not in (None, *KERNELS, *KERNELS.values()):
        raise ValueError(
            f"kernel must be None, one of {list(KERNELS)} or a Kernel, but is {kernel!r}."
        )
    kind = KERNELS[kernel] if isinstance(kernel, str) else kernel
    if bandwidth is None:
        return kind
    return (kind or Gaussian)(_number("bandwidth", bandwidth, features))


def _number(name: str, value: Any, features: int) -> Any:
    if value is None:
        return None
    number = as_parameters(name, np.asarray(value), np.float64)
    if number.ndim > 0 and (name != "bandwidth" or number.shape not in ((1,), (features,))):
        per_feature = f" or one for each of the {features} features" * (name == "bandwidth")
        raise ValueError(f"{name} must be one number{per_feature}, but has shape {number.shape}.")
    return number
