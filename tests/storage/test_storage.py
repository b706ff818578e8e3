from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from oracles import Periodic, dirty, run_python

import phuber_jax as ph

FIXTURES = Path(__file__).parents[1] / "fixtures"
X, NAMES = np.array([[0.5, -1.0], [3.0, 0.0]]), ["dose", "größe"]


@pytest.fixture
def saved():
    return ph.PHuberRegressor.load(FIXTURES / "format-1.npz")


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_a_format_1_file_opens_whole(saved):
    np.testing.assert_allclose(saved.predict(X), [0.38357800, -1.22693928], atol=1e-7)
    np.testing.assert_allclose(
        saved.predict_interval(X), [[0.20052037, -2.68485896], [0.56663562, 0.23098041]], atol=1e-7
    )
    assert saved.feature_names_in_.tolist() == NAMES
    assert np.flatnonzero(saved.outliers_).tolist() == [0, 10, 20]
    assert "phuber_table" in saved.notes_ and "exact" in saved.summary()


@pytest.mark.parametrize("settings", [{}, {"kernel": ph.Matern52(np.array([1.0, 2.0])), "p": 0}])
def test_a_new_process_without_x64_predicts_the_same(settings, tmp_path, x64):
    x, y = dirty(120)
    estimator = ph.PHuberRegressor(progress=False, **settings).fit(x, y)
    estimator.save(tmp_path / "model")
    np.save(
        tmp_path / "expected.npy", np.c_[x, estimator.predict(x), *estimator.predict_interval(x)]
    )
    code = """
import sys, numpy as np, phuber_jax as ph
model = ph.PHuberRegressor.load(sys.argv[1] + "/model")
table = np.load(sys.argv[1] + "/expected.npy")
x = table[:, :2]
np.testing.assert_allclose(np.c_[x, model.predict(x), *model.predict_interval(x)], table, atol=1e-9)
print(model.kernel, model.bandwidth, model.p)
"""
    assert run_python(code, tmp_path) == (
        "Matern52(bandwidth=array([1., 2.])) None 0\n" if settings else "None None None\n"
    )


def test_a_format_1_file_is_saved_again_whole(saved, tmp_path):
    saved.save(tmp_path / "again.npz")
    again, x = ph.PHuberRegressor.load(tmp_path / "again.npz"), pd.DataFrame(X, columns=NAMES)
    np.testing.assert_array_equal(again.predict_interval(x), saved.predict_interval(x))
    assert (again.summary(), again.notes_) == (saved.summary(), saved.notes_)
    with pytest.raises(ValueError, match="Fit it again"):
        again.diagnose(x, [0, 1])


def test_a_format_2_file_opens_whole():
    saved = ph.PHuberRegressor.load(FIXTURES / "format-2.npz")
    expected = pd.read_csv(FIXTURES / "format-2.csv")
    x = expected[saved.feature_names_in_]
    found = saved.diagnose(x, expected["observed"]).assign(std=saved.predict(x, True)[1])
    pd.testing.assert_frame_equal(found, expected[found.columns], rtol=1e-6)
    assert np.flatnonzero(saved.outlier_scores_ > 20).tolist() == [0, 10, 20]
    assert saved.notes_ == {"unit": "µg"} and saved.warm_start and "at least 0" in saved.summary()


def test_a_format_3_file_opens_whole():
    """A series with a week, a step and error bars, fitted sequentially; cut to one member."""
    saved = ph.PHuberRegressor.load(FIXTURES / "format-3.npz")
    expected = pd.read_csv(FIXTURES / "format-3.csv")
    x = expected[["day"]]
    found = saved.diagnose(x, expected["observed"], expected["y_error"])
    found = found.assign(std=saved.predict(x, True)[1])
    pd.testing.assert_frame_equal(found, expected[found.columns], rtol=1e-6)
    assert np.flatnonzero(saved.outliers_).tolist() == [10, 45]
    assert saved.hyperparameters_["periods"] == [(0, 7)]
    assert saved.hyperparameters_["steps"] == [19753.5]


