"""`limit-ts`: Thompson sampling of each server's curve, for the limit with the most goodput.

A *limit* is the most requests in flight on a server. *Goodput* is the answers a second that meet
the latency target.
"""

import math

import numpy as np

from capbench import CompiledPolicy, InputError, Kernels, NotApplicable, Problem, jit
from capbench_serving.arrays import Ints, new_records
from capbench_serving.policies import lateness, throughput
from capbench_serving.policies.learning import curve_belief, observe, update
from capbench_serving.policies.state import FleetBelief, ServerBelief, State

_FIRST_LIMIT = 16
_DRAW_WIDTH = 0.3  # in standard deviations
_ROUNDS_PER_DRAW = 4  # A draw is kept for this long, so that the load settles at its limit.
_TOLERANCE = 0.002  # Within this share of the best worth, a higher limit leaves room for bursts.
# A request that a full server passes on is rejected this many times as often as the average one.
_OVERFLOW_REJECTION_RATIO = 25.0
_OVERFLOW_DISCOUNT = 0.95  # If it finds room, it earns this share of what the average answer does.
_MOST_GROWTH = 3  # A limit is at most this many times the recent peak load, plus the first limit.
# A step of the search for a limit is 1 plus the limit over the first of these. A step down to a
# fixed number of users is 1 plus the limit over the second.
_SEARCH_DIVISOR = 40
_CUT_DIVISOR = 20
_USERS_SLACK = 0.01  # A mean of requests this far above a whole number is not one more user.
_MOST_IDLE_ROUNDS = 20  # After these, a server that gets nothing is tried again.
_ROUNDS_TO_NOTICE_USERS = 2  # A number of requests that never varies is a fixed number of users.
_LEVEL_VARIANCE = 25.0  # At the start, the level of a curve is all but unknown.


@jit(fast=True, inline=False)
def _worth(state: State, index: int, limit: int, worth_elsewhere: float) -> float:
    """Return a full server's goodput, less what its requests would have earned on the others."""
    if limit == 0:
        return 0.0
    rate = throughput.rate_at(state.drawn_curves[index], limit)
    allowed = state.latency_target - state.fleet[0].wait
    in_time = lateness.share_in_time(limit / rate, allowed, state.servers[index].latency_spread)
    return rate * (in_time - worth_elsewhere)


@jit(fast=True, inline=False)
def _best_limit(state: State, index: int, worth_elsewhere: float) -> int:
    """Return the highest limit that is nearly the best, or 0 if none is worth anything."""
    server = state.servers[index]
    within_reach = _MOST_GROWTH * server.recent_peak_load + _FIRST_LIMIT
    # A server has a ceiling once it has refused requests.
    highest = min(within_reach, server.ceiling, state.highest_limit)
    best_limit = 0
    best_worth = 0.0
    limit = 1
    while limit <= highest:
        worth = _worth(state, index, limit, worth_elsewhere)
        if worth > 0 and worth >= (1 - _TOLERANCE) * best_worth:
            best_limit = limit
            best_worth = max(best_worth, worth)
        limit += 1 + limit // _SEARCH_DIVISOR
    return best_limit


