"""Arms that are given as curves."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from capbench import Instance, simulate
from capbench.worlds.curves import fit_capacity
from small_worlds import SMALL


@given(st.dictionaries(st.integers(1, 60), st.floats(0.5, 99), min_size=1))
def test_the_fitted_capacity_equals_a_search_over_all_capacities(curve):
    plays = np.array(list(curve))
    rewards = np.array(list(curve.values()))

    def squared_error(capacity):
        served = np.minimum(plays, capacity)
        fitted_rewards = served * (served @ rewards) / (served @ served)
        return ((rewards - fitted_rewards) ** 2).sum()

    least_error = min(squared_error(capacity) for capacity in range(1, plays.max() + 1))
    fit = fit_capacity(plays, rewards)
    assert squared_error(fit.capacity) == pytest.approx(least_error, abs=1e-8)


@pytest.mark.parametrize("policy", ["pc-capul", "orch", "cap-ts", "curve-ts", "uniform"])
def test_a_curve_of_the_papers_shape_gives_the_same_regret(policy):
    curves = {"a": {3: 12, 6: 12}, "b": {1: 2, 2: 4}}
    as_curves = simulate(policy, Instance(curves=curves, plays=6, cost=0.1, sigma=0.5), horizon=300)
    as_capacities = simulate(policy, SMALL, horizon=300)
    assert as_curves.regret == pytest.approx(as_capacities.regret, rel=1e-12)
    assert as_curves.optimal_from == as_capacities.optimal_from
    assert as_curves.converged is None
    assert as_curves.wrong_capacities is None
