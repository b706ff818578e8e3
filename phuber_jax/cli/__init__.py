"""The ``phuber`` command. Nothing heavy is imported until the arguments are parsed."""

import argparse
import atexit
import difflib
import gc
import io
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import NoReturn

from ..files import descriptor, discard_unfinished
from . import fit, predict, reproduce

INTERRUPTED = 130  # the exit status
OBJECTS_PER_COLLECTION = 50_000


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See {self.prog} --help.\n")


def main(argv: Sequence[str] | None = None) -> int:
    parser = _Parser(prog="phuber", description="Regression on data with outliers.")
    commands = parser.add_subparsers(required=True, metavar="command")
    for command in (fit, predict, reproduce):
        command.add_parser(commands)
    arguments = parser.parse_args(argv)
    if argv is None:
        _tune_process()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names that the terminal cannot show
    is_piped = arguments.out and descriptor(arguments.out) == 1  # so that nothing else goes there
    try:
        with (
            _stopping_on_signals(),
            redirect_stdout(sys.stderr if is_piped else sys.stdout),
            warnings.catch_warnings(),
        ):
            warnings.showwarning = lambda message, *_: _complain(f"warning: {message}")
            arguments.run(arguments)
    except (OSError, ValueError, MemoryError) as error:
        _complain(_describe(error))
        return 1
    return 0


def _tune_process() -> None:
    """Settings that suit a process which runs one command and ends."""
    from tqdm import tqdm

    # Its own lock starts a second Python, which warns of a leak if the command is interrupted.
    tqdm.set_lock(threading.RLock())
    gc.set_threshold(OBJECTS_PER_COLLECTION)  # importing makes many objects and little garbage
    atexit.register(gc.freeze)  # so that Python's shutdown does not search them all


@contextmanager
def _stopping_on_signals() -> Iterator[None]:
    with ExitStack() as stack:
        for number in signal.SIGINT, signal.SIGTERM:
            is_ignored = signal.getsignal(number) == signal.SIG_IGN  # as in a background job
            if threading.current_thread() is threading.main_thread() and not is_ignored:
                stack.callback(signal.signal, number, signal.signal(number, _stop))
        yield


def _stop(*_: object) -> NoReturn:
    """End without Python's shutdown, which crashes XLA's threads if they are still compiling."""
    discard_unfinished()
    with suppress(OSError):
        os.write(2, b"phuber: interrupted.\n")
    os._exit(INTERRUPTED)


def _complain(message: str) -> None:
    print("phuber:", *message.splitlines(), file=sys.stderr)


def _describe(error: Exception) -> str:
    if not isinstance(error, OSError) or not error.filename:
        return str(error) or "out of memory."
    path = Path(error.filename)
    message = f"{path}: {error.strerror}."
    if isinstance(error, FileNotFoundError) and os.access(path.parent, os.R_OK):
        for name in difflib.get_close_matches(path.name, os.listdir(path.parent), 1, cutoff=0.75):
            message += f" Did you mean {path.with_name(name)}?"
    return message
