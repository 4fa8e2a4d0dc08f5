"""What `cap-ts` believes about one arm: a posterior over its capacity, and its utility given that.

For a candidate capacity m the reward is linear in x = min(a, m), so least squares gives μ̂, its
standard error and a misfit. The rewards are kept as a bounded table of *levels*, one for each
number of plays tried, and the posterior on a bounded grid, so that neither grows with N or T.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from capbench import jit
from capbench_policies.arrays import Records

Arm = Any  # a record of `ARM`

LEVELS = 24
# A step of the grid is 1 plus a quarter of its distance from the best fit, so this many steps
# either way cover the most plays that a problem may have.
REACH = 72
# The degrees of freedom that one sample adds to a conclusion drawn from it. A conclusion that
# would hide reward always gets the fewest; one that would waste plays gets up to the most.
WARY, TRUSTING = 4.0, 16.0

LEVEL = np.dtype([(name, "f8") for name in ("plays", "count", "mean", "scatter", "weight")])
CANDIDATE = np.dtype(
    [
        ("capacity", "i8"),
        ("utility", "f8"),  # μ̂, if this is the capacity
        ("error", "f8"),  # the standard error of that
        ("at_most", "f8"),  # P(m ≤ capacity)
        ("at_least", "f8"),  # P(m ≥ capacity); kept apart, as either tail may be below rounding
        ("worth", "f8"),  # E[(μ̂ + error)·1(m ≥ capacity)], for each play past the last candidate
    ]
)
ARM = np.dtype(
    [
        ("samples", "i8"),
        ("size", "i8"),  # the levels in use, which rise
        ("news", "f8"),  # Σ 1/count over the samples since the last fit
        ("fitted", "i8"),  # the capacity with the least misfit
        ("residual", "f8"),  # the weighted sum of squares that it leaves
        ("freedom", "f8"),  # and the degrees of freedom of that sum
        ("repeats", "f8"),  # the samples that met an earlier one in their level
        ("squares", "f8"),  # Σd² over them, d being the standardised gap to the level's mean
        ("spikes", "f8"),  # sqrt(Σd⁴)
        ("variance", "f8"),  # σ², as the posterior assumed it
        ("trust", "f8"),  # likewise, the degrees of freedom that a sample below the fit adds
        ("saturation", "f8"),  # a reward's deviation is σ·min(plays, saturation); 1 if additive
        ("calm", "f8"),  # per-play only: ln(highest level / saturation)
        ("first", "i8"),  # the candidates in use, which rise; the best fit is at REACH
        ("last", "i8"),
        ("levels", LEVEL, (LEVELS + 1,)),
        ("candidates", CANDIDATE, (2 * REACH + 1,)),
    ]
)


class Prior(NamedTuple):
    """ln(m / median) is as often below 0 as above, and beyond ±x with probability (1 + x)⁻³."""

    median: float
    ceiling: int  # the largest candidate
    censored: bool  # whether a larger capacity is possible, and counts as the ceiling
    shrink: float = 1.0  # multiplies x below the median


@jit(fast=True)
def prior_above(prior: Prior, capacity: float) -> float:
    """The prior's P(m > capacity)."""
    if prior.censored and capacity > prior.ceiling:
        return 0.0
    x = math.log(capacity / prior.median)
    tail = 0.5 / (1 + (x if x > 0 else -x * prior.shrink)) ** 3
    return tail if x > 0 else 1 - tail


@jit(fast=True, inline=False)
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
    if level.count > 1:
        square = surprise * (reward - level.mean) / min(plays, arm.saturation) ** 2
        arm.repeats += 1
        arm.squares += square
        arm.spikes = math.hypot(arm.spikes, square)
    arm.samples += 1
    arm.news += 1 / level.count
    if arm.size > LEVELS:
        _merge(arm)


