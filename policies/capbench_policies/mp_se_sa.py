"""MP-SE-SA of Wang, Xie and Lui (ICML 2022), reconstructed without its text."""

import math
from typing import NamedTuple

import numpy as np

from capbench import CompiledPolicy, InputError, Kernels, Problem, jit
from capbench_policies import estimators
from capbench_policies.arrays import Bools, Ints
from capbench_policies.estimators import DELTA_RANGE, Estimates, Estimator, new_estimates
from capbench_policies.sweeps import Sweep, begin, new_sweep, serve

# What comes once the current sweep is over.
_NEW_PASS, _ELIMINATE, _UE_SWEEP = range(3)


class State(NamedTuple):
    estimates: Estimates
    sweep: Sweep
    candidates: Bools  # C
    unresolved: Bools  # Y, as of the start of the pass
    scratch: Bools
    next_step: Ints
    gamma: float
    horizon: int


@jit(fast=True)
def _eliminate(state: State, action: Ints) -> None:
    e = state.estimates
    last = estimators.greedy(e, state.candidates, action, state.scratch)
    n = e.rounds[0]
    for k in range(len(action)):
        if state.candidates[k]:
            n = min(n, e.ies[k])
    if n == 0:
        return  # a live caller did not apply the sweep
    margin = state.gamma * 4 * e.sigma * math.sqrt(2 * max(math.log(state.horizon / n), 1.0) / n)
    for k in range(len(action)):
        if action[k] == 0 and e.unit_utility[k] <= e.unit_utility[last] - margin:
            state.candidates[k] = state.unresolved[k] = False


@jit(fast=True)
def select(state: State, action: Ints) -> bool:
    e, sweep = state.estimates, state.sweep
    if sweep.waiting[0] == 0 and state.next_step[0] != _NEW_PASS:
        if state.next_step[0] == _ELIMINATE:
            _eliminate(state, action)
        begin(sweep, e, state.unresolved, True)
        state.next_step[0] = _NEW_PASS
    if sweep.waiting[0] == 0:
        estimators.greedy(e, state.candidates, action, state.unresolved)
        left_out = False
        for k in range(len(action)):
            left_out |= state.candidates[k] and action[k] == 0
        if not left_out and not state.unresolved.any():
            return estimators.all_resolved(e, state.candidates)
        begin(sweep, e, state.candidates if left_out else state.unresolved, False)
        state.next_step[0] = _ELIMINATE if left_out else _UE_SWEEP
    serve(sweep, e, state.candidates, action)
    return False


class MpSeSa(CompiledPolicy):
    """MP-SE-SA (a reconstruction): eliminates poor arms and probes the rest in sweeps.

    Args:
        delta: the chance that one arm's bounds are wrong; by default min(2/T, ½).
        estimator: ``wang``, its own, or ``tight``, the paper's.
        gamma: scales the margin by which an arm must trail before it is eliminated.
    """

    kernels = Kernels(select=select, update=estimators.update, bounds=estimators.bounds)
    ranges = DELTA_RANGE | {"gamma": {"loguniform": [0.01, 10]}}
    is_cheap_to_make = True

    def __init__(
        self,
        problem: Problem,
        rng: np.random.Generator,
        *,
        delta: float | None = None,
        estimator: Estimator = "wang",
        gamma: float = 1.0,
    ) -> None:
        super().__init__(problem, rng)
        if not 0 <= gamma < math.inf:
            raise InputError(f"gamma must be a finite number, at least 0, not {gamma}")
        estimates, arms = new_estimates(problem, estimator, delta), problem.arms
        self.state = State(
            estimates=estimates,
            sweep=new_sweep(arms),
            candidates=np.ones(arms, bool),
            unresolved=np.zeros(arms, bool),
            scratch=np.zeros(arms, bool),
            next_step=np.full(1, _NEW_PASS, np.int64),
            gamma=float(gamma),
            horizon=problem.horizon,
        )
