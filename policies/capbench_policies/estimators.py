"""The paper's estimator (`tight`) and the older one (`wang`) put confidence bounds on capacities.

The paper is "Multi-play Multi-armed Bandits with Scarce Shareable Arm Capacities", and numbers in
round brackets are its equations. There are K arms, N plays a round and T rounds. An arm has a
capacity m and a unit utility μ. Its reward is min(plays, m)·μ, plus noise of deviation σ.

An arm is *open* while its lower bound on m is below its upper bound. There are two ways to explore:

- An *individual exploration* (the paper's IE) plays at most the lower bound. Every play is then
  served, so it measures μ.
- A *united exploration* (the paper's UE) plays at least the upper bound. The arm is then full, so
  it measures the total utility v = m·μ.

Confidence intervals of v and μ give bounds on their ratio, which is m.
"""

import math
from functools import lru_cache
from typing import Literal, NamedTuple, Protocol

import numpy as np

from capbench import InputError, Problem, jit
from capbench_policies.arrays import (
    NO_ARM,
    Floats,
    Ints,
    Record,
    RecordArray,
    copy_bounds,
    new_records,
)

Estimator = Literal["tight", "wang"]

# `capbench tune` searches δ but not the estimator, which tells the paper's policy from the others.
DELTA_RANGE = {"delta": {"loguniform": [1e-4, 0.5]}}

# A ratio is widened by this share before it is rounded, or a rounding error could cost a capacity.
_ROUNDING_SLACK = 1e-9
_PHI_TABLE_LENGTH = 4096


class Samples(Record):
    """This sums up the explorations of one arm."""

    individual_plays: float  # τ̂·ψ̂, where ψ̂ is the mean plays of an individual exploration
    individual_reward: float
    individual_width: float  # σ·φ(τ̂)/ψ̂ of (8), or σ·φ(τ̂) for `wang`
    united_reward: float
    united_width: float  # σ·φ(ι̂) of (9)
    total_utility: float  # v̂ of (7)


class Estimates(NamedTuple):
    """This is what the explorations so far say about each arm."""

    lower: Ints  # mˡ of (10)
    upper: Ints  # mᵘ of (11)
    individual_count: Ints  # τ̂, the individual explorations so far
    united_count: Ints  # ι̂, the united ones
    unit_utility: Floats  # μ̂ of (6). It is +∞ until the arm's first individual exploration.
    samples: RecordArray[Samples]
    order: Ints  # The arms, as the policy last sorted them.
    rounds: Ints  # Its one element counts the rounds played.
    phi_table: Floats  # φ(n, δ) by n
    plays: int  # N
    sigma: float
    delta: float
    is_tight: bool  # Whether the estimator is `tight`, and not `wang`.
    is_scarce: bool  # Whether the plays are known to cover the sum of all capacities.
    is_per_play: bool  # Whether the noise is multiplied by the plays that are served.


@jit(fast=True)
def phi(n: int, delta: float) -> float:
    """Return the paper's φ(n, δ): the confidence width of a mean of n samples, in units of σ."""
    return math.sqrt((1 + 1 / n) * 2 * math.log(2 * math.sqrt(n + 1) / delta) / n)


@lru_cache(maxsize=32)
def _phi_table(delta: float) -> Floats:
    """Return φ(n, δ) for each small n, since a look-up is faster than the formula."""
    uncompiled_phi = phi.py_func  # type: ignore[attr-defined]
    widths = [uncompiled_phi(n, delta) for n in range(1, _PHI_TABLE_LENGTH)]
    return np.array([math.inf, *widths])


@jit(fast=True)
def _look_up_phi(table: Floats, n: int, delta: float) -> float:
    """Return φ(n, δ), from the table if it reaches that far."""
    return table[n] if n < _PHI_TABLE_LENGTH else phi(n, delta)


def new_estimates(problem: Problem, estimator: Estimator, delta: float | None) -> Estimates:
    """Return the estimates before the first round (Algorithm 2, line 2).

    `delta` is the chance that one arm's bounds are wrong, by default min(2/T, ½).
    """
    if estimator not in ("tight", "wang"):
        raise InputError(f"estimator must be 'tight' or 'wang', not {estimator!r}")
    delta = min(2 / problem.horizon, 0.5) if delta is None else float(delta)
    if not 0 < delta <= 0.5:
        raise InputError(f"delta must be above 0 and at most 0.5, not {delta}")
    arms = problem.arms
    largest_capacity = problem.plays - arms + 1 if problem.scarce else problem.plays
    return Estimates(
        lower=np.full(arms, 1, np.int64),
        upper=np.full(arms, largest_capacity, np.int64),
        individual_count=np.zeros(arms, np.int64),
        united_count=np.zeros(arms, np.int64),
        unit_utility=np.full(arms, np.inf),
        samples=new_records(Samples, arms),
        order=np.arange(arms, dtype=np.int64),
        rounds=np.zeros(1, np.int64),
        phi_table=_phi_table(delta),
        plays=problem.plays,
        sigma=problem.sigma,
        delta=delta,
        is_tight=estimator == "tight",
        is_scarce=problem.scarce,
        is_per_play=problem.reward == "per-play",
    )


