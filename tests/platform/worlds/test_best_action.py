"""The best action of an instance, against brute force."""

import dataclasses

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bandits import best_value, instances, value
from capbench import Instance, simulate
from small_worlds import tenths

CURVES = st.dictionaries(st.integers(1, 8), tenths(-20, 90), min_size=1)


@given(instances())
def test_the_best_action_equals_brute_force(instance):
    assert instance.best_action.sum() <= instance.plays
    assert value(instance, instance.best_action) == pytest.approx(best_value(instance))
    assert instance.best_value == pytest.approx(best_value(instance))


@given(st.lists(CURVES, min_size=1, max_size=3), st.integers(1, 10), st.sampled_from([0, 0.3]))
def test_the_best_action_on_curves_equals_brute_force(curves, plays, cost):
    curves_by_name = dict(zip("abc", curves, strict=False))
    instance = Instance(curves=curves_by_name, plays=plays, cost=cost, sigma=1)
    assert instance.best_action.sum() <= plays
    assert value(instance, instance.best_action) == pytest.approx(best_value(instance))

    trial = simulate("uniform", instance, horizon=5, trace=True)
    gap = best_value(instance) - value(instance, trial.actions[0])
    assert trial.regret == pytest.approx(5 * gap)


def test_ties_go_to_the_lower_index_and_arms_that_do_not_pay_get_nothing():
    instance = Instance(capacity=[2, 2, 2], utility=[1, 1, 0.1], plays=3, cost=0.1, sigma=0)
    assert instance.best_action.tolist() == [2, 1, 0]
    assert dataclasses.replace(instance, plays=9).best_action.tolist() == [2, 2, 0]
