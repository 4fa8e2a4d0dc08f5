"""The environment `queues`: its parameters, its state and its measures."""

import math
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np

import capbench
from capbench_serving.arrays import Floats
from capbench_serving.queues import events, workload
from capbench_serving.queues.parameters import CONNECTIONS, Change, Load, Lognormal, Server, checked
from capbench_serving.queues.routers import ROUTERS

_MOST_SERVERS = 1000
_SIZES = {"fixed": events.FIXED, "exponential": events.EXPONENTIAL, "trace": events.TRACED}


@lru_cache(maxsize=4)
def _trace(path: Path, stamp: object) -> tuple[Floats, Floats | None]:
    """The seconds after each request, and its size. After the last, the trace begins again."""
    from capbench_serving.tables.traces import read_trace  # It loads pandas, which is slow.

    times, sizes = read_trace(path)
    return np.append(np.diff(times), times[-1] / (len(times) - 1)), sizes


def _changes(given: Sequence[Any], names: list[str]) -> list[Change]:
    changes = [checked(Change, each, f"changes[{place}]") for place, each in enumerate(given)]
    for change in changes:
        if change.server not in names:
            cause = f"{change.server!r} is none of the servers {', '.join(names)}"
            raise capbench.InputError(f"changes: {cause}")
    return changes


def _change_rows(changes: Sequence[Change], names: list[str]) -> Floats:
    rows = [(c.at, names.index(c.server), c.speed) for c in sorted(changes, key=lambda c: c.at)]
    return np.array(rows, np.float64).reshape(-1, 3)


def _proxy(demand: Load, health_check: float) -> Any:
    """Its record at the start, when all users are about to send."""
    proxy = np.zeros(1, events.PROXY)
    proxy["resting"] = demand.users or 0
    proxy["next_arrival"] = math.inf if demand.users else 0.0
    proxy["next_check"] = health_check / 2
    return proxy


def _servers(fleet: Sequence[Server]) -> Any:
    """Their records at the start, when they are idle."""
    servers = np.zeros(len(fleet), events.SERVER)
    servers["slots"] = [server.slots for server in fleet]
    servers["backlog"] = [server.backlog for server in fleet]
    servers["speed"] = servers["is_healthy"] = 1
    servers["next_end"] = math.inf
    return servers


