"""ActInfCap: Algorithm 1 of the paper."""

import numpy as np

from capbench import NotApplicable, Problem
from capbench.simulation.compiled import CompiledPolicy, Floats, Ints, Program, jit
from capbench_policies.estimators import Estimates, Estimator, new_estimates, observe, refresh


@jit
def plan(e: Estimates, action: Ints) -> bool:
    odd_round = e.rounds[0] % 2 == 0
    action[0] = e.lower[0] if odd_round else e.upper[0]
    return bool(e.lower[0] == e.upper[0])


@jit
def learn(e: Estimates, action: Ints, reward: Floats) -> None:
    observe(e, action, reward, -1)
    if e.rounds[0] >= 3:
        refresh(e)


class ActInfCap(CompiledPolicy):
    """The paper's way to infer one arm's capacity: plays its bounds in turn until they meet.

    Args:
        delta: the chance that the bounds are wrong; by default min(2/T, ½).
        estimator: ``tight``, the paper's, or ``wang``, the older one.
    """

    _program = Program(plan, learn)

    def __init__(
        self,
        problem: Problem,
        rng: np.random.Generator,
        *,
        delta: float | None = None,
        estimator: Estimator = "tight",
    ) -> None:
        super().__init__(problem, rng)
        self._state = new_estimates(problem, estimator, delta)
        if problem.arms != 1:
            raise NotApplicable("needs exactly one arm")
        self._bounds = self._state.lower, self._state.upper
