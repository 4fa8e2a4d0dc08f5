"""Capacities that are drawn anew in every round."""

from dataclasses import replace
from typing import Any

import numpy as np

import capbench
from capbench.worlds.plain import Ints, Plain


class RandomCapacity(Plain):
    """In each round an arm's capacity is uniform on the whole numbers within `spread` of its mean.

    The spread is a share of that mean, rounded down to whole plays. Regret is against the best
    action for the expected rewards. With `reveal`, ``observe`` gets each round's ``capacity``
    after that round.
    """

    is_cheap_to_make = True

    def __init__(
        self,
        rng: np.random.Generator,
        horizon: int,
        *,
        spread: float = 0.5,
        reveal: bool = False,
        **arms: Any,
    ) -> None:
        if not 0 <= spread <= 1:
            raise capbench.InputError(f"spread must lie from 0 to 1, not {spread}")
        self.reach: Ints | int = 0
        super().__init__(rng, horizon, **arms)
        self.reach = np.floor(spread * self.sizes + 1e-9).astype(np.int64)
        self.reveal, self.capacity = reveal, None  # no one capacity is there to be found
        most = self.sizes + self.reach
        self.problem = replace(self.problem, scarce=self.problem.plays >= most.sum())

        # The j-th play of an arm earns μ·P(D ≥ j), which falls with j. So the best plays are best.
        j = np.arange(1, most.max() + 1)[:, None]
        gains = (
            self.utility * np.clip((most + 1 - j) / (2 * self.reach + 1), 0, 1) - self.problem.cost
        )
        self.best_value = float(np.sort(gains[gains > 0])[::-1][: self.problem.plays].sum())

    def value(self, action: Ints) -> float:
        width = 2 * self.reach + 1
        sure = np.minimum(action, self.sizes - self.reach)
        more = np.minimum(action - sure, width - 1)
        served = sure + more * (1 - (more + 1) / (2 * width))
        return float((served * self.utility - self.problem.cost * action).sum())

    def step(self, action: Ints) -> capbench.Step:
        drawn = self.rng.integers(self.sizes - self.reach, self.sizes + self.reach + 1)
        return capbench.Step(
            reward=self.reward(action, drawn),
            value=self.value(action),
            best_value=self.best_value,
            info={"capacity": drawn} if self.reveal else None,
        )
