"""The world `priorities`, against brute force."""

import itertools

import numpy as np
import pytest

from bandits import installed
from capbench import simulate
from small_worlds import legal_actions

Priorities = installed("priorities", "environments")


def expected_value(world, weights, action):
    """Average over each arm's capacities, with the weightier of two groups served first."""
    first = np.argmax(weights)
    second = 1 - first
    total = 0
    for arm, plays in enumerate(np.transpose(action)):
        capacities = range(world.state.least[arm], world.state.most[arm] + 1)
        for capacity in capacities:
            served_first = min(plays[first], capacity)
            served_second = min(plays[second], capacity - served_first)
            weighted_plays = weights[first] * served_first + weights[second] * served_second
            total += weighted_plays * world.utility[arm] / len(capacities)
    return total


@pytest.mark.parametrize(
    ("seed", "weights", "spread"),
    [
        (0, (1, 3), 0),
        (1, (2, 1.5), 0.5),
        (2, (1, 3), 1),
        (3, (2, 1.5), 0),
        (4, (1, 3), 0.5),
        (5, (2, 1.5), 1),
    ],
)
def test_values_equal_brute_force(seed, weights, spread):
    rng = np.random.default_rng(seed)
    world = Priorities(
        rng, 9, arms=3, capacity=(1, 3), groups=(2, 3), weights=weights, spread=spread
    )
    actions = list(itertools.product(legal_actions(2, arms=3), legal_actions(3, arms=3)))
    expected = [expected_value(world, weights, action) for action in actions]
    steps = [world.step(np.array(action)) for action in actions]
    assert [step.value for step in steps] == pytest.approx(expected)
    assert steps[0].best_value == pytest.approx(max(expected))


def test_it_pays_its_value_on_average_and_charges_for_moves():
    world = Priorities(np.random.default_rng(1), 9, arms=2, spread=1, price=10)
    action = np.array([[3, 1], [2, 2]])
    steps = [world.step(action) for _ in range(4000)]
    mean_reward = np.mean([step.reward.sum() for step in steps])
    assert mean_reward == pytest.approx(steps[0].value, rel=0.04)

    other_action = np.array([[1, 3], [2, 1]])
    value_with_moves = world.step(other_action).value
    value_without_moves = world.step(other_action).value
    assert value_with_moves - value_without_moves == pytest.approx(-10 * (2 + 1))


def test_its_baseline_learns():
    trials = [simulate("priority-ucb", "priorities", horizon=3000, seed=seed) for seed in range(10)]
    shares_of_best = [trial.value / 3000 / trial.best_value for trial in trials]
    assert np.mean(shares_of_best) > 0.95
