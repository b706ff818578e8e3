"""The page as a browser shows it, and the plots. The tests share three fits."""

import base64
import copy
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import phuber_jax as ph
from phuber_jax.cli import main

pytest.importorskip("jinja2")  # a GPU image may lack it

ROWS = 120
TARGET = "</title><script>ran=1</script>"
DOSE, SITE, DAY = r"$\bad{x}$ <b>", '"><img src=x onerror=ran=1>', "{{ 7*7 }} 日"
SITES = {"<svg onload=ran=1>": 0, "=SUM(A1) &amp;": 6, r"$a^$ ]]> $\b$": 12}
TENFOLD, SENTINEL, SIGN, SHIFTED = WRONG = [10, 30, 50, 70]
FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
)


def truth(X):
    season = np.sin((X[DAY] - pd.Timestamp("2024-01-01")).dt.days / 40)
    return 50 + 8 * np.sin(2 * X[DOSE]) + X[SITE].map(SITES) + 4 * season


@dataclass(eq=False)
class Fitted:
    model: ph.PHuberRegressor
    X: pd.DataFrame | np.ndarray
    y: pd.Series | np.ndarray
    path: Path


def fitted(X, y, path, **options):
    model = ph.PHuberRegressor(progress=False).fit(X, y)
    ph.write_report(model, X, y, path, **options)
    return Fitted(model, X, y, path)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fitted")


@pytest.fixture(scope="module")
def table(folder):
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=ROWS), "D")
    columns = {DOSE: rng.uniform(-2, 2, ROWS).round(3), SITE: rng.choice(list(SITES), ROWS)}
    X = pd.DataFrame({**columns, DAY: days})
    y = (truth(X) + rng.normal(0, 0.5, ROWS)).round(2).rename(TARGET)
    y[WRONG] = [10 * y[TENFOLD], -999, -y[SIGN], y[SHIFTED] + 25]
    return fitted(X, y, folder / "table.html", lines=np.arange(ROWS) + 2)


@pytest.fixture(scope="module")
def noise(table, folder):
    y = np.random.default_rng(1).uniform(40, 60, ROWS)
    return fitted(table.X, y, folder / "noise.html")


@pytest.fixture(scope="module")
def line(folder):
    x = np.linspace(-3, 3, 60)[:, None]
    y = 2 * x[:, 0] + np.random.default_rng(0).normal(0, 0.3, 60) + 9 * (np.arange(60) == 20)
    return fitted(x, y, folder / "line.html")


