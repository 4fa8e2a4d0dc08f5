"""`cap-ts`: posterior sampling of capacities. It is ours, and has no proven bound.

Each arm has a posterior (`cap_ts_posterior`). A round shares out the plays greedily by what they
are expected to earn (`cap_ts_auction`), lets each arm change its bid to probe its capacity or its
utility where that can pay (`cap_ts_probes`), and shares them out again.

No constant is a capacity or has the unit of a reward. They were tuned on seeds below 10,000. The
one that matters most is the prior's exponent: 2, 3 and 4 give a regret of 363, 314 and 291 on the
paper's default, and of 500, 594 and 700 with three times the plays (seeds 0 to 499).
"""

import math
from typing import NamedTuple

import numpy as np

from capbench import CompiledPolicy, Kernels, Problem, jit
from capbench_policies import cap_ts_posterior as posterior
from capbench_policies import cap_ts_probes as probes
from capbench_policies.arrays import Floats, Ints, Records, copy_bounds
from capbench_policies.cap_ts_auction import BID, NODE, Prices, auction
from capbench_policies.cap_ts_posterior import ARM, REACH, WARY, Prior

_STALE = 1 / 8  # the relative change, in a level's samples or in the noise, that renews a posterior
_LEAST_QUIET = 32  # rounds without a probe before it settles
# Above this median the prior all but rules out a small capacity. An arm that loses money at its
# highest load may well have one, so its prior then gives 1 the odds that the second median would.
_VAST_MEDIAN, _MODEST_MEDIAN = 1000, 100

# The values of `State.clock`: the rounds played, the last of them that was not greedy, and the
# last that changed a posterior.
_PLAYED, _PROBED, _LEARNED = range(3)


class State(NamedTuple):
    arms: Records
    bids: Records
    heap: Records
    prices: Floats  # of the greedy action
    greedy: Ints
    previous: Ints
    lower: Ints
    upper: Ints
    own_upper: Ints  # from the arm's posterior alone
    clock: Ints
    rng: np.random.Generator
    prior: Prior
    modest: Prior  # for an arm that loses money at its highest load
    plays: int
    horizon: int
    cost: float
    sigma: float
    scarce: bool
    per_play: bool


@jit(fast=True, inline=False)
def rounds_left(state: State) -> float:
    """The rounds after this one. A caller past the horizon is taken to go on for as long again."""
    played = state.clock[_PLAYED]
    return float(state.horizon - played - 1 if played < state.horizon else played)


