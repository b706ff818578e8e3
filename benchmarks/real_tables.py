"""The default estimator beside CatBoost, on real tables with clean labels and with dirty ones."""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import average_precision_score
from sklearn.model_selection import KFold

import phuber_jax as ph

from .real_problems import FAMILIAR, HELD_BACK, Source, Split, split
from .timing import once

LARGER = {"computers": 4000, "deliveries": 6600, "diamonds": 35_000}


class Answer(NamedTuple):
    mean: np.ndarray  # at the test rows, with 90% bounds
    lower: np.ndarray
    upper: np.ndarray
    suspicion: np.ndarray  # of the training rows
    flagged: np.ndarray


def ours(case: Split) -> Answer:
    model = ph.PHuberRegressor(progress=False).fit(case.x, case.y)
    mean, lower, upper = model.model_.summarise(model.encode(case.x_test), [0.05, 0.95]).T
    return Answer(mean, lower, upper, model.outlier_probabilities_, model.outliers_)


def fit_catboost(x: pd.DataFrame, y: np.ndarray, x_test: pd.DataFrame) -> np.ndarray:
    """Default CatBoost's predictions at ``x_test``."""
    from catboost import CatBoostRegressor, Pool

    def pool(x: pd.DataFrame, y: np.ndarray | None = None) -> Pool:
        names = list(x.select_dtypes("category"))
        text = x.astype(dict.fromkeys(names, object)).fillna(dict.fromkeys(names, ""))
        return Pool(text.astype(dict.fromkeys(names, str)), y, cat_features=names)

    model = CatBoostRegressor(thread_count=2, verbose=0, allow_writing_files=False)
    return model.fit(pool(x, y)).predict(pool(x_test))


def catboost(case: Split) -> Answer:
    """Default CatBoost, after dropping the worst tenth of dirty labels by out-of-fold residual.

    Its interval comes from the residuals of the rows whose predictions are nearest.
    """
    expected = _out_of_fold(case.x, case.y)
    errors = case.y - expected
    kept = np.abs(errors) <= np.quantile(np.abs(errors), 0.9 if case.spoilt.any() else 1)
    mean = fit_catboost(case.x[kept], case.y[kept], case.x_test)
    count, distances = max(kept.sum() // 5, 60), np.abs(expected[kept] - mean[:, None])
    near = errors[kept][np.argpartition(distances, count - 1)[:, :count]]
    return Answer(mean, *(mean + np.quantile(near, [0.05, 0.95], axis=1)), np.abs(errors), ~kept)


def _out_of_fold(x: pd.DataFrame, y: np.ndarray) -> np.ndarray:
    expected = np.empty(len(y))
    for seen, unseen in KFold(3, shuffle=True, random_state=0).split(y):
        used = x.columns[x.iloc[seen].nunique() > 1]
        trees = HistGradientBoostingRegressor("absolute_error", max_iter=200, min_samples_leaf=10)
        expected[unseen] = trees.fit(x[used].iloc[seen], y[seen]).predict(x[used].iloc[unseen])
    return expected


def _scored(side: Callable[[Split], Answer], case: Split) -> dict[str, float]:
    (mean, lower, upper, suspicion, flagged), seconds = once(partial(side, case))
    y = case.y_test
    outside = np.abs(y - np.clip(y, lower, upper))
    by_quarter = np.array_split(outside[np.argsort(mean, kind="stable")] == 0, 4)
    return {
        "error": np.mean((mean - y) ** 2) / np.var(y),
        "interval": np.mean(upper - lower + outside * 2 / 0.1) / np.std(y),  # Winkler's score
        "coverage": np.mean(outside == 0),
        "quarter": min(map(np.mean, by_quarter)),
        "total": mean.sum() / y.sum(),
        "flags": np.mean(flagged[~case.spoilt]),
        "precision": average_precision_score(case.spoilt, suspicion)
        if any(case.spoilt)
        else np.nan,
        "seconds": seconds,
    }


def _compare(sources: dict[str, Source], peers: bool) -> None:
    sides, runs = {"ours": ours, "catboost": catboost} if peers else {"ours": ours}, {}
    for name, source in sources.items():
        for seed, labels, side in product((0, 1), ("clean", "dirty"), sides):
            case = split(source, labels == "dirty", seed)
            runs[side, labels, name, seed] = _scored(sides[side], case)
        for side in sides:
            scores = pd.DataFrame({k[1::2]: v for k, v in runs.items() if k[::2] == (side, name)}).T
            clean, dirty = (scores.error[labels].mean() for labels in ("clean", "dirty"))
            first, last = scores.seconds.iloc[[0, -1]]
            times = f"{last:.1f} s, first {first:.1f} s"
            print(
                f"{name}, {side}: error {clean:.3g} clean, {dirty:.3g} dirty; {times}", flush=True
            )
    table = pd.DataFrame(runs).T.rename_axis(["side", "labels", "table", "seed"]).sort_index()
    means = table.groupby(["side", "labels", "table"]).mean()
    peer = means.loc["catboost"] if peers else np.nan * means.loc["ours"]
    for side in sides:
        print(f"\n{side}\n{_headline(means.loc[side], peer).dropna(how='all').round(3)}")
    if peers:
        ratios = table.seconds["ours"] / table.seconds["catboost"]
        warm, first = ratios["dirty"].xs(1, level="seed"), ratios["clean"].xs(0, level="seed")
        print(f"time over CatBoost's: warm {warm.median():.2f}, first {first.median():.2f}")


def _headline(scores: pd.DataFrame, peer: pd.DataFrame) -> pd.DataFrame:
    """Each frame has a row for each kind of labels and table."""
    figures = {
        "error over CatBoost's": (scores.error / peer.error, "median"),
        "the same, worst table": (scores.error / peer.error, "max"),
        "over CatBoost's on clean labels": (scores.error / peer.error["clean"], "median"),
        "interval score over CatBoost's": (scores.interval / peer.interval, "median"),
        "coverage": (scores.coverage, "mean"),
        "coverage, worst quarter": (scores.quarter, "mean"),
        "worst error of a total": ((scores.total - 1).abs(), "max"),
        "honest rows flagged": (scores["flags"], "mean"),
        "average precision": (scores.precision, "mean"),
    }
    return pd.DataFrame({k: v.groupby("labels").agg(how) for k, (v, how) in figures.items()}).T


def real_tables(peers: bool) -> None:
    _compare(FAMILIAR, peers)


def held_back(peers: bool) -> None:
    _compare(HELD_BACK, peers)


def larger_tables(peers: bool) -> None:
    """Dirty labels. Each side runs twice, and the first time includes compilation."""
    for (name, rows), side in product(LARGER.items(), [ours, catboost][: 1 + peers]):
        case = split(FAMILIAR[name], True, 0, rows)
        scores = {"first": _scored(side, case)["seconds"], **_scored(side, case)}
        figures = ", ".join(f"{key} {value:.3g}" for key, value in scores.items())
        print(f"{name}, {rows:,} rows, {side.__name__}: {figures}", flush=True)


def sizes(peers: bool) -> None:
    """On each side of the sizes at which the ensemble changes; dirty labels, four seeds."""
    for rows in 89, 90, 200, 201, 2048, 2060:
        cases = (split(FAMILIAR["diamonds"], True, seed, rows) for seed in range(4))
        scores = pd.DataFrame([_scored(ours, case) for case in cases]).mean()
        figures = ", ".join(f"{key} {scores[key]:.3g}" for key in ("error", "flags", "coverage"))
        print(f"{rows:,} rows: {figures}", flush=True)
