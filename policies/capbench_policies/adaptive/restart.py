"""`restart`: a built-in that is made anew at fixed intervals."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from capbench import InputError, Policy, Problem
from capbench.parsing.calls import split_call
from capbench.plugins import registry
from capbench.plugins.kinds import POLICY
from capbench.plugins.parameters import maker
from capbench.simulation.compiled import Floats, Ints

if TYPE_CHECKING:  # named here so that their source is part of this policy's version
    from capbench_policies import act_inf_cap, etc_ucb, mp_se_sa, orch, pc_capul, uniform  # noqa: F401
    from capbench_policies.adaptive import capacities, curves, limiters  # noqa: F401


@cache
def _maker(policy: str) -> Any:
    name, params = split_call(policy)
    points = registry.installed().get(registry.canonical(name), [])
    if not points or not points[0].value.startswith("capbench_policies."):
        raise InputError(
            f"policy must be a built-in, not {name!r}. For one of your own, write a policy that "
            "makes it anew: only then is its code part of the version"
        )
    return maker(POLICY, points[0].load(), params)


class Restart(Policy):
    """Makes a built-in anew every so many rounds: the simplest way to forget.

    Args:
        policy: its name, with any parameters.
        every: the rounds that each one plays. It is told that as its horizon.
    """

    def __init__(
        self,
        problem: Problem,
        rng: np.random.Generator,
        *,
        policy: str = "cap-ts",
        every: int = 100,
    ) -> None:
        super().__init__(problem, rng)
        if every < 1:
            raise InputError(f"every must be at least 1, not {every}")
        self._policy, self._every, self._round = policy, every, 0
        self._info: Mapping[str, Any] = {}
        self._begin()

    def _begin(self) -> None:
        left = self.problem.horizon - self._round
        horizon = min(self._every, left) if left > 0 else self._every
        self._inner: Policy = _maker(self._policy)(replace(self.problem, horizon=horizon), self.rng)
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
