"""`restart` makes another policy anew at fixed intervals."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from capbench import InputError, Policy, PolicyMaker, Problem
from capbench_policies.arrays import Floats, Ints


class Restart(Policy):
    """Makes a policy anew every so many rounds: the simplest way to forget.

    Args:
        policy: any policy, named as in a scenario.
        every: the rounds that each one plays. It is told that as its horizon.
    """

    ranges: ClassVar = {
        "every": {"choice": [10, 20, 35, 50, 70, 100, 150, 250, 400, 700, 1000, 3000]}
    }
    is_cheap_to_make = True

    def __init__(
        self,
        problem: Problem,
        rng: np.random.Generator,
        *,
        policy: PolicyMaker = "cap-ts",  # type: ignore[assignment]
        every: int = 100,
    ) -> None:
        super().__init__(problem, rng)
        if every < 1:
            raise InputError(f"every must be at least 1, not {every}")
        self._make_inner = PolicyMaker(policy)
        self._interval = every
        self._rounds_played = 0
        self._last_info: Mapping[str, Any] = {}
        self._restart()

    def _restart(self) -> None:
        """Make the inner policy anew, and tell it what the world said last."""
        rounds_left = self.problem.horizon - self._rounds_played
        horizon = min(self._interval, rounds_left) if rounds_left > 0 else self._interval
        self._inner: Policy = self._make_inner(replace(self.problem, horizon=horizon), self.rng)
        self._inner_rounds = 0
        self.grouped = self._inner.grouped
        if self._last_info:
            self._inner.observe(self._last_info)

    def _restart_if_due(self) -> None:
        """Restart only when the next round begins, so that a trial ends with learned bounds."""
        if self._inner_rounds == self._interval:
            self._restart()

    def observe(self, info: Mapping[str, Any]) -> None:
        self._inner.observe(info)
        self._last_info = info

    def select(self) -> ArrayLike:
        self._restart_if_due()
        return self._inner.select()

    def update(self, action: Ints, reward: Floats) -> None:
        self._restart_if_due()
        self._inner.update(action, reward)
        self._rounds_played += 1
        self._inner_rounds += 1

    def capacity_bounds(self) -> tuple[ArrayLike, ArrayLike] | None:
        return self._inner.capacity_bounds()
