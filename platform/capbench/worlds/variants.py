"""The bundled environments that change the paper's model in one respect each."""

import math
from collections import deque
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

import capbench

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

_MOST_ARMS = 10_000  # an Instance's own limit
_MOST_CAPACITY = 10**7  # likewise
_MOST_TABLE_CELLS = 2 * 10**7  # of a table by arm and plays, or by arm and rounds
_LONGEST_DELAY = 10**6


def check_table_size(keys: str, cells: float) -> None:
    """Refuse parameters whose table would exhaust the memory. `keys` says how they multiply."""
    if cells > _MOST_TABLE_CELLS:
        raise capbench.InputError(f"{keys} must be at most {_MOST_TABLE_CELLS:,}, not {cells:,}")


def drawn_arms(
    rng: np.random.Generator, arms: int, capacity: tuple[int, int], utility: tuple[float, float]
) -> tuple[Ints, Floats]:
    """Each arm's capacity and utility, uniform within their ranges."""
    if arms < 1 or not 1 <= capacity[0] <= capacity[1] or utility[0] > utility[1]:
        raise capbench.InputError("arms and capacity must be above 0, and a range be [low, high]")
    if arms > _MOST_ARMS:
        raise capbench.InputError(f"arms must be at most {_MOST_ARMS:,}")
    if capacity[1] > _MOST_CAPACITY:
        raise capbench.InputError(f"capacity must be at most {_MOST_CAPACITY:,}")
    return rng.integers(capacity[0], capacity[1] + 1, arms), rng.uniform(*utility, arms)


class Plain(capbench.Environment):
    """Arms with a capacity and a utility each, drawn uniformly, and Gaussian noise.

    Args:
        arms: K.
        capacity: the least and the greatest capacity.
        utility: the least and the greatest utility.
        ratio: N over the total capacity.
        cost: what one play costs.
        sigma: the standard deviation of the noise.
    """

    def __init__(
        self,
        rng: np.random.Generator,
        horizon: int,
        *,
        arms: int = 10,
        capacity: tuple[int, int] = (10, 20),
        utility: tuple[float, float] = (1, 11),
        ratio: float = 1.1,
        cost: float = 0.1,
        sigma: float = 0.5,
    ) -> None:
        if ratio <= 0:
            raise capbench.InputError("ratio must be above 0")
        self.rng, self.sigma = rng, sigma
        self.greatest_capacity = capacity[1]
        self.sizes, self.utility = drawn_arms(rng, arms, capacity, utility)
        plays = math.ceil(Fraction(repr(ratio)) * int(self.sizes.sum()))
        instance = capbench.Instance(
            capacity=self.sizes, utility=self.utility, plays=plays, cost=cost, sigma=sigma
        )
        self.problem = instance.problem(horizon)
        self.capacity = self.sizes
        self.best_value = self.value(instance.best_action)

    def value(self, action: Ints) -> float:
        """An action's expected reward, less its cost."""
        served = np.minimum(action, self.sizes)
        return float((served * self.utility - self.problem.cost * action).sum())

    def reward(self, action: Ints, capacity: Ints) -> Floats:
        """One round's rewards."""
        noise = self.sigma * self.rng.standard_normal(len(action))
        return np.where(action > 0, np.minimum(action, capacity) * self.utility + noise, 0.0)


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
        if delay > _LONGEST_DELAY:
            raise capbench.InputError(f"delay must be at most {_LONGEST_DELAY:,}, not {delay:,}")
        super().__init__(rng, horizon, **arms)
        check_table_size("arms × delay", self.problem.arms * delay)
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
        check_table_size("arms × the greatest capacity", self.problem.arms * self.greatest_capacity)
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
