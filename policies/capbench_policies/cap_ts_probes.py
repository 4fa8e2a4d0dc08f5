"""When `cap-ts` leaves its greedy action: the probes of one arm, and whether they can still pay.

Throughout, `held` is the arm's plays in the greedy action, `price` what a play is worth to the
other arms (at least its cost) and `left` the number of rounds in which knowledge could be used.
A probe acts by changing the arm's bid.
"""

import math

from capbench import jit
from capbench_policies.cap_ts_auction import Bid
from capbench_policies.cap_ts_posterior import REACH, WARY, Arm, quantile

UP, DOWN = 1, -1

# A downward probe that one round decides is made at this many times the loss that it could win
# back. That costs little, and without it the lower bound would stop just short of the capacity.
_DECISIVE = 10.0
# No probe counts as free, or one that ties with the greedy action would go on for ever.
_LEAST_LOSS = 1e-3  # of the unit utility
_STRIDE = 3.0


@jit(fast=True)
def rounds_to_see(arm: Arm, held: int, step: int) -> float:
    """The rounds until the reward of `step` plays is two standard errors clear; at least 1."""
    signal = step * arm.candidates[REACH].utility / min(held, arm.saturation)
    rounds: float = 4 * arm.variance / signal**2
    return rounds if rounds > 1 else 1.0


@jit(fast=True, inline=False)
def errors_to_allow(arm: Arm, rounds: float) -> float:
    """How many standard errors μ̂ may be off, if `rounds` depend on it.

    It is sqrt(2·ln(rounds / samples)), widened by Student's tails while samples are few.
    """
    freedom = WARY * arm.samples
    return math.sqrt(freedom * math.expm1(2 * math.log(max(rounds / arm.samples, 1.0)) / freedom))


@jit(fast=True)
def best_probe(arm: Arm, held: int, side: int, price: float, left: float) -> tuple[int, float]:
    """The candidate on one `side` of `held` that is best to play, and its payoff; -1 if none pays.

    Playing a candidate tests all the capacities from it outwards. Its payoff is what they would
    gain over the rounds left, weighted by their probability, over what the test is expected to
    lose. It pays if that exceeds 1.
    """
    candidates = arm.candidates
    best, most = -1, 1.0
    gain = tested = 0.0
    i = arm.last if side == UP else arm.first
    while arm.first <= i <= arm.last and (candidates[i].capacity - held) * side > 0:
        candidate = candidates[i]
        step = abs(candidate.capacity - held)
        if side == UP:
            tail, profit = candidate.at_least, max(candidate.utility - price, 0.0)
            loss = price - candidate.worth
        else:
            tail, profit = candidate.at_most, price
            loss = (candidates[i + 1].worth if i < arm.last else 0.0) - price
        gain += (tail - tested) * step * profit
        tested = tail
        rounds = rounds_to_see(arm, held, step)
        payoff = gain * left / (max(loss, _LEAST_LOSS * abs(candidate.utility)) * step * rounds)
        if side == DOWN and rounds == 1:
            payoff *= _DECISIVE
        if payoff > most:
            best, most = i, payoff
        i -= side
    return best, most


@jit(fast=True, inline=False)
def descend(arm: Arm, start: int, drawn: int, price: float) -> int:
    """The plays after one step from `start` towards the `drawn` candidate.

    Steps of s over a distance d waste about price·d²/(2s) on the way and overshoot by μ·s/2,
    which is least for s ∝ d·sqrt(price/μ).
    """
    target = arm.candidates[drawn]
    distance = start - max(target.capacity, arm.candidates[quantile(arm, 0.5)].capacity)
    share = _STRIDE * math.sqrt(price / max(target.utility, price)) if price > 0 else 0.0
    return int(max(start - max(1, int(share * distance)), target.capacity))


@jit(fast=True, inline=False)
def probe_capacity(
    arm: Arm,
    bid: Bid,
    held: int,
    previous: int,
    draw: float,
    freed: float,
    taken: float,
    left: float,
) -> bool:
    """Probe on the side where the posterior's quantile `draw` lies, if that pays.

    `previous` is the arm's plays in the last round; `freed` and `taken` are the prices of a play
    that it gives up and of one that it takes.
    """
    drawn = quantile(arm, draw)
    capacity = arm.candidates[drawn].capacity
    start = min(previous, held) if previous else held
    if start <= capacity <= held and previous != held:
        return False
    up, up_payoff = best_probe(arm, held, UP, taken, left) if capacity > held else (-1, 1.0)
    down, down_payoff = best_probe(arm, held, DOWN, freed, left) if up < 0 else (-1, 1.0)
    if capacity < start and down >= 0:
        bid.limit = min(descend(arm, start, drawn, freed), arm.candidates[down].capacity)
        return True
    if capacity <= held and previous != held:
        return False  # a probe means nothing without samples of `held` to compare it with

    # A draw that agrees with the greedy action teaches nothing. A probe that pays is best made
    # now, not when a rare draw asks for it, and only so does exploring ever end.
    if capacity <= held:
        up, up_payoff = best_probe(arm, held, UP, taken, left)
    if up >= 0 and (capacity > held or up_payoff >= down_payoff):
        bid.claim = arm.candidates[up].capacity
        bid.urgency = max(arm.candidates[up].utility, arm.candidates[arm.first].worth)
        return True
    if down >= 0 and previous == held:
        bid.limit = arm.candidates[down].capacity
        return True
    return False


@jit(fast=True, inline=False)
def probe_utility(arm: Arm, bid: Bid, held: int, draw: float, price: float, left: float) -> bool:
    """Claim plays for an arm that the greedy action cuts short, if its μ may yet beat `price`.

    The candidates tried run down from the lower half's quantile `draw`, as a smaller capacity
    explains the same rewards with a larger μ. Each hopes for an upper confidence bound on its μ,
    which is the wider the likelier the candidate is.
    """
    for i in range(quantile(arm, draw / 2), arm.first - 1, -1):
        candidate = arm.candidates[i]
        rounds = left * candidate.at_most
        if candidate.capacity <= held or rounds <= arm.samples:
            break
        hope = candidate.utility + errors_to_allow(arm, rounds) * candidate.error
        if hope > price:
            bid.claim, bid.urgency = candidate.capacity, hope
            return True
    return False
