"""The estimator's model, part by part, against NumPy, SciPy and scikit-learn."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from oracles import dirty, gaussian, p_huber
from scipy import integrate, stats
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

import phuber_jax as ph
from phuber_jax.gp.covariance import Detail, Scales
from phuber_jax.gp.errors import Errors
from phuber_jax.gp.features import Metric, PiecewiseWarp
from phuber_jax.gp.inputs import Gaps, Warping
from phuber_jax.gp.labels import Labels
from phuber_jax.gp.likelihood import log_marginal_likelihood
from phuber_jax.gp.mixture import Contamination, Evidence
from phuber_jax.gp.noise import Noise, NoiseFeatures
from phuber_jax.gp.outliers import Outliers
from phuber_jax.gp.posterior import Posterior, condition_low_rank, predict_mean
from phuber_jax.gp.predictive import Normal, Predictive, Residuals
from phuber_jax.gp.process import Family, Hyperparameters, Process
from phuber_jax.gp.shapes import make_shapes
from phuber_jax.gp.sites import Sites, update_sites
from phuber_jax.gp.target import BoxCox, Limits
from phuber_jax.kernels import gram
from phuber_jax.numerics.linalg import Cholesky, panels
from phuber_jax.tuning.calibration import fit_final_mixture
from phuber_jax.tuning.config import DEFAULT_CONFIG
from phuber_jax.tuning.regression import condition_on_rows
from phuber_jax.tuning.settings import Settings
from phuber_jax.tuning.table import Table
from phuber_jax.tuning.variants import get_learning_rates

pytestmark = pytest.mark.usefixtures("x64")

TARGET = BoxCox(power=0.3, origin=0.0, low=1e-3, high=1e3, centre=1.0, spread=1.0)
NO_GAPS = Gaps(np.ones(2), np.arange(2), np.full(2, np.nan))
FLAT = 1e6  # the variance of an intercept that is as good as flat


def make_labels(y, side=0.0):
    return Labels(*np.broadcast_arrays(y, side, 1.0, 0.0, False, False, False))


def problem(n):
    x, y = dirty(n)
    process = Process(ph.Gaussian(1.3), 2.0, TARGET, Noise(-1.0, 0.2, 0.1), 0.0, NO_GAPS)
    sites = Sites.init(make_labels(np.exp(y)), np.ones(n), 1.0, x[:, 0])
    return process, x, sites


def noise_variance(f):
    u = 2 * np.tanh(f / 2)
    return np.exp(-1 + 0.2 * u + 0.1 * (u**2 - 1) / 2) ** 2


def predicted(x, z, variance, new):
    """By scikit-learn, whose RBF has a 2 where the paper's kernel has none."""
    kernel = 2.0 * kernels.RBF(1.3 / 2**0.5) + FLAT
    model = GaussianProcessRegressor(kernel, alpha=variance, optimizer=None).fit(x, z)
    mean, deviation = model.predict(new, return_std=True)
    return mean, deviation**2


@jax.jit
def likelihood(process, x, sites):
    row_noise = process.compute_row_noise(x)
    value, marginal = log_marginal_likelihood(process, x, row_noise, sites, False)
    return value, jnp.array(marginal.held_out)


@pytest.mark.parametrize("n", [30, 700, 1024])  # one panel of rows, and several
def test_the_log_marginal_likelihood_is_the_density_of_the_labels(n):
    process, x, sites = problem(n)
    covariance = 2 * gaussian(x, x, 1.3) + np.diag(noise_variance(x[:, 0])) + FLAT
    normal = stats.Covariance.from_cholesky(np.linalg.cholesky(covariance))
    density = stats.multivariate_normal.logpdf(stats.boxcox(sites.y, 0.3), cov=normal)
    expected = density + np.log(2 * np.pi * FLAT) / 2 + (0.3 - 1) * np.log(sites.y).sum()
    value, _ = likelihood(process, x, sites)
    assert value == pytest.approx(expected, abs=1e-4)


def test_leave_one_out_equals_refitting_without_each_row():
    process, x, sites = problem(30)
    sites = sites._replace(weight=np.linspace(0.01, 3, 30))
    z, variance = stats.boxcox(sites.y, 0.3), noise_variance(x[:, 0]) / sites.weight
    others = [np.delete(np.arange(30), k) for k in range(30)]
    expected = [predicted(x[o], z[o], variance[o], x[[k]]) for k, o in enumerate(others)]
    _, held_out = likelihood(process, x, sites)
    np.testing.assert_allclose(held_out, np.squeeze(expected).T, atol=1e-5)


