"""A demand that varies, and how an action is cut to it."""

import math
from fractions import Fraction

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from capbench import Policy, scale_down, simulate
from small_worlds import small_with

ACTIONS = st.lists(st.integers(0, 10**7) | st.integers(0, 4), min_size=1, max_size=9)


@given(ACTIONS, st.data())
def test_scaling_down_is_by_largest_remainders_with_ties_to_the_lower_index(action, data):
    plays = data.draw(st.integers(0, sum(action)))
    shares = [Fraction(wanted * plays, sum(action) or 1) for wanted in action]
    expected = [math.floor(share) for share in shares]
    plays_left = plays - sum(expected)
    arms_by_remainder = sorted(range(len(action)), key=lambda arm: -(shares[arm] % 1))
    for arm in arms_by_remainder[:plays_left]:
        expected[arm] += 1

    scaled = np.array(action)
    scale_down(scaled, plays)
    assert scaled.tolist() == expected


def heard_by_a_policy(instance, horizon):
    """Return each info and each applied action that a policy is handed, if it asks for (3, 3)."""
    heard = []

    class Listens(Policy):
        def observe(self, info):
            heard.append(info)

        def select(self):
            return [3, 3]

        def update(self, action, reward):
            heard.append(action.tolist())

    simulate(Listens, instance, horizon=horizon)
    return heard


def test_a_policy_observes_the_demand_and_is_told_what_was_applied():
    heard = heard_by_a_policy(small_with(demand={"every": 2, "plays": [6, 3]}), horizon=3)
    assert heard == [{"plays": 6}, [3, 3], {"plays": 6}, [3, 3], {"plays": 3}, [2, 1]]


def test_a_policy_observes_nothing_without_a_demand():
    instance = small_with(changes=[{"at": 1, "arm": 0, "utility": 1}])
    assert heard_by_a_policy(instance, horizon=1) == [[3, 3]]
