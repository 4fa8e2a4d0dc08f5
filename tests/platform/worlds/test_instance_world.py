"""An instance being played, with changes and demand, against brute force."""

from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, note, settings
from hypothesis import strategies as st

from bandits import draw_noise, installed, instances, mean_reward, stepped
from capbench import Instance, NotApplicable, simulate
from capbench.common.streams import stream
from small_worlds import (
    assert_same_trial,
    legal_actions,
    moves_and_overload,
    optimal_from,
    scripted,
    tenths,
)

CURVES = st.dictionaries(st.integers(1, 6), tenths(-9, 90), min_size=1)


class Case(NamedTuple):
    """An instance, its changes as they were given, and a horizon."""

    instance: Instance
    changes: list[dict]
    horizon: int


@st.composite
def cases(draw):
    horizon = draw(st.sampled_from([1, 9, 70, 300]))
    keys = vars(draw(instances(most_plays=7))).copy()
    arms = len(keys["capacity"])
    new_values = {"capacity": st.integers(0, 9), "utility": tenths(0, 10)}
    if keys["reward"] == "additive" and draw(st.booleans()):
        keys |= {"capacity": None, "utility": None}
        keys["curves"] = {name: draw(CURVES) for name in "abc"[:arms]}
        new_values = {"scale": st.sampled_from([0, 0.3, 0.5, 1, 2])}
    if keys["noise"] != "bernoulli" and draw(st.booleans()):
        keys["sigma"] = [draw(st.sampled_from([0, 0.1, 1])) for _ in range(arms)]

    round_and_arm = {"at": st.integers(1, horizon), "arm": st.integers(0, arms - 1)}
    changes = st.fixed_dictionaries(round_and_arm, optional=new_values)
    changes_with_a_value = changes.filter(lambda change: len(change) > len(round_and_arm))
    keys["changes"] = draw(st.lists(changes_with_a_value, max_size=5))

    levels = st.lists(st.integers(0, keys["plays"]), min_size=1, max_size=3)
    demands = st.fixed_dictionaries({"every": st.integers(1, 40), "plays": levels})
    keys["demand"] = draw(st.none() | demands)
    return Case(Instance(**keys), keys["changes"], horizon)


def arms_in_round(case, round_number):
    """Return a dict for each arm, with its capacity and utility or with its curve's scale."""
    instance = case.instance
    if instance.curves is None:
        pairs = zip(instance.capacity, instance.utility, strict=True)
        arms = [{"capacity": capacity, "utility": utility} for capacity, utility in pairs]
    else:
        arms = [{"scale": 1} for _ in range(instance.arms)]
    for change in sorted(case.changes, key=lambda change: change["at"]):
        if change["at"] <= round_number:
            new_values = {key: change[key] for key in change.keys() - {"at", "arm"}}
            arms[change["arm"]] |= new_values
    return arms


def means_in_round(case, round_number):
    """Return the mean reward by arm and plays."""
    instance = case.instance
    means = np.zeros((instance.arms, instance.plays + 1))
    for index, arm in enumerate(arms_in_round(case, round_number)):
        for plays in range(instance.plays + 1):
            if instance.curves is None:
                means[index, plays] = min(plays, arm["capacity"]) * arm["utility"]
            elif arm["scale"] > 0:
                unscaled_mean = mean_reward(instance, index, plays / arm["scale"])
                means[index, plays] = arm["scale"] * unscaled_mean
    return means


def demand_in_round(instance, round_number):
    if instance.demand is None:
        return instance.plays
    levels = instance.demand["plays"]
    period = (round_number - 1) // instance.demand["every"]
    return levels[period % len(levels)]


def value_of(action, net_means):
    return sum(net_means[arm, plays] for arm, plays in enumerate(action))


class Truth(NamedTuple):
    """What brute force gives for a trial. Each field has an item for each round."""

    best_values: np.ndarray
    gaps: np.ndarray
    capacities: np.ndarray
    demands: np.ndarray


def brute_force(case, actions):
    instance = case.instance
    best_value_by_state = {}
    best_values = []
    gaps = []
    capacities = []
    demands = []
    for round_number, action in enumerate(actions, 1):
        costs = instance.cost * np.arange(instance.plays + 1)
        net_means = means_in_round(case, round_number) - costs
        demand = demand_in_round(instance, round_number)
        state = (net_means.tobytes(), demand)
        if state not in best_value_by_state:
            candidates = legal_actions(demand, instance.arms)
            best_value_by_state[state] = max(value_of(other, net_means) for other in candidates)
        best_values.append(best_value_by_state[state])
        gaps.append(best_value_by_state[state] - value_of(action, net_means))
        capacities.append([arm.get("capacity") for arm in arms_in_round(case, round_number)])
        demands.append(demand)
    return Truth(np.array(best_values), np.array(gaps), np.array(capacities), np.array(demands))


def assert_all_ways_agree(policy, case, seed, stepped_trial):
    """Compare a stepped trial with the compiled loop, and with both loops without a trace."""

    def play(policy_class, trace):
        return simulate(policy_class, case.instance, horizon=case.horizon, seed=seed, trace=trace)

    compiled_trial = play(installed(policy), trace=True)
    np.testing.assert_equal(compiled_trial.actions, stepped_trial.actions)
    np.testing.assert_equal(compiled_trial.rewards, stepped_trial.rewards)
    untraced_trials = [play(stepped(policy), trace=False), play(installed(policy), trace=False)]
    for other_trial in [compiled_trial, *untraced_trials]:
        assert_same_trial(stepped_trial, other_trial)
        assert moves_and_overload(stepped_trial) == moves_and_overload(other_trial)


