"""``phuber fit`` and ``phuber predict``, from files to files."""

import contextlib
import io
import os
import signal
import subprocess
import sys
import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import phuber_jax as ph
from phuber_jax.cli import main
from phuber_jax.cli.selection import Choice, select
from phuber_jax.cli.summary import describe_data
from phuber_jax.tables import Options
from phuber_jax.tables import table as table_module
from phuber_jax.tables.table import open_table

# A test run that was started in the background hands on a Ctrl-C that is ignored.
MAIN = """import signal, sys; from phuber_jax.cli import main
signal.signal(signal.SIGINT, signal.default_int_handler); sys.exit(main())"""
COMMAND = [sys.executable, "-c", MAIN]
SCORES = ["score", "probability"]
ROWS = 80
WRONG = {10: 40.0, 50: -30.0}  # by row: what is added to the target
COST = "cost $ per_$ \\x"  # not valid as Matplotlib's mathematics


def truth(frame):
    return 3 * frame[COST] + 2 * (frame["colour"] == "red")


def sample(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "name": [f"=A{row}" for row in range(ROWS)],
            COST: rng.uniform(-1, 1, ROWS).round(4),
            "colour": rng.choice(["red", "blue"], ROWS),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 99, ROWS), "D"),
        }
    )
    return frame.assign(y=(truth(frame) + 0.1 * rng.normal(size=ROWS)).round(4))


