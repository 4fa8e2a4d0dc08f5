"""A cliff is a load past which an arm's reward collapses, as where a latency target is missed.

A smooth curve cannot hold a cliff, and would take every reward near one for a change. So rewards
from beyond a cliff are kept from the learner, and the edge is found by bisection.
"""

from capbench import jit
from capbench_policies.arrays import Record

# These two are in standard deviations of the noise.
_BLANK_REWARD = 3.0  # A reward up to this is *blank*: it may be nothing but noise.
_CLEAR_REWARD = 6.0  # A reward, or a fall in reward, above this is surely more than noise.
_LEAST_FALL = 0.02  # A collapse loses at least this share of the reward at the safe plays.


class Cliff(Record):
    """This is what is known of one arm's cliff. A number of plays is 0 until it has been seen."""

    safe_plays: int  # The most plays that have earned something.
    safe_reward: float  # What they earned.
    failing_plays: int  # The fewest plays above those at which the reward has collapsed.
    failures: int  # How often it has collapsed there.
    blank_plays: int  # The fewest plays above the safe ones at which the learner got a blank.


@jit(fast=True, inline=False)
def forget(cliff: Cliff) -> None:
    """Drop all that is known of a cliff."""
    cliff.safe_plays = 0
    cliff.safe_reward = 0.0
    cliff.failing_plays = 0
    cliff.failures = 0
    cliff.blank_plays = 0


@jit(fast=True, inline=False)
def ceiling(cliff: Cliff, max_plays: int) -> int:
    """Return the most plays to try next, which is never above `max_plays`."""
    if not cliff.failing_plays:
        return max_plays
    is_edge_found = cliff.failing_plays == cliff.safe_plays + 1
    if is_edge_found and cliff.failures < 2:  # An edge counts only once it has been seen twice.
        return min(max_plays, cliff.failing_plays)
    return min(max_plays, (cliff.safe_plays + cliff.failing_plays) // 2)


@jit(fast=True, inline=False)
def note_collapse(cliff: Cliff, plays: int, reward: float, deviation: float) -> bool:
    """Return whether a reward is from beyond a cliff, and take note of it if so."""
    if plays <= cliff.safe_plays or not cliff.safe_plays:
        return False
    least_fall = max(_CLEAR_REWARD * deviation, _LEAST_FALL * cliff.safe_reward)
    if cliff.safe_reward - reward <= least_fall:
        return False
    if plays == cliff.failing_plays:
        cliff.failures += 1
    elif plays < cliff.failing_plays or not cliff.failing_plays:
        cliff.failing_plays = plays
        cliff.failures = 1
    return True


@jit(fast=True, inline=False)
def note_earlier_collapse(cliff: Cliff, plays: int, reward: float, deviation: float) -> bool:
    """Return whether a reward shows that an earlier blank was a collapse, and note that if so.

    It does if it is a clear reward from fewer plays.
    """
    if not (plays < cliff.blank_plays and reward > _CLEAR_REWARD * deviation):
        return False
    cliff.failing_plays = cliff.blank_plays
    cliff.failures = 1
    cliff.blank_plays = 0
    return True


@jit(fast=True, inline=False)
def note_learned_reward(cliff: Cliff, plays: int, reward: float, deviation: float) -> None:
    """Take note of a reward that the learner gets. Its plays are then either safe or blank."""
    if plays < cliff.safe_plays:
        return
    if reward > _BLANK_REWARD * deviation:
        cliff.safe_plays = plays
        cliff.safe_reward = reward
        if plays >= cliff.failing_plays:
            cliff.failing_plays = 0
        if plays >= cliff.blank_plays:
            cliff.blank_plays = 0
    elif plays > cliff.safe_plays and (plays < cliff.blank_plays or not cliff.blank_plays):
        cliff.blank_plays = plays
