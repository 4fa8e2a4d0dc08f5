"""A trial from start to end: both loops against brute force, and against each other."""

import math

import numpy as np
import pytest
from hypothesis import given, note, settings
from hypothesis import strategies as st

from bandits import BUILT_INS, best_value, instances, stepped, value
from capbench import NotApplicable, PolicyError, simulate
from capbench_policies.pc_capul import PcCapUL
from small_worlds import SMALL, Script, assert_same_trial, optimal_from


@settings(max_examples=60)
@given(instance=instances(), horizon=st.sampled_from([1, 2, 40, 300]), seed=st.integers(0, 99))
def test_actions_are_legal_and_regret_equals_brute_force(instance, horizon, seed):
    best = best_value(instance)
    for policy in BUILT_INS:
        note(policy)
        assert_legal_with_the_right_regret(policy, instance, best, horizon, seed)


def assert_legal_with_the_right_regret(policy, instance, best, horizon, seed):
    try:
        trial = simulate(stepped(policy), instance, horizon=horizon, seed=seed, trace=True)
    except NotApplicable as reason:
        assert "needs" in str(reason)
        return
    assert trial.actions.min() >= 0
    assert trial.actions.sum(axis=1).max() <= instance.plays

    gaps = best - np.array([value(instance, action) for action in trial.actions.tolist()])
    regret_at_checkpoints = np.cumsum(gaps)[trial.rounds["round"] - 1]
    assert trial.regret >= 0
    assert trial.rounds["regret"] == pytest.approx(regret_at_checkpoints, abs=1e-9)
    assert trial.optimal_from == optimal_from(gaps)

    compiled_trial = simulate(policy, instance, horizon=horizon, seed=seed)
    assert_same_trial(compiled_trial, trial)


class NeverSettles(PcCapUL):
    settled = False


@given(instance=instances(most_plays=14), seed=st.integers(0, 99))
def test_the_closed_form_equals_stepping_to_the_horizon(instance, seed):
    if instance.scarce:
        stepped_trial = simulate(NeverSettles, instance, horizon=400, seed=seed)
        settling_trial = simulate("pc-capul", instance, horizon=400, seed=seed)
        assert_same_trial(settling_trial, stepped_trial)


@pytest.mark.parametrize(
    ("policy", "world"),
    [("selfish-ucb", "players"), ("uniform", "players"), ("priority-ucb", "priorities(price=1)")],
)
def test_both_loops_give_the_same_numbers_with_groups(policy, world):
    compiled_trial = simulate(policy, world, horizon=200, seed=3)
    stepped_trial = simulate(stepped(policy), world, horizon=200, seed=3)
    assert compiled_trial.regret == stepped_trial.regret
    assert compiled_trial.value == stepped_trial.value
    best_total = 200 * compiled_trial.best_value
    assert math.isclose(compiled_trial.value + compiled_trial.regret, best_total)


def test_a_subclass_of_a_built_in_runs_its_overrides_to_the_end():
    class RestsInRound500(PcCapUL):
        round_number = 0

        def select(self):
            self.round_number += 1
            return super().select() * (self.round_number != 500)

    built_in = simulate("pc-capul", SMALL, horizon=500)
    resting = simulate(RestsInRound500, SMALL, horizon=500)
    assert resting.regret == pytest.approx(built_in.regret + 15.5)


def test_a_policy_cannot_withdraw_after_it_has_played():
    class Quits(Script):
        def update(self, action, reward):
            raise NotApplicable("this is going badly")

    with pytest.raises(PolicyError, match="only a constructor"):
        simulate(Quits, SMALL, horizon=5, params={"actions": [[1, 1]]})


def diagnostics_of_trial(reported):
    class Reports(Script):
        def diagnostics(self):
            return reported

    return simulate(Reports, SMALL, horizon=1, params={"actions": [[1, 1]]}).diagnostics


def test_diagnostics_are_numbers_and_empty_ones_are_left_out():
    reported = {"a": np.int64(3), "b": float("nan"), "c": True}
    assert diagnostics_of_trial(reported) == {"a": 3, "c": 1}
    with pytest.raises(PolicyError, match="one number"):
        diagnostics_of_trial({"a": [1, 2]})
