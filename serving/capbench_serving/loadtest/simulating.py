"""Playing fixed limits in the world `queues`, and what its parameters say of its servers."""

from collections.abc import Sequence
from typing import NotRequired, TypedDict

import numpy as np

import capbench
from capbench_serving.queues.parameters import CONNECTIONS, Server

Limits = tuple[int, ...]
"""For each server, the most requests in flight."""


class ServerParams(TypedDict):
    """A measured server, as `queues` takes it."""

    curve: dict[int, float]
    slots: NotRequired[int]
    backlog: NotRequired[int]


class QueueParams(TypedDict):
    """The parameters of `queues` that `fit` sets. The `load` has a `rate` or `users`."""

    servers: dict[str, ServerParams]
    sizes: str | dict[str, float]
    interval: float
    latency_target: float
    load: dict[str, float]
    queue_timeout: NotRequired[float | None]
    health_check: NotRequired[float]


def play_limits(
    params: QueueParams, limits: Sequence[int] | None, horizon: int, seed: int
) -> "capbench.Trial":
    """Play one trial. Without limits, the router alone spreads the requests."""
    allocation = [CONNECTIONS] * len(params["servers"]) if limits is None else list(limits)
    world = {"name": "queues", "params": params}
    return capbench.simulate(
        "fixed", world, horizon=horizon, seed=seed, params={"allocation": allocation}
    )


def peak_rate(params: QueueParams) -> float:
    """Return the most requests a second that all the servers together can answer."""
    return float(sum(max(server["curve"].values()) for server in params["servers"].values()))


def limits_within_target(params: QueueParams, share: float) -> Limits:
    """Return each server's highest load whose mean latency is within a share of the target."""
    loads = np.arange(1, CONNECTIONS + 1)
    limits = []
    for keys in params["servers"].values():
        server = Server.model_validate(keys)
        in_service = np.minimum(loads, server.slots)
        answers_a_second = in_service * server.paces()[in_service]
        mean_latency = loads / answers_a_second  # By Little's law.
        is_in_time = mean_latency <= share * params["latency_target"]
        is_accepted = loads <= server.slots + server.backlog
        limits.append(int(loads[is_in_time & is_accepted].max(initial=0)))
    return tuple(limits)
