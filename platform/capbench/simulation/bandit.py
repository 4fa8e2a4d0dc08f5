"""The bandit that a trial plays: what instances and users' environments have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from enum import IntEnum
from typing import Any

import numpy as np

from capbench.errors import InputError
from capbench.model import limits
from capbench.model.arrays import Floats, Ints
from capbench.model.environment import Environment
from capbench.model.instance import Instance
from capbench.model.problem import Problem
from capbench.simulation.ledger import BY_ARM, NOTE_BOUNDS, Ledger
from capbench.simulation.legality import checked_bounds
from capbench.simulation.timeline import Timeline
from capbench.simulation.trial import Trial, close_ledger

_NO_TRACE = np.empty((0, 0), np.int64), np.empty((0, 0))


class Keep(IntEnum):
    """What a trial keeps beyond its usual figures: nothing, what `Trace` totals, or every round."""

    NOTHING, TOTALS, ROUNDS = range(3)


def check_trace(horizon: int, arms: int) -> None:
    """Refuse a trace that would take too much memory."""
    if horizon * arms > limits.TRACE_VALUES:
        raise InputError(f"a trace holds at most {limits.TRACE_VALUES:,} rounds × arms")


class Bandit(ABC):
    """A world with one seed's noise and the running totals.

    Attributes:
        round: the rounds played so far.
        end: the last round to play: the horizon, unless the trial is cut short.
        speaks: whether `news` may have something.
        at_fault: whether the last error came from a user's environment.
    """

    world: Instance | Environment
    speaks = at_fault = False
    _timeline: Timeline | None = None

    def __init__(self, problem: Problem, ledger: Ledger, keep: Keep) -> None:
        self.problem, self.round, self._ledger = problem, 0, ledger
        self.end = problem.horizon
        self._bounds: tuple[Ints, Ints] | None = None
        self._tracing = keep is Keep.ROUNDS
        self._actions, self._rewards = _NO_TRACE
        if self._tracing:
            check_trace(problem.horizon, problem.arms)
            self._actions = np.zeros((problem.horizon, problem.arms), np.int64)
            self._rewards = np.zeros((problem.horizon, problem.arms))

    @abstractmethod
    def news(self) -> Mapping[str, Any] | None:
        """What the policy is told before the coming round."""

    @abstractmethod
    def step(self, action: Ints) -> Floats:
        """Play one round, and give each arm's reward. `action` becomes what was applied."""

    @abstractmethod
    def hold(self, until: int) -> None:
        """Repeat the last action and bounds up to a round."""

    @abstractmethod
    def watched_rounds(self) -> Iterator[tuple[int, int]]:
        """The first and last round of each stretch in which a settled policy is still asked."""

    def cut_short(self, rounds: int) -> None:
        """End at the last recorded round among the first `rounds`. The policy is not told."""
        marks = self._ledger.marks
        self._ledger = self._ledger._replace(marks=marks[marks["round"] <= rounds])
        self.end = int(self._ledger.marks[-1]["round"])
        self._actions, self._rewards = self._actions[: self.end], self._rewards[: self.end]

    def follow(self, timeline: Timeline) -> None:
        """Have each arm's state noted as the trial goes. Call it before the first round."""
        self._timeline, self._ledger.book["detailed"] = timeline, BY_ARM

    def _stop(self) -> int:
        """The last round that may be played before this is called again."""
        timeline = self._timeline
        return self.end if timeline is None else timeline.next_stop(self._ledger)

    def _played(self, action: Ints, reward: Floats) -> None:
        if self._tracing:
            self._actions[self.round], self._rewards[self.round] = action, reward
        self.round += 1

    def judge(self, bounds: Any) -> None:
        """Take the bounds, or None, that the policy reports after a round."""
        book, arms, _, marks = self._ledger
        self._bounds = None if bounds is None else checked_bounds(bounds, len(arms))
        if self._bounds is None:
            arms["since"] = 0
        else:
            NOTE_BOUNDS.unchecked(book, arms, marks, *self._bounds)

    def repeat_bounds(self) -> None:
        """Take the last bounds again, for the round just played."""
        if self._bounds is not None:
            book, arms, _, marks = self._ledger
            NOTE_BOUNDS.unchecked(book, arms, marks, *self._bounds)

    @property
    def regret(self) -> float:
        """The regret so far."""
        book = self._ledger.book[0]
        return float(book["banked"] + book["gap"] * book["streak"])

    def finish(self, **rest: Any) -> Trial:
        """Hold the last action to the horizon, and say what the trial measured."""
        self.hold(self.end)
        self._stop()
        actions, rewards = (self._actions, self._rewards) if self._tracing else (None, None)
        return close_ledger(self._ledger, self.world, actions=actions, rewards=rewards, **rest)
