"""Run the tests and every benchmark that judges a GPU: ``python3 -m benchmarks.gpu``.

It needs a checkout and the dependencies, and installs nothing. Each step has a process of its own,
and this one never imports JAX, which would hold the card's memory.
"""

import argparse
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MOST_WORKERS = 8  # for the tests, which share the card's memory
PROBE = """import jax
device = jax.devices()[0]
print(device.platform, f"{device.device_kind} with JAX {jax.__version__}")"""


def steps() -> dict[str, list[str]]:
    """Python's arguments for each step. The tests take longest, so they come last."""
    workloads = ("float32", "insurance", "tables", "cv", "estimator_sizes", "wide_cv")
    tests = ["-m", "pytest", "-q", "-p", "no:benchmark"]  # that plugin warns under xdist
    if find_spec("xdist"):
        tests += ["-n", "auto", "--maxprocesses", str(MOST_WORKERS), "--dist", "loadfile"]
    return {name: ["-m", "benchmarks", "--alone", name] for name in workloads} | {"tests": tests}


def card() -> str:
    """The GPU that JAX computes on. Without one, the process ends with the reason."""
    probe = subprocess.run([sys.executable, "-c", PROBE], capture_output=True, text=True)
    platform, _, name = probe.stdout.strip().partition(" ")
    if probe.returncode:
        cause = probe.stderr.strip().rpartition("\n")[2]
        sys.exit(f"{sys.executable} cannot start JAX, so nothing was run: {cause}")
    if platform != "gpu":
        sys.exit(
            f"No GPU, so nothing was run: {sys.executable} computes on {name}. Use a machine with "
            'a card, and a Python with JAX\'s CUDA build (pip install "jax[cuda13]").'
        )
    return name


def main() -> None:
    known = steps()
    parser = argparse.ArgumentParser(prog="python3 -m benchmarks.gpu", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(known)} (default: all)")
    names = parser.parse_args().names or list(known)
    if unknown := set(names) - set(known):
        parser.error(f"unknown steps: {', '.join(unknown)}")
    title = card()
    print(title, flush=True)
    # Tests start processes in other folders, which must find the package too.
    paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    options = {"cwd": ROOT, "env": os.environ | {"PYTHONPATH": paths}}
    failed = [n for n in names if subprocess.run([sys.executable, *known[n]], **options).returncode]
    print(f"\n{title}: {len(names) - len(failed)} of {len(names)} steps ran without failure.")
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
