"""Users' own worlds in `simulate`, the bundled ones, and Gymnasium."""

import copy
import gc
import itertools
import types
import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from hypothesis import strategies as st

import capbench
from bandits import installed, instances
from capbench import Environment, Instance, NotApplicable, PluginError, Policy, Step, simulate
from capbench.common.streams import stream

Delayed, RandomCapacity, SwitchingCost = (
    installed(name, "environments") for name in ("delayed", "random-capacity", "switching-cost")
)

SMALL = Instance(capacity=[3, 2], utility=[4.0, 2.0], plays=6, cost=0.1, sigma=0.5)


class Paper(Environment):
    def __init__(self, rng, horizon, *, like=SMALL, spoil=lambda world, step: step):
        self.rng, self.like, self.spoil, self.t = rng, like, spoil, 0
        self.problem, self.capacity = like.problem(horizon), like.capacity

    def step(self, action):
        self.t += 1
        mean = np.minimum(action, self.like.capacity) * self.like.utility
        noisy = mean + self.like.sigma * self.rng.standard_normal(len(action))
        value = mean.sum() - self.like.cost * action.sum()
        step = {"reward": noisy * (action > 0), "value": value, "best_value": self.like.best_value}
        step = self.spoil(self, step) if self.t == 3 else step
        return Step(**step) if isinstance(step, dict) else step


@pytest.mark.parametrize("policy", ["pc-capul", "orch", "cap-ts", "uniform"])
@settings(max_examples=25)
@given(instance=instances(), seed=st.integers(0, 99))
def test_the_papers_model_as_an_environment_gives_the_regret_of_an_instance(policy, instance, seed):
    keys = {name: getattr(instance, name) for name in ("capacity", "utility", "plays", "cost")}
    like = Instance(**keys, sigma=0.3)
    try:
        ours = simulate(policy, like, horizon=90, seed=seed, trace=True)
    except NotApplicable:
        return
    world = {"name": Paper, "params": {"like": like}}
    theirs = simulate(policy, world, horizon=90, seed=seed, trace=True)
    assert np.array_equal(theirs.rewards, ours.rewards)
    assert (theirs.regret, theirs.best_value) == pytest.approx(
        (ours.regret, ours.best_value), abs=1e-9
    )
    for name in ("converged", "convergence_time", "optimal_from", "wrong_capacities"):
        assert getattr(theirs, name) == getattr(ours, name)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda w, s: None, "returned None; it must be a capbench.Step"),
        (lambda w, s: s | {"reward": [1]}, "must be 2 finite numbers"),
        (lambda w, s: s | {"reward": [1, np.nan]}, "must be 2 finite numbers"),
        (lambda w, s: s | {"reward": ["1", "2"]}, "must be 2 finite numbers"),
        (lambda w, s: s | {"value": np.ones(2)}, "the value .* one finite number"),
        (lambda w, s: s | {"best_value": np.inf}, "the best_value inf"),
        (lambda w, s: s | {"value": 99}, "value 99, above the best_value 15.5"),
        (lambda w, s: s | {"info": [1]}, "must be a mapping or None"),
        (lambda w, s: s | {"info": {"a": [w]}}, "not plain data"),
        (lambda w, s: setattr(w, "capacity", [1.5, 2]) or s, "capacity is 1.5 for arm 0"),
        (lambda w, s: setattr(w, "capacity", None) or s, "in every round or in none"),
        (lambda w, s: (_ for _ in ()).throw(NotApplicable("no")), "only a policy may"),
    ],
)
@pytest.mark.parametrize("policy", ["uniform", "orch"])
def test_nonsense_is_named_with_its_seed_and_round(spoil, message, policy):
    with pytest.raises(PluginError, match=message) as caught:
        simulate(policy, {"name": Paper, "params": {"spoil": spoil}}, horizon=9, seed=7)
    assert caught.value.__notes__ == ["seed 7, round 3, in the environment"]
    assert not isinstance(caught.value, capbench.PolicyError)


def test_nothing_that_a_policy_is_handed_leads_to_the_environment():
    handed = []

    class Leaky(Paper):
        def __init__(self, rng, horizon):
            super().__init__(rng, horizon)
            self.problem = type("Told", (capbench.Problem,), {"world": self})(**vars(self.problem))
            self.buffer = np.zeros(4)
            self.first_info = {"view": self.buffer[:2]}

        def step(self, action):
            action[:] = 9
            return Step(reward=self.buffer[2:], value=0, best_value=0, info={"a": [self.buffer]})

    class Looks(Policy):
        def select(self):
            return [1, 1]

        def observe(self, info):
            handed.append(info)

        def update(self, action, reward):
            assert action.tolist() == [1, 1]
            handed.extend([self.problem, self.rng, action, reward])

    world = Leaky(stream(0, "noise"), 2)
    simulate(Looks, world, horizon=2)
    reached, waiting = {}, handed.copy()
    while waiting:
        thing = waiting.pop()
        if id(thing) not in reached and not isinstance(thing, types.ModuleType | type):
            reached[id(thing)] = thing
            waiting += [*gc.get_referents(thing), getattr(thing, "base", None)]
    assert not {id(world), id(world.buffer), id(world.rng)} & set(reached)
    assert type(handed[1]) is capbench.Problem and list(handed[0]) == ["view"]


