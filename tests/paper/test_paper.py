"""``phuber reproduce`` end to end. Every problem is cut to sinc's shape, to compile only once."""

from dataclasses import replace

import jax
import matplotlib.image
import numpy as np
import pandas as pd
import pytest

import phuber_jax as ph
from phuber_jax.cli import main
from phuber_jax.paper import claims, comparison, items, sensitivity, stock, studies, uci
from phuber_jax.paper.contenders import SMOOTH, Smooth

pytestmark = pytest.mark.slow

PRICES = np.round(50 * np.exp(np.random.default_rng(0).normal(0, 0.02, 152).cumsum()), 4)


def small_friedman(keys, number, labels):
    study = studies.friedman_study(keys, 2, labels, n=100)
    x, x_test = study.x[..., 2:3], study.x_test[..., 2:3]
    return replace(study, problem=f"Friedman {number}", x=x, x_test=x_test, folds=5)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """Everything, with a made-up airfoil and stock, and neither concrete nor yacht."""
    data, out = tmp_path_factory.mktemp("data"), tmp_path_factory.mktemp("out") / "new"
    for folder in "uci", "stock":
        (data / folder).mkdir()
    x = np.linspace(0, 500, 150)
    airfoil = pd.DataFrame({"x": x, "y": 100 + np.sin(x / 100)})
    airfoil.to_csv(data / "uci/airfoil.csv", index=False)
    prices = pd.DataFrame({"date": pd.bdate_range("2019-01-01", periods=152), "close": PRICES})
    prices.to_csv(data / "stock/prices.csv", index=False, encoding="utf-16")
    options = "--seeds=2", "--encoding=utf-16", f"--data={data}", f"--out={out}"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(items, "friedman_study", small_friedman)
        patch.setattr(comparison, "MAX_STEPS", 200)
        patch.setattr(stock, "LAGS", 1)
        patch.setitem(uci.SOURCES, "airfoil", uci.SOURCES["airfoil"]._replace(columns=2))
        for problem in studies.SEARCHES:
            patch.setitem(studies.SEARCHES, problem, studies.SEARCHES["sinc"])
        assert main(["reproduce", "all", *options]) == 0
    return out


def test_the_report_has_every_picture_and_claim_and_says_what_it_skipped(out):
    report = (out / "report.md").read_text(encoding="utf-8")
    for name in *(f"figure{k}.png" for k in range(1, 6)), "heatmap.png":
        assert f"({name})" in report
        assert matplotlib.image.imread(out / name).std() > 0.03
    for text in *claims.CLAIMS, "Skipped concrete", "Skipped yacht", "uci/yacht.csv":
        assert text in report


def test_the_tables_have_every_row_and_equal_grids(out):
    table1, table2, table3, table4 = (pd.read_csv(out / f"table{k}.csv") for k in range(1, 5))
    assert [len(table) for table in (table1, table2, table3, table4)] == [8, 6, 60, 44]
    assert (set(table1.delta), set(table2.p)) == ({0.7}, {2.53})
    assert table1.set_index("p").rsse[0.0] < table1.set_index("p").rsse[2.53]
    assert table3[table3.loss != "L1"].cells.nunique() == 1
    assert (table3.standard_error > 0).all()
    assert (set(table4.d), set(table4.m)) == ({1}, {150})
    assert table4.query("problem == 'airfoil' and labels == 'clean'").rsse.max() < 0.05


def test_the_baseline_is_yesterdays_price(out):
    today, yesterday = PRICES[-50:].reshape(2, 25), PRICES[-51:-1].reshape(2, 25)
    expected = np.mean(((today - yesterday) ** 2).mean(1) / today.var(1))
    table = pd.read_csv(out / "table4.csv").set_index("loss")
    np.testing.assert_allclose(table.rsse["yesterday's price"], expected, rtol=1e-5)


def test_the_same_seed_gives_the_same_tables(out, tmp_path, capsys):
    def table1(*options):
        assert main(["reproduce", "--seeds=2", f"--out={tmp_path}", *options]) == 0
        return (tmp_path / "table1.csv").read_bytes()

    assert table1() == (out / "table1.csv").read_bytes()
    assert capsys.readouterr().out.strip() == (tmp_path / "report.md").read_text("utf-8").strip()
    assert table1("table1", "--seed=1") != (out / "table1.csv").read_bytes()


def test_test_data_chooses_nothing(x64):
    study = studies.sinc_study(studies.seed_keys(0, 2), "outliers")
    other = replace(study, x_test=5 * study.x_test, truth=-study.truth)
    first, second = comparison.compare(study).runs, comparison.compare(other).runs
    pd.testing.assert_frame_equal(first.drop(columns="rsse"), second.drop(columns="rsse"))
    assert (first.rsse < second.rsse).all()


def test_reported_errors_are_those_of_plain_fits(out, x64):
    keys = studies.seed_keys(0, 2)
    study = studies.sinc_study(keys, "outliers")
    x, y, x_test, truth = study.x[1], study.y[1], study.x_test[1], study.truth[1]

    def predict(run, loss, tol, x, y, x_test):
        model = ph.fit(x, y, loss=loss, kernel=ph.Gaussian(run.bandwidth), lam=run.lam, tol=tol)
        return np.asarray(model.predict(x_test))

    run = sensitivity.sensitivity(keys).query("seed == 1 and p == 1.5 and delta == 0.2").iloc[0]
    f = predict(run, ph.PHuber(1.5, 0.2), 1e-4, x, y, x_test)
    assert run.rsse == pytest.approx(np.mean((f - truth) ** 2) / truth.var(), rel=1e-4)

    run = pd.read_csv(out / "figure5_runs.csv").query("seed == 1 and loss == 'p-Huber'").iloc[0]
    scaled = (x - x.mean()) / x.std(), (y - y.mean()) / y.std(), (x_test - x.mean()) / x.std()
    f = y.mean() + y.std() * predict(run, ph.PHuber(0.5, run.scale), comparison.TOL, *scaled)
    assert run.rsse == pytest.approx(np.mean((f - truth) ** 2) / truth.var(), rel=1e-4)


def test_the_shared_loss_is_each_of_its_members(x64):
    r = np.linspace(-3, 3, 11)
    losses = ph.Huber(0.7), ph.MCCR(0.7), ph.PHuber(0.5, 0.7), ph.PHuber(-2, 0.7)
    shared = jax.jit(jax.vmap(lambda member: Smooth(member, 0.7)(r)))(np.arange(len(SMOOTH)))
    np.testing.assert_allclose(shared, jax.jit(lambda: [loss(r) for loss in losses])())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("table5", "no item 'table5'"),
        ("--seeds 1", "at least 2"),
        ("--seed -1", "--seed must be"),
        ("--stock prices.csv", "are for table4"),
        ("all --data nowhere", "--data must be a folder"),
        ("--out file", "--out must be a folder"),
        ("all --data . --stock missing.csv", "missing.csv"),
    ],
)
def test_mistakes_are_named_before_anything_is_written(
    arguments, message, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    assert main(["reproduce", *arguments.split()]) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "results").exists()
