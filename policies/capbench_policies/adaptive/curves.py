"""`adaptive-curve-ts` is `curve-ts` for a world that changes.

`curve-ts` is its *learner*, which draws curves and holds the best action for them for some rounds.
The watch (`watch.py`) checks each reward against the learner's forecast, has it forget an arm that
has changed, and asks for probes of arms that may have grown. Rewards that collapse under load are
kept from the learner (`cliffs.py`). The guard (`guard.py`) keeps each action within the demand and
the user's limits.
"""

import math
from typing import NamedTuple

import numpy as np

from capbench import Kernels, jit
from capbench_policies import curve_beliefs, curve_ts
from capbench_policies.adaptive import cliffs
from capbench_policies.adaptive import watch as watching
from capbench_policies.adaptive.base import AdaptivePolicy
from capbench_policies.adaptive.guard import Guard, confine, end_round, observe
from capbench_policies.adaptive.marginals import (
    Marginals,
    forecast_reward,
    new_marginals,
    refresh_marginals,
)
from capbench_policies.adaptive.watch import Forecast, Verdict, Watch
from capbench_policies.arrays import NO_ARM, Floats, Ints, RecordArray, copy_into, new_records
from capbench_policies.curve_climb import choose_action

_LOWEST_REWARD = -5.0  # A lower reward counts as this many standard deviations of the noise.
_CURVE_MISFIT = 0.01  # A smooth curve comes no closer to a real one than this share of a reward.
_DECISIVE_REPEATS = 1e9  # This many measurements of the noise outweigh the σ that was told.
_LEAST_PROBE_LOSS = 0.1  # A probe is taken to lose at least this share of its plays' price.
_NO_DRAW_YET = -1


class State(NamedTuple):
    """This is all that `adaptive-curve-ts` keeps between rounds."""

    learner: curve_ts.State
    watch: Watch
    guard: Guard
    cliffs: RecordArray[cliffs.Cliff]
    marginals: Marginals  # They are as of the last draw.
    demand_at_draw: Ints  # Its one element is the demand at the last draw, or _NO_DRAW_YET.
    learned_plays: Ints  # The last action, with 0 for each arm whose reward the learner is denied.
    learned_rewards: Floats


class Donor(NamedTuple):
    """This is the arm that gives up plays for a probe, and what they are worth to it."""

    arm: int
    loss: float


@jit(fast=True, inline=False)
def select(state: State, action: Ints) -> bool:
    """Write the action of the next round. The policy never settles, so return False."""
    learner = state.learner
    t = state.watch.world[0].rounds_played
    demand = state.guard.demand[0].current
    if curve_ts.is_opening_round(t, state.guard.plays, len(action)):
        curve_ts.split_evenly(t, max(demand, 1), action)
    else:
        if t >= learner.clock[0].next_draw or state.demand_at_draw[0] != demand:
            _draw_new_action(state)
        copy_into(action, learner.held_action)
        _probe_if_due(state, action)
    confine(state.guard, action)
    return False


@jit(fast=True, inline=False)
def _draw_new_action(state: State) -> None:
    """Draw curves, and hold the best action for them in which each arm in doubt keeps its plays."""
    learner = state.learner
    beliefs = learner.beliefs
    climb = learner.climb
    guard = state.guard
    world = state.watch.world[0]
    age = world.rounds_played - world.last_change_round
    curve_beliefs.refresh(beliefs, curve_ts.prior_widening(age))
    refresh_marginals(state.marginals, beliefs)
    curve_beliefs.draw(beliefs, learner.rng, 1.0, climb.heights)

    demand = guard.demand[0].current
    state.demand_at_draw[0] = demand
    climb.total_plays[0] = demand
    unclaimed_plays = demand - guard.floor.sum()
    for arm in range(len(guard.floor)):
        floor = guard.floor[arm]
        in_doubt = state.watch.arms[arm].plays_in_doubt
        kept_plays = min(in_doubt, guard.max_plays[arm], floor + unclaimed_plays)
        ceiling = 0 if kept_plays else cliffs.ceiling(state.cliffs[arm], guard.max_plays[arm])
        climb.min_plays[arm] = max(kept_plays, floor)
        climb.max_plays[arm] = max(climb.min_plays[arm], ceiling)
        unclaimed_plays -= climb.min_plays[arm] - floor

    choose_action(climb, learner.held_action)
    rounds_to_hold = curve_ts.rounds_to_hold(beliefs, learner.held_action, age)
    learner.clock[0].next_draw = world.rounds_played + rounds_to_hold


