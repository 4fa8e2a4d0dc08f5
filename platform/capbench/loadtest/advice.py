"""Limits and a queue's timeout for a proxy, found by simulating the measured servers."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean, median
from typing import Any

from capbench.errors import InputError
from capbench.loadtest.choices import Choices
from capbench.loadtest.draft import flow, loaded
from capbench.loadtest.fitting import Arm, is_rising, reward_at, rounded
from capbench.loadtest.limits import Limits, Params, best_limits, played, within_target
from capbench.loadtest.measurements import LoadTest
from capbench.loadtest.split import aligned, figure
from capbench.tables.cells import SECONDS
from capbench.tables.text import listed, printable
from capbench.worlds.queues.parameters import CONNECTIONS

_ROUNDS, _REQUESTS = 100, 25_000  # the least of each in one simulation
_TIMEOUTS = (0.5, 0.3, 0.2, 0.12, 0.07, 0.04, 0.02)  # of the target
_SURGE, _SURGE_WEIGHT = 1.5, 0.2  # limits must also hold at this multiple of the peak
_Z99, _MOST_OVER_MEAN = 2.326, 12


@dataclass(frozen=True)
class Advice:
    """`params` are those of `queues`, with the timeout that is recommended."""

    params: Params
    limits: Limits
    summary: str
    warnings: list[str]


def _over_mean(arms: Sequence[Arm], test: LoadTest, size: float) -> float | None:
    """The measured latency over the mean that Little's law gives, at the arms' lowest loads."""
    if not test.time_unit or _is_partial(test.latency_name):
        return None
    lowest, unit = [(arm, min(arm.latency)) for arm in arms if arm.latency], SECONDS[test.time_unit]
    ratios = [
        arm.latency[n] * unit / (n * size / arm.means[n]) for arm, n in lowest if arm.means[n]
    ]
    return median(ratios) if ratios else None


def _spread(ratio: float | None, test: LoadTest) -> float | None:
    """Of log-normal sizes whose 99th percentile is that multiple of their mean."""
    if ratio is None or "99" not in test.latency_name or not 1 <= ratio <= _MOST_OVER_MEAN:
        return None
    return rounded(_Z99 - math.sqrt(_Z99**2 - 2 * math.log(ratio)), 2)


def _is_partial(latency: str) -> bool:
    return bool(re.search(r"(?i)ttft|tpot|(?<![a-z])itl|token", latency))


def _world(
    arms: Sequence[Arm], test: LoadTest, choices: Choices, said: list[str]
) -> dict[str, Any]:
    """All parameters but the load. `said` gets a sentence for each that is not plain."""
    if choices.latency_target is None:
        raise InputError(
            "--rate and --users need --latency-target, the time that an answer may take"
        )
    if choices.latency_column and _is_partial(choices.latency_column):
        raise InputError("with --rate or --users, the latency target is for a whole answer")
    if not test.time_unit:
        raise InputError("give --time-unit, that of --latency-target and of any latency column")
    size = choices.request_size or test.request_size
    if size is None and re.search("(?i)tok", test.reward_name):
        raise InputError("give --request-size: the tokens of an answer, which the table lacks")
    ratio = _over_mean(arms, test, size or 1)
    is_on_trust = test.is_from_a_tool or choices.request_size
    if ratio is not None and not is_on_trust and not 0.3 <= ratio <= _MOST_OVER_MEAN:
        raise InputError(
            f"{test.latency_name} is {ratio:.3g} times the load over {test.reward_name}, so those "
            "are not requests in flight and requests a second. For tokens give --request-size"
        )
    target, spread = choices.latency_target * SECONDS[test.time_unit], _spread(ratio, test)
    said.append(f"The target is {target:g} s for a whole answer, waiting included.")
    said += [
        f"An answer has {size:.4g} tokens."
        if size
        else f"{test.reward_name!r} counts requests a second."
    ]
    origin = "assumed" if spread is None else f"from {test.latency_name}"
    spread = 0.2 if spread is None else spread
    said.append(f"Requests differ in size, with a log-normal σ of {spread:g} ({origin}).")
    servers: dict[str, Any] = {}
    for arm in (arm for arm in arms if arm.most and max(arm.curve.values()) > 0):
        loads = {min(n, CONNECTIONS) for n in arm.curve}
        curve = {
            n: rounded(max(reward_at(arm.curve, n), 1e-6) / (size or 1), 5) for n in sorted(loads)
        }
        servers[arm.name] = {"curve": curve}
        if arm.failing and arm.failing > arm.most:  # as late as the test allows, to claim no more
            slots = min(max(math.ceil(arm.failing) - 1, arm.most), CONNECTIONS)
            servers[arm.name] |= {"slots": slots, "backlog": 0}
    if not servers:
        raise InputError("no arm has a load without errors")
    sizes, interval = {"lognormal": spread}, rounded(4 * target, 1)
    return {"servers": servers, "sizes": sizes, "interval": interval, "latency_target": target}


def _horizon(load: Params, peak: float, interval: float, least: int) -> int:
    """The rounds in which the servers answer `_REQUESTS`."""
    return math.ceil(max(_REQUESTS / min(load.get("rate", peak), peak) / interval, least))


def advise(
    arms: Sequence[Arm], test: LoadTest, choices: Choices, load: Params, changed: Params
) -> Advice:
    """`changed` has the parameters that the user sets."""
    said: list[str] = []
    params = {**_world(arms, test, choices, said), "load": dict(load), **changed}
    played(params, None, 1, 0)  # which checks what the user sets
    target, by_name = params["latency_target"], {arm.name: arm for arm in arms}
    arms = [by_name[name] for name in params["servers"]]
    peak = sum(max(server["curve"].values()) for server in params["servers"].values())
    if not any(able := within_target(params, 1)):
        least = min(
            1 / next(iter(s["curve"].values())) * next(iter(s["curve"]))
            for s in params["servers"].values()
        )
        raise InputError(
            f"no server can meet the target of {target:g} s: one answer takes {least:.3g} s"
        )
    if peak * target > 100 * CONNECTIONS:
        raise InputError(f"a target of {target:g} s is too long to simulate. Is its unit right?")

    def goodput(limits: Limits, timeout: float, load: Params) -> float:
        horizon = _horizon(load, peak, params["interval"], _ROUNDS // 10)
        trial = played({**params, "load": load, "queue_timeout": timeout}, limits, horizon, 10**9)
        return float(trial.measures["value"]) / horizon

    def score(timeout: float, limits: Limits) -> float:
        surge = goodput(limits, timeout, {"rate": _SURGE * peak})
        return goodput(limits, timeout, load) + _SURGE_WEIGHT * surge

    timeouts = [max(rounded(share * target, 1), 0.001) for share in _TIMEOUTS]
    timeouts = [changed["queue_timeout"]] if "queue_timeout" in changed else timeouts
    most = [min(arm.most, max(arm.curve), CONNECTIONS) for arm in arms]  # never beyond the test
    most = [n if is_able else 0 for n, is_able in zip(most, able, strict=True)]
    starts = [within_target(params, share) for share in (0.3, 0.45, 0.6, 0.75, 0.9, 1)]
    starts = [tuple(map(min, start, most)) for start in starts]
    # The longest timeout that costs under 1%, since a request that waits has not yet failed.
    scores = [max(score(timeout, start) for start in starts) for timeout in timeouts]
    timeout = next(t for t, s in zip(timeouts, scores, strict=True) if s >= 0.99 * max(scores))
    limits = best_limits(partial(score, timeout), starts, most)
    params["queue_timeout"] = timeout
    pairs = zip(arms, limits, strict=True)
    edge = [a.name for a, n in pairs if n >= max(a.curve) and not a.failing and is_rising(a.means)]
    warnings = [f"the limit is the highest load measured on {listed(edge)}"] if edge else []
    summary = "\n".join([*said, "", _summary(params, limits, peak, warnings)])
    return Advice(params, limits, summary, warnings)


def _summary(params: Params, limits: Limits, peak: float, warnings: list[str]) -> str:
    """On other seeds than those that chose the limits."""
    ((kind, amount),) = params["load"].items()
    load = f"{amount:g} requests a second" if kind == "rate" else f"{amount:,} users"
    rows, goodputs = [("", "goodput", "mean latency", "p99", "failed")], []
    horizon = _horizon(params["load"], peak, params["interval"], _ROUNDS)
    for name, own in (("least connections alone", None), ("with these limits", limits)):
        trials = [played(params, own, horizon, seed).measures for seed in range(5)]
        goodputs.append(fmean(trial["value"] for trial in trials) / horizon)
        columns = ("latency_mean", "latency_p99", "failed")
        mean, p99, failed = (fmean(t[f"metrics.{c}"] or 0 for t in trials) for c in columns)
        rows.append((name, figure(goodputs[-1]), f"{mean:.3g} s", f"{p99:.3g} s", f"{failed:.1%}"))
    if failed > 0.01:  # that of the limits, which came last
        warnings.append(
            f"the limits turn {failed:.0%} of requests away, so that the rest are in time. "
            "This load needs more servers or a longer target"
        )
    plain, ours = goodputs
    gain = "Least connections alone collapses at this load."
    if plain > ours / 3:
        gain = f"The gain over least connections is {ours / plain - 1:z.1%}."
        gain += " The limits are for when the load rises." if ours < 1.01 * plain else ""
    timeout = params["queue_timeout"]
    return "\n".join(
        [
            f"For {load}, where the servers peak at {peak:.4g} requests a second:",
            aligned([("server", "limit"), *zip(params["servers"], map(str, limits), strict=True)]),
            "Make each limit the server's weight too"
            + ("." if timeout is None else f", and the queue's timeout {timeout:g} s."),
            "",
            aligned(rows),
            f"Goodput is the requests a second that meet the target. {gain}",
        ]
    )


def scenario_text(
    advice: Advice, keys: Mapping[str, Any], heading: Sequence[str], output: Path
) -> str:
    """`keys` are those of the scenario that the user sets."""
    own = {"description": "A load test, behind a proxy.", "horizon": 600, "seeds": 20, **keys}
    params = dict(advice.params)
    lines = [f"# {printable(text)}" for text in heading]
    lines += [f"{key}: {flow(value)}" for key, value in own.items()]
    lines += ["environment:", "  name: queues", "  params:", "    servers:"]
    lines += [
        f"      {flow(name)}: {flow(server)}" for name, server in params.pop("servers").items()
    ]
    lines += [f"    {key}: {flow(value)}" for key, value in params.items()]
    rows = [
        {"name": "uniform", "label": "no-limits"},
        {"name": "fixed", "label": "static-limits", "params": {"allocation": list(advice.limits)}},
        "limit-ts",
    ]
    text = "\n".join([*lines, "policies:", *(f"  - {flow(row)}" for row in rows), ""])
    loaded(text, output, {})
    return text


def haproxy_lines(advice: Advice) -> str:
    """A limit of 0 is a weight of 0, since to HAProxy `maxconn 0` means no limit."""
    timeout = advice.params["queue_timeout"]
    lines = ["balance leastconn", "option abortonclose"]
    lines.append(
        "timeout queue " + ("24d" if timeout is None else f"{max(round(timeout * 1000), 1)}ms")
    )
    scale, names = min(256 / max(*advice.limits, 1), 1), list[str]()
    for name, limit in zip(advice.params["servers"], advice.limits, strict=True):
        names.append(name := re.sub(r"[^A-Za-z0-9_.-]+", "-", name).strip("-") or "server")
        name += f":{names.count(name)}" if names.count(name) > 1 else ""
        weight = math.ceil(limit * scale - 1e-9)
        lines.append(f"server {name} HOST:PORT check maxconn {max(limit, 1)} weight {weight}")
    return "\n".join(["backend servers", *(f"    {line}" for line in lines)])
