"""`restart`: a policy that is made anew at fixed intervals."""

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
        self._policy, self._every, self._round = PolicyMaker(policy), every, 0
        self._info: Mapping[str, Any] = {}
        self._begin()

    def _begin(self) -> None:
        left = self.problem.horizon - self._round
        horizon = min(self._every, left) if left > 0 else self._every
        self._inner: Policy = self._policy(replace(self.problem, horizon=horizon), self.rng)
        self.grouped = self._inner.grouped
        if self._info:
            self._inner.observe(self._info)
        self._age = 0

    def _current(self) -> Policy:
        if self._age == self._every:
            self._begin()
        return self._inner

    def observe(self, info: Mapping[str, Any]) -> None:
        self._inner.observe(info)
        self._info = info

    def select(self) -> ArrayLike:
        return self._current().select()

    def update(self, action: Ints, reward: Floats) -> None:
        self._current().update(action, reward)
        self._round, self._age = self._round + 1, self._age + 1

    def capacity_bounds(self) -> tuple[ArrayLike, ArrayLike] | None:
        return self._inner.capacity_bounds()
