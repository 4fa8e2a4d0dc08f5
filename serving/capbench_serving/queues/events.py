"""The rounds of `queues`, event by event.

A server shares its speed among the requests in service. So it counts the `work` that each has had
since the start, and a request is done when that count has risen by its size.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from capbench import jit
from capbench_serving.arrays import Floats, Ints
from capbench_serving.queues.parameters import CONNECTIONS
from capbench_serving.queues.routers import has_room, note_latency, route

SERVER = np.dtype(
    [
        ("slots", "i8"),
        ("backlog", "i8"),
        ("limit", "i8"),
        ("speed", "f8"),
        ("in_flight", "i8"),  # in service, or waiting at the server
        ("in_service", "i8"),
        ("first_waiting", "i8"),  # a place in its ring
        ("work", "f8"),
        ("since", "f8"),  # the time up to which `work` and `area` are counted
        ("next_end", "f8"),
        ("is_healthy", "i8"),  # as the proxy believes
        ("checks", "i8"),  # in a row that say otherwise
        # For the routers: its last pick, its next turn, and the moving average of its latency.
        ("picked", "i8"),
        ("turn", "f8"),
        ("estimate", "f8"),
        ("estimated_at", "f8"),
        # The sums of this round. `area` is that under the requests in flight.
        ("answered", "i8"),
        ("good", "i8"),
        ("failed", "i8"),
        ("latency", "f8"),
        ("area", "f8"),
    ]
)
PROXY = np.dtype(
    [
        ("round", "i8"),
        ("now", "f8"),
        ("next_arrival", "f8"),
        ("next_check", "f8"),
        ("changed", "i8"),  # the changes that have been made
        ("traced", "i8"),  # the place of the next request in a trace
        ("held", "i8"),  # requests in the queue or on a server
        # The length and the start of two rings.
        ("queued", "i8"),
        ("first_queued", "i8"),
        ("resting", "i8"),
        ("first_resting", "i8"),
        # For the routers.
        ("picks", "i8"),
        ("turn", "f8"),
        # The sums of this round. `queue_area` is counted up to `queue_since`.
        ("rejected", "i8"),
        ("queue_area", "f8"),
        ("queue_since", "f8"),
        # The sums of the trial.
        ("all_answered", "i8"),
        ("all_failed", "i8"),
        ("all_latency", "f8"),
    ]
)
# In service, `size` is the work at which a request is done.
REQUEST = np.dtype([("size", "f8"), ("arrived", "f8"), ("sent", "f8")])
FIXED, EXPONENTIAL, LOGNORMAL, TRACED = range(4)
BINS, LEAST_LATENCY, BIN_WIDTH = 6000, 1e-6, 0.005  # of a histogram over the logarithm of latency
RETRY = 0.01  # seconds until a user whose request failed sends the next
_FALL, _RISE = 3, 2  # checks in a row that take a server out and bring it back, as in HAProxy


class Info(NamedTuple):
    """The last round as a proxy reports it. Rates are for a second, and the rest are means."""

    in_flight: Floats
    latency: Floats  # of answered requests, without the router's queue; NaN if there are none
    answered: Floats
    failures: Floats
    healthy: Ints
    queue: Floats
    rejected: Floats  # by the router itself, as after the queue's timeout


class State(NamedTuple):
    arrivals: np.random.Generator
    routing: np.random.Generator
    proxy: Any  # one `PROXY`
    servers: Any
    paces: Floats  # by server and requests in service
    serving: Any  # for each server, a heap of requests
    waiting: Any  # for each server, a ring of requests
    queue: Any  # a ring of requests
    resting: Floats  # a ring of the times at which users send again
    histogram: Ints
    info: Info
    changes: Floats  # rows of round, server and speed
    gaps: Floats  # of a trace: the seconds after each request
    sizes: Floats
    rate: float
    has_users: bool
    size_kind: int
    spread: float
    router: int
    interval: float
    target: float
    timeout: float
    check_every: float


@jit(fast=True)
def _advance(server: Any, paces: Floats, now: float) -> None:
    server.work += (now - server.since) * server.speed * paces[server.in_service]
    server.area += (now - server.since) * server.in_flight
    server.since = now


@jit(fast=True)
def _schedule(server: Any, heap: Any, paces: Floats) -> None:
    server.next_end = math.inf
    if server.in_service:
        left = max(heap[0].size - server.work, 0.0)
        server.next_end = server.since + left / (server.speed * paces[server.in_service])


@jit(fast=True)
def _serve(server: Any, heap: Any, size: float, arrived: float, sent: float) -> None:
    place, done = server.in_service, server.work + size
    while place and heap[(place - 1) // 2].size > done:
        heap[place], place = heap[(place - 1) // 2], (place - 1) // 2
    heap[place].size, heap[place].arrived, heap[place].sent = done, arrived, sent
    server.in_service += 1


@jit(fast=True)
def _remove_first(server: Any, heap: Any) -> None:
    server.in_service -= 1
    last, place = server.in_service, 0
    while 2 * place + 1 < last:
        child = 2 * place + 1
        child += child + 1 < last and heap[child + 1].size < heap[child].size
        if heap[child].size >= heap[last].size:
            break
        heap[place], place = heap[child], child
    heap[place] = heap[last]


@jit(fast=True)
def _user_sends_after(state: State, seconds: float) -> None:
    proxy = state.proxy[0]
    state.resting[(proxy.first_resting + proxy.resting) % CONNECTIONS] = proxy.now + seconds
    proxy.resting += 1


@jit(fast=True)
def _fail(state: State) -> None:
    state.proxy[0].held -= 1
    state.proxy[0].all_failed += 1
    if state.has_users:
        _user_sends_after(state, RETRY)


@jit(fast=True)
def _send(state: State, k: int, size: float, arrived: float) -> None:
    server, now = state.servers[k], state.proxy[0].now
    waiting = server.in_flight - server.in_service
    if server.speed == 0 or (server.in_service == server.slots and waiting == server.backlog):
        server.failed += 1
        _fail(state)
        return
    _advance(server, state.paces[k], now)
    server.in_flight += 1
    if server.in_service < server.slots:
        _serve(server, state.serving[k], size, arrived, now)
        _schedule(server, state.serving[k], state.paces[k])
    else:
        request = state.waiting[k, (server.first_waiting + waiting) % CONNECTIONS]
        request.size, request.arrived, request.sent = size, arrived, now


@jit(fast=True)
def _grow_queue(proxy: Any, by: int) -> None:
    proxy.queue_area += (proxy.now - proxy.queue_since) * proxy.queued
    proxy.queue_since, proxy.queued = proxy.now, proxy.queued + by
    proxy.first_queued = (proxy.first_queued + (by < 0)) % CONNECTIONS


@jit(fast=True)
def _arrive(state: State) -> None:
    """A request joins the router's queue. Its size is drawn whatever becomes of it."""
    proxy, size = state.proxy[0], 1.0
    if state.size_kind == EXPONENTIAL:
        size = state.arrivals.standard_exponential()
    elif state.size_kind == LOGNORMAL:
        size = math.exp(state.spread * (state.arrivals.standard_normal() - state.spread / 2))
    elif state.size_kind == TRACED:
        size = state.sizes[proxy.traced]
    if len(state.gaps):
        proxy.next_arrival += state.gaps[proxy.traced]
        proxy.traced = (proxy.traced + 1) % len(state.gaps)
    elif not state.has_users:
        proxy.next_arrival += state.arrivals.standard_exponential() / state.rate
    proxy.held += 1
    if proxy.held > CONNECTIONS:
        proxy.rejected += 1
        _fail(state)
        return
    request = state.queue[(proxy.first_queued + proxy.queued) % CONNECTIONS]
    request.size, request.arrived = size, proxy.now
    _grow_queue(proxy, 1)


