"""The page's arithmetic, which needs no fitted model."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from phuber_jax.encoding import Column
from phuber_jax.plots.training import even_sample
from phuber_jax.report import baselines, neighbours, wording
from phuber_jax.report.quality import compare
from phuber_jax.report.slips import Slip, likely_slips
from phuber_jax.tuning.diagnosis import Diagnostics

ROWS = 200
ALL = np.full(ROWS, True)
FOLDS = baselines.assign_folds(np.arange(ROWS))
NUMBER, CATEGORY = Column("n"), Column("c", "category", ("a", "b", "c"))


def test_the_line_is_the_best_cross_validated_ridge_regression():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(ROWS, 30))
    y = 1e6 + x[:, 0] + rng.normal(size=ROWS)
    count, split = ROWS - ROWS // baselines.FOLDS, PredefinedSplit(FOLDS)
    each = [cross_val_predict(Ridge(p * count), x, y, cv=split) for p in baselines.PENALTIES]
    best = min(each, key=lambda predictions: np.sum((predictions - y) ** 2))
    line = baselines.straight_line(x, y, ALL, FOLDS)
    np.testing.assert_allclose(line, np.clip(best, y.min(), y.max()), atol=1e-6, rtol=0)


def test_the_simple_rules_learn_nothing_from_suspect_labels():
    x = np.linspace(-1, 1, ROWS)[:, None]
    trusted = np.arange(ROWS) % 10 != 5
    y = np.where(trusted, 3 * x[:, 0], 1e30)
    np.testing.assert_allclose(
        baselines.straight_line(x, y, trusted, FOLDS), 3 * x[:, 0], atol=1e-6
    )
    means = [y[trusted & (fold != FOLDS)].mean() for fold in FOLDS]
    np.testing.assert_allclose(baselines.constant(y, trusted, FOLDS), means, atol=1e-12)


def test_the_line_can_use_categories_and_missing_values():
    rng = np.random.default_rng(0)
    x = np.c_[rng.normal(1e9, 1, ROWS), rng.integers(3, size=ROWS)]
    x[::7, 0] = x[::9, 1] = np.nan
    y = np.nan_to_num(x[:, 0] - 1e9, nan=5) + 2 * (x[:, 1] == 1) - np.isnan(x[:, 1])
    design = baselines.design_matrix([NUMBER, CATEGORY], x)
    np.testing.assert_allclose(baselines.straight_line(design, y, ALL, FOLDS), y, atol=1e-4)


def test_a_group_shares_its_fold():
    groups = np.arange(ROWS) % 37
    folds = pd.Series(baselines.assign_folds(groups))
    assert (folds.groupby(groups).nunique() == 1).all() and folds.nunique() == baselines.FOLDS


@pytest.mark.parametrize(
    ("size", "verdict"), [(0.5, "better"), (0.99, "no better"), (1.01, "no better"), (2, "worse")]
)
def test_a_verdict_needs_a_difference_that_matters(size, verdict):
    rule = np.abs(np.random.default_rng(0).normal(size=ROWS))
    comparison = compare(size * rule, rule, ALL)
    assert (comparison.verdict, comparison.gain) == (verdict, pytest.approx(1 - size))


def test_an_equally_good_model_is_seldom_called_better():
    errors = np.abs(np.random.default_rng(0).normal(size=(400, 2, ROWS)))
    verdicts = [compare(model, rule, ALL).verdict for model, rule in errors]
    assert verdicts.count("better") <= 16 and verdicts.count("not clearly better") > 80


def test_a_model_cannot_win_by_doubting_the_rows_that_it_gets_wrong():
    trusted = np.arange(ROWS) % 4 > 0
    rule = np.abs(np.random.default_rng(0).normal(size=ROWS))
    model = np.where(trusted, 0.8 * rule, 5)
    assert compare(model, rule, trusted).verdict == "not clearly better"
    wild = [np.where(trusted, errors, 1e30) for errors in (model, rule)]
    assert compare(*wild, trusted).verdict == "better"


def test_one_bad_miss_does_not_hide_a_lead_on_all_other_rows():
    rule = np.r_[0, np.ones(ROWS - 1)]
    assert compare(np.r_[10, rule[1:] / 2], rule, ALL).verdict == "better"


def test_a_lead_in_one_group_may_be_luck():
    groups, rule = np.arange(ROWS) % 4, np.ones(ROWS)
    model = np.where(groups == 0, 0.1, 1.0)
    assert compare(model, rule, ALL).verdict == "better"
    assert compare(model, rule, ALL, groups).verdict == "not clearly better"


def slips(observed, lower, upper, trusted=(40, 50, 60)):
    observed, lower, upper = np.broadcast_arrays(np.array(observed, float, ndmin=1), lower, upper)
    found = Diagnostics(observed, (lower + upper) / 2, lower, upper, observed, observed)
    return likely_slips(found, np.array(trusted, float))


@pytest.mark.parametrize(
    ("observed", "lower", "upper", "slip"),
    [
        (512, 45, 55, Slip("too large", 10)),
        (48_000, 45, 55, Slip("too large", 1000)),
        (0.053, 45, 55, Slip("too small", 1000)),
        (-5.1, -55, -45, Slip("too small", 10)),
        (-47, 45, 55, Slip("sign", 1)),
        (47, -55, -45, Slip("sign", 1)),
        (-999, 45, 55, Slip("sentinel", -999)),
        (999.9, 95, 105, Slip("sentinel", 999.9)),
        (0, 45, 55, Slip("sentinel", 0)),
        (250, 45, 55, None),
        (-512, 45, 55, None),
        (5000, 1, 100, None),  # so wide a range suits some factor, whatever the label
        (5000, -10, 10, None),
        (5000, 0, 0, None),
    ],
)
def test_a_slip_is_named_only_where_it_fits(observed, lower, upper, slip):
    assert slips(observed, lower, upper) == [slip]
    if slip and slip.kind != "sentinel":
        assert lower < slip.undone(observed) < upper


def test_a_value_that_trusted_rows_have_is_no_sentinel():
    assert slips(0, 45, 55, trusted=[0, 1, 50]) == [None]


def test_any_label_that_keeps_recurring_is_a_sentinel_unless_its_rows_are_copies():
    lower = np.linspace(40, 50, 8)
    assert slips(1234, lower, lower + 5) == [Slip("sentinel", 1234)] * 8
    assert slips([1234] * 8, 40, 45) == [None] * 8


def test_labels_that_recur_by_chance_among_many_suspects_are_not_sentinels():
    truth = np.random.default_rng(0).normal(50, 4, 10_000)
    assert set(slips(10 * truth.round(), truth - 2, truth + 2)) == {Slip("too large", 10)}
    assert not any(slips(truth.round() + 150, truth - 2, truth + 2))


def similar(columns, relevance, x, count=2):
    x = np.array(x, float)
    rows = np.array([0]), np.arange(1, len(x))
    return neighbours.most_similar(columns, np.array(relevance), x, *rows, count)[0].tolist()


def test_similar_rows_agree_where_it_matters():
    x = [[5, 0], [5, 1], [1e9, 0], [6, 2], [900, 0], [7, 1], [8, 1]]
    assert similar([NUMBER, CATEGORY], [0.99, 0.01], x) == [1, 3]
    assert similar([NUMBER, CATEGORY], [0.01, 0.99], x) == [4, 2]
    assert similar([NUMBER], [1], [[np.nan], [1], [2], [np.nan], [3]], count=1) == [3]
    assert similar([NUMBER], [1], [[1], [2]], count=3) == [1]


def test_similar_rows_are_found_in_any_chunk(monkeypatch):
    monkeypatch.setattr(neighbours, "CHUNK", 7)
    x = np.random.default_rng(0).permutation(100)[:, None]
    nearest = np.argsort(np.abs(x - x[0])[:, 0])[1:5]
    assert set(similar([NUMBER], [1], x, count=4)) == set(nearest)


def test_a_sample_meets_every_phase_of_a_table_that_repeats():
    sample = even_sample(np.arange(35_000), 5000)
    assert len(set(sample)) == 5000 and np.bincount(sample % 7).min() > 600


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (wording.number(1234567.89), "1,234,567.89"),
        (wording.number(1995), "1995"),
        (wording.number(-0.1 - 0.2), "-0.3"),
        (wording.number(-0.0), "0"),
        (wording.number(1e30), "1e+30"),
        (wording.estimate(123456.7, 35_000), "123,000"),
        (wording.estimate(1e6 + 0.01234, 0.02), "1,000,000.012"),
        (wording.percent(0.998), "over 99%"),
        (wording.percent(0.001), "under 1%"),
        (wording.chance(1.0), "over 99%"),
        (wording.cell(pd.Timestamp("2024-03-01")), "2024-03-01"),
        (wording.cell(pd.NA), "(missing)"),
        (wording.cell(np.float32(0.1)), "0.1"),
        (wording.cell(123456789.0), "123,456,789"),
        (wording.cell(("a", 1)), "('a', 1)"),
        (wording.decoded(19783.0, Column("d", "date"), 100), "2024-03-01"),
    ],
)
def test_values_are_written_as_people_write_them(written, expected):
    assert written == expected