@jit(fast=True, inline=False)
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
    # Left to itself the gap between the two means would be lost from the estimate of σ².
    served = min(gone.plays, arm.fitted) - min(kept.plays, arm.fitted)
    gap = gone.mean - kept.mean - served * arm.candidates[REACH].utility
    kept.scatter += gone.scatter + gap**2 * kept.count * gone.count / count
    kept.plays += (gone.plays - kept.plays) * gone.count / count
    kept.mean += (gone.mean - kept.mean) * gone.count / count
    kept.count = count
    arm.size -= 1
    for i in range(pair + 1, arm.size):
        levels[i] = levels[i + 1]


@jit(fast=True)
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
    # A second pass, as the usual difference of sums loses one play in a million to rounding.
    for i in range(arm.size):
        level = levels[i]
        misfit += level.weight * (level.mean - min(level.plays, capacity) * utility) ** 2
    return utility, leverage, misfit


@jit(fast=True)
def _witnesses(arm: Arm, capacity: int, utility: float, misfit: float) -> float:
    """How many samples a misfit rests on: 1 / Σ of the squares of their shares in it."""
    concentration = 0.0
    for i in range(arm.size):
        level = arm.levels[i]
        part = level.weight * (level.mean - min(level.plays, capacity) * utility) ** 2
        concentration += (part / misfit) ** 2 / level.count
    return 1 / concentration


@jit(fast=True, inline=False)
def fit(arm: Arm, per_play: bool) -> None:
    """Find the capacity with the least misfit, and what it leaves to noise.

    Between two levels it is v̂/μ̂, with μ̂ from the levels below and v̂ from those above. Outside
    the levels the misfit is constant.
    """
    levels = arm.levels
    highest = levels[arm.size - 1].plays
    arm.saturation = highest * math.exp(-arm.calm) if per_play else 1.0
    scatter = weight_above = reward_above = 0.0
    for i in range(arm.size):
        level = levels[i]
        spread = min(level.plays, arm.saturation) ** 2
        level.weight = level.count / spread
        scatter += level.scatter / spread
        # The mean of a level that holds an outlier is only as good as its own scatter says.
        usual = 4 * arm.variance * spread * level.count
        if level.scatter > usual > 0:
            level.weight *= usual / level.scatter
        weight_above += level.weight
        reward_above += level.weight * level.mean

    best = math.ceil(highest)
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

    if per_play and arm.variance > 0:
        # Per-play noise stops growing at the capacity, long before the means show where that is.
        # So move the saturation to where the residual is half of what σ² says, to be safe, and
        # only as far as the samples justify: a few equal rewards are no proof of a quiet arm.
        calm = arm.calm - math.log((2 * arm.residual / arm.variance + 8) / (arm.freedom + 8)) / 2
        arm.calm = min(max(calm, 0.0), math.log1p(arm.freedom / 8))


@jit(fast=True, inline=False)
def pooled_noise(arms: Records, sigma: float, per_play: bool) -> tuple[float, float]:
    """The noise's variance and its degrees of freedom, from the residuals of all arms.

    The σ that the policy was told counts as 8 samples at first, and fades. The degrees of freedom
    are those of Student's distribution with the same excess kurtosis κ, 4 + 6/κ.
    """
    residual = freedom = repeats = squares = 0.0
    for k in range(len(arms)):
        arm = arms[k]
        residual += arm.residual
        freedom += arm.freedom
        repeats += arm.repeats
        squares += arm.squares
    told = 64 / (8 + freedom)
    variance = (told * sigma**2 + residual) / (told + freedom)
    if per_play:  # small residuals may mean small capacities, which `fit` allows for arm by arm
        variance = max(variance, sigma**2)
    excess = -3.0
    if squares > 0:
        for k in range(len(arms)):
            excess += repeats * (arms[k].spikes / squares) ** 2
    return variance, min(WARY + 6 / excess, TRUSTING) if excess > 0 else TRUSTING


