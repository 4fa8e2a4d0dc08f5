"""`limit-ts`: Thompson sampling of each server's curve, for the limit with the most goodput."""

import math
from typing import Any, NamedTuple

import numpy as np

from capbench import CompiledPolicy, InputError, Kernels, NotApplicable, Problem, jit
from capbench_serving.arrays import Floats, Ints, Records
from capbench_serving.policies import lateness, refusals, throughput

SERVER = np.dtype(
    [
        ("limit", "f8"),
        ("goodput", "f8"),
        ("is_healthy", "f8"),
        ("last_load", "f8"),
        ("reach", "f8"),  # the highest load that it has had lately
        ("spread", "f8"),  # of its latency
        ("idle_rounds", "f8"),
        *refusals.FIELDS,
    ]
)
FLEET = np.dtype(
    [
        # Moving averages: the seconds in the router's queue, and two shares of the requests.
        ("wait", "f8"),
        ("rejected", "f8"),
        ("in_time", "f8"),
        ("users", "f8"),  # the requests in the queue or in flight
        ("steady", "f8"),  # the rounds for which that number has held
        ("rounds", "f8"),
    ]
)
_FIRST_LIMIT = 16
_WIDTH = 0.3  # of a draw, in standard deviations
_HOLD = 4  # rounds for which a draw is kept, so that the load settles at its limit
_TOLERANCE = 0.002  # of a server's goodput: within it, the higher limit leaves room for bursts
_BLOCKING = 25.0  # one more request is rejected this many times as often as the average one
_PROBE = 20  # rounds after which a server that gets nothing is tried again


class State(NamedTuple):
    rng: np.random.Generator
    servers: Records
    fleet: Records  # one `FLEET`
    mean: Floats
    covariance: Floats
    shape: Floats
    evidence: Floats  # by server and spread of latency
    normals: Floats  # by server and knot, what its draw is made of
    curves: Floats  # those drawn
    scratch: Floats
    target: float
    interval: float
    most: int


@jit(fast=True)
def update(state: State, action: Ints, reward: Floats) -> None:
    """The rest of the round's report comes with `observe`."""
    for k in range(len(action)):
        state.servers[k].limit, state.servers[k].goodput = action[k], reward[k]


@jit(fast=True, inline=False)
def _learn_server(state: State, info: Any, k: int, wait: float) -> None:
    server, in_flight, latency = state.servers[k], info.in_flight[k], info.latency[k]
    count = info.answered[k] * state.interval
    refusals.learn(server, int(server.limit), in_flight, count, info.failures[k] * state.interval)
    # A request meets itself in flight, however idle the server is on average.
    load = max(in_flight / -math.expm1(-max(in_flight, 1e-9)), 1.0)
    load = min(load, max(server.limit, in_flight, 1.0))
    # Its answers spent part of their time in the round before.
    earlier = min(0.5 * (1 + server.spread**2) * latency / state.interval, 0.5)
    last, server.last_load = server.last_load or load, load
    load += earlier * (last - load)
    # Little's law fails while the load moves, and a load below the limit is no single load.
    moving = math.log(max(in_flight, 1e-9) / (info.answered[k] * latency))
    loose = 0.015 + 0.06 * min(3 * max(1 - in_flight / max(server.limit, 1.0), 0.0), 1.0)
    noise = (server.spread**2 + 0.01) / count + moving**2 + loose**2
    belief = state.mean[k], state.covariance[k], state.shape, state.scratch
    throughput.learn(*belief, load, load / latency, noise)
    server.reach = max(0.99 * server.reach, load)
    if not math.isnan(server.goodput):
        share = min(server.goodput / info.answered[k], 1.0)
        server.spread = lateness.learn(
            state.evidence[k], latency, state.target - wait, share, count
        )


@jit(fast=True, inline=False)
def observe(state: State, info: Any) -> None:
    fleet, answered, good, users = state.fleet[0], 0.0, 0.0, float(info.queue)
    for k in range(len(state.servers)):
        answered, users = answered + info.answered[k], users + info.in_flight[k]
        good += 0.0 if math.isnan(state.servers[k].goodput) else state.servers[k].goodput
    sent = answered + info.rejected
    wait = info.queue / sent if sent else 0.0  # by Little's law
    for k in range(len(state.servers)):
        state.servers[k].is_healthy = info.healthy[k]
        if not info.healthy[k]:
            refusals.forget(state.servers[k])
        elif info.answered[k] > 0 and info.latency[k] > 0:
            _learn_server(state, info, k, wait)
    if sent:
        fleet.wait += 0.3 * (min(wait, state.target / 2) - fleet.wait)
        fleet.rejected += 0.2 * (info.rejected / sent - fleet.rejected)
        fleet.in_time += 0.1 * (good / max(answered, 1e-12) - fleet.in_time)
    # A number of requests that never varies is a fixed number of users.
    fleet.steady = fleet.steady + 1 if abs(users - fleet.users) < 0.005 * users else 0
    fleet.users, fleet.rounds = users, fleet.rounds + 1


