"""`adaptive-curve-ts`: `curve-ts`, with each arm watched and learned anew when it changes."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from capbench import CompiledPolicy, Kernels, Problem, jit
from capbench_policies import curve_ts
from capbench_policies.adaptive import cliffs
from capbench_policies.adaptive import watch as watching
from capbench_policies.adaptive.guard import (
    Guard,
    confine,
    demand_in,
    end_round,
    new_guard,
    set_demand,
)
from capbench_policies.adaptive.watch import IGNORE, LEARN, RESTART, Watch
from capbench_policies.arrays import Floats, Ints, Records
from capbench_policies.curve_beliefs import Beliefs, add_samples, draw, knot_above, refresh
from capbench_policies.curve_climb import choose
from capbench_policies.curve_ts import NEXT_DRAW

_LOWEST = 5.0  # standard deviations below 0: a lower reward says no more than that
_MISFIT = 0.01  # of a reward: a smooth curve through knots comes no closer to a real one
_SURE = 1e9  # repeats: enough to outweigh the σ that the learner was told


class State(NamedTuple):
    learner: curve_ts.State
    watch: Watch
    guard: Guard
    cliffs: Records
    sampled: Ints  # the plays whose rewards the learner gets
    seen: Floats  # those rewards
    posterior: Floats  # by arm and knot: the mean, the variance, the covariance with the next
    chosen_for: Ints  # the demand that the held action is for


@jit(fast=True, inline=False)
def _summarise(b: Beliefs, posterior: Floats) -> None:
    """From the Cholesky factor, by Takahashi's recursion, which stays within its bands."""
    last = len(b.knots) - 1
    for arm in range(len(b.peak)):
        low, scale = b.factor[arm], b.scale[arm]
        mean_1 = mean_2 = variance_1 = variance_2 = between = 0.0  # of the next two knots
        for j in range(last, 0, -1):
            near = low[j + 1, 1] / low[j, 0] if j < last else 0.0
            far = low[j + 2, 2] / low[j, 0] if j + 1 < last else 0.0
            mean = b.whitened[arm, j] / low[j, 0] - near * mean_1 - far * mean_2
            with_1, with_2 = -near * variance_1 - far * between, -near * between - far * variance_2
            variance = 1 / low[j, 0] ** 2 - near * with_1 - far * with_2
            posterior[arm, j, 0] = mean * scale
            posterior[arm, j, 1], posterior[arm, j, 2] = variance * scale**2, with_1 * scale**2
            mean_1, mean_2, between = mean, mean_1, with_1
            variance_1, variance_2 = variance, variance_1


@jit(fast=True, inline=False)
def _forecast(state: State, arm: int, plays: int) -> tuple[float, float]:
    """The posterior's mean reward at some plays, and the variance of that."""
    if plays == 0:
        return 0.0, 0.0
    knots, known = state.learner.beliefs.knots, state.posterior[arm]
    j = knot_above(knots, plays)
    lower = (knots[j] - plays) / (knots[j] - knots[j - 1])
    upper = 1 - lower
    variance = (
        lower**2 * known[j - 1, 1] + upper**2 * known[j, 1] + 2 * lower * upper * known[j - 1, 2]
    )
    return lower * known[j - 1, 0] + upper * known[j, 0], max(variance, 0.0)


@jit(fast=True, inline=False)
def _forget(b: Beliefs, arm: int) -> None:
    """All but its noise, which is taken from the watch."""
    b.peak[arm], b.last_knot[arm] = 0.0, 0
    for j in range(len(b.knots)):
        b.gram[arm, j, 0] = b.gram[arm, j, 1] = b.moment[arm, j] = 0.0
        b.last_plays[arm, j] = 0


@jit(fast=True, inline=False)
def _choose(state: State) -> None:
    """Draw curves, and hold the best action for them in which each arm in doubt keeps its plays."""
    learner, guard, world = state.learner, state.guard, state.watch.world[0]
    age, climb = world.rounds - world.changed, learner.climb
    refresh(learner.beliefs, curve_ts.widening(age))
    _summarise(learner.beliefs, state.posterior)
    draw(learner.beliefs, learner.rng, 1.0, climb.heights)
    climb.total[0] = state.chosen_for[0] = guard.demand[0]
    free = guard.demand[0] - guard.floor.sum()
    for arm in range(len(state.sampled)):
        kept = min(state.watch.arms[arm].kept, guard.most[arm], guard.floor[arm] + free)
        climb.least[arm] = max(kept, guard.floor[arm])
        most = 0 if kept else cliffs.ceiling(state.cliffs[arm], guard.most[arm])
        climb.most[arm] = max(climb.least[arm], most)
        free -= climb.least[arm] - guard.floor[arm]
    choose(climb, learner.held)
    learner.clock[NEXT_DRAW] = world.rounds + curve_ts.rounds_to_hold(learner, age)


@jit(fast=True, inline=False)
def _cheapest(state: State, action: Ints, taker: int, step: int) -> tuple[int, float]:
    """The arm that would lose least by giving up some plays, or -1, and that loss."""
    giver, least = -1, math.inf
    for arm in range(len(action)):
        if arm != taker and action[arm] - step >= state.learner.climb.least[arm]:
            loss = (
                _forecast(state, arm, action[arm])[0] - _forecast(state, arm, action[arm] - step)[0]
            )
            if loss < least:
                giver, least = arm, loss
    return giver, least


