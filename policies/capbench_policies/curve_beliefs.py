"""A Gaussian belief about each arm's curve, which is piecewise linear over shared knots.

The unknowns are the curve's heights at the knots. The prior ties each height to the two before
it, and a reward depends on two neighbours, so the posterior precision has three bands and a draw
takes time in proportion to the number of knots.
"""

import math
from typing import NamedTuple

import numpy as np

from capbench import Problem, jit
from capbench_policies.arrays import Floats, Ints

KNOT_RATIO = 1.05
# The prior on a curve's slope against ln(plays), in units of the arm's scale.
SLOPE_MEAN = 0.3
SLOPE_DEVIATION = 0.5
SLOPE_MEMORY = 0.7  # the distance in ln(plays) over which two slopes' correlation falls to 1/e
TOLD_WEIGHT = 4  # the told σ counts as this many repeated measurements


class Beliefs(NamedTuple):
    """Arrays are by arm, then by knot. Knot 0 is no plays, where every curve is 0."""

    knots: Ints
    sigma: float
    prior_precision: Floats  # by knot j, then band b: the entry (j, j − b)
    prior_shift: Floats  # the precision times the mean
    gram: Floats  # Σxxᵀ in two bands, x being a reward's weights on the knots
    moment: Floats  # Σx·reward
    peak: Floats  # the largest reward seen, in size
    last_knot: Ints
    last_plays: Ints  # the latest observation at or just below each knot
    last_reward: Floats
    repeats: Floats
    scatter: Floats  # Σ(difference of two rewards at equal plays)² / 2
    scale: Floats
    weight: Floats  # of one reward: the scale over the noise, squared
    factor: Floats  # L, in bands, where LLᵀ is the posterior precision
    whitened: Floats  # L⁻¹ times the posterior shift


def new_beliefs(problem: Problem) -> Beliefs:
    """The prior."""
    points = [0]
    while points[-1] < problem.plays:
        points.append(min(max(points[-1] + 1, round(points[-1] * KNOT_RATIO)), problem.plays))
    knots = np.array(points, np.int64)
    precision, shift = _prior(knots)
    arms, shape = problem.arms, (problem.arms, len(knots))
    return Beliefs(
        knots=knots,
        sigma=problem.sigma,
        prior_precision=precision,
        prior_shift=shift,
        gram=np.zeros((*shape, 2)),
        moment=np.zeros(shape),
        peak=np.zeros(arms),
        last_knot=np.zeros(arms, np.int64),
        last_plays=np.zeros(shape, np.int64),
        last_reward=np.zeros(shape),
        repeats=np.zeros(arms),
        scatter=np.zeros(arms),
        scale=np.zeros(arms),
        weight=np.zeros(arms),
        factor=np.zeros((*shape, 3)),
        whitened=np.zeros(shape),
    )


def _prior(knots: Ints) -> tuple[Floats, Floats]:
    """The banded precision and the shift of heights whose slopes are an autoregression."""
    widths = np.append(1.0, np.diff(np.log(knots[1:])))  # the first play counts as a width of 1
    precision, shift = np.zeros((len(knots), 3)), np.zeros(len(knots))
    for j, width in enumerate(widths, 1):
        before = widths[j - 2] if j > 1 else math.inf
        kept = math.exp(-(before + width) / 2 / SLOPE_MEMORY)
        # slope j − kept · slope (j − 1), in the heights at j, j − 1 and j − 2, is independent news.
        weights = (1 / width, -1 / width - kept / before, kept / before)
        variance = SLOPE_DEVIATION**2 * (1 - kept**2)
        for near in range(min(3, j)):
            shift[j - near] += weights[near] * SLOPE_MEAN * (1 - kept) / variance
            for far in range(near, min(3, j)):
                precision[j - near, far - near] += weights[near] * weights[far] / variance
    return precision, shift


@jit(fast=True)
def knot_above(knots: Ints, plays: int) -> int:
    """The first knot with at least `plays`, which must not pass the last."""
    low, size = 0, len(knots)
    while size > 1:  # with no branch that the processor could guess wrong
        half = size // 2
        low += half if knots[low + half - 1] < plays else 0
        size -= half
    return low


