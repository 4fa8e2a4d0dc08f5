"""`cap-ts` shares out the plays by auction: each goes to the arm that expects the most from it.

An arm bids for all the plays up to its next candidate capacity at once, so the work depends on the
number of candidates and not on the number of plays.
"""

import math
from typing import NamedTuple

import numpy as np

from capbench import jit
from capbench_policies.arrays import NO_ARM, Ints, Record, RecordArray, new_records
from capbench_policies.cap_ts_posterior import Posterior


class Bid(Record):
    """This is how one arm bids."""

    # The policy sets these three before an auction.
    claim: int  # The arm bids `claim_value` for each of this many plays, whatever they are worth.
    claim_value: float
    limit: int  # It bids for no more plays than this.

    # The auction keeps the standing bid in these three.
    candidate: int  # The index of the candidate capacity that the bid reaches.
    plays: int  # The further plays that it is for.
    value: float  # What it offers for each of them.


class HeapNode(Record):
    """This is a standing bid in the heap, whose root is the highest."""

    arm: int
    value: float


class Prices(Record):
    """This is what plays are worth at the margin of an action. No price is below their cost."""

    freed: float  # What one more play would earn.
    taken: float  # What one play fewer would lose.
    marginal_arm: int  # The arm that would lose it, or NO_ARM if plays are left over.
    taken_elsewhere: float  # The least that any other arm would lose.


class Auction(NamedTuple):
    """This holds the bids of all arms, and working space."""

    bids: RecordArray[Bid]
    heap: RecordArray[HeapNode]
    cost: float  # A bid must offer more than this for a play.


def new_auction(arms: int, cost: float) -> Auction:
    """Return an auction in which no arm bids yet."""
    return Auction(bids=new_records(Bid, arms), heap=new_records(HeapNode, arms), cost=cost)


@jit(fast=True)
def price_to_take(prices: Prices, arm: int) -> float:
    """Return what the other arms lose if this arm takes one more play."""
    return prices.taken_elsewhere if arm == prices.marginal_arm else prices.taken


@jit(fast=True, inline=False)
def share_out(
    auction: Auction, posteriors: RecordArray[Posterior], plays: int, action: Ints, prices: Prices
) -> None:
    """Give up to `plays` plays to the highest bids, and write the `action` and its `prices`."""
    bids = auction.bids
    heap = auction.heap
    for arm in range(len(action)):
        action[arm] = 0
        bids[arm].candidate = posteriors[arm].first
        _renew_bid(bids[arm], posteriors[arm], action[arm])
        heap[arm].arm = arm
        heap[arm].value = bids[arm].value
    for place in range(len(heap) // 2 - 1, -1, -1):
        _sift_down(heap, place, heap[place].arm, heap[place].value)

    taken = math.inf
    taken_elsewhere = math.inf
    marginal_arm = NO_ARM
    while plays and heap[0].value > auction.cost:
        arm = heap[0].arm
        if arm != marginal_arm:
            marginal_arm = arm
            taken_elsewhere = taken
        taken = bids[arm].value
        plays_won = min(bids[arm].plays, plays)
        action[arm] += plays_won
        plays -= plays_won
        _renew_bid(bids[arm], posteriors[arm], action[arm])
        _sift_down(heap, 0, arm, bids[arm].value)

    if plays:  # Nobody wants the rest, so a play is worth only its cost.
        prices.freed = auction.cost
        prices.taken = auction.cost
        prices.marginal_arm = NO_ARM
        prices.taken_elsewhere = auction.cost
    else:
        prices.freed = max(heap[0].value, auction.cost)
        prices.taken = taken
        prices.marginal_arm = marginal_arm
        prices.taken_elsewhere = taken_elsewhere


@jit(fast=True)
def _renew_bid(bid: Bid, posterior: Posterior, held: int) -> None:
    """Set the standing bid of an arm that has won `held` plays so far."""
    claim = min(bid.claim, bid.limit)
    if held < claim:
        bid.plays = claim - held
        bid.value = bid.claim_value
        return

    bid.plays = 0
    bid.value = -math.inf
    if posterior.samples and held < bid.limit:
        candidates = posterior.candidates
        while bid.candidate <= posterior.last and candidates[bid.candidate].capacity <= held:
            bid.candidate += 1
        if bid.candidate <= posterior.last:
            candidate = candidates[bid.candidate]
            bid.plays = min(candidate.capacity, bid.limit) - held
            bid.value = candidate.worth


@jit(fast=True)
def _sift_down(heap: RecordArray[HeapNode], place: int, arm: int, value: float) -> None:
    """Put an arm's bid at a place of the heap, or as far below it as it belongs."""
    # An unsigned index is faster, because Numba need not check whether it is negative.
    node = np.uint64(place)
    one = np.uint64(1)
    size = np.uint64(len(heap))
    while node + node + one < size:
        child = node + node + one
        if child + one < size:  # Take the higher of the two children.
            child += np.uint64(heap[child + one].value > heap[child].value)
        if heap[child].value <= value:
            break
        heap[node].arm = heap[child].arm
        heap[node].value = heap[child].value
        node = child
    heap[node].arm = arm
    heap[node].value = value
