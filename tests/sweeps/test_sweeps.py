import itertools
import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from oracles import Cauchy, Periodic, compilations, dirty, gaussian
from tqdm import tqdm

import phuber_jax as ph
from phuber_jax.numerics import host

X, Y = dirty()
X_TEST, Y_TEST = dirty(15, seed=1)
GRID = {"p": [0, 1, 2.53], "lam": [1e-4, 1e-2], "delta": [0.2, 0.6], "bandwidth": [1, 2]}


def one_by_one(x, y, x_test, **options):
    """Every cell's predictions from `fit`, with the keys in alphabetical order."""
    cells = itertools.product(*(GRID[key] for key in sorted(GRID)))
    models = [
        ph.fit(x, y, loss=ph.PHuber(p, delta), kernel=ph.Gaussian(h), lam=lam, tol=1e-4, **options)
        for h, delta, lam, p in cells
    ]
    return np.reshape([model.predict(x_test) for model in models], (2, 2, 2, 3, -1))


def test_each_cell_of_each_seed_equals_the_single_fit(x64):
    x, y = map(np.array, zip(*(dirty(seed=seed) for seed in range(3)), strict=True))
    result = ph.sweep(x, y, X_TEST, Y_TEST, grid=GRID, score=("mae", "mse", "rsse", ph.L2()))
    errors = np.array([one_by_one(*pair, X_TEST) for pair in zip(x, y, strict=True)]) - Y_TEST
    assert result.axes == ("seed", "bandwidth", "delta", "lam", "p") and result.converged.all()
    mae, mse = np.abs(errors).mean(-1), (errors**2).mean(-1)
    for name, expected in {"mae": mae, "mse": mse, "rsse": mse / Y_TEST.var(), "L2": mse}.items():
        np.testing.assert_allclose(result.scores[name], expected, atol=1e-7)

    np.testing.assert_array_equal(
        result.best(over="lam", score="mse")["lam"], np.take(GRID["lam"], mse.argmin(3))
    )
    np.testing.assert_allclose(result.at_best(mae, over=("lam", "bandwidth")), mae.min((1, 3)))
    frame = result.to_frame()
    winners = frame.loc[frame.groupby("seed")["mae"].idxmin()]
    for key, values in result.best().items():
        np.testing.assert_array_equal(values, winners[key])


def test_uneven_weighted_folds_equal_single_fits(x64):
    labels, weight = np.arange(40) % 7 // 3, np.r_[0, np.linspace(0.5, 2, 39)]
    y = np.r_[np.nan, Y[1:]]
    result = ph.cross_validate(X, y, grid=GRID, folds=labels, sample_weight=weight)
    fits = [one_by_one(X, y, X, sample_weight=weight * (labels != k)) for k in range(3)]
    expected = np.average(np.abs(np.choose(labels, fits) - Y), axis=-1, weights=weight)
    np.testing.assert_allclose(result.scores, expected, atol=1e-7)


def test_folds_are_shuffled_seeded_and_use_each_row_once():
    x = np.linspace(0, 9, 40)

    def mean_target(predictions, targets):
        return targets.mean()

    def scores(key):
        options = {"grid": {}, "folds": 7, "score": ("mae", mean_target), "lam": 1e-5}
        return ph.cross_validate(x, x**2, key=key, **options).scores

    np.testing.assert_allclose(scores(None)["mean_target"], np.mean(x**2), rtol=1e-6)
    assert scores(None)["mae"] == scores(jax.random.key(0))["mae"] != scores(1)["mae"]
    assert scores(None)["mae"] < 3  # folds of neighbouring rows would give over 10


@pytest.mark.parametrize("options", [{"memory_budget": 60_000}, {"rank": 40}], ids=repr)
def test_chunking_and_full_rank_change_nothing(x64, options):
    whole = ph.sweep(X, Y, X_TEST, Y_TEST, grid=GRID, tol=1e-9)
    other = ph.sweep(X, Y, X_TEST, Y_TEST, grid=GRID, tol=1e-9, **options)
    np.testing.assert_allclose(other.scores, whole.scores, atol=1e-7)


