"""`adaptive-cap-ts`: `cap-ts`, with each arm watched and learned anew when it changes."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from capbench import CompiledPolicy, Kernels, Problem, jit
from capbench_policies import cap_ts
from capbench_policies.adaptive import watch as watching
from capbench_policies.adaptive.guard import (
    Guard,
    confine,
    demand_in,
    end_round,
    new_guard,
    set_demand,
)
from capbench_policies.adaptive.watch import IGNORE, RESTART, Watch
from capbench_policies.arrays import Floats, Ints, copy_bounds
from capbench_policies.cap_ts_auction import Prices, auction
from capbench_policies.cap_ts_posterior import Arm

_WILD = 30.0  # times a reward or its noise: a misfit that only a false reward explains
_WORTHLESS = 0.01  # of the mean value of a play


class State(NamedTuple):
    learner: cap_ts.State
    watch: Watch
    guard: Guard
    sampled: Ints  # the plays whose rewards the learner gets


@jit(fast=True, inline=False)
def _forecast(arm: Arm, plays: int) -> tuple[float, float]:
    """The posterior's mean reward at some plays, and the variance of that."""
    weight = mean = scatter = 0.0
    for i in range(arm.first, arm.last + 1):
        candidate = arm.candidates[i]
        share, served = candidate.at_most - weight, min(plays, candidate.capacity)
        if share > 0:
            weight += share
            gap = served * candidate.utility - mean
            mean += gap * share / weight
            scatter += share * (
                gap * (served * candidate.utility - mean) + (served * candidate.error) ** 2
            )
    return mean, scatter


@jit(fast=True, inline=False)
def _forget(arm: Arm) -> None:
    arm.samples = arm.size = 0
    arm.news = arm.residual = arm.freedom = arm.repeats = arm.squares = arm.spikes = arm.calm = 0.0


