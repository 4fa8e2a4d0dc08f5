"""Limits and a queue's timeout for a proxy, found by simulating the measured servers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import NamedTuple

from capbench import InputError
from capbench_serving.loadtest.fitting import Arm, is_rising, rounded
from capbench_serving.loadtest.fleet import Fleet
from capbench_serving.loadtest.limits import Limits, Params, best_limits, played, within_target
from capbench_serving.loadtest.split import aligned, figure
from capbench_serving.queues.parameters import CONNECTIONS, Server
from capbench_serving.queues.workload import limit_for_fleet, rate_of_users
from capbench_serving.tables.text import listed

_LEAST_REQUESTS = 25_000  # in one simulation
_SEARCH_ROUNDS, _SEARCH_SEED = 10, 10**9
_REPORT_ROUNDS, _REPORT_SEEDS = 100, range(5)
# As shares of the target: the timeouts to try, and the mean latencies at the limits to start from.
_TIMEOUTS = (0.5, 0.3, 0.2, 0.12, 0.07, 0.04, 0.02)
_STARTS = (0.3, 0.45, 0.6, 0.75, 0.9, 1)
_SURGE, _SURGE_WEIGHT = 1.5, 0.2  # limits must also hold at this multiple of the peak
_MOST_EVENTS = 2 * 10**10  # in all simulations together, which then take some twenty minutes
_USUAL_HEALTH_CHECK = 2.0  # seconds, as in `queues`


@dataclass(frozen=True)
class Advice:
    """`params` are those of `queues`, with the timeout that is recommended."""

    params: Params
    limits: Limits
    summary: str
    warnings: list[str]


class _Service(NamedTuple):
    """What users get, as means over some seeds."""

    goodput: float
    latency_mean: float
    latency_p99: float
    failed: float

    def row(self, name: str) -> tuple[str, ...]:
        latencies = f"{self.latency_mean:.3g} s", f"{self.latency_p99:.3g} s"
        return name, figure(self.goodput), *latencies, f"{self.failed:.1%}"


def advise(arms: Sequence[Arm], fleet: Fleet, given: Params) -> Advice:
    """`given` has the load, and any other parameters of `queues` that the user sets."""
    params = {**fleet.params, **given}
    arms = [arm for arm in arms if arm.name in params["servers"]]
    _check(params)
    limits, params["queue_timeout"] = _search(params, arms)
    plain, ours = _service(params, None), _service(params, limits)

    warnings = []
    at_the_edge = [
        arm.name
        for arm, limit in zip(arms, limits, strict=True)
        if limit >= max(arm.curve) and not arm.failing and is_rising(arm.means)
    ]
    if at_the_edge:
        warnings.append(f"the limit is the highest load measured on {listed(at_the_edge)}")
    if ours.failed > 0.01:
        warnings.append(
            f"the limits turn {ours.failed:.0%} of requests away, so that the rest are in time. "
            "This load needs more servers or a longer target"
        )
    summary = "\n".join([*fleet.assumptions, "", _summary(params, limits, plain, ours)])
    return Advice(params, limits, summary, warnings)


def _peak(params: Params) -> float:
    """The most requests a second that the servers can answer."""
    return float(sum(max(server["curve"].values()) for server in params["servers"].values()))


def _horizon(params: Params, least: int) -> int:
    """The rounds in which the servers answer enough requests."""
    rate = min(params["load"].get("rate", math.inf), _peak(params))
    return math.ceil(max(_LEAST_REQUESTS / rate / params["interval"], least))


def _check(params: Params) -> None:
    played(params, None, horizon=1, seed=0)  # the environment checks what the user has set
    target = params["latency_target"]
    if not any(within_target(params, 1)):
        lowest = [min(server["curve"].items()) for server in params["servers"].values()]
        fastest = min(load / rate for load, rate in lowest)
        raise InputError(
            f"no server can meet the target of {target:g} s: one answer takes {fastest:.3g} s"
        )
    if _peak(params) * target > 100 * CONNECTIONS:
        raise InputError(f"a target of {target:g} s is too long to simulate. Is its unit right?")
    _check_effort(params)


def _requests_a_second(params: Params) -> float:
    """Return the most that the load sends, with the shortest timeout that the search may try."""
    load = params["load"]
    if "rate" in load:
        return float(load["rate"])
    servers = {name: Server.model_validate(keys) for name, keys in params["servers"].items()}
    timeout = params.get("queue_timeout", min(_TIMEOUTS) * params["latency_target"])
    return rate_of_users(load["users"], servers, [], math.inf if timeout is None else timeout)


def _check_effort(params: Params) -> None:
    """Refuse a search that would not end, by an estimate of its rounds, requests and checks."""
    server_count = len(params["servers"])
    interval = params["interval"]
    health_check = params.get("health_check", _USUAL_HEALTH_CHECK)
    requests = _requests_a_second(params)
    # The search scores each start with each timeout, and tries ten moves of each limit and of all.
    scores = len(_STARTS) * len(_TIMEOUTS) + 10 * (server_count + 1)
    answered_a_round = min(requests, _peak(params)) * interval
    rounds_for_requests = _LEAST_REQUESTS / max(answered_a_round, 1e-100)
    rounds = 2 * scores * max(rounds_for_requests, _SEARCH_ROUNDS)
    rounds += 2 * len(_REPORT_SEEDS) * max(rounds_for_requests, _REPORT_ROUNDS)
    # Half of the search plays the load, and half a surge. The end of a round is an event too.
    mean_rate = (requests + _SURGE * _peak(params)) / 2 + 1 / health_check
    events = rounds * (1 + mean_rate * interval)
    limit = limit_for_fleet(_MOST_EVENTS, server_count)
    if events > limit:
        ((flag, amount),) = params["load"].items()
        raise InputError(
            f"finding the limits would take about {events:.1g} simulated events, and the limit is "
            f"{limit:,}. That number follows from --{flag} {amount:g}, environment.interval "
            f"{interval:g}, environment.health_check {health_check:g}, and {server_count:,} "
            f"servers that peak at {_peak(params):.4g} requests a second"
        )


def _goodput(params: Params, limits: Limits) -> float:
    horizon = _horizon(params, _SEARCH_ROUNDS)
    return float(played(params, limits, horizon, _SEARCH_SEED).measures["value"]) / horizon


def _score(params: Params, timeout: float, limits: Limits) -> float:
    usual = {**params, "queue_timeout": timeout}
    surge = {**usual, "load": {"rate": _SURGE * _peak(params)}}
    return _goodput(usual, limits) + _SURGE_WEIGHT * _goodput(surge, limits)


def _search(params: Params, arms: Sequence[Arm]) -> tuple[Limits, float]:
    """The best limits, none of them beyond the load test, and the timeout to go with them."""
    most = [
        min(arm.most, max(arm.curve), CONNECTIONS) if can_meet_target else 0
        for arm, can_meet_target in zip(arms, within_target(params, 1), strict=True)
    ]
    starts = [tuple(map(min, within_target(params, share), most)) for share in _STARTS]
    timeouts = [max(rounded(share * params["latency_target"], 1), 0.001) for share in _TIMEOUTS]
    if "queue_timeout" in params:
        timeouts = [params["queue_timeout"]]
    scores = {each: max(_score(params, each, start) for start in starts) for each in timeouts}
    # The longest timeout that costs under 1%, since a request that waits has not yet failed.
    timeout = next(each for each in scores if scores[each] >= 0.99 * max(scores.values()))
    return best_limits(partial(_score, params, timeout), starts, most), timeout


def _service(params: Params, limits: Limits | None) -> _Service:
    """On other seeds than the one that chose the limits."""
    horizon = _horizon(params, _REPORT_ROUNDS)
    trials = [played(params, limits, horizon, seed).measures for seed in _REPORT_SEEDS]

    def mean(column: str) -> float:
        return fmean(trial[column] or 0 for trial in trials)

    return _Service(
        goodput=mean("value") / horizon,
        latency_mean=mean("metrics.latency_mean"),
        latency_p99=mean("metrics.latency_p99"),
        failed=mean("metrics.failed"),
    )


def _gain(plain: float, ours: float) -> str:
    if plain <= ours / 3:
        return "Least connections alone collapses at this load."
    gain = f"The gain over least connections is {ours / plain - 1:z.1%}."
    return f"{gain} The limits are for when the load rises." if ours < 1.01 * plain else gain


def _summary(params: Params, limits: Limits, plain: _Service, ours: _Service) -> str:
    ((kind, amount),) = params["load"].items()
    load = f"{amount:g} requests a second" if kind == "rate" else f"{amount:,} users"
    seconds = params["queue_timeout"]
    timeout = "" if seconds is None else f", and the queue's timeout {seconds:g} s"
    header = ("", "goodput", "mean latency", "p99", "failed")
    lines = [
        f"For {load}, where the servers peak at {_peak(params):.4g} requests a second:",
        aligned([("server", "limit"), *zip(params["servers"], map(str, limits), strict=True)]),
        f"Make each limit the server's weight too{timeout}.",
        "",
        aligned([header, plain.row("least connections alone"), ours.row("with these limits")]),
        "Goodput is the requests a second that meet the target. "
        + _gain(plain.goodput, ours.goodput),
    ]
    return "\n".join(lines)
