"""The bundled environments `delayed`, `switching-cost` and `random-capacity`."""

import itertools

import numpy as np
import pytest

from bandits import installed
from small_worlds import legal_actions

NO_PLAYS = np.zeros(2, int)


def make_world(name, **params):
    world_class = installed(name, "environments")
    return world_class(np.random.default_rng(0), 50, arms=2, capacity=(2, 4), **params)


def steps_of(world, actions):
    return [world.step(np.array(action)) for action in actions]


def test_delayed_shows_each_reward_later_with_its_action():
    actions = [[1, 2], [2, 0], [0, 1]]
    prompt = steps_of(make_world("delayed", delay=0), actions)
    late = steps_of(make_world("delayed", delay=2), actions)
    assert [step.value for step in late] == [step.value for step in prompt]
    assert [list(step.reward) for step in late] == [[0, 0], [0, 0], list(prompt[0].reward)]
    assert late[1].info is None
    assert late[2].info["round"] == 1
    assert late[2].info["action"].tolist() == [1, 2]


def test_switching_costs_its_price_for_each_play_moved():
    def values_at(price):
        world = make_world("switching-cost", price=price)
        return np.array([step.value for step in steps_of(world, [[3, 1], [3, 1], [1, 3], [1, 0]])])

    assert values_at(price=0) - values_at(price=5) == pytest.approx([0, 0, 10, 15])


@pytest.mark.parametrize(("spread", "ratio", "cost"), [(0, 1.1, 0.1), (0.5, 0.6, 0), (1, 2, 3)])
def test_random_capacity_values_actions_by_their_mean_rewards(spread, ratio, cost):
    world = make_world(
        "random-capacity", spread=spread, ratio=ratio, cost=cost, sigma=0, reveal=True
    )
    capacities_by_arm = []
    for size in world.sizes:
        reach = int(spread * size)
        capacities_by_arm.append(range(size - reach, size + reach + 1))
    possible_capacities = list(itertools.product(*capacities_by_arm))

    values = []
    for action in legal_actions(world.problem.plays, arms=2):
        rewards = np.minimum(action, possible_capacities) @ world.utility
        value = np.mean(rewards) - cost * sum(action)
        values.append(value)
        step = world.step(np.array(action))
        assert step.value == pytest.approx(value)
        served = np.minimum(action, step.info["capacity"])
        assert step.reward == pytest.approx(served * world.utility)
    assert step.best_value == pytest.approx(max(values))

    drawn_for_arm_0 = {world.step(NO_PLAYS).info["capacity"][0] for _ in range(200)}
    assert drawn_for_arm_0 == set(capacities_by_arm[0])


def test_random_capacity_reveals_nothing_by_default():
    assert make_world("random-capacity").step(NO_PLAYS).info is None
