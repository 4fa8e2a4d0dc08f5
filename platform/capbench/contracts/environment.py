"""The contract between a user's own world and the simulator."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from capbench.common.values import Ints
from capbench.contracts.policy import Problem
from capbench_tracking.quantity import Quantity as Quantity

# Two different actions of equal value can differ by rounding, relative to the terms summed.
TIE = 1e-13


@dataclass(frozen=True, kw_only=True, slots=True)
class Step:
    """What came of one round.

    Attributes:
        reward: what the policy sees: a number for each of the action's.
        value: the action's expected value, net of cost.
        best_value: the same for the best action. The round's regret is the difference.
            Leave it out in every round if you cannot work it out. Regret is then empty.
        info: what the policy's ``observe`` gets before the next round; plain data only.
        regret: the difference of the two values, where you can give it with less rounding error.
        action: what was applied, if the world served fewer plays than it was given.
    """

    reward: ArrayLike
    value: float
    best_value: float | None = None
    info: Mapping[str, Any] | None = None
    regret: float | None = None
    action: ArrayLike | None = None


class Environment(ABC):
    """A world that `Instance` cannot express. Subclass it, set `problem`, and write `step`.

    A new object is made for each trial. Parameters are keyword-only arguments of the constructor.
    Draw all random numbers from the `rng` that it gets, and draw the same ones whatever the action
    is, so that all policies meet the same noise.

    Attributes:
        problem: what the policy is told.
        capacity: each arm's true capacity, if it has one, for the metrics of convergence. It is
            read after every step, as the capacity of the round just played.
        first_info: what the policy's ``observe`` gets before the first round.
        quantities: a `Quantity` for ``value``, and for each of its `measures` by name. Set it on
            the class, since it is read before any trial.
    """

    problem: Problem
    capacity: ArrayLike | None = None
    first_info: Mapping[str, Any] | None = None
    quantities: ClassVar[Mapping[str, Quantity]] = {}

    def __init__(self, rng: np.random.Generator, horizon: int) -> None:
        self.rng = rng

    @abstractmethod
    def step(self, action: Ints) -> Step:
        """Play one round. The action is within the plays, and the array is yours to keep.

        Raise `capbench.IllegalAction` for one that other rules of yours forbid.
        """

    def measures(self) -> Mapping[str, float | None]:
        """Named numbers, read once when a trial ends. Each is the column ``metrics.NAME``."""
        return {}
