"""`curve-ts` is Thompson sampling over whole curves. It is ours, and has no proven bound.

An arm's *curve* is its mean reward at each number of plays. The policy draws a curve for each arm
from its posterior (`curve_beliefs.py`), and finds a good action for those (`curve_climb.py`). A
draw takes long, so it then *holds* that action for some rounds. Now and then a *review* asks
whether there is anything left to learn, and if not, the policy settles.
"""

import math
from typing import NamedTuple

import numpy as np

from capbench import CompiledPolicy, Kernels, Problem, jit
from capbench_policies import curve_beliefs
from capbench_policies.arrays import Floats, Ints, Record, RecordArray, copy_into, new_records
from capbench_policies.curve_beliefs import Beliefs, knot_above
from capbench_policies.curve_climb import Climb, choose_action, new_climb, value_of

_AGE_PER_HELD_ROUND = 64  # After t rounds, an action is held for at most 1 + t/64 rounds.
_LONGEST_HOLD = 256
_EVIDENCE_GROWTH = 0.25  # The evidence may grow by this share while one action is held.

# A smooth prior learns fast, but can rule out a sharp corner for good. So from this round on its
# deviation widens with the square root of the round, up to a limit.
_WIDEN_FROM = 2048
_MOST_WIDENING = 4.0

FIRST_REVIEW = 65_536  # Each later review comes after twice as many rounds.
_REVIEW_DRAWS = 1000
_NEGLIGIBLE_GAIN = 1e-5  # It is a share of the value of a round.


class Clock(Record):
    """This counts the rounds, from 0."""

    rounds_played: int
    next_draw: int
    next_review: int


class State(NamedTuple):
    """This is all that `curve-ts` keeps between rounds."""

    beliefs: Beliefs
    climb: Climb
    held_action: Ints
    clock: RecordArray[Clock]  # It has one element.
    rng: np.random.Generator


def new_state(problem: Problem, rng: np.random.Generator) -> State:
    """Return the state before the first round."""
    beliefs = curve_beliefs.new_beliefs(problem)
    return State(
        beliefs=beliefs,
        climb=new_climb(problem, beliefs.knots),
        held_action=np.zeros(problem.arms, np.int64),
        clock=new_records(Clock, 1, next_review=FIRST_REVIEW),
        rng=rng,
    )


@jit(fast=True, inline=False)
def select(state: State, action: Ints) -> bool:
    """Write the action of the next round, and return whether it is played for good."""
    clock = state.clock[0]
    t = clock.rounds_played
    plays = state.beliefs.knots[-1]
    if is_opening_round(t, plays, len(action)):
        split_evenly(t, plays, action)
        return False

    if t >= clock.next_draw:
        curve_beliefs.refresh(state.beliefs, prior_widening(t))
        if t >= clock.next_review:
            clock.next_review *= 2
            if _has_nothing_to_learn(state, action):
                return True
        curve_beliefs.draw(state.beliefs, state.rng, 1.0, state.climb.heights)
        choose_action(state.climb, state.held_action)
        clock.next_draw = t + rounds_to_hold(state.beliefs, state.held_action, t)
    copy_into(action, state.held_action)
    return False


@jit(fast=True)
def is_opening_round(t: int, plays: int, arms: int) -> bool:
    """Return whether t rounds of `split_evenly` would leave some arm unplayed."""
    return t <= (arms - 1) // plays


@jit(fast=True, inline=False)
def split_evenly(t: int, plays: int, action: Ints) -> None:
    """Write an even split of the plays for round t. The arms take turns to get the remainder."""
    arms = len(action)
    for arm in range(arms):
        place_in_turn = (arm - t * plays) % arms
        action[arm] = plays // arms + (place_in_turn < plays % arms)


@jit(fast=True, inline=False)
def prior_widening(age: int) -> float:
    """Return what multiplies the prior's deviation after `age` rounds of learning."""
    return min(max(math.sqrt(age / _WIDEN_FROM), 1.0), _MOST_WIDENING)


@jit(fast=True, inline=False)
def rounds_to_hold(beliefs: Beliefs, action: Ints, age: int) -> int:
    """Return for how many rounds to play an action, after `age` rounds of learning.

    They are so few that the mean arm's evidence at its present plays grows only by a small share.
    """
    arms_in_use = 0
    growth_per_round = 0.0
    for arm in range(len(action)):
        if action[arm]:
            evidence = beliefs.gram[arm, knot_above(beliefs.knots, action[arm]), 0]
            arms_in_use += 1
            growth_per_round += 1 / (1 + evidence)
    further_rounds = min(age // _AGE_PER_HELD_ROUND, _LONGEST_HOLD - 1)
    if arms_in_use:
        further_rounds = min(further_rounds, int(_EVIDENCE_GROWTH * arms_in_use / growth_per_round))
    return 1 + further_rounds


@jit(fast=True, inline=False)
def _has_nothing_to_learn(state: State, action: Ints) -> bool:
    """Write the best action for the mean curves, and return whether it is as good as any can be.

    Each draw shows what knowing the curves would gain over that action. No way of exploring can
    gain more in a round than the mean of those gains. The held action is overwritten.
    """
    climb = state.climb
    curve_beliefs.draw(state.beliefs, state.rng, 0.0, climb.heights)
    choose_action(climb, action)
    allowance = _REVIEW_DRAWS * _NEGLIGIBLE_GAIN * value_of(climb, action)
    for _ in range(_REVIEW_DRAWS):
        curve_beliefs.draw(state.beliefs, state.rng, 1.0, climb.heights)
        choose_action(climb, state.held_action)
        gain = value_of(climb, state.held_action) - value_of(climb, action)
        allowance -= max(gain, 0.0)
        if not allowance >= 0:  # This holds for NaN too.
            return False
    return True


@jit(fast=True, inline=False)
def update(state: State, action: Ints, reward: Floats) -> None:
    """Add the rewards of a round."""
    curve_beliefs.add_samples(state.beliefs, action, reward)
    state.clock[0].rounds_played += 1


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
