"""Thompson sampling over whole curves. It is ours, and has no proven bound."""

import math
from typing import NamedTuple

import numpy as np

from capbench import CompiledPolicy, Kernels, Problem, jit
from capbench_policies import curve_beliefs
from capbench_policies.arrays import Floats, Ints
from capbench_policies.curve_beliefs import Beliefs
from capbench_policies.curve_climb import Climb, choose, new_climb, value

HOLD = 64  # after t rounds an action is kept for at most 1 + t / HOLD
LONGEST_HOLD = 256
GROWTH = 0.25  # of the evidence, while one action is kept
# A smooth prior learns fast but can rule out a sharp corner for good, so its deviation widens
# with the root of t from round WIDEN_FROM on, up to WIDEST times.
WIDEN_FROM = 2048
WIDEST = 4.0
FIRST_REVIEW = 65_536  # the round that first asks whether to settle; then at every doubling
REVIEW_DRAWS = 1000
NEGLIGIBLE = 1e-5  # as a share of the value of a round

ROUNDS, NEXT_DRAW, NEXT_REVIEW = range(3)


class State(NamedTuple):
    beliefs: Beliefs
    climb: Climb
    held: Ints
    clock: Ints
    rng: np.random.Generator


@jit(fast=True, inline=False)
def open_evenly(t: int, plays: int, action: Ints) -> None:
    """An even split; with fewer plays than arms, one play each for the arms whose turn it is."""
    arms = len(action)
    for arm in range(arms):
        action[arm] = plays // arms + ((arm - t * plays) % arms < plays % arms)


@jit(fast=True, inline=False)
def _nothing_to_learn(state: State, action: Ints) -> bool:
    """Write the best action for the mean curves. Would knowing the curves gain next to nothing?

    The mean gain over draws estimates the value of perfect information, and no way of exploring
    can gain more in a round than that.
    """
    climb = state.climb
    curve_beliefs.draw(state.beliefs, state.rng, 0.0, climb.heights)
    choose(climb, action)
    allowance = REVIEW_DRAWS * NEGLIGIBLE * value(climb, action)
    for _ in range(REVIEW_DRAWS):
        curve_beliefs.draw(state.beliefs, state.rng, 1.0, climb.heights)
        choose(climb, state.held)
        allowance -= max(value(climb, state.held) - value(climb, action), 0.0)
        if not allowance >= 0:
            return False
    return True


@jit(fast=True, inline=False)
def rounds_to_hold(state: State, age: int) -> int:
    """Few enough that the mean arm's evidence at its present plays grows by a small share."""
    b = state.beliefs
    played, growth = 0, 0.0
    for arm in range(len(state.held)):
        if state.held[arm]:
            played += 1
            growth += 1 / (1 + b.gram[arm, curve_beliefs.knot_above(b.knots, state.held[arm]), 0])
    most: int = min(age // HOLD, LONGEST_HOLD - 1)
    return 1 + (min(most, int(GROWTH * played / growth)) if played else most)


@jit(fast=True, inline=False)
def widening(age: int) -> float:
    return min(max(math.sqrt(age / WIDEN_FROM), 1.0), WIDEST)


@jit(fast=True, inline=False)
def select(state: State, action: Ints) -> bool:
    clock, plays = state.clock, state.beliefs.knots[-1]
    t = clock[ROUNDS]
    if t <= (len(action) - 1) // plays:
        open_evenly(t, plays, action)
        return False
    if t >= clock[NEXT_DRAW]:
        curve_beliefs.refresh(state.beliefs, widening(t))
        if t >= clock[NEXT_REVIEW]:
            clock[NEXT_REVIEW] *= 2
            if _nothing_to_learn(state, action):
                return True
        curve_beliefs.draw(state.beliefs, state.rng, 1.0, state.climb.heights)
        choose(state.climb, state.held)
        clock[NEXT_DRAW] = t + rounds_to_hold(state, t)
    for arm in range(len(action)):
        action[arm] = state.held[arm]
    return False


@jit(fast=True, inline=False)
def update(state: State, action: Ints, reward: Floats) -> None:
    curve_beliefs.add_samples(state.beliefs, action, reward)
    state.clock[ROUNDS] += 1


def new_state(problem: Problem, rng: np.random.Generator) -> State:
    beliefs = curve_beliefs.new_beliefs(problem)
    return State(
        beliefs,
        new_climb(problem, beliefs.knots),
        np.zeros(problem.arms, np.int64),
        np.array([0, 0, FIRST_REVIEW], np.int64),
        rng,
    )


class CurveTS(CompiledPolicy):
    """Thompson sampling over curves of any shape (ours): for real servers.

    It assumes neither a capacity nor that more plays give more, reports no capacity bounds and
    has no parameters.
    """

    kernels = Kernels(select=select, update=update)
    is_cheap_to_make = True

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        super().__init__(problem, rng)
        self.state = new_state(problem, rng)
