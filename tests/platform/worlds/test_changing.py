"""Instances that change, against brute force."""

import gc
import itertools
import math
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, note, settings
from hypothesis import strategies as st

import capbench
from bandits import draw_noise, instances, mean_reward, stepped
from capbench import InputError, Instance, NotApplicable, Policy, scale_down, simulate, theory
from capbench.common.streams import stream
from capbench.plugins.kinds import POLICY
from capbench.plugins.parameters import maker
from capbench.simulation.simulator import run_trial
from capbench.simulation.tracing import trace_of
from capbench_policies.uniform import Uniform

FIGURES = ("regret", "converged", "convergence_time", "optimal_from", "wrong_capacities")
FIGURES += ("recovery_time", "best_value")
USUAL = {"capacity": [3, 2], "utility": [4, 2], "plays": 6, "cost": 0.1, "sigma": 0.5}
points = st.dictionaries(st.integers(1, 6), st.integers(-9, 90).map(lambda n: n / 10), min_size=1)


@st.composite
def worlds(draw):
    """An instance with changes and demand, and a horizon."""
    horizon = draw(st.sampled_from([1, 9, 70, 300]))
    keys = vars(draw(instances(most_plays=7))).copy()
    arms, coins = len(keys["capacity"]), keys["noise"] == "bernoulli"
    values = {"capacity": st.integers(0, 9), "utility": st.integers(0, 10).map(lambda n: n / 10)}
    if keys["reward"] == "additive" and draw(st.booleans()):
        keys |= {"capacity": None, "utility": None}
        keys["curves"] = {name: draw(points) for name in "abc"[:arms]}
        values = {"scale": st.sampled_from([0, 0.3, 0.5, 1, 2])}
    if not coins and draw(st.booleans()):
        keys["sigma"] = [draw(st.sampled_from([0, 0.1, 1])) for _ in range(arms)]
    when = {"at": st.integers(1, horizon), "arm": st.integers(0, arms - 1)}
    change = st.fixed_dictionaries(when, optional=values).filter(lambda c: len(c) > 2)
    keys["changes"] = draw(st.lists(change, max_size=5))
    levels = st.lists(st.integers(0, keys["plays"]), min_size=1, max_size=3)
    keys["demand"] = draw(
        st.none() | st.fixed_dictionaries({"every": st.integers(1, 40), "plays": levels})
    )
    return Instance(**keys), keys["changes"], horizon


def arms_in(instance, changes, t):
    arms = [{"scale": 1} for _ in range(instance.arms)]
    if instance.curves is None:
        pairs = zip(instance.capacity, instance.utility, strict=True)
        arms = [{"capacity": m, "utility": mu} for m, mu in pairs]
    for change in sorted(changes, key=lambda change: change["at"]):
        if change["at"] <= t:
            arms[change["arm"]] |= {k: v for k, v in change.items() if k not in ("at", "arm")}
    return arms


