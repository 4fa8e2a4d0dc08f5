"""An even split."""

import numpy as np

from capbench import Problem
from capbench.simulation.compiled import CompiledPolicy
from capbench_policies.fixed import PROGRAM


class Uniform(CompiledPolicy):
    """Splits all plays evenly and never learns. The first arms take the remainder."""

    _program = PROGRAM

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        super().__init__(problem, rng)
        share, remainder = divmod(problem.plays, problem.arms)
        self._state = np.full(problem.arms, share, np.int64)
        self._state[:remainder] += 1
