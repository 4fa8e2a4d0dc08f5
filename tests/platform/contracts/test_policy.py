"""The `Problem` that a policy is told."""

import dataclasses

import pytest

from capbench import InputError, Problem


def test_a_problem_is_frozen():
    problem = Problem(arms=2, plays=6, horizon=10, sigma=1)
    with pytest.raises(dataclasses.FrozenInstanceError):
        problem.plays = 7


def test_a_problem_takes_only_keywords():
    with pytest.raises(TypeError):
        Problem(2, 6, 10, sigma=1)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"arms": 3, "plays": 2, "scarce": True}, "at least 3 plays"),
        ({"arms": 2, "plays": 3, "groups": [1, 1]}, "must be 2, the sum"),
        ({"arms": 2, "plays": 3, "decentralised": True}, "needs `groups`"),
    ],
)
def test_a_problem_that_makes_no_sense_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        Problem(horizon=10, sigma=1, **keys)
