"""Save a fitted estimator as one ``.npz``, without pickle. docs/estimator.md gives the format."""

import json
import os
from typing import Any

import numpy as np

from ..files import replacing
from . import format1
from .positional import migrate_value
from .records import Saved, decode_value, encode_value

__all__ = ["Saved", "load", "save"]

FORMAT_VERSION = 6


def save(path: str | os.PathLike[str], saved: Saved) -> None:
    arrays: dict[str, Any] = {}
    header = {
        "tuned": encode_value(saved.tuned, arrays),
        "columns": encode_value(saved.columns, arrays),
        "named": saved.named,
        "parameters": {key: encode_value(value, arrays) for key, value in saved.parameters.items()},
        "notes": saved.notes,
    }
    arrays |= {"format_version": FORMAT_VERSION, "header": json.dumps(header)}
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, **arrays)


def load(path: str | os.PathLike[str]) -> Saved:
    """Read back what `save` was given, in this release or an earlier one."""
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                version = int(archive["format_version"])
                if version <= FORMAT_VERSION:
                    return _read(version, json.loads(str(archive["header"])), archive)
        except Exception as error:  # whatever the ZIP, NumPy and JSON parsers meet
            raise ValueError(
                f"{path} is not a phuber_jax model, or it is damaged: {error}"
            ) from None
    raise ValueError(
        f"{path} has format version {version}, and this phuber_jax reads up to {FORMAT_VERSION}. "
        "It was saved by a newer release: upgrade phuber_jax."
    )


def _read(version: int, header: dict[str, Any], archive: Any) -> Saved:
    if version == 1:
        return format1.read(header, archive)

    def decode(encoded: Any) -> Any:
        return decode_value(migrate_value(encoded) if version <= 5 else encoded, archive)

    parameters = {key: decode(value) for key, value in header["parameters"].items()}
    tuned, columns = decode(header["tuned"]), decode(header["columns"])
    return Saved(tuned, columns, header["named"], parameters, header["notes"])
