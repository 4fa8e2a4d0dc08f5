import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bandits import best_value, instances, value
from capbench import InputError, Instance, Problem, simulate
from capbench.worlds.curves import fit_capacity

USUAL = {"capacity": [3, 2], "utility": [4, 2], "plays": 6, "cost": 0.1, "sigma": 0.5}
points = st.dictionaries(st.integers(1, 8), st.integers(-20, 90).map(lambda n: n / 10), min_size=1)


@given(instances())
def test_the_best_action_equals_brute_force(instance):
    assert instance.best_action.sum() <= instance.plays
    assert value(instance, instance.best_action) == pytest.approx(best_value(instance))
    assert instance.best_value == pytest.approx(best_value(instance))


@given(st.lists(points, min_size=1, max_size=3), st.integers(1, 10), st.sampled_from([0, 0.3]))
def test_the_best_action_on_curves_equals_brute_force(curves, plays, cost):
    instance = Instance(
        curves=dict(zip("abc", curves, strict=False)), plays=plays, cost=cost, sigma=1
    )
    assert instance.best_action.sum() <= plays
    assert value(instance, instance.best_action) == pytest.approx(best_value(instance))
    even = simulate("uniform", instance, horizon=5, trace=True)
    assert even.regret == pytest.approx(
        5 * (best_value(instance) - value(instance, even.actions[0]))
    )


@given(st.dictionaries(st.integers(1, 60), st.floats(0.5, 99), min_size=1))
def test_the_fitted_capacity_equals_a_search_over_all_capacities(curve):
    a, y = np.array(list(curve)), np.array(list(curve.values()))

    def error(m):
        x = np.minimum(a, m)
        return ((y - x * (x @ y) / (x @ x)) ** 2).sum()

    least = min(map(error, range(1, a.max() + 1)))
    assert error(fit_capacity(a, y).capacity) == pytest.approx(least, abs=1e-8)


@pytest.mark.parametrize("policy", ["pc-capul", "orch", "cap-ts", "curve-ts", "uniform"])
def test_a_curve_of_the_papers_shape_gives_the_same_regret(policy):
    curves = {"a": {3: 12, 6: 12}, "b": {1: 2, 2: 4}}
    as_curves = simulate(policy, Instance(curves=curves, plays=6, cost=0.1, sigma=0.5), horizon=300)
    as_capacities = simulate(policy, Instance(**USUAL), horizon=300)
    assert as_curves.regret == pytest.approx(as_capacities.regret, rel=1e-12)
    assert as_curves.optimal_from == as_capacities.optimal_from
    assert (as_curves.converged, as_curves.wrong_capacities) == (None, None)


def test_ties_go_to_the_lower_index_and_arms_that_do_not_pay_get_nothing():
    instance = Instance(capacity=[2, 2, 2], utility=[1, 1, 0.1], plays=3, cost=0.1, sigma=0)
    assert instance.best_action.tolist() == [2, 1, 0]
    assert dataclasses.replace(instance, plays=9).best_action.tolist() == [2, 2, 0]


def test_the_problem_promises_scarcity_whenever_it_is_true():
    assert Instance(**{**USUAL, "plays": 5}).problem(10).scarce
    assert not Instance(**{**USUAL, "plays": 4}).problem(10).scarce
    assert Instance(**USUAL, assumed_sigma=0).problem(10).sigma == 0
    coins = Instance(capacity=[1], utility=[0.3], plays=1, reward="per-play", noise="bernoulli")
    assert coins.problem(10).sigma == 0.5


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"capacity": [3, 0]}, "capacity: must be at least 1"),
        ({"capacity": [3, 2.5]}, "whole number"),
        ({"utility": [4]}, "has 1 values, but capacity has 2"),
        ({"utility": [4, float("nan")]}, "finite"),
        ({"sigma": None}, "sigma: is missing"),
        ({"cost": -1}, "cost: must be at least 0"),
        ({"noise": "gausian"}, "Did you mean 'gaussian'"),
        ({"noise": "bernoulli"}, "needs reward: per-play"),
        ({"noise": "bernoulli", "reward": "per-play"}, "from 0 to 1"),
        ({"curves": {"a": {1: 1}}}, "instead of capacity"),
    ],
)
def test_a_bad_instance_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        Instance(**{**USUAL, **change})


def test_a_problem_is_frozen_keyword_only_and_checked():
    problem = Problem(arms=2, plays=6, horizon=10, sigma=1)
    with pytest.raises(dataclasses.FrozenInstanceError):
        problem.plays = 7
    with pytest.raises(TypeError):
        Problem(2, 6, 10, sigma=1)
    with pytest.raises(InputError, match="at least 3 plays"):
        Problem(arms=3, plays=2, horizon=10, sigma=1, scarce=True)