def phuber(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
    return SimpleNamespace(status=status, out=out.getvalue(), err=err.getvalue())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fitted")


@pytest.fixture(scope="module")
def fitted(folder):
    frame = sample(0)
    frame.loc[list(WRONG), "y"] += list(WRONG.values())
    frame.loc[3, "y"] = frame.loc[5, "day"] = None
    data, model, report = folder / "data.csv", folder / "model.npz", folder / "report"
    data.write_text("A title\n\n" + frame.to_csv(index=False, lineterminator="\n"))
    run = phuber("fit", data, "--target", "Y", "--out", model, "--report", report)
    assert run.status == 0, run.err
    return SimpleNamespace(frame=frame, data=data, model=model, report=report, out=run.out)


def predict(model, frame, folder, *options, **dialect):
    frame.to_csv(folder / "new.csv", index=False, **dialect)
    run = phuber("predict", model, folder / "new.csv", "--out", folder / "out.csv", *options)
    assert run.status == 0, run.err
    return pd.read_csv(folder / "out.csv", **dialect), run.out


def test_fit_gives_an_account(fitted):
    for fact in (
        "79 rows and 3 columns",
        "header is on line 3",
        "Skipped 1 row with no 'y'",
        "Left out as an identifier: 'name'",
        "Allowed for 1 missing value of 'day'",
        ph.PHuberRegressor.load(fitted.model).summary(),
    ):
        assert fact in fitted.out
    lines = [line.split() for line in fitted.out.splitlines()]
    model, constant = (next(w for w in lines if w[-1:] == [end]) for end in ("model", "constant"))
    y = fitted.frame["y"].dropna()
    assert float(constant[0]) == pytest.approx((y - y.median()).abs().mean(), rel=1e-3)
    assert float(model[1]) < 0.15 * float(constant[1])
    assert lines[lines.index(["Features", "by", "relevance"]) + 3][1] == "day"
    worst = lines[lines.index(["line", "observed", "expected", "score"]) + 1]
    assert (int(worst[0]), float(worst[1])) == (14, pytest.approx(fitted.frame["y"][10]))


def test_fit_points_out_categories_that_differ_only_in_case(tmp_path):
    (path := tmp_path / "data.csv").write_text("c,y\n" + "red,1\nRED,2\nblue,3\n" * 2)
    with open_table(path, Options()) as (file, parts):
        selection = select(file, parts, Choice("y"))
    assert describe_data(selection).endswith("kept apart: 'RED', 'red'.")


def test_report_lists_the_wrong_rows(fitted):
    flagged = pd.read_csv(fitted.report / "flagged.csv")[:2]
    assert flagged["line"].tolist() == [row + 4 for row in WRONG]
    assert flagged["name"].tolist() == [f"'=A{row}" for row in WRONG]
    np.testing.assert_allclose(flagged["expected"], truth(flagged), atol=0.3)
    for name in ("fit", "residuals", "relevance"):
        assert (fitted.report / f"{name}.png").read_bytes().startswith(b"\x89PNG")


def test_a_late_flagged_row_decides_the_byte_order_mark(fitted, tmp_path):
    data = tmp_path / "data.csv"
    data.write_text(fitted.data.read_text().replace("=A50,", "Zoë,"), encoding="utf-8")
    assert phuber("fit", data, "--target", "y", "--report", tmp_path).status == 0
    assert (tmp_path / "flagged.csv").read_bytes().startswith(b"\xef\xbb\xbf")


def test_names_without_a_font_give_one_warning(fitted, tmp_path):
    data = tmp_path / "data.csv"
    data.write_text(fitted.data.read_text().replace("colour", "ཁ་དོག"), encoding="utf-8")
    with warnings.catch_warnings(action="always"):
        run = phuber("fit", data, "--target", "y", "--report", tmp_path)
    assert (run.status, run.err.count("\n"), "font" in run.err) == (0, 1, True)
    assert pd.read_csv(tmp_path / "flagged.csv").columns[2] == "ཁ་དོག"


def test_predict_keeps_every_row_in_order(fitted, tmp_path):
    new = sample(1)
    new.loc[7, "day"] = None
    result, out = predict(fitted.model, new, tmp_path)
    assert list(result) == [*new, "prediction", "lower", "upper", "score", "probability"]
    assert result["name"].tolist() == ["'" + name for name in new["name"]]
    assert (result["prediction"] - truth(new)).abs().mean() < 0.1
    assert new["y"].between(result["lower"], result["upper"]).mean() > 0.75
    assert "Allowed for 1 missing value of 'day'" in out
    narrow, _ = predict(fitted.model, new, tmp_path, "--coverage", 0.5)
    assert (narrow["upper"] < result["upper"]).all()


def test_predictions_do_not_depend_on_how_the_file_is_saved(fitted, tmp_path, monkeypatch):
    new = sample(1)
    clean, _ = predict(fitted.model, new, tmp_path)
    monkeypatch.setattr(table_module, "CHUNK_CELLS", 130)
    messy = new.iloc[:, ::-1].rename(columns=lambda name: f" {name.upper()} ")
    result, _ = predict(fitted.model, messy, tmp_path, sep=";", decimal=",", encoding="utf-8-sig")
    np.testing.assert_allclose(result.iloc[:, -5:], clean.iloc[:, -5:], atol=1e-9)


def test_predict_scores_the_rows_that_hold_the_target(fitted, tmp_path):
    new = sample(1)
    new.loc[4, "y"] += 25
    new.loc[[6, 9], "y"] = None
    typed = new.astype({"y": object})
    typed.loc[9, "y"] = "pending"
    result, out = predict(fitted.model, typed, tmp_path)
    found = ph.PHuberRegressor.load(fitted.model).diagnose(new[[COST, "colour", "day"]], new["y"])
    np.testing.assert_allclose(result[SCORES], found[SCORES].abs(), atol=1e-8)
    assert np.flatnonzero(result["probability"] > 0.5).tolist() == [4]
    assert "Scored the 78 rows with a number for 'y', and flagged 1" in out
    unlabelled, _ = predict(fitted.model, new.drop(columns="y"), tmp_path)
    assert list(unlabelled)[-3:] == ["prediction", "lower", "upper"]
    renamed, _ = predict(fitted.model, new.rename(columns={"y": "z"}), tmp_path, "--target", "z")
    np.testing.assert_array_equal(renamed[SCORES], result[SCORES])


@pytest.mark.parametrize(
    ("name", "cell", "cause"),
    [("new.csv", "1,234", "--decimal"), ("new.xlsx", "=1+1", "never computed")],
)
def test_a_target_that_cannot_be_read_costs_only_its_score(fitted, tmp_path, name, cell, cause):
    new, path, out = sample(1).drop(columns="name"), tmp_path / name, tmp_path / "out.csv"
    new = new.assign(**{COST: 0, "y": [2, 2, cell, *[2] * (ROWS - 3)]})
    (new.to_csv if name.endswith("csv") else new.to_excel)(path, index=False)
    run = phuber("predict", fitted.model, path, "--out", out)
    assert f"Could not score 1 row. {path}, line 4" in run.out and cause in run.out
    result = pd.read_csv(out)
    assert np.flatnonzero(result["score"].isna()).tolist() == [2]
    assert result["prediction"].notna().all()


def test_an_oversized_table_is_refused_before_jax_is_loaded(tmp_path):
    (wide := tmp_path / "wide.csv").write_text("1," * 30_000)
    script = "import sys; from phuber_jax.cli import main; print(main(), 'jax' in sys.modules)"
    arguments = ["predict", "model.npz", wide, "--out", tmp_path / "out.csv"]
    run = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
    assert run.stdout == "1 False\n" and "20,000 columns" in run.stderr


@pytest.mark.parametrize("label", ["Total", ""])
def test_predict_skips_the_totals_that_fit_skips(fitted, tmp_path, label):
    new = sample(1)
    new.loc[ROWS] = [label, new[COST].sum(), None, None, new["y"].sum()]
    result, out = predict(fitted.model, new, tmp_path)
    assert len(result) == ROWS and f"Skipped the totals from line {ROWS + 2} on" in out


def test_groups_and_error_bars_reach_the_estimator(tmp_path):
    frame = sample(0).assign(who=np.arange(ROWS) // 4, sd=[0.05, 0.2] * (ROWS // 2))
    frame.to_csv(data := tmp_path / "data.csv", index=False)
    model, options = tmp_path / "model.npz", ["--group", "who", "--errors", "sd"]
    run = phuber("fit", data, "--target", "y", "--out", model, *options)
    assert "Each of 20 groups is held out whole" in run.out
    x, y = frame[[COST, "colour", "day"]], frame["y"]
    direct = ph.PHuberRegressor().fit(x, y, groups=frame["who"], y_error=frame["sd"])
    saved = ph.PHuberRegressor.load(model)
    np.testing.assert_allclose(saved.held_out_predictions_, direct.held_out_predictions_, atol=1e-6)
    for new, bars in (frame, frame["sd"]), (frame.drop(columns=["sd", "who"]), None):
        result, _ = predict(model, new, tmp_path)
        np.testing.assert_allclose(result[SCORES], saved.diagnose(x, y, bars)[SCORES].abs())
    pending = frame.astype({"sd": object})
    pending.loc[[3, 4, 7], "sd"], pending.loc[[3, 4], "y"] = "tbd", None
    result, out = predict(model, pending, tmp_path)
    assert np.flatnonzero(result["score"].isna()).tolist() == [3, 4, 7]
    assert "Could not score 1 row." in out and "line 9: 'tbd'" in out


def test_contamination_and_verified_reach_the_estimator(tmp_path):
    frame, path, model = sample(0).assign(checked=""), tmp_path / "data.csv", tmp_path / "model.npz"
    frame.loc[[5, 15, 25, 35], "y"] += [40, 30, 20, 10]
    frame.loc[[5, 6, 7], "checked"] = ["Yes", "0", "TRUE"]
    frame.to_csv(path, index=False)
    options = ["--verified", "checked", "--contamination", "0.03", "--out", model]
    run = phuber("fit", path, "--target", "y", *options)
    saved = ph.PHuberRegressor.load(model)
    assert "2 verified rows" in run.out and "they move the total" in run.out
    assert saved.contamination == 0.03 and "checked" not in saved.feature_names_in_
    assert not saved.outliers_[5] and saved.outliers_.sum() <= 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--contamination", "0.7"], "--contamination: must be auto or a number from 0 to 0.5"),
        (["--verified", "colour"], "is not a mark for --verified"),
        (["--verified", "y"], "cannot be both the target and the verified marks"),
    ],
)
def test_invalid_contamination_and_verified_are_named(options, message, tmp_path):
    sample(0).to_csv(path := tmp_path / "data.csv", index=False)
    run = phuber("fit", path, "--target", "y", *options)
    assert run.status != 0 and message in run.err