@jit(fast=True)
def _answer(state: State, k: int) -> None:
    server, proxy, heap = state.servers[k], state.proxy[0], state.serving[k]
    _advance(server, state.paces[k], proxy.now)
    latency, own = proxy.now - heap[0].arrived, proxy.now - heap[0].sent
    _remove_first(server, heap)
    server.in_flight -= 1
    if server.in_flight > server.in_service:
        request = state.waiting[k, server.first_waiting]
        server.first_waiting = (server.first_waiting + 1) % CONNECTIONS
        _serve(server, heap, request.size, request.arrived, request.sent)
    _schedule(server, heap, state.paces[k])
    note_latency(server, proxy.now, own)
    server.answered, server.latency = server.answered + 1, server.latency + own
    server.good += latency <= state.target * (1 + 1e-9)
    proxy.held, proxy.all_answered = proxy.held - 1, proxy.all_answered + 1
    proxy.all_latency += latency
    place = math.log(max(latency / LEAST_LATENCY, 1.0)) / BIN_WIDTH
    state.histogram[min(int(place), BINS - 1)] += 1


@jit(fast=True)
def _check_health(servers: Any) -> None:
    for k in range(len(servers)):
        server = servers[k]
        server.checks = 0 if (server.speed > 0) == server.is_healthy else server.checks + 1
        if server.checks == (_FALL if server.is_healthy else _RISE):
            server.is_healthy, server.checks = 1 - server.is_healthy, 0


