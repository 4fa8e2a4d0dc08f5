"""ETC-UCB of Wang, Xie and Lui (ICML 2022), reconstructed without its text."""

import math
from typing import NamedTuple

import numpy as np

from capbench import CompiledPolicy, Kernels, Problem, jit
from capbench_policies import estimators
from capbench_policies.arrays import Bools, Floats, Ints, clear, fill, sort_falling
from capbench_policies.estimators import DELTA_RANGE, Estimates, Estimator, new_estimates
from capbench_policies.sweeps import Sweep, begin, new_sweep, serve


class State(NamedTuple):
    estimates: Estimates
    sweep: Sweep
    everyone: Bools
    open_arms: Bools  # as of the start of the pair of sweeps
    ue_is_next: Bools  # one value
    optimism: Floats


@jit(fast=True)
def select(state: State, action: Ints) -> bool:
    e, sweep = state.estimates, state.sweep
    if sweep.waiting[0] == 0:
        united = state.ue_is_next[0]
        if not united:
            for k in range(len(action)):
                state.open_arms[k] = e.lower[k] < e.upper[k]
        if state.open_arms.any():
            begin(sweep, e, state.open_arms, united)
            state.ue_is_next[0] = not united
    if sweep.waiting[0]:
        serve(sweep, e, state.everyone, action)
        return False

    log_t = math.log(e.rounds[0] + 1)
    for k in range(len(action)):
        bonus = 2 * e.sigma * math.sqrt(2 * log_t / e.ies[k]) if e.ies[k] else 0.0
        state.optimism[k] = e.unit_utility[k] + bonus
    sort_falling(e.order, state.optimism)
    clear(action)
    fill(e.order, state.everyone, e.lower, e.plays, action)
    return estimators.all_resolved(e, state.everyone)


class EtcUcb(CompiledPolicy):
    """ETC-UCB (a reconstruction): learns every capacity first, then plays by optimism.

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
            estimates=estimates,
            sweep=new_sweep(arms),
            everyone=np.ones(arms, bool),
            open_arms=np.zeros(arms, bool),
            ue_is_next=np.zeros(1, bool),
            optimism=np.zeros(arms),
        )
