"""What `cap-ts` believes about one arm: a posterior over its capacity, and its utility given that.

For a candidate capacity m the reward is linear in x = min(a, m), so least squares gives μ̂, its
standard error and a misfit. The rewards are kept as a bounded table of *levels*, one for each
number of plays tried, and the posterior on a bounded grid, so that neither grows with N or T.
"""

import math
from typing import Any

import numpy as np

from capbench.simulation.compiled import jit

Arm = Any  # a record of `ARM`

LEVELS = 24
# Each step of the grid is 1 plus a quarter of its distance from the best fit, so that this many
# steps either way cover the most plays that a problem may have.
REACH = 72
# The degrees of freedom that one sample adds to a conclusion drawn from it.
FREEDOM = 4.0

LEVEL = np.dtype([(name, "f8") for name in ("plays", "count", "mean", "scatter", "weight")])
CANDIDATE = np.dtype(
    [
        ("capacity", "i8"),
        ("utility", "f8"),  # μ̂, if this is the capacity
        ("error", "f8"),  # the standard error of that
        ("at_most", "f8"),  # P(m ≤ capacity)
        ("at_least", "f8"),  # P(m ≥ capacity); kept apart, as either tail may be below rounding
        ("worth", "f8"),  # E[μ·1(m ≥ capacity)]: what each play since the last candidate earns
    ]
)
ARM = np.dtype(
    [
        ("samples", "i8"),
        ("size", "i8"),  # the levels in use, which rise
        ("fitted", "i8"),  # the capacity with the least misfit
        ("residual", "f8"),  # the weighted sum of squares that it leaves
        ("freedom", "f8"),  # and the degrees of freedom of that sum
        ("variance", "f8"),  # of the noise, as the posterior assumed it
        ("calm", "f8"),
        ("news", "f8"),  # how much the levels have changed since the posterior was computed
        ("first", "i8"),  # the candidates in use, which rise; `fitted` is at REACH
        ("last", "i8"),
        ("levels", LEVEL, (LEVELS + 1,)),
        ("candidates", CANDIDATE, (2 * REACH + 1,)),
    ]
)


@jit
def record(arm: Arm, plays: int, reward: float) -> None:
    """Add a reward to the level of its plays."""
    levels = arm.levels
    i = 0
    while i < arm.size and levels[i].plays < plays:
        i += 1
    if i == arm.size or levels[i].plays != plays:
        for j in range(arm.size, i, -1):
            levels[j] = levels[j - 1]
        arm.size += 1
        levels[i].plays = plays
        levels[i].count = levels[i].mean = levels[i].scatter = 0.0
    level = levels[i]
    level.count += 1
    surprise = reward - level.mean
    level.mean += surprise / level.count
    level.scatter += surprise * (reward - level.mean)
    arm.samples += 1
    arm.news += 1 / level.count
    if arm.size > LEVELS:
        _merge(arm)


@jit
def _merge(arm: Arm) -> None:
    """Pool the two levels that are closest for their distance from the fitted capacity.

    Their centre of mass lies on the arm's mean reward unless the capacity is between them.
    """
    levels = arm.levels
    pair, least = 0, math.inf
    for i in range(arm.size - 1):
        low, high = levels[i].plays, levels[i + 1].plays
        closeness = (high - low) / max(low - arm.fitted, arm.fitted - high, 1e-9)
        if closeness < least:
            pair, least = i, closeness
    kept, gone = levels[pair], levels[pair + 1]
    count = kept.count + gone.count
    kept.plays += (gone.plays - kept.plays) * gone.count / count
    kept.mean += (gone.mean - kept.mean) * gone.count / count
    # The pooled level claims count − 1 degrees of freedom, one more than its parts had.
    kept.scatter = (kept.scatter + gone.scatter) * (count - 1) / max(count - 2, 1)
    kept.count = count
    arm.size -= 1
    for i in range(pair + 1, arm.size):
        levels[i] = levels[i + 1]


@jit
def _regress(arm: Arm, capacity: int) -> tuple[float, float, float]:
    """μ̂ = Σw·x·r / Σw·x² for x = min(a, capacity), then Σw·x², then the misfit Σw·(r − x·μ̂)²."""
    levels = arm.levels
    moment = leverage = misfit = 0.0
    for i in range(arm.size):
        level = levels[i]
        served = min(level.plays, capacity)
        moment += level.weight * served * level.mean
        leverage += level.weight * served * served
    utility = moment / leverage
    # A second pass, as the usual difference of sums loses a play in a million to rounding.
    for i in range(arm.size):
        level = levels[i]
        misfit += level.weight * (level.mean - min(level.plays, capacity) * utility) ** 2
    return utility, leverage, misfit


