"""Format 6: a tree of records with named fields, as JSON whose leaves name arrays."""

import hashlib
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any, NamedTuple

import numpy as np

from .. import kernels
from ..encoding import Column
from ..fitting import Model
from ..gp import covariance, ensemble, features, inputs, mixture, noise, posterior, process, target
from ..gp.curve import CurveScales
from ..gp.cycles import Cycle, CycleScales
from ..gp.errors import Errors
from ..gp.outliers import Outliers
from ..gp.shapes import PHuberShape
from ..losses import PHuber
from ..tuning.diagnosis import Detector, Diagnostics
from ..tuning.folds import Assumptions, Resume
from ..tuning.targets import Targets
from ..tuning.tuned import Choices, Tuned
from .student import StudentShape

# These keys and each record's field names are the format. A class can be renamed, its fields can be
# reordered, and a field with a default can be added. Any other change needs a migration.
RECORDS: dict[str, type] = {
    "tuned": Tuned,
    "targets": Targets,
    "choices": Choices,
    "detector": Detector,
    "diagnostics": Diagnostics,
    "resume": Resume,
    "assumptions": Assumptions,
    "column": Column,
    "ensemble": ensemble.Ensemble,
    "member": ensemble.Member,
    "process": process.Process,
    "hyperparameters": process.Hyperparameters,
    "detail": covariance.Detail,
    "scales": covariance.Scales,
    "posterior": posterior.Posterior,
    "uncertainty": posterior.Uncertainty,
    "local": posterior.Local,
    "model": Model,
    "p-huber": PHuber,
    "box-cox": target.BoxCox,
    "limits": target.Limits,
    "noise": noise.Noise,
    "noise-features": noise.NoiseFeatures,
    "errors": Errors,
    "outliers": Outliers,
    "mixture": mixture.Mixture,
    "cluster": mixture.Cluster,
    "p-huber-shape": PHuberShape,
    "student-shape": StudentShape,
    "imputer": inputs.Imputer,
    "gaps": inputs.Gaps,
    "warp": inputs.Warp,
    "warping": inputs.Warping,
    "piecewise-warp": features.PiecewiseWarp,
    "table-features": features.TableFeatures,
    "additive-features": features.AdditiveFeatures,
    "metric": features.Metric,
    "indicators": inputs.Indicators,
    "embedding": inputs.Embedding,
    "bumps": inputs.Bumps,
    "select": inputs.Select,
    "profile": inputs.Profile,
    "curve-scales": CurveScales,
    "cycle": Cycle,
    "cycle-scales": CycleScales,
    "gaussian": kernels.Gaussian,
    "matern32": kernels.Matern32,
    "matern52": kernels.Matern52,
    "linear": kernels.Linear,
    "periodic": kernels.Periodic,
    "brownian": kernels.Brownian,
    "constant": kernels.Constant,
    "sum": kernels.Sum,
    "product": kernels.Product,
    "scaled": kernels.Scaled,
    "transformed": kernels.Transformed,
}
_NAMES = {record: name for name, record in RECORDS.items()}


class Saved(NamedTuple):
    """All that a file holds."""

    tuned: Tuned | Targets
    columns: tuple[Column, ...]
    named: bool  # whether the columns' names came with the data
    parameters: dict[str, Any]  # of the estimator's constructor
    notes: dict[str, Any]


def encode_value(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """``value`` as JSON. Its arrays go into ``arrays``, each once, under a hash of its contents."""
    if isinstance(value, posterior.Posterior) and value.precision is not None:
        value = value._replace(uncertainty=value.uncertainty.amplitude)  # see `decode_value`
    if type(value) in _NAMES:
        names = [field.name for field in fields(value)] if is_dataclass(value) else value._fields
        encoded = {name: encode_value(getattr(value, name), arrays) for name in names}
        return {"record": _NAMES[type(value)], "fields": encoded}
    if isinstance(value, type) and value in _NAMES:
        return {"class": _NAMES[value]}
    if type(value) is tuple:
        return [encode_value(item, arrays) for item in value]
    if value is None or type(value) in (bool, int, str):
        return value
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise ValueError(
            f"A model that holds your own {type(value).__name__} cannot be saved in this format, "
            "which runs no code. Use pickle."
        )
    if array.ndim == 0 and np.isfinite(array):
        return {"scalar": array.item()}
    digest = hashlib.sha256(f"{array.dtype}{array.shape}".encode() + array.tobytes())
    arrays[name := digest.hexdigest()[:24]] = array
    return {"array": name}


def decode_value(encoded: Any, archive: Mapping[str, np.ndarray]) -> Any:
    """The inverse of `encode_value`. An exact fit's `Uncertainty` is computed again."""
    match encoded:
        case {"record": name, "fields": parts}:
            record = RECORDS[name](
                **{key: decode_value(part, archive) for key, part in parts.items()}
            )
            if isinstance(record, posterior.Posterior) and record.precision is not None:
                return record._replace(uncertainty=_restore_uncertainty(record))
            return record
        case {"class": name}:
            return RECORDS[name]
        case {"array": name}:
            return archive[name][()]
        case {"scalar": number}:
            return np.asarray(number)[()]
        case list():
            return tuple(decode_value(item, archive) for item in encoded)
        case _:
            return encoded


def _restore_uncertainty(stored: Any) -> posterior.Uncertainty:
    """``stored`` is a `Posterior` that holds only the amplitude in place of its uncertainty."""
    centers, amplitude = stored.model.centres, stored.uncertainty
    matrix = posterior.compute_gram(stored.model.kernel, centers, centers)
    return posterior.condition_exact(matrix, amplitude, np.zeros(len(centers)), stored.precision)[0]