@jit(fast=True, inline=False)
def _bound_bids(state: State) -> None:
    for k in range(len(state.sampled)):
        bid, floor = state.learner.bids[k], state.guard.floor[k]
        if not state.learner.arms[k].samples:  # its even share is one of the demand
            bid.claim = min(bid.claim, -(-state.guard.demand[0] // len(state.sampled)))
        bid.limit = max(min(bid.limit, state.guard.most[k]), floor)
        if bid.claim < floor:
            bid.claim, bid.urgency = floor, math.inf


@jit(fast=True, inline=False)
def _is_idle(state: State, k: int) -> bool:
    """Whether an arm has plays for which it gives next to nothing."""
    arm, held = state.learner.arms[k], state.learner.greedy[k]
    if held < 2 or not arm.samples:
        return False
    return bool(_forecast(arm, held)[0] < _WORTHLESS * state.watch.world[0].rate * held)


@jit(fast=True, inline=False)
def _watch_bids(state: State, prices: Prices) -> None:
    """Keep an arm in doubt at its plays, and probe those that are due and not busy learning."""
    learner, watch = state.learner, state.watch
    spare, value = state.guard.demand[0] - learner.greedy.sum(), 0.0
    for k in range(len(state.sampled)):
        if _is_idle(state, k):  # it holds them only because nobody else wants them
            spare += learner.greedy[k] // 2
    may_take, free = spare == 0, spare // len(state.sampled) if learner.cost == 0 else 0
    for turn in range(len(state.sampled)):
        k = (watch.world[0].rounds + turn) % len(state.sampled)
        arm, bid, held = learner.arms[k], learner.bids[k], learner.greedy[k]
        mean = _forecast(arm, held)[0] if arm.samples else 0.0
        value += mean - learner.cost * held
        if watch.arms[k].kept:
            bid.claim = bid.limit = watch.arms[k].kept
            bid.urgency = math.inf
        elif _is_idle(state, k):
            continue
        elif free and arm.samples and bid.claim <= held <= bid.limit:  # they show a growth at once
            bid.claim, bid.limit, bid.urgency = held + free, held + free, math.inf
        elif arm.samples and bid.claim <= held <= bid.limit:
            step = min(watching.probe_step(watch, k, held, mean), state.guard.most[k] - held)
            step = min(step, spare) if spare else step * may_take
            price = prices.taken_elsewhere if k == prices.marginal else prices.taken
            surplus = max(mean - price * held, 1e-9 * abs(mean))
            if step > 0 and watching.is_due(
                watch, k, price * step, surplus if mean > learner.cost * held else 0.0
            ):
                bid.claim, bid.limit, bid.urgency = held + step, held + step, math.inf
                spare, may_take = max(spare - step, 0), False
                watching.start_probe(watch, k, held + step)
    watching.note_worth(watch, value, learner.greedy)


@jit(fast=True, inline=False)
def select(state: State, action: Ints) -> bool:
    learner, demand = state.learner, state.guard.demand[0]
    cap_ts.open_bids(learner)
    _bound_bids(state)
    prices = auction(learner.arms, learner.bids, learner.heap, demand, learner.cost, learner.greedy)
    if state.watch.world[0].rounds and demand:
        cap_ts.probe(
            learner, prices, min(cap_ts.rounds_left(learner), 8 * watching.lifetime(state.watch))
        )
        _watch_bids(state, prices)
        _bound_bids(state)
    auction(learner.arms, learner.bids, learner.heap, demand, learner.cost, action)
    confine(state.guard, action)
    return False


@jit(fast=True, inline=False)
def update(state: State, action: Ints, reward: Floats) -> None:
    learner, sampled = state.learner, state.sampled
    for k in range(len(action)):
        arm = learner.arms[k]
        sampled[k] = 0 if math.isnan(reward[k]) else action[k]
        if not sampled[k]:  # any doubt cannot be resolved now
            state.watch.arms[k].kept = 0
        elif arm.samples:
            mean, variance = _forecast(arm, action[k])
            verdict = watching.detect_change(state.watch, k, action[k], reward[k], mean, variance)
            if verdict == IGNORE:
                sampled[k] = 0
            elif verdict == RESTART:
                _forget(arm)
    cap_ts.update(learner, sampled, reward)
    for k in range(len(action)):
        learner.previous[k] = action[k]
        # An arm's first reward has no forecast to be checked against, but a wild one fits no model.
        arm, size = learner.arms[k], reward[k] ** 2 + watching.noise(state.watch, k, action[k])
        if sampled[k] and arm.residual > _WILD**2 * size * max(arm.freedom, 1) > 0:
            _forget(arm)
    end_round(state.guard)
    state.watch.world[0].rounds += 1


@jit(fast=True, inline=False)
def observe(state: State, info: Any) -> None:
    plays = demand_in(info, state.learner.plays)
    if plays >= 0:
        set_demand(state.guard, plays)


@jit(fast=True)
def bounds(state: State, lower: Ints, upper: Ints) -> None:
    copy_bounds(state.learner, lower, upper)


class AdaptiveCapTS(CompiledPolicy):
    """`cap-ts` for arms and demand that change (ours): relearns an arm when it surprises.

    Args:
        min_plays, max_plays: bounds on an arm's plays: one number, or one for each arm.
        max_moves: the most plays to move in one round.
    """

    kernels = Kernels(select=select, update=update, observe=observe, bounds=bounds, takes_nan=True)
    is_cheap_to_make = True

    def __init__(
        self,
        problem: Problem,
        rng: np.random.Generator,
        *,
        min_plays: int | Sequence[int] = 0,
        max_plays: int | Sequence[int] | None = None,
        max_moves: int | None = None,
    ) -> None:
        super().__init__(problem, rng)
        watch = watching.new_watch(problem)
        guard = new_guard(problem, min_plays, max_plays, max_moves)
        learner = cap_ts.new_state(problem, rng)
        self.state = State(learner, watch, guard, np.zeros(problem.arms, np.int64))
        self._watch = watch

    def diagnostics(self) -> dict[str, float]:
        return {"restarts": float(self._watch.world[0]["changes"])}
