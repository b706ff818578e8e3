"""``contamination``, ``verified``, and the flagged rows' effect on the total."""

import numpy as np
import pytest
from oracles import dirty, fit_estimator

import phuber_jax as ph

X, Y = dirty(120)
IS_WRONG = np.arange(120) % 10 == 0


@pytest.mark.parametrize(("contamination", "flagged_count"), [(0, 0), (0.05, 6), (0.3, 12)])
def test_contamination_bounds_the_flagged_share(contamination, flagged_count):
    model = ph.PHuberRegressor(contamination=contamination).fit(X, Y)
    assert model.outliers_.sum() == model.outliers_[IS_WRONG].sum() == flagged_count


def test_a_binding_bound_flags_the_farthest_labels():
    y = np.where(IS_WRONG, 10 ** (2 + np.arange(120) / 20), Y)
    model = ph.PHuberRegressor(contamination=0.05).fit(X, y)
    flagged_count = model.outliers_.sum()
    assert 0 < flagged_count <= 6 and y[model.outliers_].min() == np.sort(y)[-flagged_count]


def test_zero_contamination_keeps_the_total_and_covers_every_kind_of_row():
    y = np.where(IS_WRONG, np.abs(Y), Y)
    model = ph.PHuberRegressor(contamination=0).fit(X, y)
    assert model.predict(X).mean() == pytest.approx(y.mean(), abs=0.1 * y.std())
    assert (
        not model.outlier_probabilities_.any() and not model.diagnose(X, y + 99).probability.any()
    )


def test_verified_rows_are_never_flagged_or_down_weighted():
    verified = np.arange(120) < 25
    model, default = fit_estimator(X, Y, verified=verified), fit_estimator(X, Y)
    assert not model.outlier_probabilities_[verified].any() and default.outliers_[:25].sum() == 3
    for member in model.model_.members:
        fit, precision = member.posterior.model, member.posterior.precision
        is_verified = np.isin(fit.centres[:120, 0], X[verified, 0])
        z = member.process.target(Y[np.argmax(X[:, 0] == fit.centres[:120, :1], axis=1)])
        pull = (z - member.posterior.predict(fit.centres[:120])[0].mean) * precision[:120]
        expected = member.posterior.uncertainty.amplitude * pull
        np.testing.assert_allclose(fit.alpha[:120][is_verified], expected[is_verified], rtol=1e-2)
        assert precision[:120][is_verified].min() > 0.01 * np.median(precision[:120])


def test_each_target_may_have_its_own_verified_rows():
    model = fit_estimator(X, np.c_[Y, Y], verified=np.c_[IS_WRONG, np.zeros(120)])
    assert model.outliers_[IS_WRONG].sum(0).tolist() == [0, 12]


@pytest.mark.parametrize("value", [-0.1, 0.6, np.nan, "all", None, True])
def test_invalid_contamination_is_named(value):
    with pytest.raises(ValueError, match=rf"contamination must be .* but is '?{value}"):
        ph.PHuberRegressor(contamination=value).fit(X, Y)


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (IS_WRONG[1:], r"verified must have shape \(120,\), but has \(119,\)"),
        (np.arange(120), "verified must hold booleans, but is 2 in row 2"),
        (np.full(120, "no"), "verified must hold booleans, but is 'no' in row 0"),
    ],
)
def test_an_invalid_verified_mask_is_named(mask, message):
    with pytest.raises(ValueError, match=message):
        fit_estimator(X, Y, verified=mask)


def test_the_summary_gives_the_weighted_total_with_and_without_the_flagged_labels():
    weight = np.arange(120) % 3
    model = fit_estimator(X, np.where(weight, Y, np.nan), sample_weight=weight)
    corrected = np.where(IS_WRONG & (weight > 0), model.held_out_predictions_, Y) @ weight
    expected = f"8 of 80 rows flagged; they move the total from {corrected:.6g} to {Y @ weight:.6g}"
    assert expected in model.summary()
