"""The p-value of one pair."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from capbench_tracking.boards.sign_flips import flip_p_value


@given(st.lists(st.integers(-9, 9), min_size=1, max_size=13))
def test_the_p_value_is_that_of_brute_force(tenths):
    flips = itertools.product((1, -1), repeat=len(tenths))
    sums = np.array([abs(np.dot(signs, tenths)) for signs in flips])
    assert flip_p_value(np.array(tenths) / 10) == np.mean(sums >= abs(sum(tenths)))


def test_past_twenty_seeds_the_p_value_stays_near_the_exact_one():
    for won, count in [(16, 21), (22, 30), (63, 100)]:
        signs = np.where(np.arange(count) < won, 1.0, -1.0)
        exact = stats.binomtest(won, count).pvalue
        assert exact <= flip_p_value(signs) <= 1.15 * exact
    rng = np.random.default_rng(0)
    skewed = rng.lognormal(0.9, 1.5, 40) - rng.lognormal(0, 1.5, 40)
    flipped = np.abs(rng.choice([-1, 1], (400_000, 40)) @ skewed)
    assert flip_p_value(skewed) == pytest.approx((flipped >= abs(skewed.sum())).mean(), rel=0.1)
