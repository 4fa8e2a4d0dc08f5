"""The two adaptive policies: what they notice, and what a live system asks of them."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import capbench
from bandits import mean_reward, value
from capbench import InputError, Instance, NotApplicable, Problem, make_policy, simulate

BOTH = pytest.mark.parametrize("policy", ["adaptive-cap-ts", "adaptive-curve-ts"])
ARMS = Instance(capacity=[12, 20, 7, 9], utility=[4, 2, 9, 6], plays=60, cost=0.1, sigma=0.5)
SEEDS = range(1000, 1005)


def served(policy, seed, spoil, rounds=500):
    """The share of the best value that a live loop loses in each round."""
    live, rng, lost = (
        make_policy(policy, ARMS.problem(2000), seed=seed),
        np.random.default_rng(seed),
        [],
    )
    for t in range(rounds):
        action = live.select()
        mean = np.array([mean_reward(ARMS, k, plays) for k, plays in enumerate(action)], float)
        live.update(action, spoil(t, mean + rng.normal(0, 0.5, 4) * (action > 0)))
        lost.append(1 - value(ARMS, action) / ARMS.best_value)
    return np.array(lost)


@BOTH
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
    instance = replace(ARMS, changes=[{"arm": 2, **change} for change in changes])
    last = {"capacity": 7, "utility": 9} | changes[-1]
    capacity, utility = np.array([[12, 20, last["capacity"], 9], [4, 2, last["utility"], 6]])
    best = capacity @ np.maximum(utility - 0.1, 0)
    for seed in SEEDS:
        actions = simulate(policy, instance, horizon=1000, seed=seed, trace=True).actions[-100:]
        assert np.mean(np.minimum(actions, capacity) @ utility - 0.1 * actions.sum(1)) > 0.99 * best


@BOTH
def test_the_other_arms_are_not_relearned(policy):
    instance = replace(ARMS, changes=[{"at": 500, "arm": 2, "capacity": 3}])
    for seed in SEEDS:
        trial = simulate(policy, instance, horizon=530, seed=seed, trace=True)
        assert (trial.actions[499:, [0, 3]] >= [11, 8]).all()
        assert trial.diagnostics["restarts"] >= 1


@BOTH
def test_it_follows_the_demand(policy):
    instance = replace(ARMS, demand={"every": 10, "plays": [60, 16, 0, 30]})
    actions = (
        simulate(policy, instance, horizon=800, trace=True).actions[400:].reshape(-1, 4, 10, 4)
    )
    typical = np.median(actions, axis=(0, 2))
    assert typical[1:] == pytest.approx(np.array([[0, 0, 7, 9], [0] * 4, [12, 2, 7, 9]]), abs=1)


@BOTH
@pytest.mark.parametrize("unit", [2.0**-30, 2.0**30])
def test_the_unit_of_reward_changes_no_action(policy, unit):
    def actions(unit):
        changes = [{"at": 1, "arm": 1, "capacity": 0}, {"at": 200, "arm": 1, "capacity": 30}]
        utility = [unit * u for u in ARMS.utility]
        scaled = replace(ARMS, utility=utility, cost=0.1 * unit, sigma=0.5 * unit, changes=changes)
        return simulate(policy, scaled, horizon=400, trace=True).actions.tolist()

    assert actions(unit) == actions(1)


@BOTH
def test_it_is_not_told_the_time_of_a_change(policy):
    changed = replace(ARMS, changes=[{"at": 300, "arm": 0, "capacity": 2}])
    one, other = (simulate(policy, i, horizon=400, trace=True).actions for i in (ARMS, changed))
    assert (one[:300] == other[:300]).all() and (one[300:] != other[300:]).any()


@BOTH
@pytest.mark.parametrize("factor", [1000, -1000, 0])
@pytest.mark.parametrize("at", [0, 1, 4, 200])
def test_one_wild_reward_does_no_lasting_harm(policy, at, factor):
    for seed in SEEDS[:3]:
        wild = served(policy, seed, lambda t, r: r * [1, 1, factor if t == at else 1, 1], at + 200)
        assert wild[at + 50 :].mean() < 0.01


@BOTH
def test_missing_measurements_are_left_out(policy):
    rng = np.random.default_rng(0)

    def patchy(t, reward):
        return np.where((rng.random(4) < 0.3) | (t < 5) | (200 < t < 300), np.nan, reward)

    assert served(policy, 0, patchy)[150:].mean() < 0.01
    with pytest.raises(InputError, match="finite rewards"):
        make_policy(policy, ARMS.problem(9)).update([1] * 4, [1, 1, 1, np.inf])


@BOTH
@settings(max_examples=60)
@given(
    bounds=st.lists(st.tuples(st.integers(0, 6), st.integers(0, 25)), min_size=4, max_size=4),
    moves=st.integers(1, 8),
    demand=st.lists(st.integers(0, 60), min_size=1, max_size=3),
    seed=st.integers(0, 99),
)
def test_bounds_and_the_limit_on_moves_hold(policy, bounds, moves, demand, seed):
    least, most = np.array([(low, low + more) for low, more in bounds]).T
    limits = {"min_plays": least, "max_plays": most, "max_moves": moves}
    live, rng, last = (
        make_policy(policy, ARMS.problem(99), seed=seed, params=limits),
        np.random.default_rng(seed),
        None,
    )
    for t in range(60):
        plays = demand[t // 20 % len(demand)]
        live.observe({"plays": plays})
        action = live.select()
        assert action.sum() <= plays and (action <= most).all() and (action >= 0).all()
        assert (action >= least).all() or plays < least.sum()
        if t % 20:
            assert max((action - last).clip(0).sum(), (last - action).clip(0).sum()) <= moves
        live.update(action, np.minimum(action, ARMS.capacity) * ARMS.utility + rng.normal(size=4))
        last = action


@BOTH
def test_within_its_limits_it_still_finds_the_best_action(policy):
    instance = replace(ARMS, changes=[{"at": 300, "arm": 2, "capacity": 14}])
    limited = f"{policy}(max_plays=[8, 30, 30, 30], min_plays=[0, 0, 0, 12], max_moves=2)"
    for seed in SEEDS:
        actions = simulate(limited, instance, horizon=900, seed=seed, trace=True).actions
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
    ("policy", "scenario", "horizon", "most"),
    [
        ("adaptive-cap-ts", "changing/jumps", 4000, 7400),  # the oracle's
        ("adaptive-curve-ts", "changing/fleet", 4000, 146_000),
        ("adaptive-cap-ts", "quickstart", 2000, 5 * 313),  # the static policy's, times the price
        ("adaptive-curve-ts", "llm-serving/curves", 2000, 2 * 30_600),
    ],
)
def test_its_regret(policy, scenario, horizon, most):
    instances = {seed: capbench.instance_of(scenario, seed=seed) for seed in SEEDS}
    regrets = [simulate(policy, i, horizon=horizon, seed=s).regret for s, i in instances.items()]
    assert np.mean(regrets) < most


def test_an_arm_that_returns_is_found_while_a_dead_one_holds_the_spare_plays():
    changes = [{"at": 100, "arm": k, "capacity": 0} for k in (1, 3)]
    instance = replace(
        ARMS, plays=200, cost=0, changes=[*changes, {"at": 600, "arm": 3, "capacity": 9}]
    )
    for seed in SEEDS:
        assert simulate("adaptive-cap-ts", instance, horizon=1500, seed=seed).regret < 20 * 54


@pytest.mark.parametrize("scale", [1, 0.5, 2])
def test_adaptive_curve_ts_finds_the_edge_of_a_cliff_and_follows_it(scale):
    curves = {"a": {1: 40, 12: 200, 13: 0}, "b": {1: 30, 30: 400, 31: 0}, "c": {1: 50, 4: 90, 5: 0}}
    changes = [{"at": 500, "arm": "b", "scale": scale}]
    instance = Instance(curves=curves, plays=100, sigma=5, changes=changes)
    for seed in SEEDS:
        actions = simulate(
            "adaptive-curve-ts", instance, horizon=2000, seed=seed, trace=True
        ).actions
        for last, edges in ((actions[400:499], [12, 30, 4]), (actions[-100:], [12, 30 * scale, 4])):
            assert np.median(last, axis=0) == pytest.approx(edges, rel=0.05)
            assert (last > edges).mean() < 0.02


def lately(policy, rounds, system, problem=None, seed=0):
    """The mean reward of the last 50 rounds. `system(t, live)` gives plays and rewards."""
    live, earned = make_policy(policy, problem or ARMS.problem(2000), seed=seed), []
    for t in range(rounds):
        plays, reward = system(t, live)
        live.update(plays, reward)
        earned.append(np.nansum(reward))
    return np.mean(earned[-50:])


def rewards(plays):
    return np.minimum(plays, ARMS.capacity) * ARMS.utility


@BOTH
@pytest.mark.parametrize("arm", range(4))
def test_nor_does_a_wild_first_reward_among_scarce_plays(policy, arm):
    def system(t, live):
        plays = live.select()
        wild = np.where((np.arange(4) == arm) & (t == 0), 1000, 1)
        return plays, (rewards(plays) + rng.normal(size=4)) * wild

    rng, problem = np.random.default_rng(0), Problem(arms=4, plays=40, horizon=2000, sigma=1)
    for seed in range(12):
        assert lately(policy, 150, system, problem, seed) > 0.97 * (48 + 24 + 63 + 54)


@BOTH
@pytest.mark.parametrize("since", [0, 100])
def test_an_arm_that_is_drained_keeps_no_claim_on_the_demand(policy, since):
    def system(t, live):
        live.observe({"plays": 60 if t < 150 else 8})
        plays = live.select() * [1, t < since or t == since > 0, 1, 1]
        return plays, rewards(plays) * [1, t != since, 1, 1]

    assert lately(policy, 300, system) >= 6 * 8


@BOTH
def test_moves_are_not_spent_on_a_shortfall_or_on_demand(policy):
    def system(t, live):
        live.observe({"plays": 60 * (t % 20 != 0)})
        plays = rng.binomial(live.select(), 0.9)
        return plays, rewards(plays) + rng.normal(0, 0.5, 4)

    rng = np.random.default_rng(0)
    assert lately(f"{policy}(max_moves=2)", 400, system) > 0.75 * sum(rewards(ARMS.capacity))


@BOTH
def test_it_tries_again_after_nothing_but_silence(policy):
    def system(t, live):
        return (plays := live.select()), rewards(plays) * (t >= 100)

    assert lately(policy, 600, system, replace(ARMS, sigma=0).problem(2000)) > 200


def test_a_demand_is_a_whole_number():
    live = make_policy("adaptive-curve-ts", ARMS.problem(9))
    live.observe({"plays": np.array(8)})
    assert live.select().sum() == 8
    with pytest.raises(InputError, match="whole plays from 0 to 60, not '8'"):
        live.observe({"plays": "8"})
