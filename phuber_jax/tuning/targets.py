"""Several targets on the same columns. Each is tuned on its own, and results gain a last axis."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from ..gp.arrays import Numbers, namespace
from ..gp.ensemble import Ensemble
from .diagnosis import Diagnostics
from .tuned import Tuned

if TYPE_CHECKING:
    import pandas as pd


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Ensembles:
    """An `Ensemble` for each target, with the same methods."""

    each: tuple[Ensemble, ...]

    def predict(self, x: ArrayLike) -> Numbers:
        return _stacked(model.predict(x) for model in self.each)

    def predict_std(self, x: ArrayLike) -> Numbers:
        return _stacked(model.predict_std(x) for model in self.each)

    def predict_quantiles(self, x: ArrayLike, quantiles: ArrayLike) -> Numbers:
        return _stacked(model.predict_quantiles(x, quantiles) for model in self.each)


@dataclass(frozen=True)
class Targets:
    """A `Tuned` for each target, with the same attributes."""

    each: tuple[Tuned, ...]
    names: tuple[str, ...]

    @property
    def model(self) -> Ensembles:
        return Ensembles(tuple(tuned.model for tuned in self.each))

    @property
    def noise(self) -> np.ndarray:
        return _stacked(tuned.noise for tuned in self.each)

    @property
    def relevance(self) -> np.ndarray:
        """Of ``(targets, columns)``, as a linear model's ``coef_`` is."""
        return np.stack([tuned.relevance for tuned in self.each])

    @property
    def diagnostics(self) -> Diagnostics:
        return _stacked(tuned.diagnostics for tuned in self.each)

    def predict_interval(self, x: ArrayLike, coverage: float) -> tuple[np.ndarray, np.ndarray]:
        return _stacked(tuned.predict_interval(x, coverage) for tuned in self.each)

    def in_order(self, y: "pd.DataFrame") -> "pd.DataFrame":
        """The columns in the targets' order, if they have the targets' names."""
        names = list(map(str, y.columns))
        named = sorted(names) == sorted(set(self.names))
        return y.iloc[:, [names.index(name) for name in self.names]] if named else y

    def diagnose(self, x: ArrayLike, y: np.ndarray, y_error: ArrayLike | None) -> Diagnostics:
        if y.shape[1:] != (len(self.each),):
            raise ValueError(f"y must have {len(self.each)} columns, but has shape {y.shape}.")
        targets = zip(self.each, by_target(y, y_error), strict=True)
        return _stacked(tuned.diagnose(x, *labels) for tuned, labels in targets)


def by_target(y: np.ndarray, values: Any, name: str = "y_error") -> list[tuple[np.ndarray, Any]]:
    """Each column of ``y`` with its ``values``. Those of one dimension serve every target."""
    if np.ndim(values) < 2:
        return [(column, values) for column in y.T]
    if np.shape(values) != y.shape:
        raise ValueError(f"{name} must have shape {y.shape}, but has {np.shape(values)}.")
    return list(zip(y.T, np.asarray(values).T, strict=True))


def _stacked(results: Iterable[Any]) -> Any:
    return jax.tree.map(lambda *parts: namespace(*parts).stack(parts, axis=-1), *results)
