"""The simulator of queues: its speed, and how well it agrees with a real HAProxy."""

from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path
from typing import Any

import yaml
from timing import Row, fastest

import capbench

EXAMPLE = Path(__file__).parents[1] / "examples/haproxy"
LIVE = yaml.safe_load((EXAMPLE / "live.yaml").read_text())
HORIZON = 30
WORLDS = {
    "half load": {"load": {"rate": 50}},
    "peak": {"load": {"rate": 90}},
    "64 users": {"load": {"users": 64}},
    "slowed, then dead": {
        "load": {"rate": 60},
        "changes": [
            {"at": 11, "server": "large", "speed": 0.6},
            {"at": 21, "server": "small", "speed": 0},
        ],
    },
}
POLICIES = ("uniform", "fixed(allocation=[44, 16, 32, 5])", "limit-ts")


def requests() -> Iterator[Row]:
    world = {"name": "queues", "params": LIVE["environment"]["params"]}
    rounds = 20_000
    count = rounds * world["params"]["interval"] * world["params"]["load"]["rate"]
    (seconds,) = fastest(lambda: capbench.simulate(POLICIES[1], world, horizon=rounds), repeats=3)
    yield Row("a request in `queues`, against a million a second", seconds / count, 1e-6, 1, True)


def _played(name: str, world: str, policy: str) -> dict[str, Any]:
    environment = {"name": name, "params": LIVE["environment"]["params"] | WORLDS[world]}
    return capbench.simulate(policy, environment, horizon=HORIZON).measures


def haproxy() -> Iterator[str]:
    """All live trials run at once, since they mostly sleep. Each has the same seed as its twin."""
    cases, live = list(product(WORLDS, POLICIES)), str(EXAMPLE / "haproxy_world.py")
    simulated = [_played("queues", *case) for case in cases]
    quick = {"name": live, "params": LIVE["environment"]["params"] | {"interval": 0.1}}
    for policy in POLICIES:  # compiles what a stepped world needs
        capbench.simulate(policy, quick, horizon=2)
    with ProcessPoolExecutor(len(cases)) as pool:
        real = list(pool.map(_played, [live] * len(cases), *zip(*cases, strict=True)))
    yield "| world | policy | goodput | live | off by | mean latency | live | off by |"
    yield "|---|---|--:|--:|--:|--:|--:|--:|"
    for (world, policy), *both in zip(cases, simulated, real, strict=True):
        cells = [world, policy.partition("(")[0]]
        for column, per in (("value", HORIZON), ("metrics.latency_mean", 1)):
            ours, theirs = (measures[column] / per for measures in both)
            cells += [f"{ours:.3g}", f"{theirs:.3g}", f"{ours / theirs - 1:+.1%}"]
        yield f"| {' | '.join(cells)} |"