def in_force(instance, changes, t):
    """The mean reward by arm and plays, the capacities and the demand in round t."""
    arms = arms_in(instance, changes, t)

    def mean(k, a):
        if instance.curves is None:
            return min(a, arms[k]["capacity"]) * arms[k]["utility"]
        scale = arms[k]["scale"]
        return scale and scale * mean_reward(instance, k, a / scale)

    demand = instance.demand or {"every": 1, "plays": [instance.plays]}
    plays = demand["plays"][(t - 1) // demand["every"] % len(demand["plays"])]
    means = [[mean(k, a) for a in range(instance.plays + 1)] for k in range(instance.arms)]
    return np.array(means), [arm.get("capacity") for arm in arms], plays


def brute_force(instance, changes, actions):
    known, rounds = {}, []
    for t, action in enumerate(actions, 1):
        means, capacity, plays = in_force(instance, changes, t)
        net = means - instance.cost * np.arange(instance.plays + 1)
        if (key := (net.tobytes(), plays)) not in known:
            every = itertools.product(range(plays + 1), repeat=instance.arms)
            known[key] = max(sum(map(lambda r, a: r[a], net, x)) for x in every if sum(x) <= plays)
        assert action.sum() <= plays
        rounds.append((known[key], sum(map(lambda r, a: r[a], net, action)), capacity, plays))
    return list(zip(*rounds, strict=True))


def totals(trial):
    trace = trace_of(trial, with_rounds=False)
    return {"moves": trace.moves, "overload": trace.overload}


def assert_same(one, other):
    assert [getattr(one, name) for name in FIGURES] == [getattr(other, name) for name in FIGURES]
    np.testing.assert_equal((one.rounds, one.arms), (other.rounds, other.arms))
    assert totals(one) == totals(other)


@settings(max_examples=70)
@given(world=worlds(), seed=st.integers(0, 99))
def test_regret_equals_brute_force_and_all_ways_to_play_agree(world, seed):
    for name in ("uniform", "pc-capul", "etc-ucb", "cap-ts"):
        note(name)
        assert_right_in_all_ways(name, world, seed)


def assert_right_in_all_ways(name, world, seed):
    instance, changes, horizon = world
    python = stepped(name)

    def played(policy, trace):
        return run_trial(maker(POLICY, policy, {}), instance, horizon, seed, trace=trace)

    try:
        trial = played(python, trace=True)
    except NotApplicable:
        return
    compiled = played(python.__base__, trace=True)
    np.testing.assert_equal((compiled.actions, compiled.rewards), (trial.actions, trial.rewards))
    for other in (compiled, played(python, trace=False), played(python.__base__, trace=False)):
        assert_same(trial, other)

    best, value, capacity, plays = brute_force(instance, changes, trial.actions)
    gaps, rounds = np.subtract(best, value), trial.rounds["round"] - 1
    assert trial.rounds["regret"] == pytest.approx(np.cumsum(gaps)[rounds], abs=1e-9)
    assert trial.best_value == pytest.approx(np.mean(best), abs=1e-9)
    last_miss = max(np.flatnonzero(gaps > 1e-9), default=-1) + 1
    assert trial.optimal_from == (last_miss + 1 if last_miss < horizon else None)
    starts = {change["at"] for change in changes} - {1}
    states = {t: arms_in(instance, changes, t) for at in starts for t in (at - 1, at)}
    if starts := {at for at in starts if states[at] != states[at - 1]}:
        margins = (gaps - 0.01 * np.array(best))[min(starts) - 1 :]
        assert (margins > 1e-9).sum() <= round(trial.recovery_time * len(starts))
        assert (
            round(trial.recovery_time * len(starts))
            <= ((margins > -1e-9) & (gaps[min(starts) - 1 :] > 1e-9)).sum()
        )
    else:
        assert trial.recovery_time is None

    steps = np.diff(trial.actions, axis=0)
    moves = np.maximum(steps.clip(0).sum(axis=1), (-steps).clip(0).sum(axis=1)).sum()
    overload = None if instance.curves else (trial.actions - np.array(capacity)).clip(0).sum()
    assert totals(trial) == {"moves": moves, "overload": overload}
    if instance.curves is None:
        covered = all(sum(m) <= n for m, n in zip(capacity, plays, strict=True))
        assert instance.problem(horizon).scarce == (covered and instance.plays >= instance.arms)


@settings(max_examples=60)
@given(world=worlds())
def test_rewards_come_from_the_arms_in_force_and_each_arms_own_sigma(world):
    instance, changes, horizon = world
    if instance.reward == "additive":
        trial = simulate("uniform", instance, horizon=horizon, trace=True)
        noise = draw_noise(stream(0, "noise"), instance.noise, horizon, instance.arms)
        for t, (action, reward) in enumerate(zip(trial.actions, trial.rewards, strict=True), 1):
            means = in_force(instance, changes, t)[0][np.arange(instance.arms), action]
            noisy = means + np.multiply(instance.sigma, noise[t - 1])
            assert reward == pytest.approx(np.where(action > 0, noisy, 0))
        told = np.max(instance.sigma) if instance.assumed_sigma is None else instance.assumed_sigma
        assert instance.problem(horizon).sigma == told


@given(st.lists(st.integers(0, 10**7) | st.integers(0, 4), min_size=1, max_size=9), st.data())
def test_scaling_down_is_by_largest_remainders_with_ties_to_the_lower_index(action, data):
    plays = data.draw(st.integers(0, sum(action)))
    shares = [Fraction(a * plays, sum(action) or 1) for a in action]
    expected = list(map(math.floor, shares))
    for k in sorted(range(len(action)), key=lambda k: -(shares[k] % 1))[: plays - sum(expected)]:
        expected[k] += 1
    scaled = np.array(action)
    scale_down(scaled, plays)
    assert scaled.tolist() == expected


def test_a_policy_observes_the_demand_and_is_told_what_was_applied():
    heard = []

    class Listens(Policy):
        def observe(self, info):
            heard.append(info)

        def select(self):
            return [3, 3]

        def update(self, action, reward):
            heard.append(action.tolist())

    simulate(Listens, Instance(**USUAL, demand={"every": 2, "plays": [6, 3]}), horizon=3)
    assert heard == [{"plays": 6}, [3, 3], {"plays": 6}, [3, 3], {"plays": 3}, [2, 1]]
    heard.clear()
    simulate(Listens, Instance(**USUAL, changes=[{"at": 1, "arm": 0, "utility": 1}]), horizon=1)
    assert heard == [[3, 3]]


def test_a_settled_policy_by_hand_over_a_long_horizon():
    # uniform plays (3, 3). It loses 0.1 a round, then 0.4 while arm 0 is dead, then 8.1 - 4.
    changes = [{"at": 1001, "arm": 0, "capacity": 0}, {"at": 10**9 + 1, "arm": 0, "capacity": 4}]
    trial = simulate("uniform", Instance(**USUAL, changes=changes), horizon=10**12)
    expected = 0.1 * 1000 + 0.4 * (10**9 - 1000) + 4 * (10**12 - 10**9)
    assert trial.regret == pytest.approx(expected, rel=1e-12)
    assert trial.recovery_time == (10**12 - 1000) / 2


def test_bounds_are_judged_against_the_capacities_in_force():
    class Knows(Uniform):
        def capacity_bounds(self):
            return [3, 2], [3, 2]

    def trial(*capacities):
        changes = [{"at": 10 * n, "arm": 1, "capacity": m} for n, m in enumerate(capacities, 1)]
        found = simulate(Knows, Instance(**USUAL, changes=changes), horizon=99)
        return found.convergence_time, found.wrong_capacities, found.arms["capacity"].tolist()

    assert trial(1) == (None, 1, [3, 1])
    assert trial(1, 2) == (20, 0, [3, 2])
    assert trial(2) == (1, 0, [3, 2])


def family(horizon, *changes, **more):
    arms = {"arms": 4, "capacity": {"integers": [5, 25]}, "utility": {"uniform": [1, 11]}}
    instance = {**arms, "plays": 50, "sigma": 0.5, "changes": changes, **more}
    return {"horizon": horizon, "instance": instance}


JUMPS = {"every": 250, "capacity": {"integers": [5, 25]}}


def test_drawn_changes_leave_the_arms_and_the_noise_and_do_not_depend_on_the_horizon():
    static, short, long = (
        capbench.instance_of(keys, seed=3)
        for keys in (family(1000), family(1000, JUMPS), family(10**6, JUMPS))
    )
    assert (static.capacity, static.utility) == (short.capacity, short.utility)
    assert [change["at"] for change in short.changes] == [251, 501, 751]
    assert short.changes == long.changes[:3] != capbench.instance_of(family(1000, JUMPS)).changes
    one, other = (simulate("uniform", each, horizon=1000, trace=True) for each in (static, short))
    assert np.array_equal(one.rewards[:250], other.rewards[:250])
    drawn = list(long.changes)
    assert {change["capacity"] for change in drawn} == set(range(5, 26))
    assert np.bincount([change["arm"] for change in drawn]) == pytest.approx([1000] * 4, rel=0.1)


@pytest.mark.parametrize("name", ["uniform", "orch"])
def test_changes_that_are_drawn_window_by_window_equal_the_same_changes_listed(name):
    rules = [{"every": 2, "utility": {"loguniform": [1, 9]}}, {"at": 4097, "arm": 0, "capacity": 0}]
    drawn = capbench.instance_of(family(5000, *rules, JUMPS, demand={"every": 7, "plays": [9, 50]}))
    listed = Instance(
        **{
            **{k: getattr(drawn, k) for k in drawn.__dataclass_fields__},
            "changes": list(drawn.changes),
        }
    )
    assert len(listed.changes) == 2499 + 1 + 19
    for trace in (False, True):
        assert_same(*(simulate(name, each, horizon=5000, trace=trace) for each in (drawn, listed)))


def test_memory_grows_with_the_changes_and_not_with_the_horizon():
    def peak(policy, horizon, changes):
        gc.collect(1)
        tracemalloc.start()
        instance = capbench.instance_of(family(horizon, {**JUMPS, "every": horizon // changes}))
        simulate(policy, instance, horizon=horizon)
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    for policy in ("orch", "uniform"):
        peak(policy, 100, 5)
        assert peak(policy, 2_000_000, 5000) < 1.2 * peak(policy, 100_000, 5000)
    assert peak("uniform", 2_000_000, 50_000) < 140 * 50_000


@pytest.mark.parametrize(
    "keys",
    [
        {"changes": [{"at": 5, "arm": 0, "utility": 3}]},
        {"demand": {"every": 1, "plays": [6]}},
        {"sigma": [0.1, 0.5]},
    ],
)
def test_the_theorems_decline(keys):
    for number in range(3, 8):
        with pytest.raises(NotApplicable, match="never change"):
            getattr(theory, f"theorem_{number}")(Instance(**USUAL | keys), 100)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (
            {"changes": [{"at": 101, "arm": 0, "capacity": 1}]},
            r"changes\[0\].at: .* after the horizon",
        ),
        ({"changes": [{"every": 5, "capacity": 1}]}, r"changes\[0\].every: needs a scenario"),
        ({"changes": [{"at": 5, "capacity": 1}]}, r"changes\[0\].arm: is missing"),
        ({"changes": {"at": 5, "arm": 0, "capacity": 1}}, "changes: must be a list"),
        ({"demand": [1, 2]}, "demand: must have `every` and `plays`"),
        ({"sigma": [1, 2, 3]}, "sigma: has 3 values"),
    ],
)
def test_bad_input_to_an_instance(keys, message):
    with pytest.raises(InputError, match=message):
        simulate("uniform", Instance(**USUAL | keys), horizon=100)


def test_recurring_changes_neither_never_come_nor_stop_in_silence():
    keys = {"horizon": 100, "instance": {**USUAL, "changes": [{"every": 10, "capacity": 1}]}}
    instance = capbench.instance_of(keys)
    assert simulate("uniform", instance, horizon=50).recovery_time is not None
    with pytest.raises(InputError, match=r"only up to round 100.*'horizon': 1000"):
        simulate("uniform", instance, horizon=1000)
    with pytest.raises(InputError, match="every: puts the first change in round 11, after"):
        capbench.instance_of(keys, set={"horizon": 10})