def assert_right_regret(trial, truth):
    assert (trial.actions.sum(axis=1) <= truth.demands).all()
    regret_at_checkpoints = np.cumsum(truth.gaps)[trial.rounds["round"] - 1]
    assert trial.rounds["regret"] == pytest.approx(regret_at_checkpoints, abs=1e-9)
    assert trial.best_value == pytest.approx(np.mean(truth.best_values), abs=1e-9)
    assert trial.optimal_from == optimal_from(truth.gaps)


def assert_right_recovery_time(trial, truth, case):
    later_rounds = {change["at"] for change in case.changes} - {1}
    rounds_of_change = [
        round_number
        for round_number in later_rounds
        if arms_in_round(case, round_number) != arms_in_round(case, round_number - 1)
    ]
    if not rounds_of_change:
        assert trial.recovery_time is None
        return
    # A round counts if it falls short by more than 1%. Rounding may decide one at that margin.
    rounds_before = min(rounds_of_change) - 1
    gaps = truth.gaps[rounds_before:]
    margins = gaps - 0.01 * truth.best_values[rounds_before:]
    surely_short = margins > 1e-9
    perhaps_short = (margins > -1e-9) & (gaps > 1e-9)
    counted_rounds = round(trial.recovery_time * len(rounds_of_change))
    assert surely_short.sum() <= counted_rounds <= perhaps_short.sum()


def assert_right_moves_and_overload(trial, truth, instance):
    differences = np.diff(trial.actions, axis=0)
    gained = differences.clip(0).sum(axis=1)
    lost = (-differences).clip(0).sum(axis=1)
    moves = np.maximum(gained, lost).sum()
    overload = None
    if instance.curves is None:
        overload = (trial.actions - truth.capacities).clip(0).sum()
    assert moves_and_overload(trial) == {"moves": moves, "overload": overload}


def assert_right_promise_of_scarcity(truth, case):
    instance = case.instance
    if instance.curves is None:
        is_always_covered = (truth.capacities.sum(axis=1) <= truth.demands).all()
        is_scarce = is_always_covered and instance.plays >= instance.arms
        assert instance.problem(case.horizon).scarce == is_scarce


@settings(max_examples=70)
@given(case=cases(), seed=st.integers(0, 99))
def test_regret_equals_brute_force_and_all_ways_to_play_agree(case, seed):
    for policy in ("uniform", "pc-capul", "etc-ucb", "cap-ts"):
        note(policy)
        try:
            trial = simulate(
                stepped(policy), case.instance, horizon=case.horizon, seed=seed, trace=True
            )
        except NotApplicable:
            continue
        assert_all_ways_agree(policy, case, seed, trial)
        truth = brute_force(case, trial.actions)
        assert_right_regret(trial, truth)
        assert_right_recovery_time(trial, truth, case)
        assert_right_moves_and_overload(trial, truth, case.instance)
        assert_right_promise_of_scarcity(truth, case)


@settings(max_examples=60)
@given(case=cases())
def test_rewards_come_from_the_arms_in_force_and_each_arms_own_sigma(case):
    instance = case.instance
    if instance.reward != "additive":
        return
    trial = simulate("uniform", instance, horizon=case.horizon, trace=True)
    noise = draw_noise(stream(0, "noise"), instance.noise, case.horizon, instance.arms)
    for index, (action, reward) in enumerate(zip(trial.actions, trial.rewards, strict=True)):
        means = means_in_round(case, index + 1)[np.arange(instance.arms), action]
        noisy = means + np.multiply(instance.sigma, noise[index])
        assert reward == pytest.approx(np.where(action > 0, noisy, 0))

    told_sigma = instance.assumed_sigma
    if told_sigma is None:
        told_sigma = np.max(instance.sigma)
    assert instance.problem(case.horizon).sigma == told_sigma


def rewards_under(model):
    instance = Instance(capacity=[3, 2, 1], utility=[0.8, 0.25, 1], plays=9, **model)
    return scripted([[2, 5, 0]], instance=instance, horizon=20_000, trace=True).rewards


@pytest.mark.parametrize(
    ("model", "deviations"),
    [
        ({"sigma": 0.5}, [0.5, 0.5, 0]),
        ({"sigma": 0.5, "reward": "per-play"}, [1, 1, 0]),
        ({"noise": "bernoulli", "reward": "per-play"}, [2 * 0.16**0.5, 2 * 0.1875**0.5, 0]),
    ],
)
def test_rewards_follow_their_model(model, deviations):
    rewards = rewards_under(model)
    assert rewards.mean(axis=0) == pytest.approx([1.6, 0.5, 0], abs=0.03)
    assert rewards.std(axis=0) == pytest.approx(deviations, abs=0.02)


def test_all_plays_of_an_arm_share_one_coin():
    rewards = rewards_under({"noise": "bernoulli", "reward": "per-play"})
    assert set(rewards.ravel()) == {0, 2}


def test_every_policy_meets_the_same_noise():
    noise = scripted([[1, 1]], trace=True).rewards - [4, 2]
    other_noise = scripted([[0, 3], [3, 3]], trace=True).rewards - [12, 4]
    assert noise[1:] == pytest.approx(other_noise[1:])
