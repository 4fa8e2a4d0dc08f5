"""`uniform` is `fixed` with an even split of the plays."""

import numpy as np

from capbench import CompiledPolicy, Problem
from capbench_policies.fixed import Fixed, State


class Uniform(CompiledPolicy):
    """Splits all plays evenly and never learns. The first arms take the remainder."""

    kernels = Fixed.kernels

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        super().__init__(problem, rng)
        share, remainder = divmod(problem.plays, problem.arms)
        allocation = np.full(problem.arms, share, np.int64)
        allocation[:remainder] += 1
        self.state = State(allocation)
