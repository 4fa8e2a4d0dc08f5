"""Each arm's curve and latency, the capacity that fits it, how far to trust it, and the noise."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from capbench import fit_capacity, toolkit
from capbench_serving.loadtest.measurements import Points
from capbench_serving.tables.text import listed

Curve = Mapping[Any, float]
"""Means by rising load."""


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
        n
        for x in exact
        if x < toolkit.MOST_PLAYS
        for n in range(math.floor(x) - 1, math.ceil(x) + 1)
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
        n: rounded(reward_at(curve, n), 12) if meets(latency, target, n) else 0.0
        for n in sorted({*curve, *edges})
    }


POOR_FIT = 0.9  # R²
STILL_RISING = 0.1  # the gain for twice the plays, at the pace of the last step
FALL = 0.2  # from the peak
ASSUMED_NOISE = 0.05  # of the mean reward
LARGE_NOISE = 0.25
MOST_ERRORS = 0.01


@dataclass(frozen=True)
class Arm:
    """An arm's measurements and the least-squares fit of utility × min(plays, capacity)."""

    name: str
    points: Points
    means: dict[float, float]  # the mean reward at each load that has few enough errors
    curve: dict[int, float]  # the same line at whole plays
    capacity: int
    utility: float
    r_squared: float | None  # None where the means are all equal
    latency: dict[float, float]  # the mean latency at each load, where it is known
    target: float | None
    failing: float | None  # the least load with too many errors
    most: int  # the highest limit that is known to keep it from failing
    earned: dict[int, float]  # the curve, less the loads that miss the `target` or pass the `most`


class Noise(NamedTuple):
    """σ, and where it comes from."""

    sigma: float
    origin: str
    warnings: list[str]


def rounded(value: float, digits: int) -> float:
    """`value` to some significant digits."""
    return float(f"{value:.{digits}g}")


def _means(points: Points) -> dict[float, float]:
    return {plays: rounded(math.fsum(own) / len(own), 12) for plays, own in points.items()}


def _at_whole_plays(means: dict[float, float]) -> dict[int, float]:
    """A fractional load gives both its neighbours, so that no whole load leaves the line."""
    if (last := max(means)) < 1:  # it was idle for part of the time
        return {1: rounded(means[last] / last, 12)}
    wholes = sorted({n for load in means for n in (math.floor(load), math.ceil(load))} - {0})
    return {n: rounded(reward_at(means, n), 12) for n in wholes}


def fit_arm(
    name: str,
    points: Points,
    latencies: Points | None = None,
    target: float | None = None,
    errors: Points | None = None,
    max_errors: float | None = None,
) -> Arm:
    """Fit the mean at each number of plays, so that repeats do not weigh a point more.

    A server may begin to refuse anywhere above the last load without errors, so that is its most.
    """
    means, latency, most = _means(points), _means(latencies or {}), toolkit.MOST_PLAYS
    allowed = MOST_ERRORS if max_errors is None else max_errors
    failing = next((load for load, mean in _means(errors or {}).items() if mean > allowed), None)
    if failing is not None and failing > min(means):
        means = {load: mean for load, mean in means.items() if load < failing}
        latency = {load: mean for load, mean in latency.items() if load < failing}
        most = max(round(max(means)), 1)
    elif failing is not None and max_errors is not None:
        most = 0
    curve = earned = _at_whole_plays(means)
    if latency and target is not None:
        earned = within(curve, latency, target)
    if most < toolkit.MOST_PLAYS:
        kept = {n: reward_at(earned, n) for n in sorted({*earned, most}) if 0 < n <= most}
        earned = {**kept, most + 1: 0.0}
    plays = np.unique(np.maximum(np.round(list(means)), 1))
    rewards = np.array([curve[n] for n in plays])
    capacity, utility = fit_capacity(plays, rewards)
    spread = math.hypot(*(rewards - rewards.mean())) if np.ptp(rewards) else 0.0
    miss = math.hypot(*(rewards - utility * np.minimum(plays, capacity)))
    r_squared = 1 - (miss / spread) ** 2 if spread else None
    fit = capacity, utility, r_squared
    return Arm(name, points, means, curve, *fit, latency, target, failing, most, earned)