class Queues(capbench.CompiledEnvironment):
    """Single requests behind a router. An action is each server's limit, and also its weight.

    A reward is the requests a second that a server answered within the latency target.

    Args:
        servers: by name, ``{curve: {in flight: requests a second}}`` or ``{seconds: S}``. Either
            may have ``slots``, beyond which requests wait at the server, and a ``backlog`` of
            those, beyond which it refuses them.
        load: ``{rate: R}`` for Poisson arrivals, ``{users: N}`` who each send again at once, or
            ``{trace: FILE, speed: X}``.
        sizes: of requests, with a mean of 1: ``{lognormal: σ}``, ``fixed``, ``exponential`` or
            ``trace``. By default a trace's own, if it has them, or else ``{lognormal: 0.2}``.
        interval: the seconds of a round.
        latency_target: in seconds, the router's queue included.
        queue_timeout: the most seconds in the router's queue; null waits for ever.
        health_check: the seconds between checks. Three take a dead server out, and two bring it
            back.
        changes: each as ``{at: ROUND, server: NAME, speed: X}``. A speed of 0 is death.
    """

    kernels = capbench.Kernels(step=events.step)
    is_cheap_to_make = True
    quantities: ClassVar = {
        "value": capbench.Quantity("goodput", unit="requests/s", better="higher", per_round=True),
        "latency_mean": capbench.Quantity("mean latency", unit="s", better="lower"),
        "latency_p50": capbench.Quantity("median latency", unit="s", better="lower"),
        "latency_p99": capbench.Quantity("p99 latency", unit="s", better="lower"),
        "failed": capbench.Quantity("share of requests that failed", better="lower"),
    }

    def __init__(
        self,
        rng: np.random.Generator,
        horizon: int,
        *,
        servers: dict[Any, Any] | None = None,
        load: dict[str, int | float | Path] | None = None,
        sizes: Literal["fixed", "exponential", "trace"] | dict[str, float] | None = None,
        interval: float = 5.0,
        latency_target: float = 1.5,
        queue_timeout: float | None = 0.1,
        router: Literal[
            "least-connections", "round-robin", "two-choices", "peak-ewma"
        ] = "least-connections",
        health_check: float = 2.0,
        changes: Sequence[dict[str, Any]] = (),
    ) -> None:
        if servers is None:
            servers = {
                "large": {"curve": {1: 2.7, 16: 27, 64: 50}},
                "fixed": {"slots": 8, "seconds": 0.25},
            }
        fleet = [checked(Server, keys, f"servers.{name}") for name, keys in servers.items()]
        demand = checked(Load, {"rate": 60} if load is None else load, "load")
        timeout = math.inf if queue_timeout is None else queue_timeout
        if not 1 <= len(fleet) <= _MOST_SERVERS:
            raise capbench.InputError(f"servers must have from 1 to {_MOST_SERVERS:,} servers")
        if not (0 < interval < 1e9 and latency_target > 0 and health_check > 0 and timeout >= 0):
            raise capbench.InputError(
                "interval, latency_target and health_check must be seconds above 0, and "
                "queue_timeout 0 or more"
            )
        gaps, traced = np.empty(0), None
        if demand.trace:
            stat = demand.trace.stat()
            gaps, traced = _trace(demand.trace, (stat.st_ino, stat.st_mtime_ns, stat.st_size))
        sizes = sizes or ({"lognormal": 0.2} if traced is None else "trace")
        if sizes == "trace" and traced is None:
            raise capbench.InputError("sizes: `trace` needs a load from a trace that has sizes")

        count = len(fleet)
        names = list(map(str, servers))
        timeline = _changes(changes, names)
        if demand.users:
            cause = f"load.users: {demand.users:,} users on servers of this speed can make"
            by_name = dict(zip(names, fleet, strict=True))
            rate = workload.rate_of_users(demand.users, by_name, timeline, timeout)
        elif demand.rate:
            cause = f"load.rate: {demand.rate:g} requests a second make"
            rate = demand.rate
        else:
            cause = f"load.trace: its requests, at a speed of {demand.speed:g}, make"
            rate = demand.speed / gaps.mean()
        workload.check_events(cause, rate, interval, count)
        cause = f"health_check: a check every {health_check:g} s makes"
        workload.check_events(cause, 1 / health_check, interval, count)

        arrivals, routing = map(np.random.default_rng, rng.integers(2**63, size=2))
        self.info = events.Info(
            in_flight=np.zeros(count),
            latency=np.full(count, math.nan),
            answered=np.zeros(count),
            failures=np.zeros(count),
            healthy=np.ones(count, np.int64),
            queue=np.zeros(()),
            rejected=np.zeros(()),
        )
        self.state = events.State(
            arrivals=arrivals,
            routing=routing,
            proxy=_proxy(demand, health_check),
            servers=_servers(fleet),
            paces=np.array([server.paces() for server in fleet]),
            serving=np.empty((count, CONNECTIONS), events.REQUEST),
            waiting=np.empty((count, CONNECTIONS), events.REQUEST),
            queue=np.empty(CONNECTIONS, events.REQUEST),
            resting=np.zeros(CONNECTIONS),
            histogram=np.zeros(events.BINS, np.int64),
            info=self.info,
            changes=_change_rows(timeline, names),
            gaps=gaps / demand.speed,
            sizes=np.empty(0) if traced is None else traced,
            rate=float(demand.rate or 0),
            has_users=demand.users is not None,
            size_kind=_SIZES[sizes] if isinstance(sizes, str) else events.LOGNORMAL,
            spread=0.0 if isinstance(sizes, str) else checked(Lognormal, sizes, "sizes").lognormal,
            router=ROUTERS.index(router),
            interval=float(interval),
            target=float(latency_target),
            timeout=float(timeout),
            check_every=float(health_check),
        )
        self.problem = capbench.Problem(
            arms=count,
            plays=count * CONNECTIONS,
            horizon=horizon,
            sigma=math.sqrt(self.state.paces[:, 1].mean() / interval),  # of one user's count
            extra={"interval": interval, "latency_target": latency_target},
        )

    def measures(self) -> dict[str, float | None]:
        """Percentiles are from a histogram, and within 0.3% of the true ones."""
        proxy, counts = self.state.proxy[0], self.state.histogram.cumsum()
        answered, failed = int(proxy["all_answered"]), int(proxy["all_failed"])
        bins = np.searchsorted(counts, np.array([0.5, 0.99]) * answered) + 0.5
        median, p99 = events.LEAST_LATENCY * np.exp(bins * events.BIN_WIDTH)
        return {
            "latency_mean": proxy["all_latency"] / answered if answered else None,
            "latency_p50": median if answered else None,
            "latency_p99": p99 if answered else None,
            "failed": failed / (answered + failed) if answered + failed else None,
        }
