"""OrchExplore of Wang, Xie and Lui (ICML 2022), reconstructed without its text."""

import math
from typing import NamedTuple

import numpy as np

from capbench import Problem
from capbench.simulation.compiled import Bools, CompiledPolicy, Floats, Ints, Program, jit
from capbench_policies.estimators import (
    Estimates,
    Estimator,
    all_resolved,
    greedy,
    new_estimates,
    observe,
    refresh,
)
from capbench_policies.ranking import clear, fill


class State(NamedTuple):
    estimates: Estimates
    everyone: Bools
    unresolved: Bools
    contenders: Ints
    rng: np.random.Generator


@jit
def plan(state: State, action: Ints) -> bool:
    e = state.estimates
    t = e.rounds[0] + 1
    last = greedy(e, state.everyone, action, state.unresolved)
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
                state.contenders[count] = k
                count += 1
        if count and state.rng.random() < 0.5:
            action[last] -= 1
            action[state.contenders[int(state.rng.random() * count)]] = 1
    return all_resolved(e, state.everyone)


@jit
def learn(state: State, action: Ints, reward: Floats) -> None:
    observe(state.estimates, action, reward, -1)
    refresh(state.estimates)


class Orch(CompiledPolicy):
    """OrchExplore (a reconstruction): greedy in odd rounds, probes capacities in even ones.

    Args:
        delta: the chance that one arm's bounds are wrong; by default min(2/T, ½).
        estimator: ``wang``, its own, or ``tight``, the paper's.
    """

    _program = Program(plan, learn)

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
        self._state = State(
            estimates, np.ones(arms, bool), np.zeros(arms, bool), np.zeros(arms, np.int64), rng
        )
        self._bounds = estimates.lower, estimates.upper
