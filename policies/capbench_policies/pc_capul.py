"""PC-CapUL: Algorithm 2 of the paper."""

from typing import Literal, NamedTuple

import numpy as np

from capbench import CompiledPolicy, InputError, Kernels, NotApplicable, Problem, jit
from capbench_policies import estimators
from capbench_policies.arrays import Floats, Ints, sort_falling
from capbench_policies.estimators import DELTA_RANGE, Estimates, Estimator, new_estimates

Priority = Literal["best-first", "as-printed"]


class State(NamedTuple):
    estimates: Estimates
    score: Floats  # who loses a UE first when plays are short: the highest
    stretched: Ints  # the arm whose UE was cut to the plays left (or -1), and those plays
    best_first: bool


@jit(fast=True)
def select(state: State, action: Ints) -> bool:
    e = state.estimates
    arms, played = len(action), e.rounds[0]
    state.stretched[0] = -1
    needed = wanted = open_arms = 0
    for k in range(arms):
        is_open = e.lower[k] < e.upper[k]
        wants_ue = is_open and (k == played if played < arms else e.ies[k] > e.ues[k])
        action[k] = e.upper[k] if wants_ue else e.lower[k]
        needed += action[k]
        wanted += wants_ue
        open_arms += is_open
    if needed <= e.plays:
        return open_arms == 0

    for k in range(arms):
        state.score[k] = -e.unit_utility[k] if state.best_first else e.unit_utility[k]
    sort_falling(e.order, state.score)
    for k in e.order:
        if action[k] == e.lower[k]:
            continue
        if wanted == 1:
            # The plays that the other lower bounds leave still cover this arm's capacity.
            action[k] -= needed - e.plays
            state.stretched[0], state.stretched[1] = k, action[k]
            break
        needed -= action[k] - e.lower[k]
        action[k] = e.lower[k]
        wanted -= 1
        if needed <= e.plays:
            break
    return False


@jit(fast=True)
def update(state: State, action: Ints, reward: Floats) -> None:
    e = state.estimates
    arm = state.stretched[0]
    estimators.add_samples(
        e, action, reward, arm if arm >= 0 and action[arm] >= state.stretched[1] else -1
    )
    if e.rounds[0] > len(action):
        estimators.refresh(e)


class PcCapUL(CompiledPolicy):
    """The paper's policy: probes arms at their bounds, the best arms first.

    Args:
        delta: the chance that one arm's bounds are wrong; by default min(2/T, ½).
        estimator: ``tight``, the paper's, or ``wang``, the older one.
        priority: who keeps a united exploration when plays are short: ``best-first`` follows the
            paper's prose, ``as-printed`` its pseudocode, which drops the best arm first.
    """

    kernels = Kernels(select=select, update=update, bounds=estimators.bounds)
    ranges = DELTA_RANGE
    is_cheap_to_make = True

    def __init__(
        self,
        problem: Problem,
        rng: np.random.Generator,
        *,
        delta: float | None = None,
        estimator: Estimator = "tight",
        priority: Priority = "best-first",
    ) -> None:
        super().__init__(problem, rng)
        if priority not in ("best-first", "as-printed"):
            raise InputError(f"priority must be 'best-first' or 'as-printed', not {priority!r}")
        estimates = new_estimates(problem, estimator, delta)
        if not problem.scarce:
            raise NotApplicable("needs scarce capacity: at least as many plays as total capacity")
        self.state = State(
            estimates, np.zeros(problem.arms), np.zeros(2, np.int64), priority == "best-first"
        )


class PcCapULOld(PcCapUL):
    """The paper's policy with the older estimator of Wang, Xie and Lui."""

    is_cheap_to_make = True

    def __init__(
        self,
        problem: Problem,
        rng: np.random.Generator,
        *,
        delta: float | None = None,
        estimator: Estimator = "wang",
        priority: Priority = "best-first",
    ) -> None:
        super().__init__(problem, rng, delta=delta, estimator=estimator, priority=priority)