def test_a_missing_value_is_noise_in_its_own_row_and_doubt_about_its_f():
    process, x, sites = problem(30)
    x = np.c_[x[:, 0], np.arange(30) % 3 == 0]
    process = process._replace(gaps=Gaps(np.array([0.7]), np.array([1]), np.array([1.0])))
    z, variance = stats.boxcox(sites.y, 0.3), noise_variance(x[:, 0]) + 0.7 * x[:, 1]
    mean, doubt = predicted(x[1:], z[1:], variance[1:], x[:1])
    _, held_out = likelihood(process, x, sites)
    np.testing.assert_allclose(np.array(held_out)[:, 0], np.r_[mean, doubt + 0.7], atol=1e-5)


def test_a_weight_of_two_is_a_repeated_row():
    process, x, sites = problem(30)
    counts, value = 1 + np.arange(30) % 2, lambda *a: likelihood(*a)[0]
    repeated = value(process, x.repeat(counts, 0), Sites(*(a.repeat(counts) for a in sites)))
    assert value(process, x, sites._replace(weight=1.0 * counts)) == pytest.approx(repeated)


def test_every_gradient_agrees_with_finite_differences():
    _, x, sites = problem(340)
    rng = np.random.default_rng(0)
    table = Table.checked(np.c_[x, rng.integers(3, size=340)], sites.y, None, None, np.r_[0, 0, 3])
    columns = table.prepared(2048).columns
    kernels = columns.kernels(table.x, Settings(*[None] * 5), False)
    features = NoiseFeatures.from_rows(columns.build_embedding(table.x), table.x)
    gaps = Gaps(np.ones(3), np.arange(3), np.array([np.nan, np.nan, 2]))
    family = Family(replace(kernels, detail=Detail(np.array([1]), 0.1)), TARGET, gaps, 1.0)
    family = replace(family, noise_features=features)
    start = Hyperparameters(*kernels.start(3), 0.7, Noise.init(len(features.mean)))
    real = np.flatnonzero(ravel_pytree(get_learning_rates(start, True, True, "flexible"))[0])
    start, unravel = ravel_pytree(start)
    start = start.at[real].add(0.1 * rng.standard_normal(len(real)))

    @jax.jit
    @jax.value_and_grad
    def objective(vector):
        value, _ = likelihood(family.build_process(unravel(vector)), table.x, sites)
        return value + family.log_prior(unravel(vector))

    steps = 1e-5 * np.eye(len(start))[real]
    slopes = [(objective(start + h)[0] - objective(start - h)[0]) / 2e-5 for h in steps]
    np.testing.assert_allclose(objective(start)[1][real], slopes, rtol=1e-5, atol=1e-5)


def test_the_posterior_agrees_with_scikit_learn_exactly_and_at_low_rank():
    (x, z), new, variance = dirty(200), 1.2 * dirty(20, seed=1)[0], np.linspace(0.1, 1, 200)
    kernel, expected = ph.Gaussian(1.3), predicted(x, z, variance, new)
    exact = condition_on_rows(problem(1)[0], x, z, 1 / variance)
    np.testing.assert_allclose(exact.predict(new)[0], expected, atol=1e-5)
    uncertainty = condition_low_rank(kernel, jnp.array(2.0), exact.model.centres, x, 1 / variance)
    low_rank = Posterior(exact.model, uncertainty)
    np.testing.assert_allclose(low_rank.predict(new)[0], expected, atol=1e-4)


def blend_on(x, levels):
    table = Table.checked(x, np.arange(len(x)), None, None, np.array(levels)).prepared(2048)
    return table.columns, table.columns.kernels(table.rows.x, Settings(*[None] * 5), False)


def test_spare_columns_change_no_value_of_the_kernel():
    x = np.c_[1e9 + 1e8 * dirty(60)[0], np.arange(60) % 3]
    columns, kernels = blend_on(x, [0, 0, 3])
    padded_kernel, variance = kernels.kernel(*kernels.start(3)[::-1])
    bare, bare_variance = columns._blend(x).kernel(Scales.start(3, 2), Warping.start(2))
    assert len(kernels.owners) == 48 and variance == pytest.approx(bare_variance, rel=1e-12)
    np.testing.assert_allclose(gram(padded_kernel, x, x), gram(bare, x, x), atol=1e-12)


