"""`cap-ts`: posterior sampling of capacities. It is ours, and has no proven bound."""

import math
from typing import Any, NamedTuple

import numpy as np

from capbench import Problem
from capbench.simulation.compiled import CompiledPolicy, Floats, Ints, Program, jit
from capbench_policies.cap_ts_auction import BID, auction
from capbench_policies.cap_ts_posterior import (
    ARM,
    FREEDOM,
    REACH,
    Arm,
    credible_bounds,
    fit,
    infer,
    quantile,
    record,
)

TUNE = np.array([0.5, 2, 2, 4, 16, 2, 0.5, 1, 4, 1, 0.125, 0.5, 10, 1, 1, 2, 0, 0, 0], float)


class State(NamedTuple):
    arms: Any
    bids: Any
    heap: Ints
    greedy: Ints
    previous: Ints
    lower: Ints
    upper: Ints
    clock: Ints
    rng: np.random.Generator
    plays: int
    ceiling: int
    horizon: int
    cost: float
    sigma: float
    scarce: bool
    per_play: bool
    tune: Floats


@jit
def _rounds_to_see(state: State, arm: Arm, plays: int, step: int) -> float:
    signal = step * arm.candidates[REACH].utility / (min(max(plays, 1), arm.levels[arm.size - 1].plays * math.exp(-arm.calm)) if state.per_play else 1.0)
    rounds = state.tune[8] * arm.variance / signal**2
    return rounds if rounds > 1 else 1.0


@jit
def _nearest_test(
    state: State, arm: Arm, held: int, side: int, price: float, left: float
) -> tuple[int, float]:
    candidates = arm.candidates
    best, most = -1, 1.0
    gain = beyond = 0.0
    i = arm.last if side > 0 else arm.first
    while arm.first <= i <= arm.last and (candidates[i].capacity - held) * side > 0:
        candidate = candidates[i]
        step = abs(candidate.capacity - held)
        tail = candidate.at_least if side > 0 else candidate.at_most
        if side > 0:
            gain += (tail - beyond) * step * max(candidate.utility - price, 0.0)
            loss = price - candidate.worth
        else:
            gain += (tail - beyond) * step * price
            loss = (candidates[i + 1].worth if i < arm.last else 0.0) - price
        beyond = tail
        rounds = _rounds_to_see(state, arm, held, step)
        loss = max(loss, 1e-3 * abs(candidate.utility)) * step * rounds
        payoff = gain * left / loss * state.tune[7]
        if rounds <= state.tune[13] and side < 0:
            payoff *= state.tune[12]
        if payoff > most:
            best, most = i, payoff
        i -= side
    return best, most


@jit
def _challenge(state: State, arm: Arm, bid: Any, held: int, price: float, left: float) -> bool:
    freedom = FREEDOM * arm.samples
    for i in range(quantile(arm, (0.5, state.rng.random(), 0.5 * state.rng.random())[int(state.tune[15])]), arm.first - 1, -1):
        candidate = arm.candidates[i]
        stake = left * candidate.at_most / arm.samples
        if candidate.capacity <= held or stake <= 1:
            break
        errors = math.sqrt(freedom * math.expm1(2 * math.log(stake) / freedom))
        hope = candidate.utility + errors * candidate.error
        if hope > price:
            bid.claim, bid.urgency = candidate.capacity, hope
            return True
    return False


@jit
def _explore(state: State, k: int, gained: float, lost: float, left: float) -> bool:
    arm, bid, held, previous = state.arms[k], state.bids[k], state.greedy[k], state.previous[k]
    if (held == 0 or not state.scarce) and _challenge(state, arm, bid, held, lost, left):
        return True
    if held == 0:
        return False
    i = quantile(arm, state.rng.random())
    drawn = arm.candidates[i].capacity
    start = min(previous, held) if previous else held
    down, down_payoff = _nearest_test(state, arm, held, -1, gained, left)
    if drawn < start and down >= 0:
        share = state.tune[5] * math.sqrt(gained / max(arm.candidates[i].utility, gained))
        far = start - drawn
        if state.tune[9]:
            far = min(far, start - arm.candidates[quantile(arm, 0.5)].capacity)
        bid.limit = max(start - max(1, int(share * far)), drawn)
        if state.tune[14]:
            bid.limit = min(bid.limit, arm.candidates[down].capacity)
        return True
    fresh = not bid.tested if state.tune[16] else previous == held
    if drawn <= held and not fresh:
        return False
    up, up_payoff = _nearest_test(state, arm, held, 1, lost, left)
    if up >= 0 and (drawn > held or up_payoff >= down_payoff):
        bid.claim, bid.urgency = arm.candidates[up].capacity, arm.candidates[up].utility
        bid.urgency = max(bid.urgency, arm.candidates[arm.first].worth)
        return True
    if down >= 0 and fresh:
        bid.limit = arm.candidates[down].capacity
        return True
    return False


