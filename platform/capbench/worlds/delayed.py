"""Rewards that arrive late."""

from collections import deque
from typing import Any

import numpy as np

import capbench
from capbench.worlds.plain import Floats, Ints, Plain


class Delayed(Plain):
    """Each round's rewards reach the policy `delay` rounds later; until then it sees zeros.

    After each round, ``observe`` gets the ``round`` and the ``action`` that those rewards were for.
    """

    is_cheap_to_make = True

    def __init__(
        self, rng: np.random.Generator, horizon: int, *, delay: int = 5, **arms: Any
    ) -> None:
        if delay < 0:
            raise capbench.InputError(f"delay must be at least 0, not {delay}")
        super().__init__(rng, horizon, **arms)
        self.delay, self.round = delay, 0
        self.underway: deque[tuple[Floats, dict[str, Any]]] = deque()

    def step(self, action: Ints) -> capbench.Step:
        self.round += 1
        self.underway.append(
            (self.reward(action, self.sizes), {"round": self.round, "action": action})
        )
        reward, info = np.zeros(len(action)), None
        if len(self.underway) > self.delay:
            reward, info = self.underway.popleft()
        return capbench.Step(
            reward=reward, value=self.value(action), best_value=self.best_value, info=info
        )
