import numpy as np
import optax
import pytest
from oracles import dirty, fit, gaussian

import phuber_jax as ph
from phuber_jax.numerics.devices import CPU, profile

LOSS = ph.PHuber(0.5, 0.3)
pytestmark = pytest.mark.usefixtures("x64")


@pytest.mark.parametrize(
    "options", [{"loss": LOSS}, {"loss": ph.Huber(0.3), "optimizer": optax.sgd(1, 0.5)}]
)
def test_full_rank_is_the_exact_fit(options):
    x, y = dirty()
    weight = np.arange(40) % 3
    exact = fit(x, y, sample_weight=weight, loss=options["loss"], tol=1e-10)
    full = fit(x, y, sample_weight=weight, rank=1000, tol=1e-10, **options)
    np.testing.assert_allclose(full.predict(x), exact.predict(x), atol=1e-7)
    np.testing.assert_allclose(full.objective, exact.objective, rtol=1e-9)


def test_kept_and_recomputed_features_solve_the_landmarks_problem():
    x, y = dirty(5001)
    kept, blocks = (
        fit(x, y, loss=ph.L2(), kernel=ph.Gaussian(0.2), rank=300, memory_budget=budget)
        for budget in (None, 1)
    )
    centres = np.asarray(kept.centres)
    features = np.c_[gaussian(x, centres, 0.2), np.ones(5001)]
    penalty = np.pad(gaussian(centres, centres, 0.2), (0, 1))
    expected = features @ np.linalg.solve(features.T @ features + 5.001 * penalty, features.T @ y)
    for model in (kept, blocks):
        assert model.converged and model.alpha.shape == (300,)
        np.testing.assert_allclose(model.predict(x), expected, atol=1e-6)


@pytest.mark.parametrize(("bandwidth", "lam", "rough"), [(0.15, 1e-4, True), (2.0, 1e-10, False)])
def test_a_rough_factorisation_is_refined_to_the_same_fit(bandwidth, lam, rough):
    x, y = dirty(2051)
    options = {"kernel": ph.Gaussian(bandwidth), "lam": lam, "sample_weight": np.arange(2051) % 3}
    for delta in (0.3, 1e3):
        refined, plain = (
            fit(x, y, loss=ph.Huber(delta), tol=1e-9, rank=768, memory_budget=budget, **options)
            for budget in (None, 1)
        )
        assert refined.converged and refined.steps <= plain.steps + 10
        gap = np.abs(refined.predict(x) - plain.predict(x)).max()
        assert gap < (1e-6 if rough else 1e-4)
    # The last was least squares, where any step after the second is a refinement.
    assert (refined.steps > 2) == (rough and profile() is CPU)
    huge = fit(x, 1e200 * y, loss=ph.Huber(1e203), tol=1e-9, rank=768, **options)
    assert huge.converged and huge.steps == refined.steps


def test_landmarks_avoid_wild_copied_and_dropped_rows():
    x, y = dirty(1000)
    rng = np.random.default_rng(1)
    x[:200] *= rng.uniform(1e3, 1e4, (200, 1))
    x[200:600] = x[200]
    x[600:700] += 10
    weight = x.max(1) < 5
    weight[:200] = True
    centres = np.asarray(fit(x, y, sample_weight=weight, rank=48).centres)
    assert np.abs(centres).max() <= 2
    assert len(np.unique(centres, axis=0)) == 48  # a uniform draw would give about 17 useful rows


def test_an_exact_problem_too_large_for_memory_is_refused():
    x = np.zeros(1_000_000)
    with pytest.raises(MemoryError, match=r"1,000,000 rows needs [\d,.]+ GiB.*rank="):
        fit(x, x)
    with pytest.raises(MemoryError, match="rank="):
        ph.cross_validate(x, x, grid={}, folds=x.size // 2 > np.arange(x.size))
