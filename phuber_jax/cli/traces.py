"""Keep traced functions on disk, as StableHLO.

JAX looks a program up in its persistent cache only once it has traced and lowered the function,
which takes longer than fitting a small table. A trace depends on the types and shapes of the
arguments and never on their values, so none of a table's data is kept.
"""

import hashlib
import io
import os
import pickle
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import jax
from jax import export

from ..files import replacing
from ..numerics.devices import current_device, total_memory
from ..numerics.host import cores

_DIGEST = "[0-9a-f]" * 64  # the name of a trace; any other file is not ours to delete
_LIBRARIES = ("jax", "jaxlib", "numpy", "optax", "scipy")  # that run while a function is traced


class Traces(NamedTuple):
    """A folder with a file for each trace. Past ``limit`` bytes, the least recently used go."""

    folder: Path
    limit: int

    def recall(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Stand in for ``function(*arguments)`` under ``jit``, without running it if it is kept."""
        leaves, structure = jax.tree.flatten(arguments)
        types = [
            jax.ShapeDtypeStruct(kind.shape, kind.dtype, weak_type=kind.weak_type)
            for kind in map(jax.typeof, leaves)
        ]
        try:
            path = self.folder / _key(function, structure, types)
            # A new trace is unpacked like a kept one, so that both give the same program.
            entry = _read(path) or self._write(path, _traced(function, structure, types))
            serialised, results = pickle.loads(entry)
        except (pickle.PicklingError, AttributeError, TypeError, ValueError, NotImplementedError):
            # A closure has no name to be kept under, and JAX cannot export every operation.
            return function(*arguments)
        return results.unflatten(export.deserialize(serialised).call(*leaves))

    def _write(self, path: Path, entry: bytes) -> bytes:
        with suppress(OSError):  # a full disk, or another command that is also making room
            with replacing(path) as scratch:
                scratch.write_bytes(zlib.compress(entry))
            files = [(file.stat(), file) for file in self.folder.glob(_DIGEST)]
            used = 0
            for status, file in sorted(files, key=lambda pair: -pair[0].st_mtime_ns):
                used += status.st_size
                if used > self.limit:
                    file.unlink(missing_ok=True)
        return entry


def _read(path: Path) -> bytes | None:
    """None if the file is missing or fails zlib's checksum."""
    with suppress(OSError, zlib.error):
        os.utime(path)
        return zlib.decompress(path.read_bytes())


def _traced(function: Callable[..., Any], structure: Any, types: list[Any]) -> bytes:
    """The function of flat arguments, and the structure of its results."""
    results = []

    def flat(*leaves: Any) -> list[Any]:
        values, result = jax.tree.flatten(function(*structure.unflatten(leaves)))
        results.append(result)
        return values

    exported = export.export(jax.jit(flat))(*types)
    return pickle.dumps((exported.serialize(), *results))


def _key(function: Callable[..., Any], structure: Any, types: list[Any]) -> str:
    """A digest of all that a trace depends on: the call, the code, JAX's settings, the machine."""
    machine = current_device().device_kind, cores(), total_memory()
    settings = repr(sorted(jax.config.values.items()))
    pickler = pickle.Pickler(stream := io.BytesIO())
    pickler.fast = True  # so that equal values give equal bytes, even if some are one object
    pickler.dump((function, structure, repr(types), _code(), settings, machine))
    return hashlib.sha256(stream.getvalue()).hexdigest()


@cache
def _code() -> bytes:
    digest = hashlib.sha256(repr([sys.version, *map(version, _LIBRARIES)]).encode())
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.digest()
