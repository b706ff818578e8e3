"""Reading, downloading and splitting the real data."""

import hashlib
import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pandas as pd
import pytest

from phuber_jax.paper import stock, studies, uci
from phuber_jax.tables import Options

YACHT = np.random.default_rng(0).normal(size=(40, 7))
PRICES = np.round(50 * np.exp(np.random.default_rng(0).normal(0, 0.02, 96).cumsum()), 4)


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A loopback server with a made-up yacht file, and an empty cache."""
    file = tmp_path / "site" / uci.SOURCES["yacht"].path
    file.parent.mkdir(parents=True)
    np.savetxt(file, YACHT)
    source = uci.SOURCES["yacht"]._replace(sha256=hashlib.sha256(file.read_bytes()).hexdigest())
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setitem(uci.SOURCES, "yacht", source)
        monkeypatch.setattr(uci, "BASE_URL", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setattr(uci.pooch, "os_cache", lambda name: tmp_path / "cache")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server, file
        server.shutdown()


def test_a_file_is_downloaded_once(mirror):
    assert np.allclose(uci.load("yacht", None), YACHT)
    mirror[1].unlink()
    assert np.allclose(uci.load("yacht", None), YACHT)


def test_a_changed_file_is_refused_and_not_kept(mirror, tmp_path):
    np.savetxt(mirror[1], 2 * YACHT)
    with pytest.raises(uci.Unavailable, match="wrong SHA-256"):
        uci.load("yacht", None)
    assert not list((tmp_path / "cache").iterdir())


def test_no_network_says_how_to_supply_the_file(mirror):
    mirror[0].shutdown()
    mirror[0].server_close()
    with pytest.raises(uci.Unavailable, match=r"DIR/raw/yacht_hydrodynamics\.data and pass --data"):
        uci.load("yacht", None)


@pytest.mark.parametrize("problem", uci.SOURCES)
def test_the_published_files_match_their_hashes_and_the_csv(problem, data_dir, tmp_path):
    source = uci.SOURCES[problem]
    shutil.copytree(data_dir / "raw", tmp_path / "raw", copy_function=shutil.copyfile)
    (tmp_path / "raw").chmod(0o700)
    digest = hashlib.sha256((tmp_path / "raw" / source.name).read_bytes()).hexdigest()
    assert digest == source.sha256
    np.testing.assert_allclose(uci.load(problem, tmp_path), uci.load(problem, data_dir))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (YACHT[:, 1:], "7 columns"),
        (YACHT * [1, 1, 1, 1, 1, 1, 0], "is constant"),
        (np.where(YACHT[2, 1] == YACHT, np.nan, YACHT), "line 4: column 2"),
    ],
)
def test_a_wrong_uci_table_is_named(table, message, tmp_path):
    (tmp_path / "uci").mkdir()
    pd.DataFrame(table).add_prefix("x").to_csv(tmp_path / "uci/yacht.csv", index=False)
    with pytest.raises(ValueError, match=message):
        uci.load("yacht", tmp_path)


def test_random_splits_share_no_row_and_corrupt_only_training_labels(x64):
    keys, table = studies.seed_keys(0, 2), np.arange(1800.0).reshape(900, 2)
    study = studies.table_study(keys, "yacht", table)
    assert study.y.shape == (2, 600)
    assert np.array_equal(np.sort(np.hstack([study.y, study.truth])), [table[:, 1]] * 2)
    assert not np.array_equal(*study.y)
    dirty = studies.corrupted(keys, study)
    moves = (dirty.y - study.y) / np.ptp(study.y, 1, keepdims=True)
    assert set(moves.flat) == {-1, 0, 1}
    assert np.abs(moves).mean() == pytest.approx(0.1, abs=0.03)
    assert dirty.truth is study.truth


def test_the_stock_never_sees_its_future():
    days = np.arange(96.0)
    study = stock.stock_study(np.exp(days**2 / 2000), splits=50)

    def day_of(log_return):
        return np.round(1000 * log_return + 0.5)

    tested = np.round(np.sqrt(2000 * np.log(study.truth)))
    assert np.array_equal(tested, days[66:].reshape(3, 10))
    assert np.array_equal(day_of(study.y), tested[:, :1] + np.arange(-60, 0))
    assert np.array_equal(day_of(study.x_test), tested[..., None] + np.arange(-5, 0))
    assert np.array_equal(day_of(study.x), day_of(study.y)[..., None] + np.arange(-5, 0))
    np.testing.assert_allclose(study.yesterday, np.exp((tested - 1) ** 2 / 2000))


def test_a_constant_price_is_refused():
    with pytest.raises(ValueError, match="stands still"):
        stock.stock_study(np.ones(96), splits=2)


def read(tmp_path, edit, column=None):
    dates = pd.bdate_range("2019-01-01", periods=len(PRICES))
    table = pd.DataFrame({"Date": dates, "Open": PRICES + 1, "Close": PRICES, "Volume": 7})
    edit(table).to_csv(tmp_path / "prices.csv", index=False)
    return stock.read_prices(tmp_path / "prices.csv", column, Options())


@pytest.mark.parametrize(
    ("edit", "column", "expected"),
    [
        (lambda t: t[::-1], None, PRICES),
        (lambda t: t.rename(columns={"Open": "Adj Close"}), None, PRICES + 1),
        (lambda t: t[["Date", "Close"]].rename(columns={"Close": "Kurs"}), None, PRICES),
        (lambda t: t.assign(Close=t.Close[1:]), None, PRICES[1:]),
        (lambda t: t, "open", PRICES + 1),
        (lambda t: t.assign(Volume=["halted", *t.Volume[1:]]), None, PRICES),
    ],
)
def test_price_files_in_their_usual_forms(edit, column, expected, tmp_path):
    np.testing.assert_allclose(read(tmp_path, edit, column), expected)


@pytest.mark.parametrize(
    ("edit", "column", "message"),
    [
        (lambda t: t.drop(columns="Date"), None, "no column of dates"),
        (lambda t: t.drop(columns="Close"), None, "--price with one of 'Date', 'Open', 'Volume'"),
        (lambda t: t, "Shut", "no column 'Shut'"),
        (lambda t: t, "Date", "line 2.*is not a number"),
        (lambda t: t.assign(Close=0), None, "line 2: the price is not positive"),
        (lambda t: t.assign(Date=t.Date[1:]), None, "line 2: the price has no date"),
        (lambda t: pd.concat([t, t]), None, "line 98: the price is the second of its day"),
        (lambda t: t[:40], None, "40 prices"),
    ],
)
def test_a_wrong_price_file_is_named(edit, column, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, edit, column)
