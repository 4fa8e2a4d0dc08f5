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


@pytest.mark.parametrize("policies", [2, 6])
@pytest.mark.parametrize("law", [stats.norm(), stats.expon()])
def test_equal_policies_are_split_in_at_most_about_5_percent(law, policies):
    rng = np.random.default_rng(0)
    shared = rng.uniform(100, 900, (2000, 1, 20))
    cases = shared + law.rvs((2000, policies, 20), random_state=rng)
    assert np.mean([max(statistics.ranks(case)) > 1 for case in cases]) <= 0.06


def test_pairing_separates_what_overlapping_intervals_cannot():
    rng = np.random.default_rng(1)
    instances = rng.uniform(100, 900, 20)
    assert statistics.ranks(np.array([instances + 5 + rng.normal(size=20), instances])) == [2, 1]


def test_ties_do_not_chain():
    # The middle one is noisy, and so ties with both of the others, which differ for sure.
    wobble = np.tile([5.0, -5.0], 5)
    assert statistics.ranks(np.array([np.full(10, 10.0), 10.5 + wobble, np.full(10, 11.0)])) == [
        1,
        1,
        3,
    ]


def test_rounding_error_and_one_seed_separate_nothing():
    assert statistics.ranks(np.array([[0.3] * 9, [0.1 + 0.2] * 9, [0.0] * 9, [0.0] * 9])) == [
        3,
        3,
        1,
        1,
    ]
    assert statistics.ranks(np.array([[1.0], [1000.0]])) == [1, 1]


def test_the_paired_test_is_scipys():
    a, b = np.random.default_rng(2).normal(size=(2, 12))
    expected = stats.ttest_rel(a, b)
    assert statistics.p_values(a - b) == pytest.approx(expected.pvalue)
    assert (a - b).mean() + statistics.half_width(a - b) == pytest.approx(
        expected.confidence_interval().high
    )


def test_holm():
    # Sorted, they are multiplied by 4, 3, 2 and 1, and may not fall.
    assert statistics.holm(np.array([0.01, 0.04, 0.03, 0.005])) == pytest.approx(
        [0.03, 0.06, 0.06, 0.02]
    )


def test_a_trial_that_never_converged_is_later_than_any_other():
    assert statistics.censored_median(np.array([5, 9, np.nan])) == 9
    assert statistics.censored_median(np.array([5, 9, np.nan, np.nan])) is None