@jit(fast=True, inline=False)
def _worth(state: State, k: int, limit: int, elsewhere: float) -> float:
    """A full server's goodput, less what its requests would have earned on the others."""
    if limit == 0:
        return 0.0
    rate, allowed = throughput.at(state.curves[k], limit), state.target - state.fleet[0].wait
    return rate * (lateness.in_time(limit / rate, allowed, state.servers[k].spread) - elsewhere)


@jit(fast=True, inline=False)
def _best_limit(state: State, k: int, elsewhere: float) -> int:
    server, best, most, limit = state.servers[k], 0, 0.0, 1
    highest = min(3 * server.reach + _FIRST_LIMIT, server.ceiling, state.most)
    while limit <= highest:
        worth = _worth(state, k, limit, elsewhere)
        if worth > 0 and worth >= (1 - _TOLERANCE) * most:
            best, most = limit, max(most, worth)
        limit += 1 + limit // 40
    return best


@jit(fast=True, inline=False)
def _share_users(state: State, action: Ints, users: int) -> None:
    """Lower the limits to a total of `users`, each time where that loses least."""
    while action.sum() > users:
        excess, giver, least, size = action.sum() - users, 0, math.inf, 0
        for k in range(len(action)):
            step = min(1 + action[k] // 20, excess, action[k])
            if step:
                now = _worth(state, k, action[k], 0.0)
                loss = (now - _worth(state, k, action[k] - step, 0.0)) / step
                if loss < least or not size:
                    giver, least, size = k, loss, step
        action[giver] -= size


@jit(fast=True, inline=False)
def select(state: State, action: Ints) -> bool:
    fleet = state.fleet[0]
    has_users = fleet.steady >= 2
    elsewhere = 0.0  # what a request earns if one server is full, and it goes to another
    if not has_users:
        elsewhere = 0.95 * fleet.in_time * max(1 - _BLOCKING * fleet.rejected, 0.0)
    for k in range(len(action)):
        server = state.servers[k]
        if (fleet.rounds + k) % _HOLD == 0:
            for j in range(throughput.KNOTS):
                state.normals[k, j] = _WIDTH * state.rng.standard_normal()
        belief = state.mean[k], state.covariance[k], state.scratch
        throughput.draw(*belief, state.normals[k], state.curves[k])
        if server.is_healthy and server.reach:
            action[k] = _best_limit(state, k, elsewhere)
        elif server.is_healthy:
            action[k] = min(_FIRST_LIMIT, state.most)
    if has_users:
        _share_users(state, action, math.ceil(fleet.users - 0.01))
    is_closed = action.sum() == 0
    for k in range(len(action)):
        server = state.servers[k]
        server.idle_rounds = 0 if action[k] else server.idle_rounds + 1
        # A dead server keeps a limit, so that it gets requests once its checks pass.
        if not action[k] and (is_closed or not server.is_healthy or server.idle_rounds > _PROBE):
            action[k], server.idle_rounds = 1, 0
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
        target, interval = (float(problem.extra[key]) for key in ("latency_target", "interval"))
        if not (target > 0 and interval > 0):
            raise InputError("latency_target and interval must be seconds above 0")
        arms, knots = problem.arms, throughput.KNOTS
        mean, shape = throughput.prior()
        servers = np.zeros(arms, SERVER)
        servers["spread"], servers["is_healthy"] = 0.3, 1
        servers["ceiling"] = servers["refuses_at"] = math.inf
        self.state = State(
            rng=rng,
            servers=servers,
            fleet=np.zeros(1, FLEET),
            mean=np.tile(mean - math.log(target), (arms, 1)),
            covariance=np.tile(shape + 25.0, (arms, 1, 1)),  # the level is unknown
            shape=shape,
            evidence=np.zeros((arms, len(lateness.SPREADS))),
            normals=np.zeros((arms, knots)),
            curves=np.zeros((arms, knots)),
            scratch=np.zeros((knots, knots)),
            target=target,
            interval=interval,
            most=problem.plays // arms,
        )
