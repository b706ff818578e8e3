"""The three UCI data sets of Table 4, from a folder or from a checked download.

All are under CC BY 4.0, from the UCI Machine Learning Repository:

- Airfoil Self-Noise: Brooks, Pope and Marcolini (1989), doi:10.24432/C5VW2C
- Concrete Compressive Strength: Yeh (1998), doi:10.24432/C5PK67
- Yacht Hydrodynamics: Gerritsma, Onnink and Versluis (1981), doi:10.24432/C5XG7R
"""

from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np
import pandas as pd
import pooch
from jaxtyping import Float

from ..tables import read_table

BASE_URL = "https://archive.ics.uci.edu/ml/machine-learning-databases/"
MIN_ROWS = 30


class Source(NamedTuple):
    path: str
    sha256: str
    columns: int  # the features and then the target

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name


SOURCES = {
    "airfoil": Source(
        "00291/airfoil_self_noise.dat",
        "74c75fd71783f1e6b71f8a622b993dc592897a97cd689c5090a07147a1b097b3",
        6,
    ),
    "concrete": Source(
        "concrete/compressive/Concrete_Data.xls",
        "710076c66b9ca3f8050e7942f3dcbdbe04013534daeb0077ffd3079a52d8e0c4",
        9,
    ),
    "yacht": Source(
        "00243/yacht_hydrodynamics.data",
        "00dfecc0fc01ddd4c90b558a3ac11b246df8ebcfea130724223475a9a67f0ea1",
        7,
    ),
}


class Unavailable(OSError):
    """A data set is not to be had. The rest of the table can do without it."""


def load(problem: str, data: Path | None) -> Float[np.ndarray, "m columns"]:
    """Read the data set from the folder ``data`` or, without one, from the user's cache."""
    source = SOURCES[problem]
    path = _download(source) if data is None else _find(problem, data)
    table = read_table(path)
    if table.shape[1] != source.columns or len(table) < MIN_ROWS:
        raise ValueError(
            f"{path} has {len(table)} rows and {table.shape[1]} columns, but {problem} needs at "
            f"least {MIN_ROWS} rows and {source.columns} columns, with the target last."
        )
    values = pd.DataFrame(table.apply(pd.to_numeric, errors="coerce")).to_numpy(float)
    if not np.isfinite(values).all():
        row, column = np.argwhere(~np.isfinite(values))[0]
        raise ValueError(f"{path}, line {table.index[row]}: column {column + 1} has no number.")
    if np.ptp(values[:, -1]) == 0:
        raise ValueError(f"The last column of {path} is constant, so RSSE is undefined.")
    return values


def _find(problem: str, data: Path) -> Path:
    places = data / "uci" / f"{problem}.csv", data / "raw" / SOURCES[problem].name
    for path in places:
        if path.is_file():
            return path
    raise Unavailable(
        f"neither {places[0]} nor {places[1]} exists. Add one, or leave out --data to download it"
    )


def _download(source: Source) -> Path:
    url, cache = BASE_URL + source.path, pooch.os_cache("phuber")
    try:
        return Path(pooch.retrieve(url, f"sha256:{source.sha256}", source.name, cache))
    except (OSError, ValueError) as error:
        cause = "had the wrong SHA-256 hash" if "SHA256 hash" in str(error) else "failed"
        raise Unavailable(
            f"its download {cause} ({type(error).__name__}). Save {url} as DIR/raw/{source.name} "
            "and pass --data DIR"
        ) from error
