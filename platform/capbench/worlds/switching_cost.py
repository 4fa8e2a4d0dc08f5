"""Moving plays costs something."""

from typing import Any

import numpy as np

import capbench
from capbench.worlds.plain import Ints, Plain


class SwitchingCost(Plain):
    """Each play that is moved between two rounds costs `price`; the first action is free.

    Moves are counted as by the metric ``moves``. The cost lowers the value and not the rewards.
    Before the first round, ``observe`` gets the ``price``.
    """

    is_cheap_to_make = True

    def __init__(
        self, rng: np.random.Generator, horizon: int, *, price: float = 5.0, **arms: Any
    ) -> None:
        if price < 0:
            raise capbench.InputError(f"price must be at least 0, not {price}")
        super().__init__(rng, horizon, **arms)
        self.price, self.first_info = price, {"price": price}
        self.last: Ints | None = None

    def step(self, action: Ints) -> capbench.Step:
        change = action - (action if self.last is None else self.last)
        moved = max(change[change > 0].sum(), -change[change < 0].sum())
        self.last = action
        return capbench.Step(
            reward=self.reward(action, self.sizes),
            value=self.value(action) - self.price * moved,
            best_value=self.best_value,
        )