def test_a_format_4_file_opens_whole():
    """Two targets, each cut to one member."""
    saved = ph.PHuberRegressor.load(FIXTURES / "format-4.npz")
    expected = pd.read_csv(FIXTURES / "format-4.csv", header=[0, 1])
    found = saved.diagnose(expected["x"], expected.xs("observed", axis=1, level=1))
    pd.testing.assert_frame_equal(found, expected[found.columns], rtol=1e-6)
    assert np.argwhere(saved.outliers_).tolist() == [[5, 0], [17, 1]]
    assert saved.estimators_[1].model_.members[0].posterior.model.loss.delta > 0


@pytest.mark.parametrize("version", [5, 6])
def test_a_table_model_opens_whole(version, tmp_path):
    """A table with spare columns, a category and a missing value; cut to one member."""
    ph.PHuberRegressor.load(FIXTURES / f"format-{version}.npz").save(tmp_path / "again.npz")
    expected = pd.read_csv(FIXTURES / f"format-{version}.csv")
    for path in (FIXTURES / f"format-{version}.npz", tmp_path / "again.npz"):
        saved = ph.PHuberRegressor.load(path)
        x = expected[saved.feature_names_in_]
        found = saved.diagnose(x, expected["observed"]).assign(std=saved.predict(x, True)[1])
        pd.testing.assert_frame_equal(found, expected[found.columns], rtol=1e-6)
        assert np.flatnonzero(saved.outliers_).tolist() == [5, 17]


def test_a_small_model_makes_a_small_file_that_can_warm_start(tmp_path):
    x, y = dirty(90)
    estimator = ph.PHuberRegressor(progress=False, warm_start=True).fit(x, y)
    estimator.save(tmp_path / "model.npz")
    assert (tmp_path / "model.npz").stat().st_size < 150_000
    loaded = ph.PHuberRegressor.load(tmp_path / "model.npz")
    np.testing.assert_array_equal(loaded.predict_interval(x), estimator.predict_interval(x))
    np.testing.assert_array_equal(loaded.fit(x, y).predict(x), estimator.fit(x, y).predict(x))


def test_a_kernel_of_your_own_is_refused_and_a_composite_one_is_kept(saved, tmp_path):
    saved.set_params(kernel=2.0 * ph.Gaussian(3.0) + ph.Linear(4.0) * ph.Matern32(5.0))
    saved.save(tmp_path / "model.npz")
    assert ph.PHuberRegressor.load(tmp_path / "model.npz").kernel == saved.kernel
    with pytest.raises(ValueError, match="your own Periodic"):
        saved.set_params(kernel=ph.Gaussian() + Periodic(1, 1)).save(tmp_path / "model.npz")


def test_damaged_foreign_and_newer_files_are_refused(tmp_path):
    path, whole = tmp_path / "model.npz", (FIXTURES / "format-1.npz").read_bytes()
    middle = len(whole) // 2
    flipped = (
        whole[:middle]
        + bytes(byte ^ 1 for byte in whole[middle : middle + 300])
        + whole[middle + 300 :]
    )
    for contents in (b"", b"a,b\n1,2\n", whole[:middle], flipped):
        path.write_bytes(contents)
        with pytest.raises(ValueError, match="not a phuber_jax model, or it is damaged"):
            ph.PHuberRegressor.load(path)
    np.savez(path, format_version=np.array([{}]))  # pickled, so it must not be opened
    with pytest.raises(ValueError, match="not a phuber_jax model"):
        ph.PHuberRegressor.load(path)
    np.savez(path, format_version=7)
    with pytest.raises(ValueError, match="newer release"):
        ph.PHuberRegressor.load(path)


def test_a_failed_save_keeps_the_old_file(saved, tmp_path, monkeypatch):
    def full_disk(file, **arrays):
        file.write(b"half")
        raise OSError("no space")

    (tmp_path / "model.npz").write_bytes(b"old")
    monkeypatch.setattr(np, "savez_compressed", full_disk)
    with pytest.raises(OSError, match="no space"):
        saved.save(tmp_path / "model.npz")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]
