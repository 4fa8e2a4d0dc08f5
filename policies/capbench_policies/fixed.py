"""`fixed` plays one given allocation in every round."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from capbench import CompiledPolicy, InputError, Kernels, NotApplicable, Problem, jit
from capbench_policies.arrays import Floats, Ints, copy_into


class State(NamedTuple):
    """This holds the plays of each arm."""

    allocation: Ints


@jit(fast=True)
def select(state: State, action: Ints) -> bool:
    """Write the allocation, which is played for good."""
    copy_into(action, state.allocation)
    return True


@jit(fast=True)
def update(state: State, action: Ints, reward: Floats) -> None:
    """Learn nothing from a round."""


class Fixed(CompiledPolicy):
    """Plays one given allocation and never learns.

    Args:
        allocation: the plays of each arm. It has no default.
    """

    kernels = Kernels(select=select, update=update)
    is_cheap_to_make = True

    def __init__(
        self, problem: Problem, rng: np.random.Generator, *, allocation: Sequence[int]
    ) -> None:
        super().__init__(problem, rng)
        if not all(plays >= 0 and plays % 1 == 0 for plays in allocation):
            raise InputError(f"allocation must be whole numbers ≥ 0, not {list(allocation)}")
        if len(allocation) != problem.arms:
            raise NotApplicable(f"its allocation is for {len(allocation)} arms, not {problem.arms}")
        if sum(allocation) > problem.plays:
            raise NotApplicable(
                f"its allocation needs {sum(allocation)} plays, and there are {problem.plays}"
            )
        self.state = State(np.array(allocation, np.int64))
