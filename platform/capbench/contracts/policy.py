"""The contract between a policy and the simulator."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from capbench.common.arrays import Floats, Ints
from capbench.contracts.problem import Problem


class Policy(ABC):
    """A way to spread plays over arms. Subclass it and write `select` and `update`.

    Every round the simulator calls `select`, then `update` with that action and its rewards.
    A new object is made for each trial.

    Parameters are keyword-only arguments of the constructor, with defaults. A constructor that
    cannot play its problem raises `capbench.NotApplicable`, and the trial is skipped. Draw all
    random numbers from ``self.rng``, so that a seed fixes the result.

    Attributes:
        problem: what the policy is told.
        rng: the policy's own random stream.
        settled: set it to True to promise that `select` never changes again. The simulator
            checks that for a while, and works out the remaining rounds in closed form.
    """

    settled: bool = False

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        self.problem = problem
        self.rng = rng

    @abstractmethod
    def select(self) -> ArrayLike:
        """The next action: one whole number ≥ 0 an arm, summing to at most ``problem.plays``."""

    @abstractmethod
    def update(self, action: Ints, reward: Floats) -> None:
        """Learn from each arm's plays and reward, before cost. Both arrays are yours to keep."""

    def observe(self, info: Mapping[str, Any]) -> None:  # noqa: B027 (it is optional)
        """Hear what the world has to say before `select`. Under demand that is ``{"plays": n}``."""

    def capacity_bounds(self) -> tuple[ArrayLike, ArrayLike] | None:
        """Whole lower and upper bounds on each arm's capacity, or None to report none."""
        return None

    def diagnostics(self) -> Mapping[str, float]:
        """Named numbers to store with the trial, read once when it ends."""
        return {}