@jit(fast=True, inline=False)
def _lower_to_users(state: State, action: Ints, users: int) -> None:
    """Lower the limits to a total of `users`, in steps, each where it loses least for a user."""
    while action.sum() > users:
        excess = action.sum() - users
        best_server = 0
        best_cut = 0
        least_loss = math.inf
        for index in range(len(action)):
            limit = action[index]
            cut = min(1 + limit // _CUT_DIVISOR, excess, limit)
            if not cut:
                continue
            loss = (_worth(state, index, limit, 0.0) - _worth(state, index, limit - cut, 0.0)) / cut
            if loss < least_loss or not best_cut:
                best_server = index
                best_cut = cut
                least_loss = loss
        action[best_server] -= best_cut


@jit(fast=True)
def _draw_curve(state: State, index: int) -> None:
    """Draw a server's curve from the belief. The servers take turns to get new random numbers."""
    if (state.fleet[0].rounds + index) % _ROUNDS_PER_DRAW == 0:
        for knot in range(throughput.KNOTS):
            state.normals[index, knot] = _DRAW_WIDTH * state.rng.standard_normal()
    throughput.draw(curve_belief(state, index), state.normals[index], state.drawn_curves[index])


@jit(fast=True)
def _keep_servers_in_play(state: State, action: Ints) -> None:
    """Give a limit of 1 in place of 0 to a server that is due for a try, or if all are shut.

    A dead server gets that too, so that it has requests as soon as its checks pass.
    """
    all_are_shut = action.sum() == 0
    for index in range(len(action)):
        server = state.servers[index]
        if action[index]:
            server.idle_rounds = 0
            continue
        server.idle_rounds += 1
        if all_are_shut or not server.is_healthy or server.idle_rounds > _MOST_IDLE_ROUNDS:
            action[index] = 1
            server.idle_rounds = 0


@jit(fast=True, inline=False)
def select(state: State, action: Ints) -> bool:
    """Write each server's limit. The action arrives as zeros."""
    fleet = state.fleet[0]
    has_users = fleet.steady_rounds >= _ROUNDS_TO_NOTICE_USERS
    # This is what a request earns if one server is full, and it goes to another.
    worth_elsewhere = 0.0
    if not has_users:
        chance_of_room = max(1 - _OVERFLOW_REJECTION_RATIO * fleet.rejected_share, 0.0)
        worth_elsewhere = _OVERFLOW_DISCOUNT * fleet.in_time_share * chance_of_room
    for index in range(len(action)):
        server = state.servers[index]
        _draw_curve(state, index)
        if server.is_healthy and server.recent_peak_load:
            action[index] = _best_limit(state, index, worth_elsewhere)
        elif server.is_healthy:
            action[index] = min(_FIRST_LIMIT, state.highest_limit)
    if has_users:
        _lower_to_users(state, action, math.ceil(fleet.requests_held - _USERS_SLACK))
    _keep_servers_in_play(state, action)
    return False


class LimitTS(CompiledPolicy):
    """Sets each server's limit on requests in flight from what a proxy reports (ours).

    It plays `queues`, or a live system whose ``problem.extra`` and reports have the same keys.
    """

    kernels = Kernels(select=select, update=update, observe=observe, takes_nan=True)

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        super().__init__(problem, rng)
        has_queues = {"latency_target", "interval"} <= problem.extra.keys()
        if not has_queues or problem.plays < problem.arms:
            raise NotApplicable("it needs a world with queues, which tells it a latency target")
        target = float(problem.extra["latency_target"])
        interval = float(problem.extra["interval"])
        if not (target > 0 and interval > 0):
            raise InputError("latency_target and interval must be seconds above 0")

        servers = new_records(
            ServerBelief,
            problem.arms,
            is_healthy=1,
            latency_spread=lateness.USUAL_SPREAD,
            ceiling=math.inf,
            refusing_limit=math.inf,
        )
        shape_mean, shape_covariance = throughput.prior()
        self.state = State(
            rng=rng,
            servers=servers,
            fleet=new_records(FleetBelief, 1),
            # At first, a single request is expected to take as long as the target.
            curve_means=np.tile(shape_mean - math.log(target), (problem.arms, 1)),
            curve_covariances=np.tile(shape_covariance + _LEVEL_VARIANCE, (problem.arms, 1, 1)),
            shape_covariance=shape_covariance,
            spread_evidence=np.zeros((problem.arms, len(lateness.SPREADS))),
            normals=np.zeros((problem.arms, throughput.KNOTS)),
            drawn_curves=np.zeros((problem.arms, throughput.KNOTS)),
            scratch=np.zeros((throughput.KNOTS, throughput.KNOTS)),
            latency_target=target,
            interval=interval,
            highest_limit=problem.plays // problem.arms,
        )