@jit
def plan(state: State, action: Ints) -> bool:
    arms, bids, count = state.arms, state.bids, len(action)
    t = state.clock[0]
    left = float(state.horizon - t - 1 if t < state.horizon else t)
    exploring = False
    for k in range(count):
        bids[k].claim, bids[k].limit = 0, state.plays
        if not arms[k].samples:
            bids[k].claim = max(1, (state.plays + count - 1 - k) // count)
            bids[k].urgency = math.inf
            exploring = True
        elif t == 1 and state.scarce and arms[k].candidates[REACH].utility > state.cost:
            bids[k].claim = int(state.previous[k] * (1 - state.tune[10]))
            bids[k].urgency = math.inf
    gained, lost, marginal, second = auction(
        arms, bids, state.heap, state.plays, state.cost, state.greedy
    )
    testing = False
    patience = max(32.0, state.clock[1])
    for k in range(count):
        action[k] = state.greedy[k]
        if arms[k].samples and not exploring:
            bids[k].tested = _explore(state, k, gained, second if k == marginal else lost, left)
            testing |= bids[k].tested
            if action[k]:
                patience = max(patience, _rounds_to_see(state, arms[k], action[k], 1))
    if testing:
        auction(arms, bids, state.heap, state.plays, state.cost, action)
        for k in range(count):
            exploring |= action[k] != state.greedy[k]
    if exploring:
        state.clock[1] = t + 1
    return bool(t - state.clock[1] >= patience)


@jit
def learn(state: State, action: Ints, reward: Floats) -> None:
    arms = state.arms
    state.clock[0] += 1
    residual = freedom = 0.0
    for k in range(len(action)):
        arm = arms[k]
        state.previous[k] = action[k]
        if action[k] != state.greedy[k]:
            state.clock[1] = state.clock[0]
        if action[k]:
            record(arm, action[k], reward[k])
            if arm.news >= 1 / 8:
                fit(arm, state.per_play, arm.variance)
        residual += arm.residual
        freedom += arm.freedom
    trust = 64 / (8 + freedom)
    variance = (trust * state.sigma**2 + residual) / (trust + freedom)
    if state.per_play:
        variance = max(variance, state.sigma**2)
    even, delta = state.plays / len(action), min(2 / state.horizon, 0.5)
    for k in range(len(action)):
        arm = arms[k]
        if arm.samples and (arm.news >= 1 / 8 or abs(variance - arm.variance) > variance / 8):
            infer(arm, variance, max(even, 1.0) * (1.0 if state.scarce else state.tune[1]), state.ceiling, 1e-6 * delta, state.tune)
            state.lower[k], state.upper[k] = credible_bounds(arm, delta / 2, state.ceiling)


class CapTS(CompiledPolicy):
    """Posterior sampling of capacities (ours): tests a capacity only while knowing it can pay."""

    _program = Program(plan, learn)

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        super().__init__(problem, rng)
        arms = problem.arms
        ceiling = problem.plays - arms + 1 if problem.scarce else problem.plays
        self._state = State(
            arms=np.zeros(arms, ARM),
            bids=np.zeros(arms, BID),
            heap=np.zeros(arms, np.int64),
            greedy=np.zeros(arms, np.int64),
            previous=np.zeros(arms, np.int64),
            lower=np.ones(arms, np.int64),
            upper=np.full(arms, ceiling, np.int64),
            clock=np.zeros(2, np.int64),
            rng=rng,
            plays=problem.plays,
            ceiling=ceiling,
            horizon=problem.horizon,
            cost=problem.cost,
            sigma=problem.sigma,
            scarce=problem.scarce,
            per_play=problem.reward == "per-play",
            tune=TUNE if problem.scarce else np.array([TUNE[11], *TUNE[1:]]),
        )
        self._bounds = self._state.lower, self._state.upper
