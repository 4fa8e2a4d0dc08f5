"""`limit-ts` on fleets drawn at random, against the best static limits and least connections.

python benchmarks/fleets.py FIRST COUNT    The policy was developed on the fleets 0 to 199.
python benchmarks/fleets.py SCENARIO       Its best limits for each phase, as `phases` takes them.
"""

import sys
from collections.abc import Mapping
from statistics import fmean, median
from typing import Any

import numpy as np
import yaml

import capbench
from capbench.scenario.catalog import bundled
from capbench_serving.loadtest.climbing import best_limits
from capbench_serving.loadtest.simulating import limits_within_target, play_limits
from capbench_serving.queues.parameters import CONNECTIONS, Server

HORIZON, SEEDS = 600, range(1000, 1003)


def fleet(number: int) -> dict[str, Any]:
    """Two to eight servers of three kinds, under any load. Half of the fleets change."""
    rng = np.random.default_rng(number)

    def between(low: float, high: float) -> float:
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    target, servers = between(0.05, 20), {}
    for name in "abcdefgh"[: rng.integers(2, 9)]:
        seconds, size, kind = target * between(0.08, 0.5), between(3, 60), rng.random()
        if kind < 0.6:  # the universal scalability law
            fall = between(0.01, 0.5) / size**2
            loads = np.unique(np.geomspace(1, 1024, 21).round()).astype(int).tolist()
            rates = {n: n / seconds / (1 + (n - 1) / size + fall * n * (n - 1)) for n in loads}
            servers[name] = {"curve": rates}
        else:
            refuses = {"backlog": 0} if kind > 0.85 else {}
            servers[name] = {"slots": round(size / 2), "seconds": seconds, **refuses}
    sizes = "exponential" if rng.random() < 0.15 else {"lognormal": between(0.1, 0.8)}
    params = {"servers": servers, "sizes": sizes, "latency_target": target}
    params |= {"interval": target * between(3, 6), "queue_timeout": target * between(0.03, 0.2)}
    params["health_check"] = params["interval"] * 0.4
    usable, share = limits_within_target(params, 0.65), between(0.3, 1.6)
    fleet = map(Server.model_validate, servers.values())
    served = [(s, min(n, s.slots)) for s, n in zip(fleet, usable, strict=True)]
    peak = sum(n * server.paces()[n] for server, n in served)
    is_closed = rng.random() < 0.3
    params["load"] = (
        {"users": round(share * sum(usable)) + 1} if is_closed else {"rate": share * peak}
    )
    if rng.random() < 0.5:
        params["changes"] = [
            {"at": at, "server": str(rng.choice([*servers])), "speed": float(speed)}
            for at, speed in zip((200, 400), rng.choice([0, 0.3, 0.6, 1.5], 2), strict=True)
        ]
        params["changes"][0]["speed"] = params["changes"][0]["speed"] or 0.5  # one stays alive
    return params


def best_by_phase(params: Mapping[str, Any], requests: int = 40_000) -> dict[int, list[int]]:
    """Searched on a seed of its own, with each phase as a world that never changes."""
    found, changes = {}, params.get("changes", [])
    each_round = (
        play_limits(params, limits_within_target(params, 0.6), 20, 0).value
        * params["interval"]
        / 20
    )
    horizon = max(round(requests / max(each_round, 1)), 30)
    for start in sorted({1, *(change["at"] for change in changes)}):
        speeds = {change["server"]: change["speed"] for change in changes if change["at"] <= start}
        phase = {
            **params,
            "changes": [{"at": 1, "server": s, "speed": x} for s, x in speeds.items()],
        }
        factors = [speeds.get(name, 1) for name in params["servers"]]
        starts = [
            tuple(
                limits_within_target(params, share * factor)[k] if factor else 0
                for k, factor in enumerate(factors)
            )
            for share in (0.3, 0.45, 0.6, 0.75, 0.9, 1.2)
        ]
        starts.append(tuple(CONNECTIONS if factor else 0 for factor in factors))

        def score(limits: tuple[int, ...], phase: Mapping[str, Any] = phase) -> float:
            return play_limits(phase, limits, horizon, 7).value

        found[start] = list(best_limits(score, starts, [CONNECTIONS] * len(factors)))
    return found


def goodput(params: Mapping[str, Any], policy: str, **own: Any) -> float:
    world = {"name": "queues", "params": params}
    trials = (capbench.simulate(policy, world, horizon=HORIZON, seed=s, params=own) for s in SEEDS)
    return fmean(trial.value for trial in trials) / HORIZON


def compare(first: int, count: int) -> None:
    of_best, of_plain = [], []
    for number in range(first, first + count):
        ours = goodput(params := fleet(number), "limit-ts")
        of_best.append(ours / goodput(params, "phases", allocations=best_by_phase(params)))
        of_plain.append(ours / max(goodput(params, "uniform"), 1e-9))
        if of_best[-1] < 0.97 or of_plain[-1] < 0.98:
            shown = {key: params.get(key) for key in ("load", "sizes", "changes")}
            print(f"{number}: {of_best[-1]:.3f} of the best, {of_plain[-1]:.3g} of plain", shown)
    for name, ratios, bound in (("the best", of_best, 0.97), ("least connections", of_plain, 0.98)):
        below = sum(ratio < bound for ratio in ratios)
        print(
            f"{name}: median {median(ratios):.3f}, least {min(ratios):.3f}; {below} under {bound}"
        )


if __name__ == "__main__":
    if sys.argv[1].isdecimal():
        compare(int(sys.argv[1]), int(sys.argv[2]))
    else:
        path = bundled()[sys.argv[1]]
        own = {"interval": 5, "latency_target": 1.5}  # the defaults
        own |= yaml.safe_load(path.read_text())["environment"]["params"]
        if "trace" in own["load"]:
            own["load"]["trace"] = path.with_name(own["load"]["trace"])
        print(best_by_phase(own, 300_000))
