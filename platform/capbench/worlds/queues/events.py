"""The rounds of `queues`, event by event.

A server shares its speed among the requests in service. So it counts the `work` that each has had
since the start, and a request is done when that count has risen by its size.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from capbench import jit
from capbench.worlds.queues.parameters import CONNECTIONS
from capbench.worlds.queues.routers import has_room, note_latency, route
from capbench.worlds.variants import Floats, Ints


def _record(whole: str, real: str) -> np.dtype[Any]:
    return np.dtype([*((n, "i8") for n in whole.split()), *((n, "f8") for n in real.split())])


SERVER = _record(
    "slots backlog limit in_flight in_service first_waiting is_healthy checks picked "
    "answered good failed",
    "speed work since next_end turn estimate estimated_at area latency",
)
WHOLE = _record(
    "round changed traced held queued first_queued resting first_resting picks "
    "rejected all_answered all_failed",
    "now turn next_arrival next_check queue_since queue_area all_latency",
)
REQUEST = _record("", "size arrived sent")  # in service, `size` is the work at which it is done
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
    whole: Any  # one `WHOLE`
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
    whole = state.whole[0]
    state.resting[(whole.first_resting + whole.resting) % CONNECTIONS] = whole.now + seconds
    whole.resting += 1


@jit(fast=True)
def _fail(state: State) -> None:
    state.whole[0].held -= 1
    state.whole[0].all_failed += 1
    if state.has_users:
        _user_sends_after(state, RETRY)


@jit(fast=True)
def _send(state: State, k: int, size: float, arrived: float) -> None:
    server, now = state.servers[k], state.whole[0].now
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
def _grow_queue(whole: Any, by: int) -> None:
    whole.queue_area += (whole.now - whole.queue_since) * whole.queued
    whole.queue_since, whole.queued = whole.now, whole.queued + by
    whole.first_queued = (whole.first_queued + (by < 0)) % CONNECTIONS


@jit(fast=True)
def _arrive(state: State) -> None:
    """A request joins the router's queue. Its size is drawn whatever becomes of it."""
    whole, size = state.whole[0], 1.0
    if state.size_kind == EXPONENTIAL:
        size = state.arrivals.standard_exponential()
    elif state.size_kind == LOGNORMAL:
        size = math.exp(state.spread * (state.arrivals.standard_normal() - state.spread / 2))
    elif state.size_kind == TRACED:
        size = state.sizes[whole.traced]
    if len(state.gaps):
        whole.next_arrival += state.gaps[whole.traced]
        whole.traced = (whole.traced + 1) % len(state.gaps)
    elif not state.has_users:
        whole.next_arrival += state.arrivals.standard_exponential() / state.rate
    whole.held += 1
    if whole.held > CONNECTIONS:
        whole.rejected += 1
        _fail(state)
        return
    request = state.queue[(whole.first_queued + whole.queued) % CONNECTIONS]
    request.size, request.arrived = size, whole.now
    _grow_queue(whole, 1)


@jit(fast=True)
def _answer(state: State, k: int) -> None:
    server, whole, heap = state.servers[k], state.whole[0], state.serving[k]
    _advance(server, state.paces[k], whole.now)
    latency, own = whole.now - heap[0].arrived, whole.now - heap[0].sent
    _remove_first(server, heap)
    server.in_flight -= 1
    if server.in_flight > server.in_service:
        request = state.waiting[k, server.first_waiting]
        server.first_waiting = (server.first_waiting + 1) % CONNECTIONS
        _serve(server, heap, request.size, request.arrived, request.sent)
    _schedule(server, heap, state.paces[k])
    note_latency(server, whole.now, own)
    server.answered, server.latency = server.answered + 1, server.latency + own
    server.good += latency <= state.target * (1 + 1e-9)
    whole.held, whole.all_answered = whole.held - 1, whole.all_answered + 1
    whole.all_latency += latency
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
    whole = state.whole[0]
    whole.round += 1
    while whole.changed < len(state.changes) and state.changes[whole.changed, 0] <= whole.round:
        k = int(state.changes[whole.changed, 1])
        server = state.servers[k]
        server.speed, whole.changed = state.changes[whole.changed, 2], whole.changed + 1
        if server.speed == 0:
            for _ in range(server.in_flight):
                _fail(state)
            server.failed, server.in_flight, server.in_service = server.in_flight, 0, 0
        _schedule(server, state.serving[k], state.paces[k])
    for k in range(len(action)):
        state.servers[k].limit = action[k]


@jit(fast=True)
def _end_round(state: State, reward: Floats) -> None:
    whole, info = state.whole[0], state.info
    for k in range(len(reward)):
        server = state.servers[k]
        _advance(server, state.paces[k], whole.now)
        reward[k], info.in_flight[k] = server.good / state.interval, server.area / state.interval
        info.latency[k] = server.latency / server.answered if server.answered else math.nan
        info.answered[k] = server.answered / state.interval
        info.failures[k], info.healthy[k] = server.failed / state.interval, server.is_healthy
        server.good, server.answered, server.failed, server.area, server.latency = 0, 0, 0, 0.0, 0.0
    _grow_queue(whole, 0)
    info.queue[()] = whole.queue_area / state.interval
    info.rejected[()] = whole.rejected / state.interval
    whole.queue_area, whole.rejected = 0.0, 0


@jit(fast=True)
def step(state: State, action: Ints, reward: Floats) -> tuple[float, float]:
    _begin_round(state, action)
    whole, servers = state.whole[0], state.servers
    end = whole.round * state.interval
    while True:
        first, has_any_room = 0, False
        for k in range(len(servers)):
            first = k if servers[k].next_end < servers[first].next_end else first
            has_any_room |= has_room(servers[k])
        oldest = state.queue[whole.first_queued]
        if whole.queued and has_any_room:
            _grow_queue(whole, -1)
            k = route(state.router, servers, whole, state.routing)
            _send(state, k, oldest.size, oldest.arrived)
            continue
        gives_up = oldest.arrived + state.timeout if whole.queued else math.inf
        sends = state.resting[whole.first_resting] if whole.resting else whole.next_arrival
        whole.now = min(servers[first].next_end, gives_up, sends, whole.next_check, end)
        if whole.now == end:
            break
        if whole.now == gives_up:
            _grow_queue(whole, -1)
            whole.rejected += 1
            _fail(state)
        elif whole.now == whole.next_check:
            _check_health(servers)
            whole.next_check += state.check_every
        else:
            is_answer = whole.now == servers[first].next_end
            if is_answer:
                _answer(state, first)
            elif state.has_users:
                whole.first_resting = (whole.first_resting + 1) % CONNECTIONS
                whole.resting -= 1
            if state.has_users or not is_answer:
                _arrive(state)
    _end_round(state, reward)
    return reward.sum(), math.nan
