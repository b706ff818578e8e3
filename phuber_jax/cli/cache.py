"""The commands' cache of compiled programs: where it lies, and when it can be trusted.

It has two parts. ``traces/`` spares the Python that builds a program, and ``programs/`` is JAX's
persistent cache, which spares compiling it. JAX's keys include the processor and its features, so
machines of different kinds can share a home folder.
"""

import glob
import os
import re
import stat
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

VARIABLE, OFF = "PHUBER_CACHE", "off"
PROGRAM_BYTES, TRACE_BYTES = 128 * 2**20, 32 * 2**20
PARTS = ("programs", "traces")
_JAX_WARNING = r"Error (reading|writing) persistent compilation cache entry for '(.*?)'"


@contextmanager
def keeping_programs() -> Iterator[None]:
    """Use the cache meanwhile, if it is wanted and safe. Enter this before JAX is imported."""
    folder = _wanted_folder()
    if folder is None or not prepare(folder):
        yield
        return
    # On some processors XLA logs false errors about their features whenever it loads a program.
    # Real failures are also raised as exceptions.
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

    import jax

    from ..numerics.compilation import tracing_through
    from .traces import Traces

    programs, traces = (folder / part for part in PARTS)
    with ExitStack() as stack:
        if jax.config.jax_enable_compilation_cache:
            stack.enter_context(_persistent_cache(programs))
            stack.enter_context(_discarding_damaged(programs))
            if jax.device_count() == 1:  # an exported function is tied to its number of devices
                stack.enter_context(tracing_through(Traces(traces, TRACE_BYTES).recall))
        yield


def _wanted_folder() -> Path | None:
    named = os.environ.get(VARIABLE)
    if named == OFF or "JAX_COMPILATION_CACHE_DIR" in os.environ:  # a cache of the user's own
        return None
    if os.name != "posix":  # elsewhere, a folder's mode does not say who can write to it
        return None
    if named:
        return Path(os.path.realpath(os.path.expanduser(named)))

    import platformdirs

    with suppress(RuntimeError):  # a user who has no home
        usual = platformdirs.user_cache_path("phuber")
        return Path(os.path.realpath(usual)) if usual.is_absolute() else None


def prepare(folder: Path) -> bool:
    """Make the cache's folders, and say whether this user, and nobody else, can write to them.

    They hold code that is run. Whoever can change a folder above them could swap them, so each is
    checked before anything is made in it.
    """
    parts = [folder / part for part in PARTS]
    try:
        for path in (*reversed(folder.parents), folder, *parts):
            if not os.path.lexists(path):
                path.mkdir(0o700, exist_ok=True)
            if not (_is_private if path in parts else _is_safe_parent)(path.lstat()):
                warnings.warn(
                    f"not keeping compiled programs, since {path} is open to other users. Make it "
                    f"private, or set {VARIABLE} to another folder or to {OFF}.",
                    stacklevel=1,
                )
                return False
    except OSError:  # such as a read-only home
        return False
    return all(os.access(part, os.R_OK | os.W_OK | os.X_OK) for part in parts)


def _is_private(folder: os.stat_result) -> bool:
    is_shared = folder.st_mode & (stat.S_IRWXG | stat.S_IRWXO)
    return stat.S_ISDIR(folder.st_mode) and folder.st_uid == os.geteuid() and not is_shared


def _is_safe_parent(folder: os.stat_result) -> bool:
    """In a sticky folder, such as ``/tmp``, others can add entries but cannot replace ours."""
    mode = folder.st_mode
    is_open = mode & stat.S_IWOTH or (mode & stat.S_IWGRP and not _is_own_group(folder.st_gid))
    return folder.st_uid in (0, os.geteuid()) and (not is_open or bool(mode & stat.S_ISVTX))


def _is_own_group(number: int) -> bool:
    """Many systems give each user a group of one, and let it write to all that the user makes."""
    import grp
    import pwd

    try:
        group, name = grp.getgrgid(number), pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        return False
    return group.gr_name == name and set(group.gr_mem) <= {name}


@contextmanager
def _persistent_cache(folder: Path) -> Iterator[None]:
    import jax
    from jax.experimental.compilation_cache.compilation_cache import reset_cache

    settings = {
        "jax_compilation_cache_dir": str(folder),
        "jax_compilation_cache_max_size": PROGRAM_BYTES,
        "jax_persistent_cache_min_compile_time_secs": 0.0,
        "jax_persistent_cache_enable_xla_caches": "none",  # a GPU's, which the bound leaves out
    }
    with ExitStack() as stack:
        stack.callback(reset_cache)
        for name, value in settings.items():
            stack.callback(jax.config.update, name, getattr(jax.config, name))
            jax.config.update(name, value)
        reset_cache()
        yield


@contextmanager
def _discarding_damaged(folder: Path) -> Iterator[None]:
    """Keep JAX's troubles with the cache from the user, since it then compiles anyway.

    JAX never overwrites an entry, so one that was cut short would fail for good. Its warning names
    only the function, and comes before the new program is written.
    """
    show = warnings.showwarning

    def handle(message: Warning | str, *details: Any, **more: Any) -> None:
        trouble = re.match(_JAX_WARNING, str(message))
        if not trouble:
            show(message, *details, **more)
        elif trouble[1] == "reading":
            for entry in folder.glob(f"{glob.escape(trouble[2])}-*"):
                with suppress(OSError):
                    entry.unlink()

    with warnings.catch_warnings():
        warnings.filterwarnings("always", _JAX_WARNING)
        warnings.showwarning = handle
        yield