@jit(fast=True)
def _begin_round(state: State, action: Ints) -> None:
    proxy = state.proxy[0]
    proxy.round += 1
    while proxy.changed < len(state.changes) and state.changes[proxy.changed, 0] <= proxy.round:
        k = int(state.changes[proxy.changed, 1])
        server = state.servers[k]
        server.speed, proxy.changed = state.changes[proxy.changed, 2], proxy.changed + 1
        if server.speed == 0:
            for _ in range(server.in_flight):
                _fail(state)
            server.failed, server.in_flight, server.in_service = server.in_flight, 0, 0
        _schedule(server, state.serving[k], state.paces[k])
    for k in range(len(action)):
        state.servers[k].limit = action[k]


@jit(fast=True)
def _end_round(state: State, reward: Floats) -> None:
    proxy, info = state.proxy[0], state.info
    for k in range(len(reward)):
        server = state.servers[k]
        _advance(server, state.paces[k], proxy.now)
        reward[k], info.in_flight[k] = server.good / state.interval, server.area / state.interval
        info.latency[k] = server.latency / server.answered if server.answered else math.nan
        info.answered[k] = server.answered / state.interval
        info.failures[k], info.healthy[k] = server.failed / state.interval, server.is_healthy
        server.good, server.answered, server.failed, server.area, server.latency = 0, 0, 0, 0.0, 0.0
    _grow_queue(proxy, 0)
    info.queue[()] = proxy.queue_area / state.interval
    info.rejected[()] = proxy.rejected / state.interval
    proxy.queue_area, proxy.rejected = 0.0, 0


@jit(fast=True)
def step(state: State, action: Ints, reward: Floats) -> tuple[float, float]:
    _begin_round(state, action)
    proxy, servers = state.proxy[0], state.servers
    end = proxy.round * state.interval
    while True:
        first, has_any_room = 0, False
        for k in range(len(servers)):
            first = k if servers[k].next_end < servers[first].next_end else first
            has_any_room |= has_room(servers[k])
        oldest = state.queue[proxy.first_queued]
        if proxy.queued and has_any_room:
            _grow_queue(proxy, -1)
            k = route(state.router, servers, proxy, state.routing)
            _send(state, k, oldest.size, oldest.arrived)
            continue
        gives_up = oldest.arrived + state.timeout if proxy.queued else math.inf
        sends = state.resting[proxy.first_resting] if proxy.resting else proxy.next_arrival
        proxy.now = min(servers[first].next_end, gives_up, sends, proxy.next_check, end)
        if proxy.now == end:
            break
        if proxy.now == gives_up:
            _grow_queue(proxy, -1)
            proxy.rejected += 1
            _fail(state)
        elif proxy.now == proxy.next_check:
            _check_health(servers)
            proxy.next_check += state.check_every
        else:
            is_answer = proxy.now == servers[first].next_end
            if is_answer:
                _answer(state, first)
            elif state.has_users:
                proxy.first_resting = (proxy.first_resting + 1) % CONNECTIONS
                proxy.resting -= 1
            if state.has_users or not is_answer:
                _arrive(state)
    _end_round(state, reward)
    return reward.sum(), math.nan
