"""Write a file whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_clean_ups: list[Callable[[], None]] = []  # of the writes that are under way


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path, whose contents go to ``path`` on success.

    A file is replaced in one step, and keeps its permissions. A stream such as ``/dev/stdout`` or
    a pipe is appended to.
    """
    target, number = Path(path).resolve(), descriptor(path)
    is_stream = number is not None or target.is_char_device() or target.is_fifo()
    if not is_stream and not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    if not is_stream and target.exists() and not target.is_file():
        raise OSError(f"Cannot write {path}: it exists and is not a regular file.")
    folder = tempfile.TemporaryDirectory(
        prefix=".phuber-", dir=None if is_stream else target.parent
    )
    with _cleaning_up(folder.cleanup):
        scratch = Path(folder.name, Path(path).name)
        yield scratch
        if is_stream:
            stream = path if number is None else os.dup(number)
            with scratch.open("rb") as source, open(stream, "ab") as sink:
                shutil.copyfileobj(source, sink)
        else:
            _copy_permissions(target, scratch)
            scratch.replace(target)


@contextmanager
def making_folder(path: Path) -> Iterator[None]:
    """Make a folder and its parents, and remove those again that stay empty."""
    new = [folder for folder in (path, *path.parents) if not folder.exists()]

    def remove_empty() -> None:
        with suppress(OSError):
            for folder in new:
                folder.rmdir()

    with _cleaning_up(remove_empty):
        path.mkdir(parents=True, exist_ok=True)
        yield


def descriptor(path: str | os.PathLike[str]) -> int | None:
    """The open file descriptor that ``path`` stands for, such as 1 for ``/dev/stdout``."""
    for number in 1, 2:
        with suppress(OSError):
            if os.path.samestat(os.stat(path), os.fstat(number)):
                return number
    named = Path(path)
    is_open = named.name.isdecimal() and named.parent.resolve() == Path("/dev/fd").resolve()
    return int(named.name) if is_open else None


def discard_unfinished() -> None:
    """Remove what the writes under way have made, for a process that must end without unwinding."""
    for clean_up in reversed(_clean_ups):
        with suppress(OSError):
            clean_up()


@contextmanager
def _cleaning_up(clean_up: Callable[[], None]) -> Iterator[None]:
    _clean_ups.append(clean_up)
    try:
        yield
    finally:
        clean_up()
        _clean_ups.remove(clean_up)


def _copy_permissions(old: Path, new: Path) -> None:
    if old.exists():
        with suppress(OSError, AttributeError):  # not on Windows, nor to another user's group
            os.chown(new, -1, old.stat().st_gid)
        shutil.copymode(old, new)
