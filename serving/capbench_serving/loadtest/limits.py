"""The static limits with the most goodput in a world of `queues`, found by simulating it."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

import capbench
from capbench_serving.queues.parameters import CONNECTIONS, Server

Params = Mapping[str, Any]
Limits = tuple[int, ...]

_FACTORS = (1.5, 1.2, 1.2, 1.07, 1.07)  # by which limits move, in each pass of the search
_MOST_MOVES = 8  # in one direction


def played(
    params: Params, limits: Sequence[int] | None, horizon: int, seed: int
) -> "capbench.Trial":
    """Without limits, that is the plain router."""
    allocation = [CONNECTIONS] * len(params["servers"]) if limits is None else list(limits)
    world = {"name": "queues", "params": params}
    return capbench.simulate(
        "fixed", world, horizon=horizon, seed=seed, params={"allocation": allocation}
    )


def within_target(params: Params, share: float) -> Limits:
    """For each server, the most in flight whose mean latency is that share of the target."""
    found, loads = [], np.arange(1, CONNECTIONS + 1)
    for server in map(Server.model_validate, params["servers"].values()):
        served = np.minimum(loads, server.slots)
        latency = loads / (served * server.paces()[served])
        is_in_time = latency <= share * params["latency_target"]
        is_taken = loads <= server.slots + server.backlog
        found.append(int(loads[is_in_time & is_taken].max(initial=0)))
    return tuple(found)


def _moves(servers: int) -> Iterator[tuple[Sequence[int], float]]:
    """Which limits to multiply by what: all together, then each alone, in ever smaller steps."""
    for factor in _FACTORS:
        for which in (range(servers), *([k] for k in range(servers))):
            yield which, factor
            yield which, 1 / factor
            if factor == _FACTORS[0] and len(which) == 1:
                yield which, 0.0  # the others may do better without this server


def _moved(limit: int, factor: float, most: int) -> int:
    if factor > 1:
        return min(math.ceil(limit * factor) or 1, most)
    return math.floor(limit * factor)


def best_limits(
    score: Callable[[Limits], float], starts: Sequence[Limits], most: Sequence[int]
) -> Limits:
    """From the best of some starts, repeat each move for as long as the score rises."""
    score = cache(score)
    best = max((tuple(map(min, start, most)) for start in starts), key=score)
    for which, factor in _moves(len(best)):
        for _ in range(_MOST_MOVES):
            other = tuple(
                _moved(limit, factor, most[k]) if k in which else limit
                for k, limit in enumerate(best)
            )
            if score(other) <= score(best):
                break
            best = other
    return best
