"""The static limits with the most goodput in a world of `queues`, found by simulating it."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

import capbench
from capbench.worlds.queues.parameters import CONNECTIONS, Server

Params = Mapping[str, Any]
Limits = tuple[int, ...]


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
        is_fine = (latency <= share * params["latency_target"]) & (
            loads <= server.slots + server.backlog
        )
        found.append(int(loads[is_fine].max(initial=0)))
    return tuple(found)


def best_limits(
    score: Callable[[Limits], float], starts: Sequence[Limits], most: Sequence[int]
) -> Limits:
    """From the best of some starts, move one limit or all of them in ever smaller steps."""
    score = cache(score)
    best = max((tuple(map(min, start, most)) for start in starts), key=score)

    def moved(limit: int, factor: float, highest: int) -> int:
        return (
            min(math.ceil(limit * factor) or 1, highest)
            if factor > 1
            else math.floor(limit * factor)
        )

    for step in (1.5, 1.2, 1.2, 1.07, 1.07):
        for which in (range(len(best)), *([k] for k in range(len(best)))):
            for factor in (step, 1 / step, *([0.0] if step == 1.5 and len(which) == 1 else [])):
                for _ in range(8):
                    other = tuple(
                        moved(n, factor, most[k]) if k in which else n for k, n in enumerate(best)
                    )
                    if score(other) <= score(best):
                        break
                    best = other
    return best
