"""OrchExplore of Wang, Xie and Lui (ICML 2022), reconstructed without its text."""

import math
from typing import NamedTuple

import numpy as np

from capbench import CompiledPolicy, Kernels, Problem, jit
from capbench_policies import estimators
from capbench_policies.arrays import Bools, Ints, clear, fill
from capbench_policies.estimators import DELTA_RANGE, Estimates, Estimator, new_estimates


class State(NamedTuple):
    estimates: Estimates
    everyone: Bools
    unresolved: Bools
    hopefuls: Ints  # room for the arms that g leaves out, and that may yet be better
    rng: np.random.Generator


@jit(fast=True)
def select(state: State, action: Ints) -> bool:
    e = state.estimates
    t = e.rounds[0] + 1
    last = estimators.greedy(e, state.everyone, action, state.unresolved)
    if t % 2 == 0 and state.unresolved.any():
        clear(action)
        left, _ = fill(e.order, state.unresolved, e.upper, e.plays, action)
        fill(e.order, state.everyone, e.upper, left, action)
        return False

    if last != e.order[-1]:  # g leaves arms out
        b = math.log(t) + 4 * math.log(max(math.log(t), 1.0))
        count = 0
        for k in range(len(action)):
            if action[k] == 0 and (
                e.ies[k] == 0
                or e.unit_utility[k] + e.sigma * math.sqrt(2 * b / e.ies[k]) >= e.unit_utility[last]
            ):
                state.hopefuls[count] = k
                count += 1
        if count and state.rng.random() < 0.5:
            action[last] -= 1
            action[state.hopefuls[int(state.rng.random() * count)]] = 1
    return estimators.all_resolved(e, state.everyone)


class Orch(CompiledPolicy):
    """OrchExplore (a reconstruction): greedy in odd rounds, probes capacities in even ones.

    Args:
        delta: the chance that one arm's bounds are wrong; by default min(2/T, ½).
        estimator: ``wang``, its own, or ``tight``, the paper's.
    """

    kernels = Kernels(select=select, update=estimators.update, bounds=estimators.bounds)
    ranges = DELTA_RANGE
    is_cheap_to_make = True

    def __init__(
        self,
        problem: Problem,
        rng: np.random.Generator,
        *,
        delta: float | None = None,
        estimator: Estimator = "wang",
    ) -> None:
        super().__init__(problem, rng)
        estimates, arms = new_estimates(problem, estimator, delta), problem.arms
        self.state = State(
            estimates, np.ones(arms, bool), np.zeros(arms, bool), np.zeros(arms, np.int64), rng
        )
