"""One allocation, for ever."""

from collections.abc import Sequence

import numpy as np

from capbench import InputError, NotApplicable, Problem
from capbench.simulation.compiled import CompiledPolicy, Floats, Ints, Program, jit


@jit
def plan(allocation: Ints, action: Ints) -> bool:
    for k in range(len(action)):
        action[k] = allocation[k]
    return True


@jit
def learn(allocation: Ints, action: Ints, reward: Floats) -> None:
    """Nothing to learn."""


PROGRAM = Program(plan, learn)


class Fixed(CompiledPolicy):
    """Plays one given allocation and never learns.

    Args:
        allocation: the plays of each arm. It has no default.
    """

    _program = PROGRAM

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
        self._state = np.array(allocation, np.int64)
