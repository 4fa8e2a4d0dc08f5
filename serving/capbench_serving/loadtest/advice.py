"""Limits and a queue's timeout for a proxy, with what they gain and when to doubt them."""

from collections.abc import Sequence
from typing import NamedTuple

from capbench_serving.loadtest.curves import is_rising
from capbench_serving.loadtest.fitting import Arm
from capbench_serving.loadtest.fleet import Fleet
from capbench_serving.loadtest.printing import aligned, number_text
from capbench_serving.loadtest.search import Service, search, service_of
from capbench_serving.loadtest.simulating import Limits, QueueParams, peak_rate
from capbench_serving.tables.text import listed

_MANY_FAILURES = 0.01  # A greater share of requests turned away gets a warning.


class Advice(NamedTuple):
    """The limits, and the world that they are for. Its `queue_timeout` is the recommended one."""

    params: QueueParams
    limits: Limits
    summary: str
    warnings: list[str]


def advise(arms: Sequence[Arm], fleet: Fleet) -> Advice:
    """Find the best limits by simulating the fleet, and compare them with having none."""
    arms = [arm for arm in arms if arm.name in fleet.params["servers"]]
    solution = search(fleet.params, arms)
    params: QueueParams = {**fleet.params, "queue_timeout": solution.queue_timeout}
    without_limits = service_of(params, None)
    with_limits = service_of(params, solution.limits)
    lines = [
        *fleet.assumptions,
        "",
        *_limits_in_words(params, solution.limits),
        "",
        *_comparison(without_limits, with_limits),
    ]
    warnings = _warnings(arms, solution.limits, with_limits)
    return Advice(params, solution.limits, "\n".join(lines), warnings)


def _warnings(arms: Sequence[Arm], limits: Limits, service: Service) -> list[str]:
    at_the_edge = []
    for arm, limit in zip(arms, limits, strict=True):
        if limit >= max(arm.curve) and not arm.failing_load and is_rising(arm.means):
            at_the_edge.append(arm.name)
    warnings = []
    if at_the_edge:
        warnings.append(f"the limit is the highest load measured on {listed(at_the_edge)}")
    if service.failed > _MANY_FAILURES:
        warnings.append(
            f"the limits turn {service.failed:.0%} of requests away, so that the rest are in time. "
            "This load needs more servers or a longer target"
        )
    return warnings


def _limits_in_words(params: QueueParams, limits: Limits) -> list[str]:
    if "rate" in params["load"]:
        load = f"{params['load']['rate']:g} requests a second"
    else:
        load = f"{params['load']['users']:,} users"
    timeout = params["queue_timeout"]
    and_timeout = "" if timeout is None else f", and the queue's timeout {timeout:g} s"
    rows = [("server", "limit"), *zip(params["servers"], map(str, limits), strict=True)]
    return [
        f"For {load}, where the servers peak at {peak_rate(params):.4g} requests a second:",
        aligned(rows),
        f"Make each limit the server's weight too{and_timeout}.",
    ]


def _comparison(without_limits: Service, with_limits: Service) -> list[str]:
    rows = [
        ["", "goodput", "mean latency", "p99", "failed"],
        ["least connections alone", *_cells(without_limits)],
        ["with these limits", *_cells(with_limits)],
    ]
    gain = _gain_in_words(without_limits.goodput, with_limits.goodput)
    return [aligned(rows), f"Goodput is the requests a second that meet the target. {gain}"]


def _cells(service: Service) -> list[str]:
    return [
        number_text(service.goodput),
        f"{service.latency_mean:.3g} s",
        f"{service.latency_p99:.3g} s",
        f"{service.failed:.1%}",
    ]


def _gain_in_words(without_limits: float, with_limits: float) -> str:
    if without_limits <= with_limits / 3:
        return "Least connections alone collapses at this load."
    sentence = f"The gain over least connections is {with_limits / without_limits - 1:z.1%}."
    if with_limits < 1.01 * without_limits:
        sentence += " The limits are for when the load rises."
    return sentence
