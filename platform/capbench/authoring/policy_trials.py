"""Playing a policy under test, and recording all that it says."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from capbench.authoring.corners import Corner
from capbench.authoring.generator_marks import generator_marks
from capbench.common.values import Floats, Ints
from capbench.compiling.jit import Mode, running
from capbench.contracts import names
from capbench.contracts.policy import Policy, Problem
from capbench.errors import PolicyError
from capbench.plugins.kinds import POLICY
from capbench.plugins.parameters import maker
from capbench.simulation.simulator import run_trial

_MOST_ROUNDS = 5000  # that are played of a scenario's horizon


class RecordingPolicy(Policy):
    """A wrapper that plays a policy to the horizon whatever it promises, and keeps what it says.

    Attributes:
        marks_at_start: those of the global generators after the policy's constructor.
        promises, actions, bounds: for each round, whether the policy was settled before it, what
            it asked for, and the bounds that it reported afterwards.
    """

    def __init__(self, policy: Policy, problem: Problem) -> None:
        clash = names.first_clash(policy, names.OF_POLICY_OBJECT)
        if clash:
            raise PolicyError(clash)
        self.problem = problem
        self.grouped = policy.grouped
        self.marks_at_start = generator_marks()
        self.promises: list[bool] = []
        self.actions: list[list[int]] = []
        self.bounds: list[object] = []
        self._policy = policy

    def select(self) -> ArrayLike:
        settled = self._policy.settled
        if not names.SETTLED.accepts(settled):
            raise PolicyError(names.SETTLED.clash(type(self._policy).__name__, settled))
        self.promises.append(settled)
        self._selected = self._policy.select()
        return self._selected

    def update(self, action: Ints, reward: Floats) -> None:
        # Demand may have cut `action`, so this keeps what the policy asked for.
        self.actions.append(np.asarray(self._selected, np.int64).tolist())
        self._policy.update(action, reward)
        self.bounds.append(copy.deepcopy(self._policy.capacity_bounds()))

    def observe(self, info: Mapping[str, Any]) -> None:
        self._policy.observe(info)

    def diagnostics(self) -> Mapping[str, float]:
        return self._policy.diagnostics()


Players = list[RecordingPolicy]
"""The policy of one trial, or each of the players of a decentralised one."""


class Maker:
    """Makes the policy under test, and keeps the problems that it was given.

    Attributes:
        func: the policy's class. The simulator looks for it under this name, as in a `partial`.
    """

    def __init__(self, policy_class: type[Policy], params: Mapping[str, object]) -> None:
        self.func = policy_class
        self.problems: list[Problem] = []
        self._params = params

    def __call__(self, problem: Problem, rng: np.random.Generator) -> Policy:
        self.problems.append(problem)
        make = maker(POLICY, self.func, copy.deepcopy(self._params))
        policy: Policy = make(problem, rng)
        return policy


class _RecordingMaker:
    """Wraps each policy that a `Maker` makes in a `RecordingPolicy`, and keeps those."""

    def __init__(self, make: Maker) -> None:
        self.func = make.func
        self.players: Players = []
        self._make = make

    def __call__(self, problem: Problem, rng: np.random.Generator) -> Policy:
        player = RecordingPolicy(self._make(problem, rng), problem)
        self.players.append(player)
        return player


def play_recorded(make: Maker, corner: Corner, seed: int) -> Players:
    """Play a trial with every index checked, and return the recording of each player."""
    make_recording = _RecordingMaker(make)
    with running(Mode.CHECKED):
        run_trial(make_recording, corner.worlds, corner.horizon, seed, rounds=_MOST_ROUNDS)
    return make_recording.players
