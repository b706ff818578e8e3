import itertools
import os
from pathlib import Path

import jax
import pytest

from phuber_jax.numerics import compilation

collect_ignore_glob = ["*_program.py"]  # scripts, which collecting doctests would run

os.environ.setdefault("MPLBACKEND", "Agg")
os.environ["PHUBER_CACHE"] = "off"  # the tests of the commands' cache name a folder of their own
# Tests start processes of their own, which must find room on the GPU too.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """A quick test's time is mostly compilation. Slow tests keep XLA's optimisations on."""
    slow = item.get_closest_marker("slow") and "unoptimised" not in item.fixturenames
    jax.config.update("jax_disable_most_optimizations", not slow)
    # Or traces would be cleared within one test or another, as the order of the tests has it.
    compilation._programs_made = itertools.count(1)


@pytest.fixture
def unoptimised():
    """For a slow test whose time is all compilation; see `pytest_runtest_setup`."""


@pytest.fixture
def data_dir():
    if "PHUBER_DATA" not in os.environ:
        pytest.skip("set PHUBER_DATA to the folder of real data sets")
    return Path(os.environ["PHUBER_DATA"])