@jit(fast=True, inline=False)
def _probe(state: State, action: Ints) -> None:
    """Give more plays to the arm whose turn it is, if a probe of it is due."""
    watch, cost = state.watch, state.learner.climb.cost
    arm = watch.world[0].rounds % len(action)
    if arm == 0:
        value = 0.0
        for k in range(len(action)):
            value += _forecast(state, k, action[k])[0] - cost * action[k]
        watching.note_worth(watch, value, action)
    held = action[arm]
    mean = _forecast(state, arm, held)[0]
    step = min(watching.probe_step(watch, arm, held, mean), state.learner.climb.most[arm] - held)
    is_at_edge = state.cliffs[arm].fails == held + 1 <= state.guard.most[arm]
    step = 1 if is_at_edge and not watch.arms[arm].kept else step  # to see if the cliff has moved
    spare = state.guard.demand[0] - action.sum()
    step = min(step, spare) if spare else step
    if step <= 0:
        return
    giver, price = (-1, cost * step) if spare else _cheapest(state, action, arm, step)
    gain = -mean if is_at_edge else _forecast(state, arm, held + step)[0] - mean
    surplus = max(mean - price / step * held, 1e-9 * abs(mean)) if mean > cost * held else 0.0
    if price < math.inf and watching.is_due(watch, arm, max(price - gain, 0.1 * price), surplus):
        action[arm] += step
        if giver >= 0:
            action[giver] -= step
        watching.start_probe(watch, arm, action[arm])


@jit(fast=True, inline=False)
def select(state: State, action: Ints) -> bool:
    learner, rounds, demand = state.learner, state.watch.world[0].rounds, state.guard.demand[0]
    if rounds <= (len(action) - 1) // learner.beliefs.knots[-1]:
        curve_ts.open_evenly(rounds, max(demand, 1), action)
    else:
        if rounds >= learner.clock[NEXT_DRAW] or state.chosen_for[0] != demand:
            _choose(state)
        for arm in range(len(action)):
            action[arm] = learner.held[arm]
        _probe(state, action)
    confine(state.guard, action)
    return False


@jit(fast=True, inline=False)
def _screen(state: State, arm: int, plays: int, reward: float) -> None:
    """Decide what the learner gets of a reward, and what it forgets first."""
    learner, watch, cliff = state.learner, state.watch, state.cliffs[arm]
    deviation, kept = math.sqrt(watching.noise(watch, arm, plays)), watch.arms[arm].kept
    # An arm's first reward has no forecast to be checked against. A wildly large one draws plays
    # that expose it. A wildly negative one would keep them away for good.
    reward = state.seen[arm] = max(reward, -_LOWEST * deviation)
    ceiling, verdict = cliffs.ceiling(cliff, state.guard.most[arm]), LEARN
    if cliffs.has_fallen(cliff, plays, reward, deviation):
        verdict, watch.arms[arm].kept = IGNORE, 0
    elif cliffs.reveals_cliff(cliff, plays, reward, deviation):
        _forget(learner.beliefs, arm)
        watching.acquit(watch, arm)
        learner.clock[NEXT_DRAW] = 0
    elif state.chosen_for[0] >= 0:
        mean, variance = _forecast(state, arm, plays)
        variance = max(variance, (_MISFIT * mean) ** 2 - deviation**2)
        verdict = watching.detect_change(watch, arm, plays, reward, mean, variance)
    if verdict == RESTART:
        _forget(learner.beliefs, arm)
        cliffs.reset(cliff)
    if verdict != IGNORE:
        state.sampled[arm] = plays
        cliffs.note_learned(cliff, plays, reward, deviation)
    has_moved = cliffs.ceiling(cliff, state.guard.most[arm]) != ceiling
    if verdict == RESTART or has_moved or watch.arms[arm].kept != kept:
        learner.clock[NEXT_DRAW] = 0


@jit(fast=True, inline=False)
def update(state: State, action: Ints, reward: Floats) -> None:
    learner, watch, sampled, seen = state.learner, state.watch, state.sampled, state.seen
    for arm in range(len(action)):
        sampled[arm] = 0
        if action[arm] and not math.isnan(reward[arm]):
            _screen(state, arm, action[arm], reward[arm])
        elif watch.arms[arm].kept:  # its doubt cannot be resolved now
            watch.arms[arm].kept = learner.clock[NEXT_DRAW] = 0
    add_samples(learner.beliefs, sampled, seen)
    for arm in range(len(action)):
        # The learner's own estimate would take a change, or an outlier, for noise.
        learner.beliefs.repeats[arm] = _SURE
        learner.beliefs.scatter[arm] = _SURE * watching.noise(
            watch, arm, max(watch.arms[arm].plays, 1)
        )
    end_round(state.guard)
    watch.world[0].rounds += 1


@jit(fast=True, inline=False)
def observe(state: State, info: Any) -> None:
    plays = demand_in(info, state.learner.beliefs.knots[-1])
    if plays >= 0:
        set_demand(state.guard, plays)


class AdaptiveCurveTS(CompiledPolicy):
    """`curve-ts` for arms and demand that change (ours): the one to deploy on real servers.

    Args:
        min_plays, max_plays: bounds on an arm's plays: one number, or one for each arm.
        max_moves: the most plays to move in one round.
    """

    kernels = Kernels(select=select, update=update, observe=observe, takes_nan=True)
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
        learner = curve_ts.new_state(problem, rng)
        self.state = State(
            learner,
            watch,
            guard,
            cliffs=np.zeros(problem.arms, cliffs.CLIFF),
            sampled=np.zeros(problem.arms, np.int64),
            seen=np.zeros(problem.arms),
            posterior=np.zeros((*learner.climb.heights.shape, 3)),
            chosen_for=np.full(1, -1, np.int64),
        )
        self._watch = watch

    def diagnostics(self) -> dict[str, float]:
        return {"restarts": float(self._watch.world[0]["changes"])}