def is_rising(curve: Curve, pace: float = STILL_RISING) -> bool:
    """Whether its last step reaches a new peak, gaining over `pace` for twice the plays."""
    (before, low), (last, high) = [(0, 0.0), *curve.items()][-2:]
    doublings = math.log2(last / before) if before else 0.0
    return bool(high == max(curve.values()) and high > low * (1 + pace) ** doublings)


def doubts(*arms: Arm) -> list[str]:
    """Warnings on the fits that should not be taken at their word, one for each set of causes."""
    names: defaultdict[str, list[str]] = defaultdict(list)
    for arm in arms:
        names["; ".join(_causes(arm))].append(arm.name)
    return [f"{listed(own)}: {causes}" for causes, own in names.items() if causes]


def _causes(arm: Arm) -> Iterator[str]:
    plays, means = [round(load) for load in arm.means], list(arm.means.values())
    if arm.failing is not None and 0 < arm.most < toolkit.MOST_PLAYS:
        yield f"has errors at a load of {arm.failing:.4g}, so it gets at most {arm.most:,}"
    elif arm.failing is not None:
        yield "has errors even at the lowest load"
    if min(min(rewards) for rewards in arm.points.values()) < 0:
        yield "has a negative reward (does it mark a failed run?)"
    if arm.most and max(arm.earned.values()) <= 0 < max(means):
        yield "misses the latency target at every load measured"
    if len(plays) < 3:
        yield f"was measured at only {('one load', 'two loads')[len(plays) - 1]}, too few for a fit"
        return
    if arm.r_squared is not None and arm.r_squared < POOR_FIT:
        yield f"poor fit (R² = {arm.r_squared:.3f})"
    peak = max(means)
    if peak <= 0:
        yield "never gives a reward above 0"
        return
    lowest = min(means[means.index(peak) :])
    if lowest < (1 - FALL) * peak:
        yield f"falls by {1 - lowest / peak:.0%} under overload, which no capacity describes"
    if arm.failing is None and (is_rising(arm.means) or arm.capacity == plays[-1]):
        yield f"never flattens up to {plays[-1]:,} plays, so the capacity may be higher"
    if arm.capacity < plays[0]:
        yield f"is already flat at {plays[0]:,} plays, so capacity and utility are unknown"


def noise_of(arms: Sequence[Arm]) -> Noise:
    """The pooled standard deviation of repeated measurements, else an assumed one."""
    size = float(np.mean([abs(mean) for arm in arms for mean in arm.means.values()]))
    repeated = [rewards for arm in arms for rewards in arm.points.values() if len(rewards) > 1]
    # Rows that agree to the last digit are copies more likely than measurements without noise.
    if all(min(rewards) == max(rewards) for rewards in repeated):
        cause = "the repeated rows are identical" if repeated else "no measurement is repeated"
        origin = f"assumed: {ASSUMED_NOISE:.0%} of the mean reward, since {cause}"
        return Noise(rounded(ASSUMED_NOISE * size, 3), origin, [])
    deviations = np.concatenate([np.subtract(rewards, np.mean(rewards)) for rewards in repeated])
    freedom = len(deviations) - len(repeated)
    sigma = rounded(math.hypot(*deviations) / math.sqrt(freedom), 6)
    warnings = []
    if sigma > LARGE_NOISE * size:
        warnings.append(
            f"repeated measurements differ widely (σ = {sigma:g}, mean reward {size:.4g}). "
            "If they are different deployments, add --arm-column or --where"
        )
    origin = f"measured: pooled over {len(deviations):,} repeated measurements"
    return Noise(sigma, origin, warnings)
