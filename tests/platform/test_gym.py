"""The Gymnasium environment."""

import copy
import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.utils.env_checker import check_env

import capbench
from capbench import simulate
from commands import write

DEMAND = {"horizon": 40, "instance.demand": {"every": 3, "plays": [100, 30]}}
each_setting = pytest.mark.parametrize(
    "keys",
    [
        {"scenario": "quickstart", "set": {"horizon": 40}},
        {"scenario": "quickstart", "set": DEMAND},
        {"scenario": "worlds/delayed", "setting": "delay=1, horizon=40", "set": {"horizon": 40}},
    ],
)


def make_env(**keys):
    return gymnasium.make("capbench.gym:capbench/Bandit-v0", **keys)


@each_setting
def test_an_agent_meets_what_the_policies_met(keys):
    env = make_env(**keys)
    with warnings.catch_warnings(action="error"):
        check_env(env.unwrapped)
    instance = capbench.instance_of(**keys, seed=5)
    trial = simulate("orch", instance, horizon=40, seed=5, trace=True)

    _, info = env.reset(seed=5)
    cost = info["problem"]["cost"]
    rounds = zip(trial.actions, trial.rewards, strict=True)
    for round_number, (action, rewards) in enumerate(rounds, 1):
        assert action in env.action_space
        observation, reward, terminated, truncated, info = env.step(action)
        assert np.array_equal(observation["reward"], rewards)
        assert observation in env.observation_space
        assert reward == rewards.sum() - cost * action.sum()
        assert not terminated
        assert truncated == (round_number == 40)
    assert info["regret"] == trial.regret


@each_setting
def test_too_many_plays_are_scaled_down_to_those_allowed(keys):
    env = make_env(**keys)
    observation, _ = env.reset(seed=6)
    env.action_space.seed(0)
    largest_action = env.action_space.nvec - 1
    random_actions = [env.action_space.sample() for _ in range(9)]
    for action in [largest_action, *random_actions]:
        allowed = observation["plays"].item()
        observation, *_ = env.step(action)
        assert observation["action"].sum() == allowed


def test_an_action_is_scaled_once_and_a_copy_goes_on_alike():
    instance = {
        "capacity": [3, 2, 1],
        "utility": [4, 2, 1],
        "plays": 6,
        "sigma": 0.5,
        "demand": {"every": 1, "plays": [4, 2]},
        "changes": [{"every": 1, "capacity": {"integers": [0, 3]}}],
    }
    env = make_env(scenario={"horizon": 2100, "instance": instance}, render_mode=None)
    env.reset(seed=1)
    observation, *_ = env.step([0, 3, 5])
    assert observation["action"].tolist() == [0, 2, 2]  # 1.5 and 2.5, a tie

    for _ in range(1100):
        env.step([1, 1, 1])
    twin = copy.deepcopy(env.unwrapped)
    for _ in range(999):
        np.testing.assert_equal(twin.step([2, 2, 2]), env.step([2, 2, 2]))


@pytest.mark.parametrize("scenario", ["quickstart", {"horizon": 2000, "environment": "priorities"}])
def test_gymnasiums_own_wrappers_take_it(scenario):
    timed = wrappers.TimeAwareObservation(make_env(scenario=scenario))
    assert timed.max_timesteps == 2000
    flat = wrappers.DtypeObservation(wrappers.FlattenObservation(timed), np.float32)
    flat.reset(seed=0)
    flat.action_space.seed(0)
    observation, *_ = flat.step(flat.action_space.sample())
    assert observation in flat.observation_space


def test_a_render_mode_is_a_type_error():
    # On that error, Stable-Baselines3 tries again without one.
    with pytest.raises(TypeError):
        make_env(scenario="quickstart", render_mode="rgb_array")


def test_it_makes_the_world_of_the_seed_and_leaves_the_agents_draws_alone():
    source = """
    import numpy as np
    import capbench

    def world(rng, horizon):
        return capbench.Instance(capacity=[9], utility=[np.random.random()], plays=9, sigma=0)
    """
    write("world.py", source)
    env = make_env(scenario={"environment": "world.py", "horizon": 1})
    np.random.seed(1)
    env.reset(seed=3)
    assert np.random.random() == np.random.RandomState(1).random()
    _, reward, *_ = env.step([9])
    assert reward == simulate("uniform", "world.py", horizon=1, seed=3).value
