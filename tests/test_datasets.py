import jax
import numpy as np
import pytest
from sklearn import datasets as oracle
from sklearn.metrics import r2_score

from phuber_jax import datasets

KEY = jax.random.key(0)


@pytest.mark.parametrize("number", [1, 2, 3])
def test_friedman_matches_scikit_learn_and_section_3_3(number, x64):
    x, f = getattr(oracle, f"make_friedman{number}")(50_000, random_state=0)
    np.testing.assert_allclose(getattr(datasets, f"friedman{number}")(x), f, 1e-10, 1e-12)
    data = jax.device_get(datasets.make_friedman(KEY, number, len(x)))
    np.testing.assert_allclose(data.x.mean(0), x.mean(0), rtol=0.02)
    np.testing.assert_allclose(np.ptp(data.x, 0), np.ptp(x, 0), rtol=0.001)
    noise = data.y - data.truth
    tau1 = 1 if number == 1 else f.std() / np.sqrt(3)
    assert noise[~data.outliers].std() == pytest.approx(tau1, rel=0.02)
    assert np.abs(noise[data.outliers]).mean() == pytest.approx(np.ptp(f), rel=0.08)


def test_noise_has_the_distribution_of_3_1(x64):
    noise, hit = jax.device_get(datasets.noise(KEY, 50_000, tau1=0.5, tau2=20.0, share=0.2))
    assert np.array_equal(hit, np.abs(noise) > 10)
    assert [(noise > 10).mean(), (noise < -10).mean()] == pytest.approx([0.1, 0.1], abs=0.005)
    assert (np.abs(noise[hit]) - 20).std() == pytest.approx(0.5, rel=0.03)
    assert not datasets.noise(KEY, 50_000, tau1=0.5, tau2=0.0)[1].any()


def test_sinc_is_3_2():
    np.testing.assert_allclose(datasets.sinc(np.array([0, 0.5, 2])), [1, 2 / np.pi, 0], atol=1e-6)


def test_outliers_leave_the_other_rows_alone():
    clean, dirty = datasets.make_sinc(KEY, share=0.0), datasets.make_sinc(KEY)
    assert clean.y.dtype == np.float32
    assert dirty.outliers.any()
    assert np.array_equal(clean.x, dirty.x)
    np.testing.assert_allclose(np.abs(dirty.y - clean.y), dirty.outliers, atol=1e-6)


def test_vmap_over_keys_and_shares_equals_a_loop():
    def make(key, share):
        return datasets.make_sinc(key, share=share).y

    keys, shares = jax.random.split(KEY, 2), np.array([0.1, 0.5])
    batch = jax.jit(jax.vmap(make))(keys, shares)
    np.testing.assert_allclose(batch, list(map(make, keys, shares)), atol=1e-6)


def test_rsse_is_one_minus_r2_along_the_last_axis():
    predictions, targets = np.random.default_rng(0).normal(size=(2, 3, 40))
    r2 = r2_score(targets.T, predictions.T, multioutput="raw_values")
    np.testing.assert_allclose(datasets.rsse(predictions, targets), 1 - r2, rtol=1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: datasets.make_friedman(KEY, 4), "number must be 1, 2 or 3"),
        (lambda: datasets.make_sinc(KEY, 0), "n must be"),
        (lambda: datasets.make_sinc(KEY, share=10), "share must be"),
        (lambda: datasets.make_friedman(KEY, 1, tau1=-1.0), "tau1 must be"),
        (lambda: datasets.make_sinc(KEY, tau2=np.inf), "tau2 must be"),
        (lambda: datasets.friedman2(np.ones((4, 3))), "4 features"),
        (lambda: datasets.rsse(np.ones((3, 1)), np.arange(3)), "must match"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
