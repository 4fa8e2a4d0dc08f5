"""The paper's model as an environment, for the others to change in one respect each."""

import math
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

import capbench

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

_MOST_ARMS = 10_000  # an Instance's own limit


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
        if arms < 1 or ratio <= 0 or not 1 <= capacity[0] <= capacity[1] or utility[0] > utility[1]:
            raise capbench.InputError(
                "arms, ratio and capacity must be above 0, and each range must be [low, high]"
            )
        if arms > _MOST_ARMS:
            raise capbench.InputError(f"arms must be at most {_MOST_ARMS:,}")
        self.rng, self.sigma = rng, sigma
        self.sizes = rng.integers(capacity[0], capacity[1] + 1, arms)
        self.utility = rng.uniform(*utility, arms)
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
