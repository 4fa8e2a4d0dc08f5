"""Arms that change, at given rounds or again and again."""

import dataclasses

import numpy as np
import pytest

from capbench import InputError, instance_of, simulate
from capbench_policies.uniform import Uniform
from small_worlds import SMALL_KEYS, assert_same_trial, moves_and_overload, peak_memory, small_with

JUMPS = {"every": 250, "capacity": {"integers": [5, 25]}}


def scenario_with(horizon, *changes, **more_keys):
    instance = {
        "arms": 4,
        "capacity": {"integers": [5, 25]},
        "utility": {"uniform": [1, 11]},
        "plays": 50,
        "sigma": 0.5,
        "changes": changes,
        **more_keys,
    }
    return {"horizon": horizon, "instance": instance}


def test_a_settled_policy_by_hand_over_a_long_horizon():
    # uniform plays (3, 3). It loses 0.1 a round, then 0.4 while arm 0 is dead, then 8.1 - 4.
    changes = [{"at": 1001, "arm": 0, "capacity": 0}, {"at": 10**9 + 1, "arm": 0, "capacity": 4}]
    trial = simulate("uniform", small_with(changes=changes), horizon=10**12)
    expected = 0.1 * 1000 + 0.4 * (10**9 - 1000) + 4 * (10**12 - 10**9)
    assert trial.regret == pytest.approx(expected, rel=1e-12)
    assert trial.recovery_time == (10**12 - 1000) / 2


@pytest.mark.parametrize(
    ("capacity_from_round", "convergence_time", "wrong_capacities", "last_capacities"),
    [({10: 1}, None, 1, [3, 1]), ({10: 1, 20: 2}, 20, 0, [3, 2]), ({10: 2}, 1, 0, [3, 2])],
)
def test_bounds_are_judged_against_the_capacities_in_force(
    capacity_from_round, convergence_time, wrong_capacities, last_capacities
):
    class KnowsTheFirstCapacities(Uniform):
        def capacity_bounds(self):
            return [3, 2], [3, 2]

    changes = [
        {"at": round_number, "arm": 1, "capacity": capacity}
        for round_number, capacity in capacity_from_round.items()
    ]
    trial = simulate(KnowsTheFirstCapacities, small_with(changes=changes), horizon=99)
    assert trial.convergence_time == convergence_time
    assert trial.wrong_capacities == wrong_capacities
    assert trial.arms["capacity"].tolist() == last_capacities


def test_drawn_changes_leave_the_arms_and_the_noise_as_they_were():
    static = instance_of(scenario_with(1000), seed=3)
    changing = instance_of(scenario_with(1000, JUMPS), seed=3)
    assert static.capacity == changing.capacity
    assert static.utility == changing.utility
    static_trial = simulate("uniform", static, horizon=1000, trace=True)
    changing_trial = simulate("uniform", changing, horizon=1000, trace=True)
    assert np.array_equal(static_trial.rewards[:250], changing_trial.rewards[:250])


def test_drawn_changes_depend_on_the_seed_and_not_on_the_horizon():
    short = instance_of(scenario_with(1000, JUMPS), seed=3)
    long = instance_of(scenario_with(10**6, JUMPS), seed=3)
    other_seed = instance_of(scenario_with(1000, JUMPS))
    assert [change["at"] for change in short.changes] == [251, 501, 751]
    assert short.changes == long.changes[:3]
    assert long.changes[:3] != other_seed.changes


def test_drawn_changes_cover_their_range_and_fall_evenly_on_the_arms():
    changes = list(instance_of(scenario_with(10**6, JUMPS), seed=3).changes)
    assert {change["capacity"] for change in changes} == set(range(5, 26))
    changes_by_arm = np.bincount([change["arm"] for change in changes])
    assert changes_by_arm == pytest.approx([1000] * 4, rel=0.1)


@pytest.mark.parametrize("policy", ["uniform", "orch"])
def test_changes_that_are_drawn_window_by_window_equal_the_same_changes_listed(policy):
    drift = {"every": 2, "utility": {"loguniform": [1, 9]}}
    outage = {"at": 4097, "arm": 0, "capacity": 0}
    demand = {"every": 7, "plays": [9, 50]}
    drawn = instance_of(scenario_with(5000, drift, outage, JUMPS, demand=demand))
    listed = dataclasses.replace(drawn, changes=list(drawn.changes))
    assert len(listed.changes) == 2499 + 1 + 19
    for trace in (False, True):
        drawn_trial = simulate(policy, drawn, horizon=5000, trace=trace)
        listed_trial = simulate(policy, listed, horizon=5000, trace=trace)
        assert_same_trial(drawn_trial, listed_trial)
        assert moves_and_overload(drawn_trial) == moves_and_overload(listed_trial)


def test_memory_grows_with_the_changes_and_not_with_the_horizon():
    def peak(policy, horizon, changes):
        scenario = scenario_with(horizon, JUMPS | {"every": horizon // changes})
        return peak_memory(lambda: simulate(policy, instance_of(scenario), horizon=horizon))

    for policy in ("orch", "uniform"):
        peak(policy, horizon=100, changes=5)  # The first trial loads the compiled code.
        long_peak = peak(policy, horizon=2_000_000, changes=5000)
        short_peak = peak(policy, horizon=100_000, changes=5000)
        assert long_peak < 1.2 * short_peak
    assert peak("uniform", horizon=2_000_000, changes=50_000) < 140 * 50_000


def test_recurring_changes_neither_never_come_nor_stop_in_silence():
    changes = [{"every": 10, "capacity": 1}]
    scenario = {"horizon": 100, "instance": SMALL_KEYS | {"changes": changes}}
    instance = instance_of(scenario)
    assert simulate("uniform", instance, horizon=50).recovery_time is not None
    with pytest.raises(InputError, match=r"only up to round 100.*'horizon': 1000"):
        simulate("uniform", instance, horizon=1000)
    with pytest.raises(InputError, match="every: puts the first change in round 11, after"):
        instance_of(scenario, set={"horizon": 10})
