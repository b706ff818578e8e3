"""The default estimator beside the best peer of each cell."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.ensemble import HistGradientBoostingRegressor

import phuber_jax as ph

from .baseline import svr_search
from .hard_problems import HARD
from .problems import FRIEDMAN, WIDE, Problem, draw, wide_table
from .timing import once

KINDS = ("clean", "impulse", "one_sided")
PROBLEMS = (*FRIEDMAN, "airfoil", "concrete", "yacht")
# Functions that played no part in designing the tuner: features, and the function on a unit cube.
UNSEEN = {
    "ripple": (2, lambda x: np.cos(14 * np.hypot(*(x - 0.5).T))),
    "ridge": (8, lambda x: np.tanh(3 * (x - 0.5) @ np.linspace(1, -1, 8))),
    "kink": (4, lambda x: np.abs(x[:, 0] - x[:, 1]) + (x[:, 2] > 0.6) * x[:, 3]),
    "sparse": (30, lambda x: np.sin(5 * x[:, 3]) * np.exp(x[:, 17]) + x[:, 9]),
    "growth": (3, lambda x: np.exp(3 * x[:, 0] * x[:, 1]) + x[:, 2]),
}


def _fit(problem: Problem) -> ph.PHuberRegressor:
    return ph.PHuberRegressor(progress=False).fit(problem.x, problem.y)


def _fit_each(problems: list[Problem]) -> tuple[tuple, tuple[float, ...], float]:
    """The models, each one's seconds, and their mean RSSE."""
    models, seconds = zip(*(once(partial(_fit, p)) for p in problems), strict=True)
    errors = [p.rsse(m.predict(p.x_test)) for p, m in zip(problems, models, strict=True)]
    return models, seconds, float(np.mean(errors))


def accuracy(peers: bool) -> None:
    ratios, ours, theirs = {}, [], []
    recorded = pd.read_csv(
        Path(__file__).with_name("peer_errors.csv"), comment="#", index_col=[0, 1]
    )
    for name in PROBLEMS:
        for kind in KINDS:
            peer = recorded.loc[name, kind].min()
            problems = [draw(name, kind, seed) for seed in range(3)]
            models, seconds, error = _fit_each(problems)
            ratios[name, kind] = error / peer
            ours.append(seconds[-1])
            line = f"{name} {kind}: RSSE {error:.2g}, ratio {error / peer:.2f}; {seconds[-1]:.2f} s"
            line += f" (first call {seconds[0]:.2f} s)" * (kind == KINDS[0])
            if peers:
                scaled = problems[-1].standardised()
                theirs.append(once(partial(svr_search, scaled.x, scaled.y, scaled.x_test))[1])
                line += f", SVR search {theirs[-1]:.2f} s"
            print(line + (_diagnostics(problems, models) if name in FRIEDMAN else ""), flush=True)
    clean = [ratio for (_, kind), ratio in ratios.items() if kind == "clean"]
    dirty = [ratio for (_, kind), ratio in ratios.items() if kind != "clean"]
    print(
        f"ratio: corrupted {gmean(dirty):.2f}, clean {gmean(clean):.2f}, "
        f"worst {max(clean + dirty):.2f}"
    )
    print(
        f"a warm fit {np.mean(ours):.2f} s"
        + (f", SVR search {np.mean(theirs):.2f} s" if peers else "")
    )


def _diagnostics(problems: list[Problem], models: tuple[ph.PHuberRegressor, ...]) -> str:
    rng, inside = np.random.default_rng(9), []
    for problem, model in zip(problems, models, strict=True):
        observed = problem.truth + problem.noise * rng.standard_normal(len(problem.truth))
        lower, upper = model.predict_interval(problem.x_test)
        inside.append((lower <= observed) & (observed <= upper))
    flagged, changed = (
        np.array([m.outliers_ for m in models]),
        np.array([p.changed for p in problems]),
    )
    text = f"; covers {np.mean(inside):.1%}; flags {flagged[~changed].mean():.2%} of clean rows"
    if changed.any():
        text += f"; precision {changed[flagged].mean():.3f}, recall {flagged[changed].mean():.3f}"
    return text


def fresh(peers: bool) -> None:
    """Other seeds and other functions, beside the two peers that can be run here."""
    problems = {name: draw(name, "impulse", seed=11) for name in PROBLEMS}
    for name, (features, function) in UNSEEN.items():
        rng = np.random.default_rng(12)
        x, x_test = rng.random((500, features)), rng.random((1000, features))
        y = function(x) + 0.15 * function(x).std() * rng.standard_normal(500)
        problems[name] = Problem(x, y, x_test, function(x_test)).with_labels("one_sided", 0, rng)
    for name, problem in problems.items():
        line = f"{name}: RSSE {problem.rsse(_fit(problem).predict(problem.x_test)):.2g}"
        if peers:
            p = problem.standardised()
            line += f", SVR {p.rsse(svr_search(p.x, p.y, p.x_test)):.2g}"
            line += f", L1 boosting {p.rsse(boosting(p)):.2g}"
        print(line, flush=True)


def wide(peers: bool) -> None:
    """Few rows for each feature, where a learnt kernel can fit noise."""
    for n, features in (100, 30), (500, 100), (200, 300):
        for name in WIDE:
            problems = [wide_table(name, n, features, seed) for seed in range(10, 13)]
            models, seconds, error = _fit_each(problems)
            line = f"{n} x {features} {name}: RSSE {error:.2g} in {seconds[-1]:.2f} s"
            if peers:
                searches = [once(partial(svr_search, p.x, p.y, p.x_test)) for p in problems]
                errors = [p.rsse(found) for p, (found, _) in zip(problems, searches, strict=True)]
                line += f", SVR {np.mean(errors):.2g} in {searches[-1][1]:.2f} s"
                line += f", L1 boosting {np.mean([p.rsse(boosting(p)) for p in problems]):.2g}"
            print(line + _diagnostics(problems, models), flush=True)


def boosting(problem: Problem) -> np.ndarray:
    model = HistGradientBoostingRegressor(loss="absolute_error", max_iter=500, random_state=0)
    return model.fit(problem.x, problem.y).predict(problem.x_test)


def hard(peers: bool) -> None:
    for name, case in HARD.items():
        errors = [p.rsse(_fit(p).predict(p.x_test)) ** 0.5 for p in map(case.draw, range(6))]
        usual, other = np.mean(errors[:3]), np.mean(errors[3:])
        verdict = "" if max(usual, other) <= case.limit else " MISSED"
        print(
            f"{name}: {usual:.3f}, fresh seeds {other:.3f}, limit {case.limit}{verdict}", flush=True
        )