@jit(fast=True)
def add_individual_exploration(estimates: Estimates, arm: int, plays: int, reward: float) -> None:
    """Update τ̂, then μ̂ by (6) and the width of its confidence interval by (8)."""
    estimates.individual_count[arm] += 1
    samples = estimates.samples[arm]
    if estimates.is_per_play:
        # More plays bring more noise too, so the sample is only as good as one of a single play.
        samples.individual_reward += reward / plays
        samples.individual_plays += 1
    else:
        samples.individual_reward += reward
        samples.individual_plays += plays
    estimates.unit_utility[arm] = samples.individual_reward / samples.individual_plays

    if estimates.lower[arm] < estimates.upper[arm]:  # Only an open arm needs the width.
        count = estimates.individual_count[arm]
        width = estimates.sigma * _look_up_phi(estimates.phi_table, count, estimates.delta)
        if estimates.is_tight:
            width = width * count / samples.individual_plays  # This divides by ψ̂.
        samples.individual_width = width


@jit(fast=True)
def add_united_exploration(estimates: Estimates, arm: int, reward: float) -> None:
    """Update ι̂, then v̂ by (7) and the width of its confidence interval by (9)."""
    estimates.united_count[arm] += 1
    samples = estimates.samples[arm]
    samples.united_reward += reward
    count = estimates.united_count[arm]
    width = estimates.sigma * _look_up_phi(estimates.phi_table, count, estimates.delta)
    samples.total_utility = samples.united_reward / count
    samples.united_width = width


@jit(fast=True)
def add_samples(estimates: Estimates, action: Ints, reward: Floats, full_arm: int) -> None:
    """Count a round and add its explorations. Plays between an arm's bounds give no sample.

    `full_arm` is an arm whose plays are known to cover its capacity, or NO_ARM. They count as a
    united exploration, whatever its bounds are.
    """
    estimates.rounds[0] += 1
    for arm in range(len(action)):
        plays = action[arm]
        if 1 <= plays <= estimates.lower[arm] and arm != full_arm:
            add_individual_exploration(estimates, arm, plays, reward[arm])
        elif plays >= estimates.upper[arm] or arm == full_arm:
            add_united_exploration(estimates, arm, reward[arm])


@jit(fast=True)
def new_lower_bound(v_low: float, mu_high: float, lower: int, ceiling: int) -> int:
    """Return ⌈v_low / mu_high⌉ as in (10), but at least the old `lower` and at most `ceiling`."""
    # Few rounds move a bound, and this test finds that out without a division.
    if mu_high > 0 and v_low >= lower * mu_high:
        least_capacity = v_low / mu_high * (1 - _ROUNDING_SLACK)
        if least_capacity > lower:
            return math.ceil(min(least_capacity, ceiling))
    return lower


@jit(fast=True)
def new_upper_bound(v_high: float, mu_low: float, lower: int, upper: int) -> int:
    """Return ⌊v_high / mu_low⌋ as in (11), but at least `lower` and at most the old `upper`."""
    if mu_low > 0 and v_high <= upper * mu_low:
        most_capacity = v_high / mu_low * (1 + _ROUNDING_SLACK)
        if most_capacity < upper:
            return math.floor(max(most_capacity, lower))
    return upper


@jit(fast=True)
def refresh_bounds(estimates: Estimates) -> None:
    """Narrow the bounds of each open arm by (10) and (11).

    Two rules are ours. New bounds are intersected with the old ones, so they never widen or cross.
    A lower bound never takes plays that the other lower bounds need, so actions stay legal.
    """
    spare_plays = estimates.plays - estimates.lower.sum()
    for arm in range(len(estimates.lower)):
        lower = estimates.lower[arm]
        upper = estimates.upper[arm]
        if lower == upper:
            continue
        if estimates.individual_count[arm] == 0 or estimates.united_count[arm] == 0:
            continue

        samples = estimates.samples[arm]
        mu = estimates.unit_utility[arm]
        v = samples.total_utility
        if estimates.is_tight:
            mu_width = samples.individual_width
            v_width = samples.united_width
        else:  # Wang, Xie and Lui put both widths into the denominator.
            mu_width = samples.individual_width + samples.united_width
            v_width = 0.0

        ceiling = min(upper, lower + spare_plays) if estimates.is_scarce else upper
        new_lower = new_lower_bound(v - v_width, mu + mu_width, lower, ceiling)
        estimates.lower[arm] = new_lower
        estimates.upper[arm] = new_upper_bound(v + v_width, mu - mu_width, new_lower, upper)
        spare_plays -= new_lower - lower

    if estimates.is_tight and estimates.is_scarce:
        # By the second term of (11), no capacity is above N less the other arms' lower bounds.
        for arm in range(len(estimates.lower)):
            estimates.upper[arm] = min(estimates.upper[arm], estimates.lower[arm] + spare_plays)


class HasEstimates(Protocol):
    """This is the state of any policy that uses the two kernels below."""

    @property
    def estimates(self) -> Estimates: ...


@jit(fast=True)
def update(state: HasEstimates, action: Ints, reward: Floats) -> None:
    """Add the samples of a round, and refresh the bounds."""
    add_samples(state.estimates, action, reward, NO_ARM)
    refresh_bounds(state.estimates)


@jit(fast=True)
def bounds(state: HasEstimates, lower: Ints, upper: Ints) -> None:
    """Report the bounds on each arm's capacity."""
    copy_bounds(state.estimates, lower, upper)