@jit(fast=True, inline=False)
def _probe_if_due(state: State, action: Ints) -> None:
    """Give more plays to the arm whose turn it is, if a probe of it is due.

    They are spare plays if there are any, and else those of the arm that misses them least.
    """
    watch = state.watch
    marginals = state.marginals
    climb = state.learner.climb
    arm = watch.world[0].rounds_played % len(action)
    if arm == 0:
        watching.note_value(watch, _expected_value(marginals, action, climb.cost), action)

    held = action[arm]
    mean = forecast_reward(marginals, arm, held).mean
    step = min(watching.probe_step(watch, arm, held, mean), climb.max_plays[arm] - held)
    is_at_edge = state.cliffs[arm].failing_plays == held + 1 <= state.guard.max_plays[arm]
    if is_at_edge and not watch.arms[arm].plays_in_doubt:
        step = 1  # One play over the edge shows whether the cliff has moved.
    spare_plays = state.guard.demand[0].current - action.sum()
    if spare_plays:
        step = min(step, spare_plays)
    if step <= 0:
        return

    if spare_plays:
        donor = Donor(NO_ARM, climb.cost * step)
    else:
        donor = _cheapest_donor(marginals, action, climb.min_plays, arm, step)
    gain = -mean if is_at_edge else forecast_reward(marginals, arm, held + step).mean - mean
    loss = max(donor.loss - gain, _LEAST_PROBE_LOSS * donor.loss)
    surplus = watching.surplus_of(mean, held, donor.loss / step, climb.cost)
    if donor.loss < math.inf and watching.is_probe_due(watch, arm, loss, surplus):
        action[arm] += step
        if donor.arm != NO_ARM:
            action[donor.arm] -= step
        watching.note_probe(watch, arm, action[arm])


@jit(fast=True)
def _expected_value(marginals: Marginals, action: Ints, cost: float) -> float:
    """Return what an action is expected to earn, less its cost."""
    value = 0.0
    for arm in range(len(action)):
        value += forecast_reward(marginals, arm, action[arm]).mean - cost * action[arm]
    return value


@jit(fast=True, inline=False)
def _cheapest_donor(
    marginals: Marginals, action: Ints, min_plays: Ints, probed_arm: int, step: int
) -> Donor:
    """Return the other arm that loses least by `step` fewer plays. With none, the loss is ∞."""
    cheapest_arm = NO_ARM
    least_loss = math.inf
    for arm in range(len(action)):
        if arm != probed_arm and action[arm] - step >= min_plays[arm]:
            before = forecast_reward(marginals, arm, action[arm]).mean
            after = forecast_reward(marginals, arm, action[arm] - step).mean
            if before - after < least_loss:
                cheapest_arm = arm
                least_loss = before - after
    return Donor(cheapest_arm, least_loss)


