"""The bandit that a trial plays."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from capbench.errors import InputError
from capbench.model import limits
from capbench.model.arrays import Floats, Ints
from capbench.model.instance import Instance
from capbench.model.streams import draw_noise, stream
from capbench.simulation import compiled
from capbench.simulation.clock import CLOCK, ROUND
from capbench.simulation.ledger import NOTE_BOUNDS, PLAY, REPEAT_TO_HORIZON, open_ledger
from capbench.simulation.legality import checked_bounds, illegal
from capbench.simulation.trial import Trial, close_ledger

_NO_BOUNDS = (np.empty(0, np.int64),) * 2
_BLOCK_VALUES = 2**15


class Bandit:
    """An instance with one seed's noise and the running totals. `round` counts those played."""

    def __init__(self, instance: Instance, horizon: int, seed: int, trace: bool = False) -> None:
        self.problem = problem = instance.problem(horizon)
        self.round = 0
        if trace and problem.horizon * problem.arms > limits.TRACE_VALUES:
            raise InputError(f"a trace holds at most {limits.TRACE_VALUES:,} rounds × arms")
        shape = (problem.horizon, problem.arms)
        self.actions = np.zeros(shape, np.int64) if trace else None
        self.rewards = np.zeros(shape) if trace else None
        self._instance = instance
        self._ledger = open_ledger(instance, problem.horizon)
        self._blocks = _noise_blocks(instance, problem.horizon, seed)
        self._rows = ((block, row) for block in self._blocks for row in range(len(block)))
        self._bounds: tuple[Ints, Ints] | None = None

    def step(self, action: Ints) -> Floats:
        """Play one round, and give each arm's reward."""
        reward = np.empty(len(action))
        if not PLAY.call(*self._ledger, action, *next(self._rows), reward):
            raise illegal(action, self.problem.plays)
        if self.actions is not None and self.rewards is not None:
            self.actions[self.round], self.rewards[self.round] = action, reward
        self.round += 1
        return reward

    def judge(self, bounds: Any) -> None:
        """Take the bounds, or None, that the policy reports after a round."""
        book, arms, _, marks = self._ledger
        self._bounds = None if bounds is None else checked_bounds(bounds, len(arms))
        if self._bounds is None:
            arms["since"] = 0
        else:
            NOTE_BOUNDS.call(book, arms, marks, *self._bounds)

    def play_compiled(self, policy: compiled.CompiledPolicy) -> None:
        """Let a built-in play, in the compiled loop, until it settles."""
        action, reward = np.zeros(self.problem.arms, np.int64), np.zeros(self.problem.arms)
        arguments = (*self._ledger, policy._state, *(policy._bounds or _NO_BOUNDS), action, reward)
        for block in self._blocks:
            outcome = policy._program.loop.call(*arguments, block)
            self.round = CLOCK.position[ROUND] = int(self._ledger.book["round"][0])
            if outcome == compiled.SETTLED:
                return
            if outcome == compiled.ILLEGAL:
                raise illegal(action, self.problem.plays)

    def finish(self, **rest: Any) -> Trial:
        """Hold the last action and bounds to the horizon, and say what the trial measured."""
        while self.actions is not None and self.round < self.problem.horizon:
            self.step(self.actions[self.round - 1])
            self.judge(self._bounds)
        REPEAT_TO_HORIZON.call(self._ledger.book, self._ledger.arms, self._ledger.marks)
        traced = {"actions": self.actions, "rewards": self.rewards}
        return close_ledger(self._ledger, self._instance, **traced, **rest)


def _noise_blocks(instance: Instance, horizon: int, seed: int) -> Iterator[Floats]:
    """Noise in growing blocks: little is drawn for a policy that settles early."""
    rng, arms = stream(seed, "noise"), instance.arms
    done = 0
    while done < horizon:
        rounds = min(max(64, done), max(1, _BLOCK_VALUES // arms), horizon - done)
        yield draw_noise(rng, instance.noise, rounds, arms)
        done += rounds
