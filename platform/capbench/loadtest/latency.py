"""An arm's latency at any load, and its curve when a load that misses a target earns nothing."""

import math
from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from capbench.common import limits

Curve = Mapping[int, float]


def reward_at(curve: Curve, plays: float) -> float:
    return float(np.interp(plays, [0, *curve], [0, *curve.values()]))


def latency_at(latency: Curve, plays: float) -> float:
    """Past the last load throughput is flat, so by Little's law latency grows as the load."""
    last = max(latency)
    return float(np.interp(plays, [*latency], [*latency.values()])) * max(plays / last, 1)


def crossings(latency: Curve, target: float) -> list[int]:
    """The loads that meet the target while the next misses it, or the other way about."""
    last = max(latency)
    exact = [
        a + (b - a) * (target - latency[a]) / (latency[b] - latency[a])
        for a, b in pairwise(latency)
        if (latency[a] > target) != (latency[b] > target)
    ]
    if 0 < latency[last] <= target:
        exact.append(last * target / latency[last])
    near = {
        n for x in exact if x < limits.PLAYS for n in range(math.floor(x) - 1, math.ceil(x) + 1)
    }
    return sorted(
        n for n in near if n and meets(latency, target, n) != meets(latency, target, n + 1)
    )


def meets(latency: Curve, target: float, plays: int) -> bool:
    return latency_at(latency, plays) <= target * (1 + 1e-12)


def within(curve: Curve, latency: Curve, target: float) -> dict[int, float]:
    """The curve with a cliff wherever its latency crosses the target."""
    edges = [n + step for n in crossings(latency, target) for step in (0, 1)]
    return {
        n: float(f"{reward_at(curve, n):.12g}") if meets(latency, target, n) else 0.0
        for n in sorted({*curve, *edges})
    }