@jit
def fit(arm: Arm, per_play: bool, variance: float) -> None:
    """Find the capacity with the least misfit, and what it leaves to noise.

    Between two levels it is v̂/μ̂, with μ̂ from the levels below and v̂ from those above. Outside
    the levels the misfit is constant.
    """
    levels = arm.levels
    saturation = levels[arm.size - 1].plays * math.exp(-arm.calm) if per_play else 1.0
    scatter = weight_above = reward_above = 0.0
    for i in range(arm.size):
        level = levels[i]
        spread = min(level.plays, saturation) ** 2
        level.weight = level.count / spread
        scatter += level.scatter / spread
        weight_above += level.weight
        reward_above += level.weight * level.mean

    best = math.ceil(levels[arm.size - 1].plays)
    least = _regress(arm, best)[2]
    moment = leverage = 0.0
    for i in range(arm.size - 1):
        level = levels[i]
        moment += level.weight * level.plays * level.mean
        leverage += level.weight * level.plays**2
        weight_above -= level.weight
        reward_above -= level.weight * level.mean
        knee = reward_above / weight_above / (moment / leverage)
        if not level.plays < knee < levels[i + 1].plays:
            knee = level.plays
        for capacity in range(math.floor(knee), math.ceil(knee) + 1):
            misfit = _regress(arm, capacity)[2]
            if misfit < least:
                best, least = capacity, misfit
    arm.fitted = best
    arm.residual = scatter + least
    arm.freedom = arm.samples - min(arm.size, 2)
    if per_play and variance > 0:
        calm = arm.calm - math.log((arm.residual / variance + 8) / (arm.freedom + 8)) / 2
        arm.calm = min(max(calm, 0.0), math.log1p(arm.freedom / 8))


@jit
def prior_above(capacity: float, even: float, tune: Any) -> float:
    """The prior's P(m > capacity): ln(m / even split) has a density ∝ (WIDTH + |x|)⁻²."""
    x = math.log(capacity / even)
    tail = 0.5 * (tune[0] / (tune[0] + abs(x))) ** tune[2]
    return tail if x > 0 else 1 - tail


@jit
def infer(
    arm: Arm, variance: float, even: float, ceiling: int, negligible: float, tune: Any
) -> None:
    """Compute the posterior, outwards from the fitted capacity until it is `negligible`.

    A candidate stands for the capacities nearer to it than to its neighbours. Its weight is

        prior · (1 + misfit above the least / (ν·σ²))^(−ν/2) / sqrt(1 + (μ̂ / error)²)

    The second factor is the Gaussian likelihood with Student's tails. ν counts the samples on the
    candidate's side of the fit, so that one outlier cannot rule a capacity out. The third is what
    a scale-free prior on μ leaves.
    """
    candidates, levels = arm.candidates, arm.levels
    centre = min(arm.fitted, ceiling)
    utility, leverage, least = _regress(arm, centre)
    # Without noise, rounding is the noise.
    arm.variance = variance
    variance = max(variance, 1e-24 * utility**2 * leverage, 1e-300)
    total = 0.0
    for side in (-1, 1):
        witnesses = 0.0
        for i in range(arm.size):
            if (levels[i].plays - centre) * side > 0:
                witnesses += levels[i].count
        freedom = tune[3 if side > 0 else 4] * max(witnesses, 1.0)
        end = 1 if side < 0 else ceiling
        i, capacity = REACH, centre
        inner = prior_above(centre - side / 2, even, tune)
        while True:
            step = min(1 + abs(capacity - centre) // 4, abs(end - capacity))
            outer = prior_above(capacity + side * (step // 2 + 0.5), even, tune)
            utility, leverage, misfit = _regress(arm, capacity)
            excess = max(misfit - least, 0.0) / variance
            likelihood = (1 + excess / freedom) ** (-freedom / 2)
            weight = abs(outer - inner) * likelihood
            weight /= math.sqrt(1 + utility**2 * leverage / variance)
            candidate = candidates[i]
            candidate.capacity, candidate.utility = capacity, utility
            candidate.error = math.sqrt(variance / leverage)
            candidate.at_most = weight
            if side < 0 or i != REACH:
                total += weight
            if step == 0 or likelihood < negligible:
                break
            i, capacity, inner = i + side, capacity + side * step, outer
        if side < 0:
            arm.first = i
        else:
            arm.last = i

    at_least = worth = at_most = 0.0
    for i in range(arm.last, arm.first - 1, -1):
        candidate = candidates[i]
        at_least += candidate.at_most / total
        worth += candidate.at_most / total * (candidate.utility + tune[6] * candidate.error)
        candidate.at_least, candidate.worth = at_least, worth
    for i in range(arm.first, arm.last + 1):
        at_most += candidates[i].at_most / total
        candidates[i].at_most = at_most
    arm.news = 0.0


@jit
def quantile(arm: Arm, share: float) -> int:
    """The index of the least candidate with P(m ≤ it) > share."""
    i: int = arm.first
    while i < arm.last and arm.candidates[i].at_most <= share:
        i += 1
    return i


@jit
def credible_bounds(arm: Arm, delta: float, ceiling: int) -> tuple[int, int]:
    """Bounds that leave out a probability of at most δ on either side, rounded outwards."""
    candidates = arm.candidates
    low, high = quantile(arm, delta), arm.last
    while high > low and candidates[high].at_least <= delta:
        high -= 1
    lower = candidates[low - 1].capacity + 1 if low > arm.first else candidates[low].capacity
    upper = candidates[high + 1].capacity - 1 if high < arm.last else candidates[high].capacity
    return lower, min(upper, ceiling)