@pytest.fixture(scope="module")
def browser():
    webdriver = pytest.importorskip("selenium.webdriver")
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("chromium and chromedriver must be on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0  # it will not start in a sandbox then
    for flag in (*FLAGS, *["--no-sandbox"] * as_root):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as started:
        yield started


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    plt.close("all")


def show(browser, path, width=1200):
    screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    browser.get(path.as_uri())


def find(within, selector):
    return within.find_elements("css selector", selector)


def texts(within, selector):
    return [element.text for element in find(within, selector)]


def chart_words(image):
    svg = ElementTree.fromstring(base64.b64decode(image.get_attribute("src").split(",")[1]))
    return {text.text for text in svg.findall(".//{*}text")}


def with_diagnostics(model, **changes):
    changed = copy.copy(model)
    changed.tuned_ = replace(model.tuned_, diagnostics=model.tuned_.diagnostics._replace(**changes))
    changed.outliers_ = changed.tuned_.diagnostics.outliers
    changed.held_out_predictions_ = changed.tuned_.diagnostics.held_out
    return changed


def test_markup_and_formulas_stay_text(browser, table):
    show(browser, table.path)
    assert browser.title == texts(browser, "h1")[0] == f"Report on {TARGET}"
    assert not find(browser, "script, svg, [onerror], [onload], bdi *")
    assert set(texts(browser, "figure h3")) == {DOSE, SITE, DAY}
    first = find(browser, ".suspect")[0]
    assert set(texts(first, "thead th")) == {"Line", TARGET, DOSE, SITE, DAY}
    assert table.X[SITE][int(texts(first, ".own th")[0]) - 2] in texts(first, ".own td")
    drawn = set().union(*map(chart_words, find(browser, "img")))
    assert {DOSE, DAY, *SITES, f"observed {TARGET}"} <= drawn


@pytest.mark.parametrize("width", [320, 700, 1400])
@pytest.mark.parametrize(("name", "images"), [("table", 4), ("noise", 1), ("line", 1)])
def test_it_fits_the_screen_and_needs_nothing_else(browser, request, name, images, width):
    show(browser, request.getfixturevalue(name).path, width)
    overflow, sizes, addresses, fetched = browser.execute_script("""
        document.querySelectorAll("details").forEach(part => part.open = true);
        const page = document.documentElement;
        return [
            page.scrollWidth - page.clientWidth,
            [...document.images].map(image => image.width / image.naturalWidth),
            [...document.querySelectorAll("*")].flatMap(
                part => ["src", "srcset", "href"].flatMap(name => part.getAttribute(name) ?? [])),
            performance.getEntriesByType("resource").length,
        ];""")
    assert (overflow, fetched, len(sizes)) == (0, 0, images)
    assert all(0.65 < size < 1.5 for size in sizes)  # so the charts' text can be read
    assert all(address.startswith(("data:", "#")) for address in addresses)
    assert browser.get_log("browser") == []  # where a blocked request would be reported


def test_each_suspect_has_its_evidence(browser, table):
    show(browser, table.path)
    cards = {int(texts(card, ".where bdi")[0]) - 2: card for card in find(browser, ".suspect")}
    assert sorted(cards) == WRONG and texts(browser, ".alert strong") == ["4 rows look wrong"]
    assert {row: texts(card, ".slip") for row, card in cards.items()} == {
        TENFOLD: [f"10 times too large: {table.y[TENFOLD] / 10:g} would fit"],
        SENTINEL: ["a code for “no value”"],
        SIGN: [f"the wrong sign: {-table.y[SIGN]:g} would fit"],
        SHIFTED: [],
    }
    assert not any(texts(cards[SHIFTED], "tbody th"))
    find(cards[SHIFTED], "summary")[0].click()
    for row, card in cards.items():
        assert float(texts(card, ".observed")[0]) == pytest.approx(table.y[row])
        assert texts(card, ".chance") == ["over 99%"]
        bounds = [float(bound) for bound in texts(card, ".range")[0].split(" to ")]
        assert bounds == pytest.approx(
            list(table.model.diagnose().loc[row, "lower":"upper"]), 0.002
        )
        similar = [int(line) - 2 for line in texts(card, "tbody th")[1:]]
        assert len(set(similar) - set(WRONG)) == 3
        assert (table.X[SITE][similar] == table.X[SITE][row]).all()


def test_a_correction_outside_the_range_is_only_close(browser, table, tmp_path):
    found, corrected = table.model.tuned_.diagnostics, table.y[TENFOLD] / 10
    lower, upper = found.lower.copy(), found.upper.copy()
    lower[TENFOLD], upper[TENFOLD] = corrected - 2.2, corrected - 0.2
    model = with_diagnostics(table.model, lower=lower, upper=upper)
    ph.write_report(model, table.X, table.y, tmp_path / "page.html")
    show(browser, tmp_path / "page.html")
    assert f"10 times too large: {corrected:g} would be close" in texts(browser, ".suspect .slip")


def test_the_figures_are_those_of_the_trusted_rows(browser, table):
    show(browser, table.path)
    trusted = table.model.diagnose().drop(WRONG)
    model, straight, constant = map(float, texts(browser, "#quality .figure"))
    misses = trusted["observed"] - trusted["expected"]
    assert model == pytest.approx(np.sqrt(np.mean(misses**2)), rel=0.005)
    assert constant == pytest.approx(trusted["observed"].std(), rel=0.02)
    assert 3 * model < straight < constant
    inside = trusted["observed"].between(trusted["lower"], trusted["upper"]).mean()
    assert texts(browser, "#coverage .figure")[0] == f"{inside:.0%}"
    assert texts(browser, ".tile strong")[:2] == [
        "The model beats a constant and a straight line",
        "Its ranges hold",
    ]


def test_the_simple_rules_leave_out_whole_groups(browser, table, tmp_path):
    ph.write_report(table.model, table.X, table.y, tmp_path / "page.html", groups=table.X[SITE])
    show(browser, tmp_path / "page.html")
    y, site = table.y.drop(WRONG), table.X[SITE].drop(WRONG)
    others = site.map({name: y[site != name].mean() for name in SITES})
    constant = float(texts(browser, "#quality .figure")[-1])
    assert constant == pytest.approx(np.sqrt(np.mean((y - others) ** 2)), rel=0.005)


def test_long_and_unprintable_names_break_nothing(browser, table, tmp_path):
    model, levels = copy.copy(table.model), {name: "W\0\n" + "W" * 300 + name for name in SITES}
    dose, site, day = model.columns_
    model.columns_ = dose, replace(site, levels=tuple(map(levels.get, site.levels))), day
    X = table.X.assign(**{SITE: table.X[SITE].map(levels)})
    ph.write_report(model, X, table.y, tmp_path / "page.html", target="\x0b" + "W" * 300)
    show(browser, tmp_path / "page.html", width=320)
    assert [image.get_property("naturalWidth") > 0 for image in find(browser, "img")] == [True] * 4
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 320


def test_without_a_signal_it_says_so_and_draws_no_effects(browser, noise):
    show(browser, noise.path)
    assert texts(browser, ".warning strong") == ["The model is no better than a constant"]
    assert not find(browser, "figure") and "No row looks wrong" in texts(browser, ".tile strong")


def test_on_a_line_it_says_that_a_line_would_do(browser, line):
    show(browser, line.path)
    assert texts(browser, ".warning strong") == ["The model is no better than a straight line"]
    assert "the model's curve" in chart_words(find(browser, "img")[0])
    assert texts(browser, ".where") == ["Row 20"]
    assert sorted(texts(browser, ".suspect tbody th")[1:3]) == ["19", "21"]


def test_narrow_ranges_are_pointed_out(browser, table, tmp_path):
    expected = table.model.held_out_predictions_
    model = with_diagnostics(table.model, lower=expected - 0.2, upper=expected + 0.2)
    ph.write_report(model, table.X, table.y, tmp_path / "page.html")
    show(browser, tmp_path / "page.html")
    assert texts(browser, ".warning strong") == ["Its ranges are too narrow"]


def test_it_says_what_is_cut_and_where_the_rest_is(browser, table, tmp_path, monkeypatch):
    monkeypatch.setattr("phuber_jax.report.suspects.MOST_LISTED", 2)
    monkeypatch.setattr("phuber_jax.report.quality.MOST_ROWS", 100)
    monkeypatch.setattr("phuber_jax.report.quality.MOST_FEATURES", 4)
    monkeypatch.setattr("phuber_jax.plots.drawing.MOST_POINTS", 90)
    monkeypatch.setattr("phuber_jax.plots.effects.MOST_EFFECTS", 1)
    ph.write_report(table.model, table.X, table.y, tmp_path / "page.html", listed_in="all.csv")
    show(browser, tmp_path / "page.html")
    assert (len(find(browser, ".suspect")), len(find(browser, "#patterns li"))) == (2, 3)
    for words in (
        "All 4 are in all.csv",
        "comparison uses a sample of 100 rows",
        "line uses the 2 columns",
        "chart shows a sample of 90 rows",
        "Not shown: 2 more columns",
    ):
        assert words in texts(browser, "main")[0]


def test_rows_without_weight_may_hold_anything(browser, table, tmp_path):
    dropped, found = np.arange(ROWS) < 5, table.model.tuned_.diagnostics._asdict()
    model = with_diagnostics(
        table.model, **{name: np.where(dropped, np.nan, found[name]) for name in found}
    )
    X = table.X.assign(**{DOSE: table.X[DOSE].mask(dropped, np.inf)}).rename(index="r{}".format)
    ph.write_report(model, X, table.y.mask(dropped), tmp_path / "page.html")
    show(browser, tmp_path / "page.html")
    assert "115 rows" in texts(browser, "header")[0]
    assert sorted(texts(browser, ".where")) == [f"Row r{row}" for row in WRONG]


def test_the_command_writes_the_page_with_the_files_lines(browser, table, tmp_path):
    data = table.X.set_axis(["dose", "site", "day"], axis=1).assign(y=table.y)
    data.to_csv(tmp_path / "data.csv", index=False)
    assert main(["fit", str(tmp_path / "data.csv"), "--target=y", f"--report={tmp_path}"]) == 0
    show(browser, tmp_path / "report.html")
    lines = pd.read_csv(tmp_path / "flagged.csv")["line"]
    assert texts(browser, ".where") == [f"Line {line}" for line in lines]
    assert sorted(lines - 2) == WRONG and "flagged.csv" in texts(browser, "#suspects")[0]


def test_a_saved_model_gives_the_same_page(line, tmp_path):
    line.model.save(tmp_path / "model.npz")
    with plt.style.context("dark_background"):
        model = ph.PHuberRegressor.load(tmp_path / "model.npz")
        ph.write_report(model, line.X, line.y, tmp_path / "page.html")
    assert (tmp_path / "page.html").read_bytes() == line.path.read_bytes()


def test_other_data_is_refused_and_an_earlier_page_is_kept(table, tmp_path):
    (path := tmp_path / "page.html").write_text("earlier")
    model, X, y = table.model, table.X, table.y
    grouped = copy.copy(model)
    grouped.model_ = replace(model.model_, imputer=replace(model.model_.imputer, grouped=True))
    old = ph.PHuberRegressor.load(Path(__file__).parents[1] / "fixtures/format-1.npz")
    for arguments, options, message in (
        ((model, X[:9], y), {}, "120 training rows"),
        ((model, X, y[:9]), {}, "120 training labels"),
        ((model, X, y[::-1]), {}, "in the order"),
        ((model, X.iloc[:, ::-1], y), {}, "feature names"),
        ((model, X, y), {"lines": [1]}, "lines must have one value"),
        ((grouped, X, y), {}, "pass the same groups"),
        ((old, X, np.zeros(len(old.outliers_))), {}, "Fit it again"),
        ((ph.PHuberRegressor(), X, y), {}, "not fitted"),
    ):
        with pytest.raises(ValueError, match=message):
            ph.write_report(*arguments, path, **options)
    assert path.read_text() == "earlier" and list(tmp_path.iterdir()) == [path]


def test_several_targets_are_refused(table, tmp_path):
    X, y, several = table.X, np.c_[table.y, table.y], ph.PHuberRegressor()
    several.estimators_ = [table.model] * 2
    for call in (
        lambda: ph.write_report(table.model, X, y, tmp_path / "page.html"),
        lambda: ph.plots.plot_fit(table.model, X, y),
        lambda: ph.plots.plot_observed(several, y),
        lambda: ph.plots.plot_residuals(several, table.y),
        lambda: ph.plots.plot_effect(several, X),
        lambda: ph.plots.plot_effects(several, X),
        lambda: ph.plots.plot_relevance(several),
    ):
        with pytest.raises(ValueError, match="estimators_"):
            call()


def test_a_numbers_effect_is_the_true_one_within_a_narrow_band(table):
    ax = ph.plots.plot_effect(table.model, table.X, feature=DOSE)
    dose, mean = ax.lines[0].get_data()
    assert np.std(mean - 8 * np.sin(2 * dose)) < 0.25 and ax.get_xlabel() == DOSE
    band = ax.collections[0].get_paths()[0].vertices
    edges = band[band[:, 0] == dose[100], 1]
    assert edges.min() < mean[100] < edges.max() < edges.min() + 1.5


def test_a_categorys_levels_are_ordered_by_their_effects(table):
    ax = ph.plots.plot_effect(table.model, table.X, feature=SITE)
    assert [label.get_text() for label in ax.get_yticklabels()] == list(SITES)
    np.testing.assert_allclose(np.diff(ax.lines[0].get_xdata()), 6, atol=0.7)
    ax.figure.canvas.draw()  # which would fail if a name were read as a formula


def test_a_dates_effect_is_drawn_against_dates(table):
    ax = ph.plots.plot_effect(table.model, table.X, feature=DAY)
    days, mean = ax.lines[0].get_data()
    since = days - (pd.Timestamp("2024-01-01") - pd.Timestamp(0)).days
    assert np.std(mean - 4 * np.sin(since / 40)) < 0.3
    assert "Mar" in [label.get_text() for label in ax.get_xticklabels()]


def test_a_short_cycle_gets_a_finer_grid(table):
    cyclic = copy.copy(table.model)
    cyclic.hyperparameters_ = {"periods": [(2, 7.0)]}
    days = ph.plots.plot_effect(cyclic, table.X, feature=DAY).lines[0].get_xdata()
    assert np.diff(days).max() < 0.5


def test_the_grid_of_effects_has_the_important_features_or_those_named(table):
    assert len(ph.plots.plot_effects(table.model, table.X).axes) == 3
    assert ph.plots.plot_effects(table.model, table.X, features=[0]).axes[0].get_xlabel() == DOSE
    for features, message in (
        (["dose"], "must be one of"),
        ([3], "must be one of"),
        ([], "at least"),
    ):
        with pytest.raises(ValueError, match=message):
            ph.plots.plot_effects(table.model, table.X, features=features)


def test_observed_against_expected_keeps_wild_labels_at_the_edge(table):
    ax = ph.plots.plot_observed(table.model, table.y)
    rows = next(line for line in ax.lines if line.get_label() == "rows")
    np.testing.assert_array_equal(rows.get_ydata(), table.y.drop(WRONG))
    assert 0 < ax.get_ylim()[0] < ax.get_ylim()[1] < 110


def test_the_page_loads_only_on_use_and_without_the_reader():
    program = (
        "import sys, phuber_jax as ph; assert 'jinja2' not in sys.modules; ph.write_report;"
        "assert not {'phuber_jax.tables', 'phuber_jax.cli'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True, cwd=Path(__file__).parents[2])
