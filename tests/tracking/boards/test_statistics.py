"""Intervals of means and of medians."""

import numpy as np
import pytest
from scipy import stats

from capbench_tracking.boards import statistics


@pytest.mark.parametrize(
    ("law", "seeds"),
    [
        (stats.norm(100, 7), 3),
        (stats.norm(100, 7), 20),
        (stats.uniform(), 20),
        (stats.gamma(4), 20),
    ],
)
def test_intervals_cover_about_95_percent(law, seeds):
    samples = law.rvs((seeds, 20_000), random_state=0)
    covered = np.abs(samples.mean(axis=0) - law.mean()) <= statistics.half_width(samples)
    assert covered.mean() == pytest.approx(0.95, abs=0.015)


def test_the_interval_of_a_difference_is_scipys():
    a, b = np.random.default_rng(2).normal(size=(2, 12))
    expected = stats.ttest_rel(a, b).confidence_interval()
    assert (a - b).mean() + statistics.half_width(a - b) == pytest.approx(expected.high)


def test_a_band_on_a_logarithmic_axis_stays_off_the_floor():
    low, high = statistics.log_interval(np.array([10.0, 0.0]), np.array([20.0, 0.0]))
    assert low == pytest.approx([10 / np.e**2, 0])
    assert high == pytest.approx([10 * np.e**2, 0])


def test_a_trial_that_never_converged_is_later_than_any_other():
    assert statistics.censored_median(np.array([5, 9, np.nan])) == 9
    assert statistics.censored_median(np.array([5, 9, np.nan, np.nan])) is None


def test_the_interval_of_a_median_is_that_of_the_tables():
    # For 20 values the tables give the 6th and the 15th; fewer than 6 give none.
    rounds = np.arange(20.0, 0, -1)
    assert statistics.median_interval(rounds) == (6, 15)
    assert statistics.median_interval(np.where(rounds > 14, np.nan, rounds)) == (6, None)
    assert statistics.median_interval(rounds[:6]) == (15, 20)
    assert statistics.median_interval(rounds[:5]) == (None, None)
