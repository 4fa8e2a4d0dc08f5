"""ActInfCap: Algorithm 1 of the paper."""

import numpy as np

from capbench import CompiledPolicy, Kernels, NotApplicable, Problem, jit
from capbench_policies import estimators
from capbench_policies.arrays import Floats, Ints, copy_bounds
from capbench_policies.estimators import DELTA_RANGE, Estimates, Estimator, new_estimates


@jit(fast=True)
def select(e: Estimates, action: Ints) -> bool:
    odd_round = e.rounds[0] % 2 == 0
    action[0] = e.lower[0] if odd_round else e.upper[0]
    return bool(e.lower[0] == e.upper[0])


@jit(fast=True)
def update(e: Estimates, action: Ints, reward: Floats) -> None:
    estimators.add_samples(e, action, reward, -1)
    if e.rounds[0] >= 3:
        estimators.refresh(e)


class ActInfCap(CompiledPolicy):
    """The paper's way to infer one arm's capacity: plays its bounds in turn until they meet.

    Args:
        delta: the chance that the bounds are wrong; by default min(2/T, ½).
        estimator: ``tight``, the paper's, or ``wang``, the older one.
    """

    kernels = Kernels(select=select, update=update, bounds=copy_bounds)
    ranges = DELTA_RANGE
    is_cheap_to_make = True

    def __init__(
        self,
        problem: Problem,
        rng: np.random.Generator,
        *,
        delta: float | None = None,
        estimator: Estimator = "tight",
    ) -> None:
        super().__init__(problem, rng)
        self.state = new_estimates(problem, estimator, delta)
        if problem.arms != 1:
            raise NotApplicable("needs exactly one arm")
