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
    expected = stats.ttest_rel(a, b)
    assert (a - b).mean() + statistics.half_width(a - b) == pytest.approx(
        expected.confidence_interval().high
    )


def test_a_trial_that_never_converged_is_later_than_any_other():
    assert statistics.censored_median(np.array([5, 9, np.nan])) == 9
    assert statistics.censored_median(np.array([5, 9, np.nan, np.nan])) is None