@jit(fast=True, inline=False)
def add_samples(b: Beliefs, action: Ints, reward: Floats) -> None:
    """Take in one round."""
    for arm in range(len(action)):
        plays, seen = action[arm], reward[arm]
        if plays == 0:
            continue
        j = b.last_knot[arm]
        if b.last_plays[arm, j] != plays:
            j = b.last_knot[arm] = knot_above(b.knots, plays)
        if b.last_plays[arm, j] == plays:
            b.repeats[arm] += 1
            b.scatter[arm] += (seen - b.last_reward[arm, j]) ** 2 / 2
        b.last_plays[arm, j], b.last_reward[arm, j] = plays, seen
        b.peak[arm] = max(b.peak[arm], abs(seen))
        upper = 1.0
        if plays < b.knots[j]:
            lower = (b.knots[j] - plays) / (b.knots[j] - b.knots[j - 1])
            upper -= lower
            b.gram[arm, j - 1, 0] += lower * lower
            b.gram[arm, j, 1] += lower * upper
            b.moment[arm, j - 1] += lower * seen
        b.gram[arm, j, 0] += upper * upper
        b.moment[arm, j] += upper * seen


@jit(fast=True, inline=False)
def refresh(b: Beliefs, widening: float) -> None:
    """Work out each arm's posterior, under a prior with `widening` times the deviation."""
    trust = 1 / widening**2
    typical = b.peak.sum() / len(b.peak)
    for arm in range(len(b.peak)):
        # An arm that gave little may only have been overloaded, so the others set a floor.
        scale = max(b.peak[arm], typical / 2, b.sigma)
        scale = b.scale[arm] = scale if scale > 0 else 1.0
        noise = math.sqrt(
            (TOLD_WEIGHT * b.sigma**2 + b.scatter[arm]) / (TOLD_WEIGHT + b.repeats[arm])
        )
        b.weight[arm] = 1 / max(noise / scale, 1e-4) ** 2
    # Each knot must wait for the one before it. With the arms inside, they share that wait.
    low, white = b.factor, b.whitened
    for j in range(1, len(b.knots)):
        for k in range(len(b.peak)):
            far = near = 0.0
            shift = trust * b.prior_shift[j] + b.weight[k] * (b.moment[k, j] / b.scale[k])
            if j > 2:
                far = trust * b.prior_precision[j, 2] / low[k, j - 2, 0]
                shift -= far * white[k, j - 2]
            if j > 1:
                near = trust * b.prior_precision[j, 1] + b.weight[k] * b.gram[k, j, 1]
                near = (near - far * low[k, j - 1, 1]) / low[k, j - 1, 0]
                shift -= near * white[k, j - 1]
            diagonal = trust * b.prior_precision[j, 0] + b.weight[k] * b.gram[k, j, 0]
            # Rounding could take the pivot to 0 after very many noiseless rewards between knots.
            pivot = math.sqrt(max(diagonal - near * near - far * far, 1e-13 * diagonal))
            low[k, j, 0], low[k, j, 1], low[k, j, 2] = pivot, near, far
            white[k, j] = shift / pivot


@jit(fast=True, inline=False)
def draw(b: Beliefs, rng: np.random.Generator, width: float, heights: Floats) -> None:
    """Draw all curves, with `width` times the posterior's deviation; 0 gives its mean."""
    last, low = len(b.knots) - 1, b.factor
    for k in range(len(b.peak)):
        for j in range(last, 0, -1):
            heights[k, j] = b.whitened[k, j] + width * rng.standard_normal()
    for j in range(last, 0, -1):  # with the arms inside, as in `refresh`
        for k in range(len(b.peak)):
            height = heights[k, j]
            if j < last:
                height -= low[k, j + 1, 1] * heights[k, j + 1]
            if j + 1 < last:
                height -= low[k, j + 2, 2] * heights[k, j + 2]
            heights[k, j] = height / low[k, j, 0]
    for k in range(len(b.peak)):
        for j in range(len(b.knots)):
            heights[k, j] *= b.scale[k]