@jit(fast=True, inline=False)
def infer(arm: Arm, prior: Prior, variance: float, trust: float, negligible: float) -> None:
    """Compute the posterior, outwards from the fitted capacity until the rest is `negligible`.

    A candidate stands for the capacities nearer to it than to its neighbours. Its weight is

        prior · (1 + misfit above the least / (ν·σ²))^(−ν/2) / sqrt(1 + (μ̂ / error)²)

    The second factor is the Gaussian likelihood with Student's tails. ν grows with the samples that
    speak against the candidate, so that one outlier cannot rule it out. The third is what
    integrating over μ leaves, under a prior ∝ 1/|μ| that flattens within one error of 0.
    """
    candidates, levels = arm.candidates, arm.levels
    centre = min(arm.fitted, prior.ceiling)
    utility, leverage, least = _regress(arm, centre)
    arm.variance, arm.trust = variance, trust
    variance = max(variance, 1e-24 * utility**2 * leverage, 1e-300)  # rounding is noise too
    total = 0.0
    for side in (-1, 1):
        beyond = 0.0
        for i in range(arm.size):
            if (levels[i].plays - centre) * side > 0:
                beyond += levels[i].count
        end = prior.ceiling if side > 0 else 1
        i, capacity = REACH, centre
        inner, evidence = prior_above(prior, centre - side / 2), 0.0
        while True:
            step = min(1 + abs(capacity - centre) // 4, abs(end - capacity))
            outer = prior_above(prior, capacity + side * (step // 2 + 0.5))
            utility, leverage, misfit = _regress(arm, capacity)
            likelihood = 1.0
            if misfit > least:
                witnesses = max(min(beyond, _witnesses(arm, capacity, utility, misfit)), 1.0)
                freedom = witnesses * (WARY if side > 0 else trust)
                likelihood = (1 + (misfit - least) / variance / freedom) ** (-freedom / 2)
            mass = abs(outer - inner) * likelihood
            evidence += mass
            candidate = candidates[i]
            candidate.capacity, candidate.utility = capacity, utility
            candidate.error = math.sqrt(variance / leverage)
            candidate.at_most = mass / math.sqrt(1 + utility**2 * leverage / variance)
            if side < 0 or i != REACH:
                total += candidate.at_most
            if step == 0 or likelihood < negligible * evidence:
                break
            i, capacity, inner = i + side, capacity + side * step, outer
        if side < 0:
            arm.first = i
        else:
            arm.last = i
    _accumulate(arm, total)


@jit(fast=True, inline=False)
def _accumulate(arm: Arm, total: float) -> None:
    """Turn the weights, which `at_most` holds so far, into the two tails and the worth."""
    at_least = worth = at_most = 0.0
    for i in range(arm.last, arm.first - 1, -1):
        candidate = arm.candidates[i]
        at_least += candidate.at_most / total
        worth += candidate.at_most / total * (candidate.utility + candidate.error)
        candidate.at_least, candidate.worth = at_least, worth
    for i in range(arm.first, arm.last + 1):
        at_most += arm.candidates[i].at_most / total
        arm.candidates[i].at_most = at_most


@jit(fast=True)
def quantile(arm: Arm, share: float) -> int:
    """The index of the least candidate with P(m ≤ it) > share."""
    i: int = arm.first
    while i < arm.last and arm.candidates[i].at_most <= share:
        i += 1
    return i


@jit(fast=True, inline=False)
def credible_bounds(arm: Arm, tail: float) -> tuple[int, int]:
    """Bounds that leave out a probability of at most `tail` on either side, rounded outwards."""
    candidates = arm.candidates
    low, high = quantile(arm, tail), arm.last
    while high > low and candidates[high].at_least <= tail:
        high -= 1
    lower = candidates[low - 1].capacity + 1 if low > arm.first else candidates[low].capacity
    upper = candidates[high + 1].capacity - 1 if high < arm.last else candidates[high].capacity
    return lower, upper
