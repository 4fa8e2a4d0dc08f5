"""Climbing finds a good action for piecewise-linear curves, quickly for any number of plays.

A *step* is any number of further plays on one arm. A climb takes, again and again, the step that
gains most for each of its plays. That finds the best action, unless a step over a dip in a curve
does not fit into the plays that are left. Then a second climb starts with that step taken.
"""

from typing import NamedTuple

import numpy as np

from capbench import Problem, jit
from capbench_policies.arrays import Floats, Ints, copy_into
from capbench_policies.curve_beliefs import knot_above


class Climb(NamedTuple):
    """This holds the curves to find an action for, the limits on that action, and working space."""

    knots: Ints  # The numbers of plays between which the curves are linear.
    heights: Floats  # The curves, by arm and knot.
    cost: float
    min_plays: Ints  # By arm. Their sum must not pass the total.
    max_plays: Ints
    total_plays: Ints  # Its one element is the most plays that an action may use.

    peak: Floats  # The greatest height of each curve.
    step_gain: Floats  # What each play of an arm's best step gains.
    step_target: Ints  # The arm's plays after that step.
    # This is a tournament of the arms by their gain. Node 1 holds the overall winner, node n holds
    # the better of nodes 2n and 2n + 1, and the second half of the nodes are the arms in order.
    winners: Ints
    second_action: Ints


class Step(NamedTuple):
    """This takes one arm to a number of plays."""

    arm: int
    target: int


_NO_STEP = Step(arm=0, target=0)


def new_climb(problem: Problem, knots: Ints) -> Climb:
    """Return flat curves over `knots`, of which the last must be all the plays."""
    arms = problem.arms
    return Climb(
        knots=knots,
        heights=np.zeros((arms, len(knots))),
        cost=problem.cost,
        min_plays=np.zeros(arms, np.int64),
        max_plays=np.full(arms, problem.plays, np.int64),
        total_plays=np.full(1, problem.plays, np.int64),
        peak=np.zeros(arms),
        step_gain=np.zeros(arms),
        step_target=np.zeros(arms, np.int64),
        winners=np.tile(np.arange(arms, dtype=np.int64), 2),
        second_action=np.zeros(arms, np.int64),
    )


@jit(fast=True, inline=False)
def choose_action(climb: Climb, action: Ints) -> None:
    """Write the action of the first climb, or that of the second if it is better."""
    for arm in range(len(action)):
        peak = 0.0
        for height in climb.heights[arm]:
            peak = height if height > peak else peak
        climb.peak[arm] = peak

    missed = _climb_from(climb, _NO_STEP, action)
    if missed.target:
        most_possible = climb.total_plays[0] - climb.min_plays.sum() + climb.min_plays[missed.arm]
        first_step = Step(missed.arm, min(missed.target, most_possible))
        _climb_from(climb, first_step, climb.second_action)
        if value_of(climb, climb.second_action) > value_of(climb, action):
            copy_into(action, climb.second_action)


@jit(fast=True, inline=False)
def value_of(climb: Climb, action: Ints) -> float:
    """Return what an action earns on the curves, less its cost."""
    value = 0.0
    for arm, plays in enumerate(action):
        knot = knot_above(climb.knots, plays)
        value += _height_at(climb, arm, plays, knot) - climb.cost * plays
    return value


@jit(fast=True, inline=False)
def _climb_from(climb: Climb, first_step: Step, action: Ints) -> Step:
    """Write the action of a climb that starts from each arm's least plays and `first_step`.

    Return the first step that did not fit into the plays left. Its target is 0 if all did.
    """
    total_plays = climb.total_plays[0]
    plays_left = total_plays
    for arm in range(len(action)):
        head_start = first_step.target if arm == first_step.arm else 0
        action[arm] = max(head_start, climb.min_plays[arm])
        plays_left -= action[arm]
        _offer_best_step(climb, arm, action[arm], total_plays)

    missed = _NO_STEP
    while plays_left:
        arm = climb.winners[1]
        step_plays = climb.step_target[arm] - action[arm]
        if step_plays == 0:
            break
        if step_plays <= plays_left:
            action[arm] += step_plays
            plays_left -= step_plays
        elif missed.target == 0:
            missed = Step(arm, climb.step_target[arm])
        # Once a step has been missed, only steps that fit are offered.
        ceiling = action[arm] + plays_left if missed.target else total_plays
        _offer_best_step(climb, arm, action[arm], ceiling)
    return missed


@jit(fast=True)
def _offer_best_step(climb: Climb, arm: int, plays: int, ceiling: int) -> None:
    """Find an arm's best step from `plays` to at most `ceiling`, and enter it in the tournament."""
    ceiling = min(ceiling, climb.max_plays[arm])
    best_gain = climb.cost  # A step must gain more than its plays cost.
    best_target = plays
    if plays < ceiling:
        knot = knot_above(climb.knots, plays)
        start_height = _height_at(climb, arm, plays, knot)
        greatest_rise = (climb.peak[arm] - start_height) * (1 + 1e-9)
        knot += climb.knots[knot] == plays
        # Stop at a step so long that not even a rise to the peak would make it the best.
        while best_gain * (min(climb.knots[knot], ceiling) - plays) <= greatest_rise:
            target = min(climb.knots[knot], ceiling)
            rise = _height_at(climb, arm, target, knot) - start_height
            if rise > best_gain * (target - plays):
                best_gain = rise / (target - plays)
                best_target = target
            if target == ceiling:
                break
            knot += 1
    climb.step_gain[arm] = best_gain if best_target > plays else -np.inf
    climb.step_target[arm] = best_target
    _replay_tournament(climb.winners, climb.step_gain, arm)


@jit(fast=True)
def _replay_tournament(winners: Ints, gain: Floats, arm: int) -> None:
    """Decide the matches again on the way from an arm's node to the root."""
    node = (len(gain) + arm) // 2
    while node:
        left = winners[2 * node]
        right = winners[2 * node + 1]
        winners[node] = left if gain[left] >= gain[right] else right
        node //= 2


@jit(fast=True)
def _height_at(climb: Climb, arm: int, plays: int, knot: int) -> float:
    """Return an arm's mean reward at `plays`. `knot` is the first with at least that many."""
    knots = climb.knots
    height: float = climb.heights[arm, knot]
    if plays < knots[knot]:
        weight_below = (knots[knot] - plays) / (knots[knot] - knots[knot - 1])
        height += weight_below * (climb.heights[arm, knot - 1] - height)
    return height
