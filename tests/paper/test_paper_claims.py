"""Verdicts and summaries, on errors that are made up so that the answer is known."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel

from phuber_jax.paper import claims, tables
from phuber_jax.paper.comparison import edges


@pytest.mark.parametrize("shift", np.linspace(-2, 2, 9))
def test_a_verdict_is_the_paired_t_test(shift):
    common = np.array([10, 500, 90, 3000])  # swamps the difference unless it is paired
    errors = pd.DataFrame({"a": common + shift + np.array([-1, 1, 0.5, -0.5]), "b": common})
    less = ttest_rel(errors["a"], errors["b"], alternative="less").pvalue
    expected = "confirmed" if less < 0.05 else "fails" if less > 0.95 else "undecided"
    assert claims.judge(errors, [("a", "b")])[0] == expected


def test_a_tie_is_undecided():
    assert claims.judge(pd.DataFrame({"a": [1, 2], "b": [1, 2]}), [("a", "b")])[0] == "undecided"


@pytest.mark.parametrize(
    ("labels", "real", "mccr", "claim", "verdict"),
    [
        ("outliers", False, 1.1, claims.BEST_WITH_OUTLIERS, "confirmed"),
        ("outliers", True, 0.9, claims.BEST_WITH_OUTLIERS, "fails"),
        ("clean", True, 0.9, claims.BEST_ON_REAL_DATA, "fails"),
        ("clean", False, 1.2, claims.ALIKE, "confirmed"),
        ("clean", False, 1.3, claims.ALIKE, "fails"),
    ],
)
def test_one_rival_can_sink_a_claim(labels, real, mccr, claim, verdict):
    levels = {"L1": 1.15, "Huber": 1.15, "MCCR": mccr, "p-Huber": 1.0, "p-Huber (p=-2)": 0.1}
    runs = pd.DataFrame(
        {"loss": loss, "seed": seed, "rsse": level * (10 + seed)}
        for loss, level in levels.items()
        for seed in range(3)
    ).assign(problem="sinc", labels=labels, tuned_by="mse")
    (finding,) = claims.on_losses(runs, real)
    assert (finding.claim, finding.verdict) == (claim, verdict)
    assert "MCCR" in finding.evidence


def test_one_failing_case_fails_the_claim():
    findings = [claims.Finding("c", "", "mse", v, "") for v in ("confirmed", "fails", "confirmed")]
    assert tables.verdicts(findings).values.tolist() == [["c", "mse", "fails", 1, 0, 2]]


def test_a_summary_counts_edges_and_failures():
    winners = {"lam": [1e-9, 1e-8, 1e-7], "scale": [np.nan] * 3}
    runs = pd.DataFrame(edges(winners, {"lam": [1e-9, 1e-8, 1e-7], "scale": [1, 2]})).assign(
        loss="L1", rsse=[1, 2, 3], cells=20, unconverged_cells=[0, 4, 1], converged=[1, 1, 0]
    )
    summary = tables.summarise(runs.astype({"converged": bool}), ["loss"])
    assert tables.errors(summary).values.tolist() == [["L1", "2.00 ± 0.58"]]
    counts = tables.diagnostics(summary, ["loss"]).values.tolist()
    assert counts == [["L1", "2 of 3", 2, 0, "5 of 60", 1]]
