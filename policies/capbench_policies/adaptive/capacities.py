"""`adaptive-cap-ts` is `cap-ts` for a world that changes.

`cap-ts` is its *learner*. The watch (`watch.py`) checks each reward against the learner's forecast,
has it forget an arm that has changed, and asks for probes of arms that may have grown. The guard
(`guard.py`) keeps each action within the demand and the user's limits. Both act on the learner's
auction by changing its bids. An arm *holds* the plays that it has in the learner's greedy action.
It is *in doubt* after a surprising reward, until more rewards show whether it has changed.
"""

import math
from typing import NamedTuple

import numpy as np

from capbench import Kernels, jit
from capbench_policies import cap_ts
from capbench_policies.adaptive import watch as watching
from capbench_policies.adaptive.base import AdaptivePolicy
from capbench_policies.adaptive.guard import Guard, confine, end_round, observe
from capbench_policies.adaptive.watch import Forecast, Verdict, Watch
from capbench_policies.arrays import Floats, Ints, RecordArray, copy_bounds
from capbench_policies.cap_ts_auction import Bid, price_to_take, share_out
from capbench_policies.cap_ts_posterior import Posterior, forget

_WILD_MISFIT = 30.0  # Only a false reward explains a misfit of this many times a reward or noise.
_IDLE_SHARE = 0.01  # An arm is idle if its plays earn less than this share of the mean play.
_LIFETIMES = 8  # A lesson about an arm is taken to last for this many of its expected lifetimes.


class State(NamedTuple):
    """This is all that `adaptive-cap-ts` keeps between rounds."""

    learner: cap_ts.State
    watch: Watch
    guard: Guard
    learned_plays: Ints  # The last action, with 0 for each arm whose reward the learner is denied.


@jit(fast=True, inline=False)
def select(state: State, action: Ints) -> bool:
    """Write the action of the next round. The policy never settles, so return False."""
    learner = state.learner
    auction = learner.auction
    posteriors = learner.posteriors
    demand = state.guard.demand[0].current

    cap_ts.open_bids(learner)
    _keep_bids_within_limits(auction.bids, posteriors, state.guard)
    share_out(auction, posteriors, demand, learner.greedy_action, learner.greedy_prices[0])

    if state.watch.world[0].rounds_played and demand:
        rounds_left = cap_ts.rounds_after_next(learner.clock[0], learner.horizon)
        rounds_until_change = _LIFETIMES * watching.expected_lifetime(state.watch)
        cap_ts.bid_for_probes(learner, min(rounds_left, rounds_until_change))
        _bid_for_the_watch(state)
        _keep_bids_within_limits(auction.bids, posteriors, state.guard)

    share_out(auction, posteriors, demand, action, learner.final_prices[0])
    confine(state.guard, action)
    return False