def test_a_capacity_that_an_environment_changes_counts_as_a_change():
    def shrink(world, step):
        world.capacity = [3, 1]
        return step

    trial = simulate(
        "fixed(allocation=[1,1])", {"name": Paper, "params": {"spoil": shrink}}, horizon=9
    )
    assert (trial.recovery_time, trial.rounds["changed_at"][-1]) == (7, 3)


def world_of(kind, **params):
    return kind(np.random.default_rng(0), 50, arms=2, capacity=(2, 4), **params)


def test_delayed_shows_each_reward_later_with_its_action():
    actions = [np.array([1, 2]), np.array([2, 0]), np.array([0, 1])]
    now, late = ([w.step(a) for a in actions] for w in (world_of(Delayed, delay=d) for d in (0, 2)))
    assert [step.value for step in late] == [step.value for step in now]
    assert [list(step.reward) for step in late] == [[0, 0], [0, 0], list(now[0].reward)]
    assert (late[1].info, late[2].info["round"], late[2].info["action"].tolist()) == (
        None,
        1,
        [1, 2],
    )


def test_switching_costs_its_price_for_each_play_moved():
    actions = [np.array(a) for a in ([3, 1], [3, 1], [1, 3], [1, 0])]
    free, dear = (
        [w.step(a).value for a in actions]
        for w in (world_of(SwitchingCost, price=p) for p in (0, 5))
    )
    assert np.subtract(free, dear) == pytest.approx([0, 0, 10, 15])


@pytest.mark.parametrize(("spread", "ratio", "cost"), [(0, 1.1, 0.1), (0.5, 0.6, 0), (1, 2, 3)])
def test_random_capacity_values_actions_by_their_mean_rewards(spread, ratio, cost):
    world = world_of(RandomCapacity, spread=spread, ratio=ratio, cost=cost, sigma=0, reveal=True)
    sizes = [range(m - int(spread * m), m + int(spread * m) + 1) for m in world.sizes]
    plays = world.problem.plays
    values = []
    for action in itertools.product(range(plays + 1), repeat=2):
        if sum(action) <= plays:
            rewards = [
                np.minimum(action, draw) @ world.utility for draw in itertools.product(*sizes)
            ]
            values.append(np.mean(rewards) - cost * sum(action))
            step = world.step(np.array(action))
            assert step.value == pytest.approx(values[-1])
            assert step.reward == pytest.approx(
                np.minimum(action, step.info["capacity"]) * world.utility
            )
    assert step.best_value == pytest.approx(max(values))
    assert {world.step(np.zeros(2, int)).info["capacity"][0] for _ in range(200)} == set(sizes[0])
    assert world_of(RandomCapacity).step(np.zeros(2, int)).info is None


@pytest.mark.parametrize("name", ["delayed", "switching-cost", "random-capacity(reveal=true)"])
def test_the_bundled_environments_pass_the_check(name):
    assert capbench.check_environment(name, horizon=100) is None


DEMAND = {"horizon": 40, "instance.demand": {"every": 3, "plays": [100, 30]}}


@pytest.mark.parametrize(
    "keys",
    [
        {"scenario": "quickstart", "set": {"horizon": 40}},
        {"scenario": "quickstart", "set": DEMAND},
        {"scenario": "worlds/delayed", "setting": "delay=1, horizon=40", "set": {"horizon": 40}},
    ],
)
def test_a_gymnasium_agent_meets_what_the_policies_met(keys):
    env = gymnasium.make("capbench.gym:capbench/Bandit-v0", **keys)
    with warnings.catch_warnings(action="error"):
        check_env(env.unwrapped)
    trial = simulate("orch", capbench.instance_of(**keys, seed=5), horizon=40, seed=5, trace=True)
    _, info = env.reset(seed=5)
    cost = info["problem"]["cost"]
    for t, (action, rewards) in enumerate(zip(trial.actions, trial.rewards, strict=True), 1):
        assert action in env.action_space
        seen, reward, terminated, truncated, info = env.step(action)
        assert np.array_equal(seen["reward"], rewards) and seen in env.observation_space
        assert (reward, terminated, truncated) == (
            rewards.sum() - cost * action.sum(),
            False,
            t == 40,
        )
    assert info["regret"] == trial.regret

    seen, _ = env.reset(seed=6)
    env.action_space.seed(0)
    for action in [env.action_space.nvec - 1, *(env.action_space.sample() for _ in range(9))]:
        allowed = seen["plays"].item()
        seen, *_ = env.step(action)
        assert seen["action"].sum() == allowed


def test_a_gymnasium_action_is_scaled_once_and_a_copy_goes_on_alike():
    instance = {"capacity": [3, 2, 1], "utility": [4, 2, 1], "plays": 6, "sigma": 0.5}
    instance["demand"] = {"every": 1, "plays": [4, 2]}
    instance["changes"] = [{"every": 1, "capacity": {"integers": [0, 3]}}]
    scenario = {"horizon": 2100, "instance": instance}
    env = gymnasium.make("capbench.gym:capbench/Bandit-v0", scenario=scenario, render_mode=None)
    env.reset(seed=1)
    assert env.step([0, 3, 5])[0]["action"].tolist() == [0, 2, 2]  # 1.5 and 2.5, a tie
    for _ in range(1100):
        env.step([1, 1, 1])
    twin = copy.deepcopy(env.unwrapped)
    for _ in range(999):
        np.testing.assert_equal(twin.step([2, 2, 2]), env.step([2, 2, 2]))