def test_a_failed_cell_never_wins_and_leaves_the_others_alone():
    sweep = partial(ph.sweep, loss=ph.PHuber(), kernel=ph.Gaussian())
    traced = jax.jit(lambda lam: sweep(X, Y, X_TEST, Y_TEST, grid={"lam": lam}))
    good, mixed = traced(np.array([1e-3, 0.1, 10])), traced(np.array([-1, 0.1, 10]))
    assert mixed.converged.tolist() == [False, True, True] and mixed.failures == 1
    assert mixed.steps[0] == 0 and (mixed.steps[1:] == good.steps[1:]).all()
    np.testing.assert_array_equal(mixed.scores[1:], good.scores[1:])
    assert mixed.best()["lam"] == np.float32(0.1)
    assert np.isnan(traced(-np.ones(3)).best()["lam"])
    with pytest.warns(ph.ConvergenceWarning, match="1 of 3 cells"):
        cut = sweep(X, Y, X, Y, grid={"lam": [1e-5, 10, 100]}, max_steps=int(good.steps[2]))
    assert cut.scores.argmin() == 0 and cut.best()["lam"] == 10


def test_a_wild_validation_label_does_not_change_the_winner_in_float32():
    results = [ph.sweep(X, Y, X_TEST, np.r_[wild, Y_TEST[1:]], grid=GRID) for wild in (1e3, 1e9)]
    assert results[0].best() == results[1].best()
    assert results[0].at_best(results[0].scores) == results[0].scores.min()
    with compilations() as names:
        ph.sweep(X + 1, Y, X_TEST, Y_TEST, grid=GRID | {"lam": [1, 2]})
    assert names == []


@pytest.mark.parametrize(
    ("loss", "kernel", "grid"),
    [
        (Cauchy, Periodic(5.0, 1.0), {"scale": [0.5, 1], "width": [1]}),
        (ph.L1, ph.Matern52, {"bandwidth": [[1.0, 2.0]], "lam": [1e-3, 1]}),
    ],
)
def test_other_losses_and_kernels(x64, loss, kernel, grid):
    first = ph.sweep(X, Y, X_TEST, Y_TEST, grid=grid, loss=loss, kernel=kernel).scores.ravel()[0]
    single = (Cauchy(0.5), kernel) if loss is Cauchy else (ph.L1(), ph.Matern52(np.array([1, 2])))
    model = ph.fit(X, Y, loss=single[0], kernel=single[1], tol=1e-4)
    np.testing.assert_allclose(first, np.abs(model.predict(X_TEST) - Y_TEST).mean(), atol=1e-7)


def test_under_vmap_and_with_constants_under_jit():
    def best(y):
        return ph.sweep(X, y, X_TEST, Y_TEST, grid=GRID).scores.min()

    np.testing.assert_allclose(jax.vmap(best)(jnp.stack([Y, -Y])), [best(Y), best(-Y)], rtol=1e-3)
    assert jax.eval_shape(lambda: best(Y)).shape == ()


