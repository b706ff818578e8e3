"""Run the named workloads, each in a process of its own so that first calls and memory are real."""

import argparse
import importlib
import subprocess
import sys

WORKLOADS = {
    "tables": "sweeps",
    "cv": "sweeps",
    "one_fit": "fits",
    "loss": "fits",
    "gradient": "fits",
    "exact": "fits",
    "targets": "fits",
    "default_fit": "fits",
    "float32": "fits",
    "network": "network",
    "held_back_network": "network",
    "ridge": "sweeps",
    "wide_cv": "sweeps",
    "accuracy": "accuracy",
    "fresh": "accuracy",
    "hard": "accuracy",
    "wide": "accuracy",
    "real_tables": "real_tables",
    "held_back": "real_tables",
    "larger_tables": "real_tables",
    "sizes": "real_tables",
    "harm": "harm",
    "held_back_harm": "harm",
    "tabarena": "tabarena",
    "insurance": "tabarena",
    "ablation": "ablation",
    "launches": "launches",
    "curves": "curves",
    "long_series": "curves",
    "real_series": "real_series",
    "held_back_series": "real_series",
    "large": "scale",
    "million": "scale",
    "estimator_sizes": "scale",
    "real": "scale",
    "survey": "survey",
    "survey_large": "survey",
    "commands": "commands",
    "reading": "reading",
    "row_counts": "row_counts",
    "features": "features",
}
USUAL = ("tables", "cv", "one_fit", "loss", "gradient")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", default=USUAL, help=f"any of {', '.join(WORKLOADS)}")
    parser.add_argument("--alone", action="store_true", help="skip the slow peers")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(WORKLOADS):
        parser.error(f"unknown workloads: {', '.join(unknown)}")
    if len(arguments.names) > 1:
        command = [sys.executable, "-m", "benchmarks", *["--alone"] * arguments.alone]
        sys.exit(max(subprocess.run([*command, name]).returncode for name in arguments.names))

    import jax

    import phuber_jax.sweeps.api  # noqa: F401  (imports are no part of a first call, for any side)

    (name,) = arguments.names
    jax.config.update("jax_enable_x64", True)
    print(f"\n== {name}: JAX {jax.__version__} on {jax.devices()[0].device_kind}", flush=True)
    workload = getattr(importlib.import_module(f"benchmarks.{WORKLOADS[name]}"), name)
    workload(peers=not arguments.alone)


if __name__ == "__main__":
    main()
