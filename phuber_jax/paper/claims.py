"""Judge the paper's claims on differences that are paired by seed."""

from collections.abc import Iterable, Iterator
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from .contenders import IN_PAPER, RIVALS

ALIKE = "All losses fit alike under Gaussian noise"
BEST_WITH_OUTLIERS = "p-Huber is best with outliers"
P_MATTERS = "p matters"
DELTA_HARDLY_MATTERS = "delta hardly matters"
BEST_ON_REAL_DATA = "p-Huber is best on the real data"
CLAIMS = ALIKE, BEST_WITH_OUTLIERS, P_MATTERS, DELTA_HARDLY_MATTERS, BEST_ON_REAL_DATA

MARGIN = 1.25  # errors count as alike up to this ratio
CONFIDENCE = 0.95
VERDICTS = ("fails", "undecided", "confirmed")  # a claim of several parts gets the earliest


class Finding(NamedTuple):
    claim: str
    case: str
    tuned_by: str
    verdict: str
    evidence: str


def judge(
    errors: pd.DataFrame, pairs: Iterable[tuple[Any, Any]], margin: float = 1
) -> tuple[str, str]:
    """Whether ``errors[a] < margin * errors[b]`` for every pair, and the least favourable pair.

    ``errors`` has a row per seed. The test is Student's, one-sided, on the paired differences.
    """
    factor = "" if margin == 1 else f"{margin} x "
    gaps = pd.DataFrame({f"{a} - {factor}{b}": errors[a] - margin * errors[b] for a, b in pairs})
    mean, error = gaps.mean(), gaps.sem()
    t: Any = (mean / error).fillna(0)
    worst, limit = t.idxmax(), stats.t.ppf(CONFIDENCE, len(errors) - 1)
    verdict = "fails" if t[worst] > limit else "confirmed" if t[worst] < -limit else "undecided"
    return verdict, f"{worst} = {with_error(mean[worst], error[worst])}"


def with_error(mean: Any, error: Any) -> str:
    """A mean and its standard error, rounded to two digits of the error."""
    digits = int(np.clip(1 - np.floor(np.log10(error)), 0, 6)) if error > 0 else 4
    return f"{mean:.{digits}f} ± {error:.{digits}f}"


def on_losses(runs: pd.DataFrame, real: bool = False) -> Iterator[Finding]:
    """The claim that each problem and kind of labels bears on."""
    for _, group in runs.groupby(["problem", "labels", "tuned_by"], sort=False):
        problem, labels, score = group.iloc[0][["problem", "labels", "tuned_by"]]
        errors = group.pivot(index="seed", columns="loss", values="rsse")
        if labels == "clean" and not real:
            yield Finding(ALIKE, problem, score, *judge(errors, permutations(IN_PAPER, 2), MARGIN))
        else:
            claim = BEST_ON_REAL_DATA if labels == "clean" else BEST_WITH_OUTLIERS
            yield Finding(claim, problem, score, *judge(errors, [("p-Huber", r) for r in RIVALS]))


def on_p(runs: pd.DataFrame) -> Finding:
    """The p of the paper's Figure 2 should beat that of its Table 2."""
    verdict = judge(_by(runs, "p"), [("(p=0.5)", "(p=2.53)")])
    return Finding(P_MATTERS, f"sinc, delta={runs['delta'].iloc[0]:g}", "mae", *verdict)


def on_delta(runs: pd.DataFrame) -> Finding:
    errors = _by(runs, "delta")
    verdict = judge(errors, permutations(errors.columns, 2), MARGIN)
    return Finding(DELTA_HARDLY_MATTERS, f"sinc, p={runs['p'].iloc[0]:g}", "mae", *verdict)


def _by(runs: pd.DataFrame, name: str) -> pd.DataFrame:
    errors = runs.pivot(index="seed", columns=name, values="rsse")
    return errors.rename(columns=lambda value: f"({name}={value:g})")
