"""Which server gets the next request. Each rule is as its source has it; the limits are weights."""

import math
from typing import Any

from capbench import jit

ROUTERS = ("least-connections", "round-robin", "two-choices", "peak-ewma")
_LEAST_CONNECTIONS, _ROUND_ROBIN, _TWO_CHOICES, _PEAK_EWMA = range(4)
_DECAY = 10.0  # seconds, of the peak's moving average


@jit(fast=True)
def has_room(server: Any) -> bool:
    return bool(server.is_healthy and server.in_flight < server.limit)


@jit(fast=True)
def note_latency(server: Any, now: float, latency: float) -> float:
    """A latency above the estimate replaces it. Any other is mixed in, by the time passed."""
    kept = math.exp((server.estimated_at - now) / _DECAY)
    server.estimate = max(latency, kept * server.estimate + (1 - kept) * latency)
    server.estimated_at = now
    return float(server.estimate)


@jit(fast=True)
def _drawn(servers: Any, rng: Any, other_than: int) -> int:
    """One with room, by weight, or else `other_than`."""
    total = 0
    for k in range(len(servers)):
        total += servers[k].limit if k != other_than and has_room(servers[k]) else 0
    left = int(rng.random() * total)
    for k in range(len(servers)):
        left -= servers[k].limit if k != other_than and has_room(servers[k]) else 0
        if left < 0:
            return k
    return other_than


@jit(fast=True, inline=False)
def route(router: int, servers: Any, whole: Any, rng: Any) -> int:
    """A server with room, or -1."""
    if router >= _TWO_CHOICES:
        one = _drawn(servers, rng, -1)
        if one < 0:
            return -1
        other = _drawn(servers, rng, one if router == _PEAK_EWMA else -1)
        first, second = float(servers[one].in_flight), float(servers[other].in_flight)
        if router == _PEAK_EWMA:  # every reading decays the estimate
            first = (first + 1) * (note_latency(servers[one], whole.now, 0.0) + 1e-12)
            second = (second + 1) * (note_latency(servers[other], whole.now, 0.0) + 1e-12)
        return one if first / servers[one].limit <= second / servers[other].limit else other
    best, least = -1, math.inf
    for k in range(len(servers)):
        server = servers[k]
        if has_room(server):
            score = (server.in_flight + 1) / server.limit if server.in_flight else 0.0
            score = max(server.turn, whole.turn) if router == _ROUND_ROBIN else score
            if score < least or (score == least and server.picked < servers[best].picked):
                best, least = k, score
    if best >= 0:
        whole.picks += 1
        servers[best].picked = whole.picks  # so that ties rotate
        whole.turn, servers[best].turn = least, least + 1 / servers[best].limit
    return best
