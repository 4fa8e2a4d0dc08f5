"""Who plays a problem with groups: one policy, or players who each see only their own row."""

import gc
from types import ModuleType
from typing import NamedTuple

import numpy as np
import pytest

import capbench
from capbench import NotApplicable, PluginError, simulate
from small_worlds import TwoGroups


def test_a_policy_of_the_wrong_kind_is_skipped():
    with pytest.raises(NotApplicable, match="grouped = True"):
        simulate("uniform", TwoGroups, horizon=4)
    with pytest.raises(NotApplicable, match="cannot talk"):
        simulate("priority-ucb", "players", horizon=4)
    assert simulate("restart(policy=priority-ucb)", "priorities", horizon=4).regret > 0


def reachable_numbers(thing, visited):
    """Yield every number that an object leads to, short of classes, functions and modules."""
    if id(thing) in visited or isinstance(thing, type | ModuleType) or callable(thing):
        return
    visited[id(thing)] = thing
    if isinstance(thing, np.ndarray):
        yield from thing.ravel().tolist()
        yield from reachable_numbers(thing.base, visited)
    elif isinstance(thing, int | float):
        yield thing
    for referent in gc.get_referents(thing):
        yield from reachable_numbers(referent, visited)


def nosy_players_told(info):
    """Play `TwoGroups` with an info, and return its players, who keep all that they are handed."""
    players = []

    class Nosy(capbench.Policy):
        def __init__(self, problem, rng):
            super().__init__(problem, rng)
            self.handed = [problem, rng]
            problem.extra["weights"].append(1111.0 * (problem.player + 1))
            players.append(self)

        def select(self):
            return [1, 0]

        def observe(self, info):
            self.handed.append(info)
            self.last_info = info

        def update(self, action, reward):
            self.handed.extend([action, reward])

    world = {"name": TwoGroups, "params": {"decentralised": True, "info": info}}
    simulate(Nosy, world, horizon=3)
    return players


def test_nothing_that_a_player_is_handed_leads_to_anothers_reward():
    secrets = np.array([1111.0, 2222.0])  # These are the players' rewards too.
    info = {
        "flat": secrets,
        "rows": np.column_stack([secrets, secrets]),
        "deep": {"list": secrets.tolist()},
        "round": 7,
    }
    for player, secret in zip(nosy_players_told(info), secrets, strict=True):
        numbers = set(reachable_numbers(player.handed, {}))
        assert numbers & set(secrets) == {secret}
        assert player.last_info["round"] == 7
        assert player.last_info["flat"] == secret


def test_each_player_has_a_problem_and_a_generator_of_its_own():
    players = nosy_players_told({"round": 7})
    assert [player.problem.player for player in players] == [0, 1]
    assert [player.problem.players for player in players] == [2, 2]
    assert [player.problem.plays for player in players] == [3, 2]
    assert players[0].rng.random() != players[1].rng.random()


def test_an_info_needs_a_row_for_each_player():
    with pytest.raises(PluginError, match="one for each of the 2 players"):
        nosy_players_told({"all": [1, 2, 3]})


class Heard(NamedTuple):
    sharers: np.ndarray
    arm: int


@capbench.jit
def select(state, action):
    action[state.arm] = 1
    return state.arm == 1  # so that one player settles before the others


@capbench.jit
def update(state, action, reward):
    state.sharers[0] *= action.ndim * reward.ndim


@capbench.jit
def observe(state, info):
    state.sharers[0] = info.sharers


class Listener(capbench.CompiledPolicy):
    kernels = capbench.Kernels(select=select, update=update, observe=observe)

    def __init__(self, problem, rng):
        super().__init__(problem, rng)
        self.state = Heard(np.zeros(1, np.int64), int(problem.player == 2))

    def diagnostics(self):
        return {"sharers": self.state.sharers[0]}


def test_compiled_players_hear_their_own_row():
    trial = simulate(Listener, "players(players=3, sensing=true)", horizon=5, trace=True)
    assert trial.actions.sum(axis=0)[:, :2].tolist() == [[5, 0], [5, 0], [0, 5]]
    assert trial.diagnostics == {"sharers": (2 + 2 + 0) / 3}


@pytest.mark.slow
def test_compiled_players_pass_the_check():
    capbench.check_policy(Listener, environment="players(sensing=true)")
