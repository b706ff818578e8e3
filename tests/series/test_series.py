"""What is read from a series before any fit: periods, spikes, steps, runs and noise."""

import numpy as np
import pytest
from scipy.signal import lfilter

from phuber_jax.series.decomposition import decompose
from phuber_jax.series.periods import CALENDAR, find_seasons
from phuber_jax.series.points import Points

T = np.arange(400.0)


def outline(y, t=T):
    return decompose(t, y, np.ones(len(t)))[0]


def seasons(t, y, offered=()):
    return find_seasons(Points(t, y, np.ones(len(t))), offered)


def noise(seed=0, n=400):
    return np.random.default_rng(seed).standard_normal(n)


def test_two_periods_are_found_with_uneven_sampling_a_gap_a_trend_and_spikes():
    t = np.sort(np.random.default_rng(1).uniform(0, 500, 600))
    t = t[np.abs(t - 250) > 60]
    y = 3 * np.sin(2 * np.pi * t / 0.93) + 2 * np.cos(2 * np.pi * t / 41) + t / 10 + noise(n=len(t))
    y[::20] += 500
    periods = sorted(season.period for season in seasons(t, y))
    assert periods == pytest.approx([0.93, 41], rel=0.01)


def test_the_period_is_the_fundamental_where_a_harmonic_is_stronger():
    y = np.sin(2 * np.pi * T / 30) + 4 * np.sin(6 * np.pi * T / 30) + noise() / 2
    assert [season.period for season in seasons(T, y)] == pytest.approx([30])


@pytest.mark.parametrize("spoil", ["codes", "wild position", "dropped rows", "error bars"])
def test_a_period_survives(spoil):
    t, error = T.copy(), np.ones(400)
    if spoil == "error bars":
        error = 10 ** np.random.default_rng(1).uniform(-2, 2, 400)
    y = np.sign(np.sin(2 * np.pi * (T + 0.5) / 20)) + 0.05 * error * noise()
    y[5::37] += 1e30 * (spoil == "codes")
    t[0] -= 1e5 * (spoil == "wild position")
    kept = (T % 11 > 0) | (spoil != "dropped rows")
    found = find_seasons(Points(t, y, error).take(kept))
    assert [season.period for season in found] == pytest.approx([20])


def test_a_cycle_in_proportion_to_fast_growth_is_found():
    t = T[:80]
    y = np.exp(t / 12 + 0.1 * (t % 4 == 3) + 0.02 * noise(n=80))
    assert [season.period for season in outline(y, t).seasons] == pytest.approx([4])


def test_a_calendar_period_needs_less_proof():
    y = 0.35 * np.sin(2 * np.pi * T / 7) + noise(3)
    assert not seasons(T, y)
    assert [season.period for season in seasons(T, y, CALENDAR)] == pytest.approx([7])


@pytest.mark.parametrize("kind", ["white", "spiky", "counts", "autocorrelated"])
def test_noise_has_no_period_and_no_step(kind):
    found = 0
    for seed in range(30):
        rng, white = np.random.default_rng(100 + seed), noise(seed)
        y = {
            "white": white,
            "spiky": white + 30 * (rng.random(400) < 0.05),
            "counts": 1.0 * rng.poisson(0.7, 400),
            "autocorrelated": lfilter([1], [1, -0.7], white),
        }[kind]
        read = outline(y)
        found += bool(read.seasons) or read.jumps.any()
    assert found <= 3 * (kind == "autocorrelated")  # there the held-out score has a say too


def test_steps_are_placed_between_the_right_rows():
    read = outline(20 * np.sin(T / 90) + 12 * (T > 99.5) - 30 * (T > 250.5) + noise())
    assert np.flatnonzero(read.jumps).tolist() == [100, 251]
    assert read.jumps[[100, 251]] == pytest.approx([12, -30], abs=4)


@pytest.mark.parametrize(("length", "is_bad"), [(4, True), (30, True), (80, False)])
def test_an_excursion_is_bad_if_it_is_short(length, is_bad):
    inside = (T >= 200) & (200 + length > T)
    read = outline(T / 20 + noise() + 25 * inside)
    assert read.inliers[inside].mean() == pytest.approx(1 - is_bad, abs=0.03)
    assert np.count_nonzero(read.jumps) == (0 if is_bad else 2)


def test_a_stuck_value_is_bad_at_any_length_and_a_peak_is_not():
    y = noise() + 80 / (1 + ((T - 50) / 3) ** 2)
    y[200:300] = 7
    read = outline(y)
    assert not read.inliers[200:300].any() and read.inliers[40:60].mean() > 0.8
    assert read.widths[50] < 2 < 15 < read.widths[150]


def test_a_level_that_is_reached_gradually_is_not_stuck():
    assert outline(np.clip(T / 10 + noise(), 5, 35)).inliers.mean() > 0.97


def test_the_noise_is_followed_where_it_changes_and_only_there():
    assert np.ptp(outline(noise()).noise) == 0
    found = outline(noise() * np.where(T < 200, 1, 8)).noise
    assert np.median(found[:170]) == pytest.approx(1, rel=0.25)
    assert np.median(found[230:]) == pytest.approx(8, rel=0.25)
