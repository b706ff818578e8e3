"""Whole processes of the command line, beside one that only imports its libraries."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from .problems import table_path
from .timing import once

REPEATS = 5
IMPORTS = "import jax, pandas, sklearn"
FEWER_ROWS = 7  # in the table of similar size
# These would replace the cache, or deny a checkout the bytecode that an installation has.
UNSET = ("JAX_COMPILATION_CACHE_DIR", "JAX_ENABLE_COMPILATION_CACHE", "PYTHONDONTWRITEBYTECODE")


def commands(peers: bool) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, lines = Path(name), table_path("yacht").read_text().splitlines(keepends=True)
        (folder / "yacht.csv").write_text("".join(lines))
        (folder / "similar.csv").write_text("".join(lines[:-FEWER_ROWS]))
        phuber, options = partial(_phuber, folder), "--target residuary_resistance --out m.npz"
        fit = f"fit yacht.csv {options}"
        print(f"phuber --help: {phuber('--help'):.2f} s")
        print(f"phuber fit, cache off: {phuber(fit, cache='off'):.2f} s")
        print(f"phuber fit, cache empty: {phuber(fit):.2f} s", flush=True)
        importing = partial(_seconds, [sys.executable, "-c", IMPORTS], folder)
        ours, theirs = np.median([(phuber(fit), importing()) for _ in range(REPEATS)], axis=0)
        print(f"phuber fit, cached: {ours:.2f} s; {IMPORTS}: {theirs:.2f} s; {ours / theirs:.2f}x")
        before = _programs(folder)
        seconds = phuber(f"fit similar.csv {options}")
        compiled = len(_programs(folder) - before)
        print(f"the same less {FEWER_ROWS} rows: {seconds:.2f} s, {compiled} programs compiled")
        for title, line in {
            "fit --report": f"{fit} --report report",
            "predict": "predict m.npz yacht.csv --out p.csv",
            "reproduce": "reproduce",
        }.items():
            print(f"phuber {title}: {phuber(line):.2f} s, then {phuber(line):.2f} s", flush=True)


def _phuber(folder: Path, line: str, cache: str = "cache") -> float:
    return _seconds([str(Path(sys.executable).with_name("phuber")), *line.split()], folder, cache)


def _seconds(command: list[str], folder: Path, cache: str = "off") -> float:
    ours = {name: value for name, value in os.environ.items() if name not in UNSET}
    run = partial(subprocess.run, command, cwd=folder, check=True, capture_output=True)
    return once(partial(run, env=ours | {"PHUBER_CACHE": cache}))[1]


def _programs(folder: Path) -> set[Path]:
    return set(folder.glob("cache/programs/*-cache"))