@jit(fast=True, inline=False)
def open_bids(state: State) -> bool:
    """Set the bids for the greedy action. Returns whether every arm has been played."""
    count, all_played = len(state.arms), True
    # One reward says nothing about a capacity, and the even split may cover them all. So in the
    # second round no arm that pays is outbid for much on the strength of the prior alone.
    cautious = state.scarce and state.clock[_PLAYED] == 1
    for k in range(count):
        arm, bid = state.arms[k], state.bids[k]
        bid.claim, bid.urgency, bid.limit = 0, math.inf, state.plays
        if not arm.samples:
            bid.claim = max(1, (state.plays + count - 1 - k) // count)  # its even share
            all_played = False
        elif cautious and arm.candidates[REACH].utility > state.cost:
            bid.claim = state.previous[k] * 7 // 8
    return all_played


@jit(fast=True, inline=False)
def probe(state: State, prices: Prices, left: float) -> bool:
    """Let each arm change its bid, for knowledge that lasts `left` rounds. Returns if any did."""
    probing = False
    for k in range(len(state.arms)):
        arm, bid, held = state.arms[k], state.bids[k], state.greedy[k]
        taken = prices.taken_elsewhere if k == prices.marginal else prices.taken
        draw = state.rng.random()
        if (held == 0 or not state.scarce) and probes.probe_utility(
            arm, bid, held, draw, taken, left
        ):
            probing = True
        elif held:
            previous = state.previous[k]
            probing |= probes.probe_capacity(
                arm, bid, held, previous, draw, prices.freed, taken, left
            )
    return probing


@jit(fast=True, inline=False)
def _has_settled(state: State, action: Ints) -> bool:
    """Whether it has been greedy for half of its rounds, and has no more to learn by being so.

    That takes rounds enough to see one play of each arm in use, and that each surely pays.
    """
    quiet = state.clock[_PLAYED] - state.clock[_PROBED]
    if quiet < max(_LEAST_QUIET, state.clock[_PROBED]):
        return False
    for k in range(len(action)):
        if action[k] != state.greedy[k]:
            return False
        if action[k]:
            arm = state.arms[k]
            median = arm.candidates[posterior.quantile(arm, 0.5)]
            least = median.utility - probes.errors_to_allow(arm, rounds_left(state)) * median.error
            if quiet < probes.rounds_to_see(arm, action[k], 1) or least < state.cost:
                return False
    return True


@jit(fast=True, inline=False)
def select(state: State, action: Ints) -> bool:
    all_played = open_bids(state)
    known, played = state.prices, state.clock[_PLAYED]
    if state.clock[_LEARNED] == played or played <= 2:  # else the greedy action is the last one
        greedy = auction(state.arms, state.bids, state.heap, state.plays, state.cost, state.greedy)
        known[0], known[1], known[2], known[3] = greedy
    prices = Prices(known[0], known[1], int(known[2]), known[3])
    if all_played and probe(state, prices, rounds_left(state)):
        auction(state.arms, state.bids, state.heap, state.plays, state.cost, action)
    else:
        for k in range(len(action)):
            action[k] = state.greedy[k]
    return all_played and _has_settled(state, action)


@jit(fast=True, inline=False)
def update(state: State, action: Ints, reward: Floats) -> None:
    state.clock[_PLAYED] += 1
    for k in range(len(action)):
        arm = state.arms[k]
        state.previous[k] = action[k]
        if action[k] != state.greedy[k] or not arm.samples:
            state.clock[_PROBED] = state.clock[_PLAYED]
        if action[k]:
            posterior.record(arm, action[k], reward[k])
            if arm.news >= _STALE:
                posterior.fit(arm, state.per_play)

    variance, tails = posterior.pooled_noise(state.arms, state.sigma, state.per_play)
    delta = min(2 / state.horizon, 0.5)
    for k in range(len(action)):
        arm = state.arms[k]
        # Overrating a capacity underrates μ. That hides reward unless the arm is played anyway.
        trust = tails if state.scarce and state.greedy[k] else WARY
        if arm.news >= _STALE:
            arm.news = 0.0
        elif not arm.samples or (
            abs(variance - arm.variance) <= _STALE * variance and trust >= arm.trust * (1 - _STALE)
        ):
            continue
        state.clock[_LEARNED] = state.clock[_PLAYED]
        highest = arm.levels[arm.size - 1]
        prior = state.prior if highest.mean >= state.cost * highest.plays else state.modest
        posterior.infer(arm, prior, variance, trust, 1e-4 * delta)
        state.lower[k], state.own_upper[k] = posterior.credible_bounds(arm, delta / 2)

    # Scarce capacity is a promise that all capacities fit into the plays together.
    spare = max(state.plays - state.lower.sum(), 0) if state.scarce else state.plays
    for k in range(len(action)):
        state.upper[k] = min(state.own_upper[k], state.lower[k] + spare)


def new_state(problem: Problem, rng: np.random.Generator) -> State:
    arms, even = problem.arms, max(problem.plays / problem.arms, 1.0)
    if problem.scarce:
        prior = Prior(median=even, ceiling=problem.plays - arms + 1, censored=False)
    else:  # the mean capacity is above the even split
        prior = Prior(median=2 * even, ceiling=problem.plays, censored=True)
    shrink = math.log(_MODEST_MEDIAN, prior.median) if prior.median > _VAST_MEDIAN else 1.0
    return State(
        arms=np.zeros(arms, ARM),
        bids=np.zeros(arms, BID),
        heap=np.zeros(arms, NODE),
        prices=np.zeros(4),
        greedy=np.zeros(arms, np.int64),
        previous=np.zeros(arms, np.int64),
        lower=np.ones(arms, np.int64),
        upper=np.full(arms, prior.ceiling, np.int64),
        own_upper=np.full(arms, prior.ceiling, np.int64),
        clock=np.zeros(3, np.int64),
        rng=rng,
        prior=prior,
        modest=prior._replace(shrink=shrink),
        plays=problem.plays,
        horizon=problem.horizon,
        cost=problem.cost,
        sigma=problem.sigma,
        scarce=problem.scarce,
        per_play=problem.reward == "per-play",
    )


class CapTS(CompiledPolicy):
    """Posterior sampling of capacities (ours): probes an arm only while what it learns can pay.

    It plays scarce and abundant capacity under both reward models, estimates σ, and has no
    parameters. Its bounds are credible intervals at the level 1 − min(2/T, ½): they may widen
    again, and stay open on an arm whose capacity is not worth knowing. It has no proven bound.
    """

    kernels = Kernels(select=select, update=update, bounds=copy_bounds)
    is_cheap_to_make = True

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        super().__init__(problem, rng)
        self.state = new_state(problem, rng)