def test_padded_blocks_match_the_unpadded_formula():
    (x, z), new = dirty(300), dirty(600, seed=1)[0]
    kernels = replace(blend_on(x, [0, 0])[1], detail=Detail(np.array([1]), 0.1))
    kernel = kernels.kernel(*kernels.start(2)[::-1])[0]
    posterior = condition_on_rows(problem(1)[0]._replace(kernel=kernel), x, z, np.ones(300))
    covariance = 2 * np.asarray(jax.jit(gram)(kernel, np.r_[x, new], np.r_[x, new])) + FLAT
    gains = np.linalg.solve(covariance[:300, :300] + np.eye(300), covariance[:300, 300:])
    variance = np.diag(covariance[300:, 300:] - covariance[300:, :300] @ gains)
    np.testing.assert_allclose(posterior.predict(new)[0], [z @ gains, variance], atol=1e-5)
    np.testing.assert_allclose(predict_mean(posterior.model, new), z @ gains, atol=1e-5)


@pytest.mark.parametrize("panel_count", [1, 3])
def test_cholesky_implements_the_factorization_interface(panel_count):
    x, v = dirty(50)
    matrix = gaussian(x, x, 1.0) + 0.1 * np.eye(50)
    strips = [matrix[i:j, i:] for i, j in panels(50, panel_count)]
    cholesky, inverse = Cholesky.of(strips, jnp.zeros(())), np.linalg.inv(matrix)
    np.testing.assert_allclose(cholesky.solve(v), inverse @ v)
    np.testing.assert_allclose(cholesky.log_determinant(), np.linalg.slogdet(matrix)[1])
    np.testing.assert_allclose(cholesky.inverse_diagonal(), np.diag(inverse))
    np.testing.assert_allclose(cholesky.invert_matrix(), inverse, atol=1e-10)


def test_piecewise_warp_has_the_given_slopes():
    rng = np.random.default_rng(0)
    knots, log_slopes = np.sort(rng.normal(size=(9, 1)), 0), rng.normal(size=(8, 1))
    values = np.r_[0, np.cumsum(np.diff(knots[:, 0]) * np.exp(log_slopes[:, 0]))]
    u, warp = np.linspace(knots[0], knots[-1], 99), PiecewiseWarp.from_log_slopes(knots, log_slopes)
    expected = np.interp(u, knots[:, 0], values) * knots.std() / values.std()
    np.testing.assert_allclose(warp(u) - warp(u[:1]), expected, atol=1e-9)


def test_metric_mixes_only_the_first_features():
    metric = Metric(np.array([1.0, 2, 3]), np.array([[0, 0.5], [0, 0]]))
    np.testing.assert_allclose(metric(jnp.ones((1, 4))), [[1, 2.5, 3]])


@pytest.mark.parametrize(("p", "delta"), DEFAULT_CONFIG.noise_shapes)
def test_noise_shape_matches_numerical_integration(p, delta):
    def integrate_from(start):
        density = lambda r: np.exp(-p_huber(r, p, delta)[0] / 2)  # noqa: E731
        return integrate.quad(density, start, np.inf, epsabs=0)[0]

    shape, u, area = make_shapes(((p, delta),)), np.array([[0.0, 1, 3, 5]]), 2 * integrate_from(0)
    loss, slope = p_huber(u, p, delta)
    np.testing.assert_allclose(shape.compute_log_density(u), -loss / 2 - np.log(area), atol=1e-5)
    np.testing.assert_allclose(2 * u * shape.compute_tail_weight(u), slope)
    survival = [integrate_from(start) / area for start in u[0]]
    np.testing.assert_allclose(shape.compute_survival(u)[0], survival, rtol=0.03)


@pytest.mark.parametrize("power", [0.3, -0.5])
def test_the_target_transform_inverts_and_has_its_jacobian_beyond_the_labels(power):
    y, target = np.array([-50, 0, 1e-3 / 2, 0.02, 1, 40, 2e3, 1e9]), TARGET.with_power(power)
    np.testing.assert_allclose(target.inverse(target(y)), y, atol=1e-12, rtol=1e-12)
    slopes = jax.vmap(jax.grad(target))(y)
    np.testing.assert_allclose(np.exp(target.log_slope(y)), slopes)