@jit(fast=True, inline=False)
def _keep_bids_within_limits(
    bids: RecordArray[Bid], posteriors: RecordArray[Posterior], guard: Guard
) -> None:
    """Make each arm claim at least its floor of plays, and bid for no more than its maximum."""
    arms = len(bids)
    for arm in range(arms):
        bid = bids[arm]
        floor = guard.floor[arm]
        if not posteriors[arm].samples:  # It claims an even share, which must be one of the demand.
            bid.claim = min(bid.claim, (guard.demand[0].current + arms - 1) // arms)
        bid.limit = max(min(bid.limit, guard.max_plays[arm]), floor)
        if bid.claim < floor:
            bid.claim = floor
            bid.claim_value = math.inf


@jit(fast=True, inline=False)
def _bid_for_the_watch(state: State) -> None:
    """Keep each arm in doubt at its plays, and probe the other arms for growth when that is due.

    Probes use spare plays while there are any. If there are none, one probe in a round may take
    plays from other arms. The arms take turns to be the first.
    """
    learner = state.learner
    watch = state.watch
    world = watch.world[0]
    arms = len(learner.greedy_action)
    spare_plays = state.guard.demand[0].current - learner.greedy_action.sum()
    for arm in range(arms):
        held = learner.greedy_action[arm]
        if _is_idle(learner.posteriors[arm], held, world.value_per_play):
            spare_plays += held // 2  # It holds them only because no other arm wants them.
    may_take_plays = spare_plays == 0
    free_plays_per_arm = spare_plays // arms if learner.cost == 0 else 0

    greedy_value = 0.0
    for turn in range(arms):
        arm = (world.rounds_played + turn) % arms
        posterior = learner.posteriors[arm]
        bid = learner.auction.bids[arm]
        held = learner.greedy_action[arm]
        mean = _forecast_reward(posterior, held).mean if posterior.samples else 0.0
        greedy_value += mean - learner.cost * held

        # The learner has yet to try the arm, or is itself probing it with other plays.
        is_busy_learning = not (posterior.samples and bid.claim <= held <= bid.limit)
        if watch.arms[arm].plays_in_doubt:
            _insist_on(bid, watch.arms[arm].plays_in_doubt)
        elif is_busy_learning or _is_idle(posterior, held, world.value_per_play):
            continue
        elif free_plays_per_arm:  # They cost nothing, and show a growth at once.
            _insist_on(bid, held + free_plays_per_arm)
        elif spare_plays or may_take_plays:
            step = watching.probe_step(watch, arm, held, mean)
            step = min(step, state.guard.max_plays[arm] - held)
            step = min(step, spare_plays) if spare_plays else step
            price = price_to_take(learner.greedy_prices[0], arm)
            surplus = watching.surplus_of(mean, held, price, learner.cost)
            if step > 0 and watching.is_probe_due(watch, arm, price * step, surplus):
                _insist_on(bid, held + step)
                watching.note_probe(watch, arm, held + step)
                spare_plays = max(spare_plays - step, 0)
                may_take_plays = False
    watching.note_value(watch, greedy_value, learner.greedy_action)


@jit(fast=True)
def _insist_on(bid: Bid, plays: int) -> None:
    """Make an arm bid for exactly these plays, at any price."""
    bid.claim = plays
    bid.claim_value = math.inf
    bid.limit = plays


@jit(fast=True, inline=False)
def _is_idle(posterior: Posterior, held: int, value_per_play: float) -> bool:
    """Return whether an arm holds several plays, and earns next to nothing with them."""
    if held < 2 or not posterior.samples:
        return False
    return _forecast_reward(posterior, held).mean < _IDLE_SHARE * value_per_play * held


@jit(fast=True, inline=False)
def _forecast_reward(posterior: Posterior, plays: int) -> Forecast:
    """Return the forecast of an arm's reward, over all its candidate capacities."""
    total_probability = 0.0
    mean = 0.0
    variance = 0.0
    for index in range(posterior.first, posterior.last + 1):
        candidate = posterior.candidates[index]
        probability = candidate.at_most - total_probability
        if probability > 0:  # This is Welford's update, with weights.
            served = min(plays, candidate.capacity)
            reward = served * candidate.utility
            gap = reward - mean
            total_probability += probability
            mean += gap * probability / total_probability
            variance += probability * (gap * (reward - mean) + (served * candidate.error) ** 2)
    return Forecast(mean, variance)


@jit(fast=True, inline=False)
def update(state: State, action: Ints, reward: Floats) -> None:
    """Give the learner the rewards that pass the watch. NaN is a reward that was not measured."""
    learner = state.learner
    watch = state.watch
    learned_plays = state.learned_plays
    for arm in range(len(action)):
        posterior = learner.posteriors[arm]
        learned_plays[arm] = 0 if math.isnan(reward[arm]) else action[arm]
        if not learned_plays[arm]:  # Any doubt about the arm cannot be resolved now.
            watch.arms[arm].plays_in_doubt = 0
        elif posterior.samples:
            forecast = _forecast_reward(posterior, action[arm])
            verdict = watching.check_reward(watch, arm, action[arm], reward[arm], forecast)
            if verdict == Verdict.IGNORE:
                learned_plays[arm] = 0
            elif verdict == Verdict.RESTART:
                forget(posterior)

    cap_ts.update(learner, learned_plays, reward)

    for arm in range(len(action)):
        learner.previous_action[arm] = action[arm]
        # An arm's first reward has no forecast to be checked against, but a wild one fits no model.
        posterior = learner.posteriors[arm]
        squared_size = reward[arm] ** 2 + watching.noise_variance(watch, arm, action[arm])
        wild_residual = _WILD_MISFIT**2 * squared_size * max(posterior.residual_freedom, 1)
        if learned_plays[arm] and posterior.residual > wild_residual > 0:
            forget(posterior)
    end_round(state.guard)
    watch.world[0].rounds_played += 1


@jit(fast=True)
def bounds(state: State, lower: Ints, upper: Ints) -> None:
    """Report the learner's bounds on each arm's capacity."""
    copy_bounds(state.learner, lower, upper)


class AdaptiveCapTS(AdaptivePolicy):
    """`cap-ts` for arms and demand that change (ours): relearns an arm when it surprises.

    Args:
        min_plays, max_plays: bounds on an arm's plays: one number, or one for each arm.
        max_moves: the most plays to move in one round.
    """

    kernels = Kernels(select=select, update=update, observe=observe, bounds=bounds, takes_nan=True)
    is_cheap_to_make = True

    def _initial_state(self, watch: Watch, guard: Guard) -> State:
        return State(
            learner=cap_ts.new_state(self.problem, self.rng),
            watch=watch,
            guard=guard,
            learned_plays=np.zeros(self.problem.arms, np.int64),
        )