def test_standard_output_is_appended_to_and_holds_only_the_table(fitted, tmp_path):
    (log := tmp_path / "log").write_text("earlier\n")
    with log.open("a") as file:
        arguments = ["predict", fitted.model, fitted.data, "--out", "/dev/stdout"]
        run = subprocess.run([*COMMAND, *arguments], stdout=file, stderr=subprocess.PIPE, text=True)
    lines = log.read_text().splitlines()
    assert (lines[0], lines[1][:5], len(lines)) == ("earlier", "name,", ROWS + 2)
    assert f"Wrote {ROWS} rows" in run.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_during_compilation_leaves_nothing(fitted, tmp_path, number):
    arguments = ["fit", fitted.data, "--target", "y", "--out", "model.npz", "--report", "a/b"]
    environment = os.environ | {"JAX_LOG_COMPILES": "1", "JAX_ENABLE_COMPILATION_CACHE": "0"}
    with subprocess.Popen(
        [*COMMAND, *arguments],
        cwd=tmp_path,
        env=environment | {"PYTHONPATH": str(Path(ph.__file__).parent.parent)},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        next(line for line in process.stderr if "Compiling" in line)
        assert len(list(tmp_path.iterdir())) == 2
        process.send_signal(number)
        rest = process.stderr.read()
    assert (process.returncode, list(tmp_path.iterdir())) == (130, [])
    assert "phuber: interrupted.\n" in rest and "Traceback" not in rest and "leaked" not in rest


def test_a_model_fitted_on_decimal_commas_doubts_a_lone_point(fitted, tmp_path):
    commas, new, model = tmp_path / "commas.csv", tmp_path / "new.tsv", tmp_path / "model.npz"
    fitted.frame.to_csv(commas, index=False, sep=";", decimal=",")
    assert phuber("fit", commas, "--target", "y", "--out", model).status == 0
    new.write_text(f"{COST}\tcolour\tday\n1.234\tred\t2024-02-01\n")
    run = phuber("predict", model, new, "--out", tmp_path / "out.csv")
    assert run.status == 1 and "'1.234'" in run.err and "--decimal" in run.err


def test_a_model_saved_by_the_command_works_in_python(fitted, tmp_path):
    new = sample(1)
    new.loc[7, "day"], new.loc[8, "colour"] = None, "green"
    result, out = predict(fitted.model, new, tmp_path)
    estimator, x = ph.PHuberRegressor.load(fitted.model), new[[COST, "colour", "day"]]
    expected = np.c_[estimator.predict(x), *estimator.predict_interval(x)]
    np.testing.assert_allclose(result[["prediction", "lower", "upper"]], expected, atol=1e-8)
    assert "1 missing or unknown value of 'colour'" in out


@pytest.mark.parametrize("named", [True, False])
def test_model_saved_from_python(fitted, tmp_path, named):
    frame, rng = sample(0), np.random.default_rng(0)
    y = np.exp(frame.pop("y") / 2)
    frame.loc[3, COST] = None
    frame = frame.assign(
        sold=rng.random(ROWS) < 0.5,
        shop=pd.Categorical(rng.choice([7, 90, None], ROWS)),
        wait=pd.to_timedelta(rng.integers(0, 5000, ROWS), "min"),
    )
    if not named:  # the table of `fitted`, whose programs are compiled already
        frame = fitted.frame.dropna(subset="y")
        frame, y = frame[[COST, "colour", "day"]], frame["y"]
    x = frame if named else frame.set_axis(range(3), axis="columns")
    estimator = ph.PHuberRegressor().fit(x, y)
    estimator.save(model := tmp_path / "model.npz")
    result, _ = predict(model, frame.iloc[:, ::-1] if named else frame, tmp_path)
    np.testing.assert_allclose(result["prediction"], estimator.predict(x), rtol=1e-8)


def test_a_model_that_the_command_saved_in_format_1_gives_what_it_gave(tmp_path):
    fixtures = Path(__file__).parent.with_name("fixtures")
    expected = pd.read_csv(fixtures / "format-1-categories.csv")
    result, _ = predict(fixtures / "format-1-categories.npz", expected.iloc[:, :-3], tmp_path)
    pd.testing.assert_frame_equal(result, expected, rtol=1e-8)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit dta.csv --target y --out old.csv", "Did you mean data.csv?"),
        ("fit data.csv --target color --out old.csv", "Did you mean 'colour'?"),
        ("fit empty.csv --target y --report new", "empty"),
        ("fit . --target y", "directory"),
        ("fit data.csv", "--target"),
        ("fit data.csv --target y --encoding klingon", "not a text encoding"),
        ("fit data.csv --target y --out data.csv", "would overwrite data.csv"),
        ("fit data.csv --target y --out link.csv", "would overwrite data.csv"),
        ("fit flagged.csv --target y --report .", "would overwrite flagged.csv"),
        ("fit data.csv --target y --out fit.png --report .", "would overwrite fit.png"),
        ("fit data.csv --target y --out nowhere/model.npz", "does not exist"),
        ("fit data.csv --target y --report old.csv", "old.csv"),
        ("predict data.csv flagged.csv --out old.csv", "data.csv"),
        ("predict modl.npz data.csv --out old.csv", "Did you mean model.npz?"),
        ("predict model.npz data.csv --out model.npz", "would overwrite model.npz"),
        ("predict model.npz data.csv --out ./data.csv", "would overwrite data.csv"),
        ("predict model.npz data.csv --out new.xlsx", ".csv or .tsv"),
        ("predict model.npz data.csv --out old.csv --coverage 90", "between 0 and 1"),
        ("predict model.npz data.csv --out old.csv --target colour", "is a feature"),
        ("predict model.npz data.csv --out old.csv --target name", "No row can be scored"),
        ("predict model.npz renamed.csv --out old.csv", "Did you mean 'color'?"),
        ("predict model.npz late.csv --out old.csv", "line 84: 'oops'"),
    ],
)
def test_mistake_gives_one_line_and_changes_nothing(
    fitted, tmp_path, monkeypatch, command, message
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(table_module, "CHUNK_CELLS", 130)
    text = fitted.data.read_text()
    files = {
        "data.csv": text,
        "flagged.csv": text,
        "renamed.csv": text.replace("colour", "color"),
        "late.csv": text + "z,oops,red,2024-01-01,1\n",
        "empty.csv": "",
        "old.csv": "earlier results",
    }
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    (tmp_path / "model.npz").write_bytes(fitted.model.read_bytes())
    (tmp_path / "link.csv").symlink_to("data.csv")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    run = phuber(*command.split())
    assert run.status != 0
    assert message in run.err
    assert run.err.count("\n") == 1
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_help_imports_nothing_heavy():
    script = (
        "import contextlib, sys; from phuber_jax.cli import main\n"
        "with contextlib.suppress(SystemExit): main(['--help'])\n"
        "print({'jax', 'numpy', 'pandas', 'sklearn', 'matplotlib'} & set(sys.modules))"
    )
    out = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert "predict" in out
    assert out.endswith("set()\n")
