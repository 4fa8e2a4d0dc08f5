"""These test what the two adaptive policies notice, and what a live system asks of them."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import capbench
from bandits import mean_reward, value
from capbench import InputError, Instance, NotApplicable, Problem, make_policy, simulate

for_both_policies = pytest.mark.parametrize("policy", ["adaptive-cap-ts", "adaptive-curve-ts"])
INSTANCE = Instance(capacity=[12, 20, 7, 9], utility=[4, 2, 9, 6], plays=60, cost=0.1, sigma=0.5)
SEEDS = range(1000, 1005)


def shares_lost(policy, seed, spoil, rounds=500):
    """Return the share of the best value that a live loop loses in each round.

    The policy is given `spoil(t, reward)` in place of the reward of round t.
    """
    live = make_policy(policy, INSTANCE.problem(2000), seed=seed)
    rng = np.random.default_rng(seed)
    lost = []
    for t in range(rounds):
        action = live.select()
        means = [mean_reward(INSTANCE, arm, plays) for arm, plays in enumerate(action)]
        reward = np.array(means, float) + rng.normal(0, 0.5, 4) * (action > 0)
        live.update(action, spoil(t, reward))
        lost.append(1 - value(INSTANCE, action) / INSTANCE.best_value)
    return np.array(lost)


def mean_rewards(plays):
    return np.minimum(plays, INSTANCE.capacity) * INSTANCE.utility


def actions_of(policy, instance, horizon, seed=0):
    return simulate(policy, instance, horizon=horizon, seed=seed, trace=True).actions


@for_both_policies
@pytest.mark.parametrize(
    "changes",
    [
        [{"at": 500, "capacity": 3}],
        [{"at": 500, "capacity": 18}],
        [{"at": 500, "capacity": 0}],
        [{"at": 300, "capacity": 0}, {"at": 600, "capacity": 7}],
        [{"at": 1, "capacity": 0}, {"at": 600, "capacity": 7}],
        [{"at": 100 + 5 * n, "utility": 9 - 0.09 * n} for n in range(1, 101)],
    ],
    ids=["shrinks", "grows", "dies", "comes back", "joins", "drifts"],
)
def test_it_ends_within_a_hundredth_of_the_new_best_value(policy, changes):
    instance = replace(INSTANCE, changes=[{"arm": 2, **change} for change in changes])
    changed_arm = {"capacity": 7, "utility": 9} | changes[-1]
    capacity = np.array([12, 20, changed_arm["capacity"], 9], float)
    utility = np.array([4, 2, changed_arm["utility"], 6], float)
    best_value = capacity @ np.maximum(utility - 0.1, 0)
    for seed in SEEDS:
        actions = actions_of(policy, instance, 1000, seed)[-100:]
        values = np.minimum(actions, capacity) @ utility - 0.1 * actions.sum(axis=1)
        assert values.mean() > 0.99 * best_value


@for_both_policies
def test_the_other_arms_are_not_relearned(policy):
    instance = replace(INSTANCE, changes=[{"at": 500, "arm": 2, "capacity": 3}])
    for seed in SEEDS:
        trial = simulate(policy, instance, horizon=530, seed=seed, trace=True)
        assert (trial.actions[499:, [0, 3]] >= [11, 8]).all()
        assert trial.diagnostics["restarts"] >= 1


@for_both_policies
def test_it_follows_the_demand(policy):
    instance = replace(INSTANCE, demand={"every": 10, "plays": [60, 16, 0, 30]})
    actions = actions_of(policy, instance, 800)[400:]
    # The axes are the cycle of the demand, its phase, the round within that, and the arm.
    median_by_phase = np.median(actions.reshape(-1, 4, 10, 4), axis=(0, 2))
    assert median_by_phase[1] == pytest.approx([0, 0, 7, 9], abs=1)
    assert median_by_phase[2] == pytest.approx([0, 0, 0, 0], abs=1)
    assert median_by_phase[3] == pytest.approx([12, 2, 7, 9], abs=1)


@for_both_policies
@pytest.mark.parametrize("unit", [2.0**-30, 2.0**30])
def test_the_unit_of_reward_changes_no_action(policy, unit):
    def actions(unit):
        changes = [{"at": 1, "arm": 1, "capacity": 0}, {"at": 200, "arm": 1, "capacity": 30}]
        utility = unit * np.array(INSTANCE.utility)
        scaled = replace(
            INSTANCE, utility=utility, cost=0.1 * unit, sigma=0.5 * unit, changes=changes
        )
        return actions_of(policy, scaled, 400).tolist()

    assert actions(unit) == actions(1)


@for_both_policies
def test_it_is_not_told_the_time_of_a_change(policy):
    changed = replace(INSTANCE, changes=[{"at": 300, "arm": 0, "capacity": 2}])
    actions = actions_of(policy, INSTANCE, 400)
    changed_actions = actions_of(policy, changed, 400)
    assert (actions[:300] == changed_actions[:300]).all()
    assert (actions[300:] != changed_actions[300:]).any()


@for_both_policies
@pytest.mark.parametrize("factor", [1000, -1000, 0])
@pytest.mark.parametrize("at", [0, 1, 4, 200])
def test_one_wild_reward_does_no_lasting_harm(policy, at, factor):
    def spoil(t, reward):
        return reward * [1, 1, factor, 1] if t == at else reward

    for seed in SEEDS[:3]:
        lost = shares_lost(policy, seed, spoil, rounds=at + 200)
        assert lost[at + 50 :].mean() < 0.01


@for_both_policies
def test_missing_measurements_are_left_out(policy):
    rng = np.random.default_rng(0)

    def patchy(t, reward):
        is_outage = t < 5 or 200 < t < 300
        is_missing = (rng.random(4) < 0.3) | is_outage
        return np.where(is_missing, np.nan, reward)

    assert shares_lost(policy, 0, patchy)[150:].mean() < 0.01
    with pytest.raises(InputError, match="finite rewards"):
        make_policy(policy, INSTANCE.problem(9)).update([1] * 4, [1, 1, 1, np.inf])


@for_both_policies
@settings(max_examples=60)
@given(
    bounds=st.lists(st.tuples(st.integers(0, 6), st.integers(0, 25)), min_size=4, max_size=4),
    moves=st.integers(1, 8),
    demand=st.lists(st.integers(0, 60), min_size=1, max_size=3),
    seed=st.integers(0, 99),
)
def test_bounds_and_the_limit_on_moves_hold(policy, bounds, moves, demand, seed):
    min_plays = np.array([least for least, _ in bounds])
    max_plays = np.array([least + further for least, further in bounds])
    limits = {"min_plays": min_plays, "max_plays": max_plays, "max_moves": moves}
    live = make_policy(policy, INSTANCE.problem(99), seed=seed, params=limits)
    rng = np.random.default_rng(seed)
    previous_action = None
    for t in range(60):
        plays = demand[t // 20 % len(demand)]
        live.observe({"plays": plays})
        action = live.select()
        assert action.sum() <= plays
        assert (action >= 0).all()
        assert (action <= max_plays).all()
        assert (action >= min_plays).all() or plays < min_plays.sum()
        if t % 20:  # The demand is that of the round before.
            assert (action - previous_action).clip(0).sum() <= moves
            assert (previous_action - action).clip(0).sum() <= moves
        live.update(action, mean_rewards(action) + rng.normal(size=4))
        previous_action = action


@for_both_policies
def test_within_its_limits_it_still_finds_the_best_action(policy):
    instance = replace(INSTANCE, changes=[{"at": 300, "arm": 2, "capacity": 14}])
    limited = f"{policy}(max_plays=[8, 30, 30, 30], min_plays=[0, 0, 0, 12], max_moves=2)"
    for seed in SEEDS:
        actions = actions_of(limited, instance, 900, seed)
        assert np.median(actions[-100:], axis=0) == pytest.approx([8, 20, 14, 12], abs=2)


@pytest.mark.parametrize(
    ("limits", "error", "message"),
    [
        ({"max_moves": 0}, InputError, "max_moves must be at least 1"),
        ({"min_plays": -1}, InputError, "min_plays must be a whole number ≥ 0"),
        ({"min_plays": 5, "max_plays": 4}, InputError, "min_plays is above max_plays"),
        ({"min_plays": [1, 5], "max_plays": [4, 4]}, InputError, "min_plays is above max_plays"),
        ({"max_plays": [1, 2, 3]}, NotApplicable, "for 3 arms, not 2"),
        ({"min_plays": 6}, NotApplicable, "more than the 10 plays"),
    ],
)
def test_limits_that_cannot_hold(limits, error, message):
    with pytest.raises(error, match=message):
        make_policy(
            "adaptive-curve-ts", Problem(arms=2, plays=10, horizon=9, sigma=1), params=limits
        )


@pytest.mark.parametrize(
    ("policy", "scenario", "horizon", "most_regret"),
    [
        # These two are the regret of an oracle that restarts the static policy at each change.
        ("adaptive-cap-ts", "changing/jumps", 4000, 7400),
        ("adaptive-curve-ts", "changing/fleet", 4000, 146_000),
        # Where nothing changes, adapting may cost these multiples of the static policy's regret.
        ("adaptive-cap-ts", "quickstart", 2000, 5 * 313),
        ("adaptive-curve-ts", "llm-serving/curves", 2000, 2 * 30_600),
    ],
)
def test_its_regret(policy, scenario, horizon, most_regret):
    regrets = []
    for seed in SEEDS:
        instance = capbench.instance_of(scenario, seed=seed)
        regrets.append(simulate(policy, instance, horizon=horizon, seed=seed).regret)
    assert np.mean(regrets) < most_regret


def test_an_arm_that_returns_is_found_while_a_dead_one_holds_the_spare_plays():
    changes = [{"at": 100, "arm": arm, "capacity": 0} for arm in (1, 3)]
    instance = replace(
        INSTANCE, plays=200, cost=0, changes=[*changes, {"at": 600, "arm": 3, "capacity": 9}]
    )
    for seed in SEEDS:
        assert simulate("adaptive-cap-ts", instance, horizon=1500, seed=seed).regret < 20 * 54


@pytest.mark.parametrize("scale", [1, 0.5, 2])
def test_adaptive_curve_ts_finds_the_edge_of_a_cliff_and_follows_it(scale):
    curves = {"a": {1: 40, 12: 200, 13: 0}, "b": {1: 30, 30: 400, 31: 0}, "c": {1: 50, 4: 90, 5: 0}}
    changes = [{"at": 500, "arm": "b", "scale": scale}]
    instance = Instance(curves=curves, plays=100, sigma=5, changes=changes)
    for seed in SEEDS:
        actions = actions_of("adaptive-curve-ts", instance, 2000, seed)
        assert_keeps_to_edges(actions[400:499], [12, 30, 4])
        assert_keeps_to_edges(actions[-100:], [12, 30 * scale, 4])


def assert_keeps_to_edges(actions, edges):
    assert np.median(actions, axis=0) == pytest.approx(edges, rel=0.05)
    assert (actions > edges).mean() < 0.02


def late_reward(policy, rounds, system, problem=None, seed=0):
    """Return the mean reward of the last 50 rounds. `system(t, live)` gives plays and rewards."""
    live = make_policy(policy, problem or INSTANCE.problem(2000), seed=seed)
    earned = []
    for t in range(rounds):
        plays, reward = system(t, live)
        live.update(plays, reward)
        earned.append(np.nansum(reward))
    return np.mean(earned[-50:])


@for_both_policies
@pytest.mark.parametrize("arm", range(4))
def test_a_wild_first_reward_does_no_lasting_harm_among_few_plays(policy, arm):
    rng = np.random.default_rng(0)

    def system(t, live):
        plays = live.select()
        reward = mean_rewards(plays) + rng.normal(size=4)
        if t == 0:
            reward[arm] *= 1000
        return plays, reward

    problem = Problem(arms=4, plays=40, horizon=2000, sigma=1)
    for seed in range(12):
        assert late_reward(policy, 150, system, problem, seed) > 0.97 * (48 + 24 + 63 + 54)


@for_both_policies
@pytest.mark.parametrize("failure_round", [0, 100])
def test_an_arm_that_is_drained_keeps_no_claim_on_the_demand(policy, failure_round):
    # The second arm gives nothing in one round, and gets no plays after it.
    first_drained_round = failure_round + 1 if failure_round else 0

    def system(t, live):
        live.observe({"plays": 60 if t < 150 else 8})
        plays = live.select()
        if t >= first_drained_round:
            plays[1] = 0
        reward = mean_rewards(plays)
        if t == failure_round:
            reward[1] = 0
        return plays, reward

    assert late_reward(policy, 300, system) >= 6 * 8


@for_both_policies
def test_moves_are_not_spent_on_a_shortfall_or_on_demand(policy):
    rng = np.random.default_rng(0)

    def system(t, live):
        live.observe({"plays": 60 if t % 20 else 0})
        plays = rng.binomial(live.select(), 0.9)
        return plays, mean_rewards(plays) + rng.normal(0, 0.5, 4)

    best_reward = mean_rewards(INSTANCE.capacity).sum()
    assert late_reward(f"{policy}(max_moves=2)", 400, system) > 0.75 * best_reward


@for_both_policies
def test_it_tries_again_after_nothing_but_silence(policy):
    def system(t, live):
        plays = live.select()
        reward = mean_rewards(plays) if t >= 100 else np.zeros(4)
        return plays, reward

    noiseless = replace(INSTANCE, sigma=0).problem(2000)
    assert late_reward(policy, 600, system, noiseless) > 200


def test_a_demand_is_a_whole_number():
    live = make_policy("adaptive-curve-ts", INSTANCE.problem(9))
    live.observe({"plays": np.array(8)})
    assert live.select().sum() == 8
    with pytest.raises(InputError, match="whole plays from 0 to 60, not '8'"):
        live.observe({"plays": "8"})
