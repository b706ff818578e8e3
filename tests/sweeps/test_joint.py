"""Cross-validation whose folds share one inverse of the Gram matrix."""

import jax
import numpy as np
import pytest
from oracles import Cauchy, dirty, gaussian

import phuber_jax as ph
from phuber_jax.sweeps import joint
from phuber_jax.sweeps.folds import Folds
from phuber_jax.sweeps.grid import Grid

N = joint.LEAST_ROWS + 3
X, Y = dirty(N)
FOLDS = np.minimum(np.arange(N) % 9, 7)  # the last is twice the size of the others
pytestmark = [
    pytest.mark.usefixtures("x64"),
    pytest.mark.skipif(jax.default_backend() != "cpu", reason="only a CPU shares the inverse"),
]


def pays(grid, folds=FOLDS, loss=ph.PHuber, dtype="float64", heaviest=1):
    cells = Grid.of(grid, ph.Gaussian, loss, 1e-3, np.dtype(dtype))
    return joint.pays(
        Folds.of(folds, N, None), cells, np.r_[heaviest, np.ones(N - 1)].astype(dtype)
    )


def test_folds_share_only_what_is_the_same_for_all_and_cheaper():
    grid = {"bandwidth": [1.0]}
    assert pays(grid)
    assert not pays({})  # each fold takes its own bandwidth from its rows
    assert not pays(grid, loss=ph.L1()) and not pays(grid, loss=Cauchy(1.0))
    assert not pays(grid, folds=2) and not pays(grid, folds=N)
    assert not pays(grid | {"lam": np.logspace(-6, 0, 50)})
    assert not pays(grid, dtype="float32") and not pays(grid | {"lam": [1e-15]})
    assert not pays(grid, heaviest=1e5)


def test_weighted_uneven_folds_match_ridge_regression_in_any_units():
    weight, grid = np.arange(N) % 4 * 0.5, {"bandwidth": [0.7], "lam": [1e-9, 1e-3]}
    assert pays(grid, loss=ph.L2())
    expected = np.zeros(2)
    for k, fold in np.ndindex(2, 8):
        seen, unseen = (fold != FOLDS) & (weight > 0), fold == FOLDS
        ridge = np.diag(grid["lam"][k] * weight[seen].sum() / weight[seen])
        matrix = gaussian(X[seen], X[seen], 0.7) + ridge
        u, v = np.linalg.solve(matrix, np.c_[Y[seen], np.ones(seen.sum())]).T
        intercept = u.sum() / v.sum()
        predictions = gaussian(X[unseen], X[seen], 0.7) @ (u - intercept * v) + intercept
        expected[k] += np.abs(predictions - Y[unseen]) @ weight[unseen] / weight.sum()
    options = {"grid": grid, "folds": FOLDS, "sample_weight": weight, "loss": ph.L2(), "tol": 1e-9}
    for unit in (1, 1e-100, 1e100):
        result = ph.cross_validate(X, np.where(weight > 0, unit * Y, np.nan), **options)
        np.testing.assert_allclose(result.scores[0], unit * expected, rtol=1e-6)


@pytest.mark.slow
def test_every_cell_of_every_seed_matches_separate_folds(monkeypatch):
    x, y = np.stack([X, -X]), np.stack([Y, Y[::-1]])
    grid = {"bandwidth": [0.7, 1.5], "lam": [1e-4, 1e-3, 1e-2], "p": [1, 1.2, 1.5, 2, 2.53]}
    options = {"grid": grid, "folds": FOLDS, "tol": 1e-9, "score": ("mae", "rsse")}
    shared = ph.cross_validate(x, y, **options)
    in_blocks = ph.cross_validate(x, y, **options, memory_budget=2**20 * 3 // 2)
    monkeypatch.setattr(joint, "LEAST_ROWS", N + 1)
    separate = ph.cross_validate(x, y, **options)
    for result in (shared, in_blocks):
        assert result.converged.all()
        for name, scores in separate.scores.items():
            np.testing.assert_allclose(result.scores[name], scores, rtol=1e-7)