def test_a_censored_site_gives_the_truncated_moments():
    process, cavity = problem(1)[0], Normal(np.array([0.3]), np.array([0.5]))
    one, row_noise = np.ones(1), process.compute_row_noise(np.zeros((1, 2)))
    labels = make_labels(one, side=-1.0)  # g(1) is 0, and y lay below it
    sites = update_sites(
        Sites.init(labels, 0 * one, 1.0), process, row_noise, labels, cavity, one, one
    )
    variance = sites.compute_variance(process, row_noise)[0]
    precision = 1 / 0.5 + 1 / variance
    mean = (0.3 / 0.5 + sites.compute_labels(process)[0] / variance) / precision
    f = np.linspace(-8, 8, 20001)
    density = stats.norm.pdf(f, 0.3, 0.5**0.5) * stats.norm.cdf(-f / noise_variance(0.3) ** 0.5)
    assert mean == pytest.approx(np.average(f, weights=density))
    assert 1 / precision == pytest.approx(np.average((f - mean) ** 2, weights=density))


@pytest.mark.parametrize("limits", [Limits(), Limits(0.0, 0.25, 4.0, 0.5)])
def test_the_predictive_mean_and_quantiles_agree_with_sampling(limits):
    e = np.random.default_rng(0).standard_normal(400_000)
    errors = Errors.from_residuals(e, np.zeros_like(e), np.ones_like(e), 1.0, len(e))
    predictive = Predictive(np.array([0.2]), np.array([0.8]), TARGET)
    y = (1 + 0.3 * (0.2 + 0.8 * e).clip(-2.9)) ** (1 / 0.3)
    if limits.floor_gap:
        y = np.where(y < 0.25, 0, np.where(y > 3.5, 4, y))
    levels = np.array([0.02, 0.3, 0.5, 0.97])
    assert predictive.compute_mean(errors, limits)[0] == pytest.approx(y.mean(), rel=2e-3)
    np.testing.assert_allclose(
        predictive.compute_quantiles(errors, limits, levels)[0], np.quantile(y, levels), 5e-3
    )


def test_a_far_row_of_little_weight_does_not_set_the_tails():
    e = np.r_[stats.norm.ppf(np.linspace(0.01, 0.99, 99)), 300]
    errors = Errors.from_residuals(e, np.zeros(100), np.r_[np.ones(99), 1e-6], 1.0, 99)
    assert errors.root_mean_square == pytest.approx(1, abs=0.05)


def make_evidence(y, training_labels):
    """For a model that predicts zero with a standard deviation of one."""
    outliers = Outliers(0.0, stats.median_abs_deviation(training_labels, scale="normal"), 0.0)
    quantiles = outliers.standardize(np.quantile(training_labels, np.linspace(0.001, 0.999, 999)))
    return outliers, outliers.make_labels(quantiles, Limits(), y), Residuals(y, 1 + 0 * y, y)


def test_the_outliers_densities_integrate_to_about_one():
    y = np.sinh(np.linspace(-9, 9, 20000))
    outliers, *rows = make_evidence(y, np.random.default_rng(0).standard_normal(1000))
    densities = outliers.compute_densities(*rows)
    np.testing.assert_allclose(integrate.trapezoid(densities, y / outliers.spread), 1, atol=0.05)


@pytest.mark.parametrize(("p", "delta"), [(1.0, 1.5), (0.0, 2.4), (1.0, 6.0)])
def test_the_mixture_recovers_the_noise_shape(p, delta):
    grid = np.linspace(-100, 100, 200001)
    density = np.exp(-p_huber(grid, p, delta)[0] / 2)
    y = 1.5 * np.random.default_rng(0).choice(grid, 16000, p=density / density.sum())
    outliers, *rows = make_evidence(y, y)
    mixture = fit_final_mixture(DEFAULT_CONFIG, Contamination(outliers, max_share=0.0), *rows)
    assert (mixture.shape.p.item(), mixture.shape.delta.item()) == (p, delta)
    assert mixture.scale.item() == pytest.approx(1.5, rel=0.03)


def test_the_mixture_recovers_the_noise_and_the_share_of_outliers():
    rng = np.random.default_rng(0)
    wrong = rng.random(5000) < 0.2
    y = np.where(wrong, rng.uniform(20, 60, 5000), 1.5 * rng.standard_t(5, 5000))
    outliers, *rows = make_evidence(y, y)
    mixture = fit_final_mixture(DEFAULT_CONFIG, Contamination(outliers), *rows)
    assert mixture.scale.item() == pytest.approx(1.5, rel=0.1)
    log_odds = jax.jit(mixture.classify)(Evidence.from_residuals(outliers, *rows)).log_odds
    assert np.mean((log_odds > 0) == wrong) > 0.99
