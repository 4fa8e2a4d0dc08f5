"""An `Instance` being played, from Python or in the compiled loop."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from capbench.model.arrays import Floats, Ints
from capbench.model.changes import CHANGE
from capbench.model.instance import Instance
from capbench.model.streams import draw_noise, stream
from capbench.simulation import compiled
from capbench.simulation.bandit import Bandit, Keep
from capbench.simulation.changing import ADVANCE, HOLD, NEVER, terrain_of
from capbench.simulation.clock import CLOCK, ROUND
from capbench.simulation.ledger import PLAY, SKIP, open_ledger
from capbench.simulation.legality import illegal

_NO_BOUNDS = (np.empty(0, np.int64),) * 2
_NO_CHANGES = np.empty(0, CHANGE)
_NO_NOISE = np.empty((0, 0))
_BLOCK_VALUES = 2**15
_HELD_STEPS = 2**22  # of demand × arms in one call, so that Ctrl-C and progress get their turn
# A settled policy is asked for this many rounds more, and again after some later changes of arms.
_WATCHED_ROUNDS, _WATCHED_CHANGES, _ROUNDS_AFTER_A_CHANGE = 2000, 10, 200


class InstanceBandit(Bandit):
    """Rounds are played in blocks of noise, and no block reaches past its window of changes."""

    world: Instance

    def __init__(self, instance: Instance, horizon: int, seed: int, keep: Keep) -> None:
        problem = instance.problem(horizon)
        super().__init__(problem, open_ledger(instance, problem, keep > Keep.NOTHING), keep)
        self.world, self.speaks = instance, instance.demand is not None
        self._terrain = terrain_of(instance)
        self._rng = stream(seed, "noise")
        self._noise, self._row = _NO_NOISE, 0
        self._changes, self._window_end = _NO_CHANGES, 0
        self._due = 1
        self._attach()

    def _attach(self) -> None:
        """Make the view and the generator, which a copy cannot take over."""
        self._book, schedule, done = self._ledger.book[0], self.world._schedule, self._window_end
        windows = schedule.windows() if schedule else [(_NO_CHANGES, NEVER)]
        self._windows = (window for window in windows if window[1] > done)

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k not in ("_book", "_windows")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._attach()

    def _open_window(self) -> int:
        """The last round that the changes at hand cover, or the next stop before that."""
        if self.round >= self._window_end:
            self._changes, last = next(self._windows)
            self._window_end = min(last, self.problem.horizon)
            self._due = NEVER if self.world._is_static else self.round + 1
            self._book["cursor"], self._book["due"] = 0, self._due
        return min(self._window_end, self._stop())

    def _rest_of_block(self) -> Floats:
        """Noise in growing blocks: little is drawn for a policy that settles early."""
        if self._row == len(self._noise):
            arms, left = self.problem.arms, self._open_window() - self.round
            rounds = min(max(64, self.round), max(1, _BLOCK_VALUES // arms), left)
            self._noise, self._row = draw_noise(self._rng, self.world.noise, rounds, arms), 0
        return self._noise[self._row :]

    def _arrive(self) -> None:
        if self._row == len(self._noise):
            self._rest_of_block()
        if self.round + 1 >= self._due:
            book, arms, curves, _ = self._ledger
            ADVANCE.unchecked(book, arms, curves, self._changes, *self._terrain)
            self._due = int(self._book["due"])

    def news(self) -> dict[str, int] | None:
        self._arrive()
        return {"plays": int(self._book["available"])} if self.speaks else None

    def step(self, action: Ints) -> Floats:
        self._arrive()
        reward = np.empty(len(action))
        if not PLAY.unchecked(*self._ledger, action, self._noise, self._row, reward):
            raise illegal(action, self.problem.plays)
        self._row += 1
        self._played(action, reward)
        return reward

    def _in_compiled_code(self, call: Any, *arguments: Any) -> Any:
        kept = self._actions, self._rewards
        outcome = call(*self._ledger, self._changes, *self._terrain, *kept, *arguments)
        done = CLOCK.position[ROUND] = int(self._book["round"])
        self._row, self.round = self._row + done - self.round, done
        return outcome

    def play_compiled(self, policy: compiled.CompiledPolicy) -> None:
        """Let a built-in play, in the compiled loop, until it settles."""
        self._bounds = policy._bounds
        action, reward = np.zeros(self.problem.arms, np.int64), np.zeros(self.problem.arms)
        arguments = (policy._state, *(self._bounds or _NO_BOUNDS), action, reward)
        loop = policy._program.loop if self.world._is_static else policy._program.changing_loop
        while self.round < self.end:
            noise = self._rest_of_block()
            outcome = self._in_compiled_code(loop.call, *arguments, noise)
            if outcome == compiled.SETTLED:
                return
            if outcome == compiled.ILLEGAL:
                CLOCK.position[ROUND] += 1
                raise illegal(action, self.problem.plays)

    def watched_rounds(self) -> Iterator[tuple[int, int]]:
        first = self.round + 1
        yield first, min(self.round + _WATCHED_ROUNDS, self.end)
        schedule = self.world._schedule
        rounds = (np.unique(changes["at"]) for changes, _ in schedule.windows()) if schedule else ()
        later = (at for some in rounds for at in some.tolist() if first < at <= self.end)
        unwatched = (at for at in later if at + _ROUNDS_AFTER_A_CHANGE > self.round)
        for at in itertools.islice(unwatched, _WATCHED_CHANGES):
            yield at, min(at + _ROUNDS_AFTER_A_CHANGE, self.end)

    def hold(self, until: int) -> None:
        book, arms, _, marks = self._ledger
        if self.world._is_static and not self._tracing:
            while self.round < until:
                self.round = min(self._stop(), until)
                SKIP.unchecked(book, arms, marks, self.round)
            return
        arguments = (
            *(self._bounds or _NO_BOUNDS),
            np.zeros(len(arms), np.int64),
            np.zeros(len(arms)),
        )
        stride = int(self._book["demand_every"] or NEVER) * (_HELD_STEPS // len(arms))
        while self.round < until:
            if self._tracing:
                noise = self._rest_of_block()
                last = self.round + len(noise)
            else:
                noise, last = (
                    np.zeros((1, len(arms))),
                    min(self._open_window(), self.round + stride),
                )
            self._in_compiled_code(HOLD.call, *arguments, noise, min(last, until))
            if not self._tracing:  # the rounds that were skipped drew no noise
                self._noise, self._row = _NO_NOISE, 0
