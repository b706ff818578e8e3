"""Count the compiled programs that a call launches, with JAX's profiler."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import jax

import phuber_jax as ph

from .problems import draw
from .timing import measure


def count_launches(function: Callable[[], object]) -> int:
    """The number of times that the runtime executes a program during ``function()``."""
    with tempfile.TemporaryDirectory() as directory:
        with jax.profiler.trace(directory):
            function()
        (path,) = Path(directory).rglob("*.xplane.pb")
        planes = jax.profiler.ProfileData.from_file(str(path)).planes
        events = (event for plane in planes for line in plane.lines for event in line.events)
        return sum(
            event.name.endswith("Executable::ExecuteHelperOnSingleDevice") for event in events
        )


def launches(peers: bool) -> None:
    for labels in ("clean", "impulse"):
        problem = draw("friedman1", labels)
        fit = partial(ph.PHuberRegressor(progress=False).fit, problem.x, problem.y)
        print(
            f"1,000 rows, {labels}: {measure(fit, 3)}, {count_launches(fit)} launches", flush=True
        )
