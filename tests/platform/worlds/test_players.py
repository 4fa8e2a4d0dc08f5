"""The world `players`, against brute force."""

import itertools

import numpy as np
import pytest

from bandits import installed
from capbench import simulate
from small_worlds import legal_actions

Players = installed("players", "environments")


@pytest.mark.parametrize("overload", ["share", "nothing"])
@pytest.mark.parametrize("seed", range(3))
def test_rewards_and_values_equal_brute_force(seed, overload):
    rng = np.random.default_rng(seed)
    world = Players(rng, 9, arms=3, players=4, capacity=(1, 2), sigma=0, overload=overload)
    values = []
    for rows in itertools.product(legal_actions(1, arms=3), repeat=4):
        action = np.array(rows)
        crowd = action.sum(axis=0)
        if overload == "share":
            share = np.minimum(world.capacity / crowd.clip(1), 1)
        else:
            share = crowd <= world.capacity
        reward_of_a_player = world.utility * share
        step = world.step(action)
        assert step.reward == pytest.approx(action * reward_of_a_player)
        assert step.value == pytest.approx(crowd @ reward_of_a_player)
        values.append(step.value)
    assert step.best_value == pytest.approx(max(values))


def test_its_baseline_learns():
    world = "players(overload=nothing)"
    trials = [simulate("selfish-ucb", world, horizon=3000, seed=seed) for seed in range(10)]
    shares_of_best = [trial.value / 3000 / trial.best_value for trial in trials]
    assert np.mean(shares_of_best) > 0.8
