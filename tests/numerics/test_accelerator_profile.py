"""The accelerator's code path, selected on a CPU: the same results, and programs for CUDA."""

import jax
import numpy as np
import pandas as pd
import pytest
from oracles import dirty, fit_estimator

import phuber_jax as ph
from benchmarks.launches import count_launches
from phuber_jax.cli import main
from phuber_jax.numerics import compilation, devices

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(jax.default_backend() != "cpu", reason="compares with the CPU's own path"),
]


@pytest.fixture
def select_accelerator(monkeypatch):
    """A function that selects the profile, and returns the list of the programs that then run."""
    calls, jit = {}, jax.jit

    def record_jit(function, **options):
        program = jit(function, **options)
        if "compiler_options" not in options:  # not made by `jitted`
            return program

        def call(*arguments):
            if not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(arguments)):
                calls[function.__name__] = program, arguments
            return program(*arguments)

        return call

    def select():
        monkeypatch.setattr(devices, "CPU", devices.ACCELERATOR)
        monkeypatch.setattr(jax, "jit", record_jit)
        compilation.jitted.cache_clear()
        jax.clear_caches()  # a trace depends on the profile
        return calls

    yield select
    compilation.jitted.cache_clear()
    jax.clear_caches()


def assert_lowers_for_cuda(calls):
    with jax.enable_x64(True):
        for program, arguments in calls.values():
            assert (
                "lapack"
                not in program.trace(*arguments).lower(lowering_platforms=("cuda",)).as_text()
            )


def test_a_fit_and_a_sweep_agree_with_the_cpu_path(select_accelerator, x64):
    def compute_results():
        x, y = dirty(500)
        grid = {"p": [1, 1.5], "lam": [1e-4, 1e-2]}
        scores = ph.cross_validate(x, y, grid=grid, folds=2, tol=1e-7).scores
        return np.r_[ph.fit(x, y).predict(x), scores.ravel()]

    expected, calls = compute_results(), select_accelerator()
    np.testing.assert_allclose(compute_results(), expected, atol=1e-5)
    assert "solve_model" in calls and len(calls) > 2
    assert_lowers_for_cuda(calls)


def test_the_estimator_agrees_with_the_cpu_path(select_accelerator):
    x, y = dirty(120)
    expected, calls = fit_estimator(x, y), select_accelerator()
    model = fit_estimator(x, y)
    np.testing.assert_allclose(model.predict(x), expected.predict(x), atol=0.1 * expected.noise_)
    np.testing.assert_array_equal(model.outliers_, expected.outliers_)
    assert {"run_batch", "_solve_member", "_predict_latent"} <= set(
        calls
    ) and "run_steps" not in calls
    assert_lowers_for_cuda(calls)


def test_the_fit_command_runs_on_the_insurance_table(select_accelerator, data_dir, tmp_path):
    path, calls = data_dir / "tabarena" / "insurance.csv.gz", select_accelerator()
    table, model_path = pd.read_csv(path), tmp_path / "model.npz"
    table.drop(columns="fold")[table["fold"] != 0].to_csv(tmp_path / "train.csv", index=False)
    assert (
        main(["fit", str(tmp_path / "train.csv"), "--target", "charges", "--out", str(model_path)])
        == 0
    )
    model, test = ph.PHuberRegressor.load(model_path), table[table["fold"] == 0]
    error = model.predict(test[model.feature_names_in_]) - test["charges"]
    assert "run_batch" in calls and model.outliers_.mean() < 0.14 and np.mean(error**2) < 4350**2


def test_a_warm_fit_of_1000_rows_launches_at_most_60_programs():
    x, y = dirty(1000)
    fit_estimator(x, y)
    assert 10 < count_launches(lambda: fit_estimator(x, y)) <= 60