def test_progress_goes_to_stderr(capsys, monkeypatch):
    monkeypatch.setattr(host, "tqdm", lambda *a, **k: tqdm(*a, **k | {"delay": 0}))
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    run = partial(ph.sweep, X, Y, X_TEST, Y_TEST, grid=GRID)
    run(progress=False)
    assert capsys.readouterr() == ("", "")
    run()
    out, err = capsys.readouterr()
    assert out == "" and "sweep:" in err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"grid": {"lambda": [1]}}, "'lambda'.*bandwidth, delta, lam, p"),
        ({"grid": {"lam": []}}, "one or more values"),
        ({"grid": {"lam": 1}}, "one or more values"),
        ({"grid": {"delta": [1, 0]}}, "delta must be positive"),
        ({"loss": Cauchy}, "missing field"),
        ({"score": "r2"}, "score must be"),
        ({"score": lambda a, b: jnp.median(a - b), "sample_weight": Y**2}, "one value per row"),
        ({"folds": 41}, "only 40 rows"),
        ({"folds": 1}, "at least 2"),
        ({"folds": np.zeros(40)}, "two different labels"),
        ({"y": Y[:, None]}, "y must have shape"),
        ({"y": np.stack([Y, Y])}, "x must have"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        ph.cross_validate(**{"x": X, "y": Y, "grid": {}} | change)


@pytest.mark.parametrize(("share", "limit"), [(0, 0.13), (0.1, 0.19)])
@pytest.mark.slow
def test_tunes_a_fit_on_airfoil(x64, data_dir, share, limit):
    table, errors = np.loadtxt(data_dir / "uci/airfoil.csv", delimiter=",", skiprows=1), []
    table[:, :-1] /= table[:, :-1].std(0)
    grid = {"bandwidth": [1, 1.5], "lam": [1e-6, 1e-5, 1e-4], "delta": [2, 4], "p": [0, 1]}
    for seed in range(2):
        rng = np.random.default_rng(seed)
        train, test = np.split(rng.permutation(table), [1002])
        x, y = train[:, :-1], train[:, -1]
        y = y + (rng.random(1002) < share) * np.ptp(y) * rng.choice([-1, 1], 1002)
        best = ph.cross_validate(x, y, grid=grid, folds=5).best()
        loss, kernel = ph.PHuber(best["p"], best["delta"]), ph.Gaussian(best["bandwidth"])
        model = ph.fit(x, y, loss=loss, kernel=kernel, lam=best["lam"])
        errors.append(np.mean((model.predict(test[:, :-1]) - test[:, -1]) ** 2) / test[:, -1].var())
    assert np.mean(errors) < limit


@pytest.mark.parametrize(("loss", "share"), [(ph.L1(), 0.6), (ph.Huber(0.1), 0.95)])
def test_a_fine_fit_reaches_the_sweeps_answer_in_fewer_steps(x64, loss, share):
    """From nearly constant to nearly interpolating, where extrapolation can go astray."""
    grid = {"bandwidth": np.geomspace(0.3, 4, 8), "lam": np.logspace(-7, -1, 7)}
    x, y = X[1:], Y[1:]  # an even number of rows would leave L1's intercept open
    swept = ph.sweep(x, y, X_TEST, Y_TEST, grid=grid, loss=loss, tol=1e-9)
    cells = itertools.product(*grid.values())
    models = [ph.fit(x, y, loss=loss, kernel=ph.Gaussian(h), lam=lam, tol=1e-9) for h, lam in cells]
    scores = [np.abs(model.predict(X_TEST) - Y_TEST).mean() for model in models]
    np.testing.assert_allclose(scores, swept.scores.ravel(), atol=1e-5)
    ratios = np.array([model.steps for model in models]) / swept.steps.ravel()
    assert ratios.max() < 2 and np.median(ratios) < share


def test_a_kernel_of_low_rank_and_one_of_full_rank_both_match_ridge_regression(x64):
    x, y = dirty(120)
    x, grid = x[:, :1], {"bandwidth": [0.02, 1.0], "lam": [1e-8, 1e-2]}
    result = ph.sweep(x, y, x, y, grid=grid, loss=ph.L2())
    for (h, lam), score in zip(
        itertools.product(*grid.values()), np.ravel(result.scores), strict=True
    ):
        matrix = gaussian(x, x, h)
        u, v = np.linalg.solve(matrix + len(y) * lam * np.eye(len(y)), np.c_[y, np.ones(len(y))]).T
        residuals = len(y) * lam * (u - u.sum() / v.sum() * v)
        np.testing.assert_allclose(score, np.abs(residuals).mean(), rtol=1e-7)
