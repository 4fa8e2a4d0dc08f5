"""A good action for piecewise-linear curves, in time that does not grow with the plays.

Climbing takes, again and again, the step that gains most for each play, a step being any number
of further plays on one arm. That finds the best action unless a step over a dip in a curve does
not fit into the plays that are left. Then a second climb starts with that step taken.
"""

from typing import NamedTuple

import numpy as np

from capbench import Problem, jit
from capbench_policies.arrays import Floats, Ints
from capbench_policies.curve_beliefs import knot_above


class Climb(NamedTuple):
    """Curves to find an action for, and room to work in."""

    knots: Ints
    cost: float
    heights: Floats  # by arm and knot
    top: Floats  # each curve's greatest height
    gain: Floats  # for each play of an arm's best step
    target: Ints  # the arm's plays after that step
    winners: Ints  # a tournament of the arms by gain: node 1 is the root, K + k the leaf of arm k
    second: Ints
    least: Ints  # the plays that each arm must get; together at most `total[0]`
    most: Ints
    total: Ints


def new_climb(problem: Problem, knots: Ints) -> Climb:
    """Flat curves over `knots`, the last of which is all the plays."""
    arms = problem.arms
    return Climb(
        knots=knots,
        cost=problem.cost,
        heights=np.zeros((arms, len(knots))),
        top=np.zeros(arms),
        gain=np.zeros(arms),
        target=np.zeros(arms, np.int64),
        winners=np.tile(np.arange(arms, dtype=np.int64), 2),
        second=np.zeros(arms, np.int64),
        least=np.zeros(arms, np.int64),
        most=np.full(arms, problem.plays, np.int64),
        total=np.full(1, problem.plays, np.int64),
    )


@jit(fast=True)
def _height(c: Climb, arm: int, plays: int, j: int) -> float:
    """On an arm's curve, where j is the first knot with at least `plays`."""
    height: float = c.heights[arm, j]
    if plays < c.knots[j]:
        short = (c.knots[j] - plays) / (c.knots[j] - c.knots[j - 1])
        height += short * (c.heights[arm, j - 1] - height)
    return height


@jit(fast=True, inline=False)
def value(c: Climb, action: Ints) -> float:
    """What `action` is worth on the curves, net of cost."""
    total = 0.0
    for arm, plays in enumerate(action):
        total += _height(c, arm, plays, knot_above(c.knots, plays)) - c.cost * plays
    return total


@jit(fast=True)
def _offer(c: Climb, arm: int, plays: int, most: int) -> None:
    """Enter the arm's best step from `plays` to no more than `most` in the tournament."""
    gain, target, most = c.cost, plays, min(most, c.most[arm])
    if plays < most:
        j = knot_above(c.knots, plays)
        here = _height(c, arm, plays, j)
        room = (c.top[arm] - here) * (1 + 1e-9)  # no step can rise more
        j += c.knots[j] == plays
        while gain * (min(c.knots[j], most) - plays) <= room:
            end = min(c.knots[j], most)
            rise = _height(c, arm, end, j) - here
            if rise > gain * (end - plays):
                gain, target = rise / (end - plays), end
            if end == most:
                break
            j += 1
    c.gain[arm], c.target[arm] = gain if target > plays else -np.inf, target
    node = (len(c.gain) + arm) // 2
    while node:
        one, other = c.winners[2 * node], c.winners[2 * node + 1]
        c.winners[node] = one if c.gain[one] >= c.gain[other] else other
        node //= 2


@jit(fast=True, inline=False)
def _climb(c: Climb, action: Ints, first: int, head_start: int) -> tuple[int, int]:
    """Climb from `head_start` plays on arm `first`, and the least elsewhere.

    Returns the arm and the target of the first step that did not fit, or a target of 0.
    """
    total = c.total[0]
    left, missed, missed_target = total, 0, 0
    for arm in range(len(action)):
        action[arm] = max(head_start if arm == first else 0, c.least[arm])
        left -= action[arm]
        _offer(c, arm, action[arm], total)
    while left:
        arm = c.winners[1]
        step = c.target[arm] - action[arm]
        if step == 0:
            break
        if step <= left:
            action[arm] += step
            left -= step
        elif missed_target == 0:
            missed, missed_target = arm, c.target[arm]
        _offer(c, arm, action[arm], action[arm] + left if missed_target else total)
    return missed, missed_target


@jit(fast=True, inline=False)
def choose(c: Climb, action: Ints) -> None:
    """Write the better action of the two climbs."""
    for k in range(len(action)):
        c.top[k] = 0.0
        for height in c.heights[k]:
            c.top[k] = height if height > c.top[k] else c.top[k]
    arm, target = _climb(c, action, 0, 0)
    if target:
        _climb(c, c.second, arm, min(target, c.total[0] - c.least.sum() + c.least[arm]))
        if value(c, c.second) > value(c, action):
            for k in range(len(action)):
                action[k] = c.second[k]
