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


@jit(fast=True)
def _better_of_two(servers: Any, now: float, rng: Any, by_latency: bool) -> int:
    one = _drawn(servers, rng, -1)
    if one < 0:
        return -1
    other = _drawn(servers, rng, one if by_latency else -1)
    first, second = float(servers[one].in_flight), float(servers[other].in_flight)
    if by_latency:  # every reading decays the estimate
        first = (first + 1) * (note_latency(servers[one], now, 0.0) + 1e-12)
        second = (second + 1) * (note_latency(servers[other], now, 0.0) + 1e-12)
    return one if first / servers[one].limit <= second / servers[other].limit else other


@jit(fast=True)
def _best_of_all(servers: Any, proxy: Any, by_turn: bool) -> int:
    """The one whose turn comes first, or else that with the fewest requests for its weight."""
    best, least = -1, math.inf
    for k in range(len(servers)):
        server = servers[k]
        if has_room(server):
            if by_turn:
                score = max(server.turn, proxy.turn)
            else:
                score = (server.in_flight + 1) / server.limit if server.in_flight else 0.0
            if score < least or (score == least and server.picked < servers[best].picked):
                best, least = k, score
    if best >= 0:
        proxy.picks += 1
        servers[best].picked = proxy.picks  # so that ties rotate
        proxy.turn, servers[best].turn = least, least + 1 / servers[best].limit
    return best


@jit(fast=True, inline=False)
def route(router: int, servers: Any, proxy: Any, rng: Any) -> int:
    """A server with room, or -1."""
    if router in (_TWO_CHOICES, _PEAK_EWMA):
        return _better_of_two(servers, proxy.now, rng, router == _PEAK_EWMA)
    return _best_of_all(servers, proxy, router == _ROUND_ROBIN)
