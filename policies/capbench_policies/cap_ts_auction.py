"""How `cap-ts` shares out plays: each goes to the arm that expects the most from it.

An arm bids for all the plays up to its next candidate capacity at once, so the work depends on the
number of candidates and not on N.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from capbench import jit
from capbench_policies.arrays import Ints, Records
from capbench_policies.cap_ts_posterior import Arm

Bid = Any  # a record of `BID`

BID = np.dtype(
    [
        ("claim", "i8"),  # this many plays are bid for at `urgency`, whatever they are worth
        ("urgency", "f8"),
        ("limit", "i8"),  # no more than this many are bid for
        ("candidate", "i8"),  # the standing bid: up to which candidate, how many and at what value
        ("plays", "i8"),
        ("value", "f8"),
    ]
)
NODE = np.dtype([("arm", "i8"), ("value", "f8")])  # of the heap of standing bids


class Prices(NamedTuple):
    """What plays are worth at the margin of an action. None is below the cost."""

    freed: float  # what one more play would earn
    taken: float  # what one play fewer would lose
    marginal: int  # the arm that would lose it, or -1 if plays are left over
    taken_elsewhere: float  # the least that any other arm would lose


@jit(fast=True)
def _next_bid(arm: Arm, bid: Bid, held: int) -> None:
    claim = min(bid.claim, bid.limit)
    if held < claim:
        bid.plays, bid.value = claim - held, bid.urgency
        return
    bid.plays, bid.value = 0, -math.inf
    if arm.samples and held < bid.limit:
        while bid.candidate <= arm.last and arm.candidates[bid.candidate].capacity <= held:
            bid.candidate += 1
        if bid.candidate <= arm.last:
            candidate = arm.candidates[bid.candidate]
            bid.plays, bid.value = min(candidate.capacity, bid.limit) - held, candidate.worth


@jit(fast=True)
def _sift(heap: Records, place: int, arm: int, value: float) -> None:
    """Put an arm's bid at a place, or below it. The top of the heap is the highest bid."""
    i, one, size = np.uint64(place), np.uint64(1), np.uint64(len(heap))  # these index faster
    while i + i + one < size:
        child = i + i + one
        if child + one < size:
            child += np.uint64(heap[child + one].value > heap[child].value)
        if heap[child].value <= value:
            break
        heap[i].arm, heap[i].value = heap[child].arm, heap[child].value
        i = child
    heap[i].arm, heap[i].value = arm, value


@jit(fast=True, inline=False)
def auction(
    arms: Records, bids: Records, heap: Records, plays: int, cost: float, action: Ints
) -> Prices:
    """Write the action that serves the highest bids above `cost`. `heap` is scratch space."""
    for k in range(len(action)):
        action[k], bids[k].candidate = 0, arms[k].first
        _next_bid(arms[k], bids[k], 0)
        heap[k].arm, heap[k].value = k, bids[k].value
    for i in range(len(heap) // 2 - 1, -1, -1):
        _sift(heap, i, heap[i].arm, heap[i].value)
    taken, marginal, taken_elsewhere = math.inf, -1, math.inf
    while plays and heap[0].value > cost:
        k = heap[0].arm
        if k != marginal:
            marginal, taken_elsewhere = k, taken
        taken = bids[k].value
        won = min(bids[k].plays, plays)
        action[k] += won
        plays -= won
        _next_bid(arms[k], bids[k], action[k])
        _sift(heap, 0, k, bids[k].value)
    if plays:
        return Prices(cost, cost, -1, cost)
    return Prices(max(heap[0].value, cost), taken, marginal, taken_elsewhere)
