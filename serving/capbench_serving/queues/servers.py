"""One server, which shares its speed equally among the requests in service.

So all of them gain work at the same pace. The server counts that `work` since the start, and a
request is done when the count has risen by its size.
"""

import math

from capbench import jit
from capbench_serving.arrays import Floats, Records
from capbench_serving.queues.state import Request, ServerState

# As in HAProxy, this many checks in a row take a server out and bring it back.
_CHECKS_TO_FALL = 3
_CHECKS_TO_RISE = 2


@jit(fast=True)
def count_until(server: ServerState, paces: Floats, now: float) -> None:
    """Bring a server's sums up to date. Call this before its requests change."""
    elapsed = now - server.counted_until
    server.work += elapsed * server.speed * paces[server.in_service]
    server.in_flight_area += elapsed * server.in_flight
    server.counted_until = now


@jit(fast=True)
def schedule_answer(server: ServerState, heap: Records[Request], paces: Floats) -> None:
    """Work out when a server answers next. Call this after its requests or its speed change."""
    server.next_answer_at = math.inf
    if server.in_service:
        work_left = max(heap[0].work - server.work, 0.0)
        pace = server.speed * paces[server.in_service]
        server.next_answer_at = server.counted_until + work_left / pace


@jit(fast=True)
def start_service(
    server: ServerState, heap: Records[Request], size: float, arrived_at: float, sent_at: float
) -> None:
    """Push a request on the heap of those in service."""
    done_at_work = server.work + size
    place = server.in_service
    while place:
        parent = (place - 1) // 2
        if not heap[parent].work > done_at_work:
            break
        heap[place] = heap[parent]
        place = parent
    heap[place].work = done_at_work
    heap[place].arrived_at = arrived_at
    heap[place].sent_at = sent_at
    server.in_service += 1


@jit(fast=True)
def end_service(server: ServerState, heap: Records[Request]) -> None:
    """Pop the request on top of the heap. The last one sinks from there to its place."""
    server.in_service -= 1
    last = server.in_service
    place = 0
    while 2 * place + 1 < last:
        child = 2 * place + 1
        if child + 1 < last and heap[child + 1].work < heap[child].work:
            child += 1
        if heap[child].work >= heap[last].work:
            break
        heap[place] = heap[child]
        place = child
    heap[place] = heap[last]


@jit(fast=True)
def check_health(server: ServerState) -> None:
    """Probe a server. The proxy changes its belief after enough contrary checks in a row."""
    is_alive = server.speed > 0
    if is_alive == server.is_healthy:
        server.contrary_checks = 0
        return
    server.contrary_checks += 1
    if server.contrary_checks == (_CHECKS_TO_FALL if server.is_healthy else _CHECKS_TO_RISE):
        server.is_healthy = 1 - server.is_healthy
        server.contrary_checks = 0
