"""Loads past which an arm's reward collapses, as it does where a latency target is missed.

A smooth curve cannot hold a cliff, and would take every reward near one for a change. So rewards
from beyond a cliff are kept from the learner, and the edge is found by bisection.
"""

from typing import Any

import numpy as np

from capbench import jit

_BLANK, _CLEAR = 3.0, 6.0  # in standard deviations: a reward that may be none, and one that is not
_FALL = 0.02  # the least share of the reward at fewer plays that a fall loses

CLIFF = np.dtype(
    [
        ("works", "i8"),  # the most plays that have earned something
        ("level", "f8"),  # their reward
        ("fails", "i8"),  # the fewest above those at which it collapsed, or 0
        ("strikes", "i8"),  # how often it has
        ("blank", "i8"),  # the fewest above those from which the learner has had nothing, or 0
    ]
)


@jit(fast=True, inline=False)
def reset(cliff: Any) -> None:
    cliff.works = cliff.fails = cliff.strikes = cliff.blank = 0
    cliff.level = 0.0


@jit(fast=True, inline=False)
def ceiling(cliff: Any, most: int) -> int:
    """The most plays to try next. An edge counts only once it has been seen twice."""
    if not cliff.fails:
        return most
    is_open = cliff.fails == cliff.works + 1 and cliff.strikes < 2
    allowed: int = cliff.fails if is_open else (cliff.works + cliff.fails) // 2
    return min(most, allowed)


@jit(fast=True, inline=False)
def has_fallen(cliff: Any, plays: int, reward: float, deviation: float) -> bool:
    """Take note of a reward from beyond a cliff."""
    least = max(_CLEAR * deviation, _FALL * cliff.level)
    if plays <= cliff.works or not cliff.works or cliff.level - reward <= least:
        return False
    if plays == cliff.fails:
        cliff.strikes += 1
    elif plays < cliff.fails or not cliff.fails:
        cliff.fails, cliff.strikes = plays, 1
    return True


@jit(fast=True, inline=False)
def reveals_cliff(cliff: Any, plays: int, reward: float, deviation: float) -> bool:
    """Whether this reward shows that the learner's earlier nothing came from beyond a cliff."""
    if not (plays < cliff.blank and reward > _CLEAR * deviation):
        return False
    cliff.fails, cliff.strikes, cliff.blank = cliff.blank, 1, 0
    return True


@jit(fast=True, inline=False)
def note_learned(cliff: Any, plays: int, reward: float, deviation: float) -> None:
    if plays < cliff.works:
        return
    if reward > _BLANK * deviation:
        cliff.works, cliff.level = plays, reward
        if plays >= cliff.fails:
            cliff.fails = 0
        if plays >= cliff.blank:
            cliff.blank = 0
    elif plays > cliff.works and (plays < cliff.blank or not cliff.blank):
        cliff.blank = plays