@jit(fast=True, inline=False)
def update(state: State, action: Ints, reward: Floats) -> None:
    """Give the learner the rewards that pass screening. NaN is a reward that was not measured."""
    beliefs = state.learner.beliefs
    watch = state.watch
    for arm in range(len(action)):
        state.learned_plays[arm] = 0
        if action[arm] and not math.isnan(reward[arm]):
            _screen_reward(state, arm, action[arm], reward[arm])
        elif watch.arms[arm].plays_in_doubt:  # The doubt cannot be resolved now.
            watch.arms[arm].plays_in_doubt = 0
            state.learner.clock[0].next_draw = 0

    curve_beliefs.add_samples(beliefs, state.learned_plays, state.learned_rewards)

    # The learner would take a change or an outlier for noise, so it gets the watch's estimate.
    for arm in range(len(action)):
        variance = watching.noise_variance(watch, arm, max(watch.arms[arm].last_plays, 1))
        beliefs.repeats[arm] = _DECISIVE_REPEATS
        beliefs.scatter[arm] = _DECISIVE_REPEATS * variance
    end_round(state.guard)
    watch.world[0].rounds_played += 1


@jit(fast=True, inline=False)
def _screen_reward(state: State, arm: int, plays: int, reward: float) -> None:
    """Decide whether the learner gets a reward, what it forgets first, and when it draws again."""
    beliefs = state.learner.beliefs
    clock = state.learner.clock[0]
    watch = state.watch
    cliff = state.cliffs[arm]
    old_ceiling = cliffs.ceiling(cliff, state.guard.max_plays[arm])
    old_plays_in_doubt = watch.arms[arm].plays_in_doubt
    deviation = math.sqrt(watching.noise_variance(watch, arm, plays))
    # An arm's first reward has no forecast to be checked against. A wildly large one draws plays
    # that expose it. A wildly negative one would keep them away for good.
    reward = max(reward, _LOWEST_REWARD * deviation)
    state.learned_rewards[arm] = reward

    verdict = Verdict.LEARN
    if cliffs.note_collapse(cliff, plays, reward, deviation):
        verdict = Verdict.IGNORE
        watch.arms[arm].plays_in_doubt = 0
    elif cliffs.note_earlier_collapse(cliff, plays, reward, deviation):
        curve_beliefs.forget(beliefs, arm)  # Its curve was bent to fit that collapse.
        watching.start_afresh(watch, arm)
        clock.next_draw = 0
    elif state.demand_at_draw[0] != _NO_DRAW_YET:
        forecast = forecast_reward(state.marginals, arm, plays)
        least_variance = (_CURVE_MISFIT * forecast.mean) ** 2 - deviation**2
        forecast = Forecast(forecast.mean, max(forecast.variance, least_variance))
        verdict = watching.check_reward(watch, arm, plays, reward, forecast)

    if verdict == Verdict.RESTART:
        curve_beliefs.forget(beliefs, arm)
        cliffs.forget(cliff)
    if verdict != Verdict.IGNORE:
        state.learned_plays[arm] = plays
        cliffs.note_learned_reward(cliff, plays, reward, deviation)

    has_ceiling_moved = cliffs.ceiling(cliff, state.guard.max_plays[arm]) != old_ceiling
    has_doubt_changed = watch.arms[arm].plays_in_doubt != old_plays_in_doubt
    if verdict == Verdict.RESTART or has_ceiling_moved or has_doubt_changed:
        clock.next_draw = 0


class AdaptiveCurveTS(AdaptivePolicy):
    """`curve-ts` for arms and demand that change (ours): the one to deploy on real servers.

    Args:
        min_plays, max_plays: bounds on an arm's plays: one number, or one for each arm.
        max_moves: the most plays to move in one round.
    """

    kernels = Kernels(select=select, update=update, observe=observe, takes_nan=True)
    is_cheap_to_make = True

    def _initial_state(self, watch: Watch, guard: Guard) -> State:
        arms = self.problem.arms
        learner = curve_ts.new_state(self.problem, self.rng)
        return State(
            learner=learner,
            watch=watch,
            guard=guard,
            cliffs=new_records(cliffs.Cliff, arms),
            marginals=new_marginals(learner.beliefs),
            demand_at_draw=np.full(1, _NO_DRAW_YET, np.int64),
            learned_plays=np.zeros(arms, np.int64),
            learned_rewards=np.zeros(arms),
        )
