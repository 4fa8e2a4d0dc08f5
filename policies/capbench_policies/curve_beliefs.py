"""`curve-ts` keeps a Gaussian belief about each arm's curve: its mean reward at any plays.

All curves are linear between the same *knots*, and the unknowns are their heights at those. Knot 0
is no plays, where every curve is 0. The prior ties each height to the two before it, and a reward
depends on two neighbouring heights. So the posterior's precision matrix has three bands, and a
draw takes time in proportion to the number of knots.

A banded matrix is stored by row j and band b, so that ``[j, b]`` is its entry (j, j − b). The
*shift* of a Gaussian is its precision times its mean. The prior and the posterior measure heights
in units of the arm's scale, so the unit of reward does not matter.
"""

import math
from typing import NamedTuple

import numpy as np

from capbench import Problem, jit
from capbench_policies.arrays import Floats, Ints

_KNOT_RATIO = 1.05  # Each knot is this many times the one before, and at least one play more.
# These are the prior on a curve's slope against ln(plays), in units of the arm's scale.
_SLOPE_MEAN = 0.3
_SLOPE_DEVIATION = 0.5
_SLOPE_MEMORY = 0.7  # Over this distance in ln(plays), the correlation of two slopes falls to 1/e.
_TOLD_WEIGHT = 4  # The σ that the policy is told counts as this many repeated measurements.


class Beliefs(NamedTuple):
    """This is all that is known of the curves. Its arrays are by arm, then knot, then band."""

    knots: Ints
    sigma: float

    # All arms share the prior, so these two begin with the knot.
    prior_precision: Floats
    prior_shift: Floats

    # `add_samples` keeps these. Let x be the weights of the knots in a reward's mean.
    gram: Floats  # Σxxᵀ, which has two bands.
    moment: Floats  # Σx·reward
    largest_reward: Floats  # It is an absolute value.
    last_knot: Ints  # The knot of the arm's latest sample, which spares a search.
    last_plays: Ints  # The plays of the latest sample at or just below each knot.
    last_reward: Floats  # The reward of that sample.
    repeats: Floats  # The pairs of rewards at equal plays, which measure the noise.
    scatter: Floats  # The sum over those pairs of half their squared difference.

    # `refresh` works these out.
    scale: Floats
    reward_precision: Floats  # The precision of one reward: (scale / noise)².
    cholesky: Floats  # The lower triangle L, where LLᵀ is the posterior's precision.
    whitened_shift: Floats  # L⁻¹ times the posterior's shift.


def new_beliefs(problem: Problem) -> Beliefs:
    """Return the beliefs before any sample."""
    knots = _knots_up_to(problem.plays)
    prior_precision, prior_shift = _prior(knots)
    arms = problem.arms
    by_knot = (arms, len(knots))
    return Beliefs(
        knots=knots,
        sigma=problem.sigma,
        prior_precision=prior_precision,
        prior_shift=prior_shift,
        gram=np.zeros((*by_knot, 2)),
        moment=np.zeros(by_knot),
        largest_reward=np.zeros(arms),
        last_knot=np.zeros(arms, np.int64),
        last_plays=np.zeros(by_knot, np.int64),
        last_reward=np.zeros(by_knot),
        repeats=np.zeros(arms),
        scatter=np.zeros(arms),
        scale=np.zeros(arms),
        reward_precision=np.zeros(arms),
        cholesky=np.zeros((*by_knot, 3)),
        whitened_shift=np.zeros(by_knot),
    )


def _knots_up_to(plays: int) -> Ints:
    """Return whole knots from 0 to `plays`, spread about evenly in ln(plays)."""
    knots = [0]
    while knots[-1] < plays:
        next_knot = max(knots[-1] + 1, round(knots[-1] * _KNOT_RATIO))
        knots.append(min(next_knot, plays))
    return np.array(knots, np.int64)


def _prior(knots: Ints) -> tuple[Floats, Floats]:
    """Return the banded precision and the shift of heights whose slopes are an autoregression."""
    widths = np.append(1.0, np.diff(np.log(knots[1:])))  # The first play counts as a width of 1.
    precision = np.zeros((len(knots), 3))
    shift = np.zeros(len(knots))
    for knot, width in enumerate(widths, 1):
        width_before = widths[knot - 2] if knot > 1 else math.inf
        correlation = math.exp(-(width_before + width) / 2 / _SLOPE_MEMORY)
        # This slope, less the correlation times the slope before, is independent of all others.
        # These are its coefficients on the heights at this knot and at the two before.
        coefficients = (
            1 / width,
            -1 / width - correlation / width_before,
            correlation / width_before,
        )
        variance = _SLOPE_DEVIATION**2 * (1 - correlation**2)
        for near in range(min(3, knot)):
            shift[knot - near] += coefficients[near] * _SLOPE_MEAN * (1 - correlation) / variance
            for far in range(near, min(3, knot)):
                product = coefficients[near] * coefficients[far]
                precision[knot - near, far - near] += product / variance
    return precision, shift


@jit(fast=True)
def knot_above(knots: Ints, plays: int) -> int:
    """Return the index of the first knot with at least `plays`, which must not pass the last."""
    low = 0
    size = len(knots)
    while size > 1:  # This bisection has no branch that the processor could guess wrong.
        half = size // 2
        low += half if knots[low + half - 1] < plays else 0
        size -= half
    return low


@jit(fast=True, inline=False)
def add_samples(beliefs: Beliefs, action: Ints, rewards: Floats) -> None:
    """Add the reward of each arm that was played in a round."""
    knots = beliefs.knots
    for arm in range(len(action)):
        plays = action[arm]
        reward = rewards[arm]
        if plays == 0:
            continue
        knot = beliefs.last_knot[arm]
        if beliefs.last_plays[arm, knot] != plays:
            knot = knot_above(knots, plays)
            beliefs.last_knot[arm] = knot

        if beliefs.last_plays[arm, knot] == plays:
            beliefs.repeats[arm] += 1
            beliefs.scatter[arm] += (reward - beliefs.last_reward[arm, knot]) ** 2 / 2
        beliefs.last_plays[arm, knot] = plays
        beliefs.last_reward[arm, knot] = reward
        beliefs.largest_reward[arm] = max(beliefs.largest_reward[arm], abs(reward))

        weight_above = 1.0
        if plays < knots[knot]:
            weight_below = (knots[knot] - plays) / (knots[knot] - knots[knot - 1])
            weight_above -= weight_below
            beliefs.gram[arm, knot - 1, 0] += weight_below * weight_below
            beliefs.gram[arm, knot, 1] += weight_below * weight_above
            beliefs.moment[arm, knot - 1] += weight_below * reward
        beliefs.gram[arm, knot, 0] += weight_above * weight_above
        beliefs.moment[arm, knot] += weight_above * reward


@jit(fast=True, inline=False)
def forget(beliefs: Beliefs, arm: int) -> None:
    """Drop the samples of an arm, but keep the estimate of its noise."""
    beliefs.largest_reward[arm] = 0.0
    beliefs.last_knot[arm] = 0
    for knot in range(len(beliefs.knots)):
        beliefs.gram[arm, knot, 0] = 0.0
        beliefs.gram[arm, knot, 1] = 0.0
        beliefs.moment[arm, knot] = 0.0
        beliefs.last_plays[arm, knot] = 0


@jit(fast=True, inline=False)
def refresh(beliefs: Beliefs, widening: float) -> None:
    """Work out each arm's posterior, under a prior with `widening` times the usual deviation.

    This factors the posterior's precision by Cholesky's method, and solves for the whitened shift
    in the same pass.
    """
    _estimate_scale_and_noise(beliefs)
    prior_weight = 1 / widening**2
    prior = beliefs.prior_precision
    cholesky = beliefs.cholesky
    whitened = beliefs.whitened_shift
    # Each knot must wait for the one before. With the arms in the inner loop, they share that wait.
    for knot in range(1, len(beliefs.knots)):
        for arm in range(len(beliefs.scale)):
            data_weight = beliefs.reward_precision[arm]
            moment = beliefs.moment[arm, knot] / beliefs.scale[arm]
            shift = prior_weight * beliefs.prior_shift[knot] + data_weight * moment
            far = 0.0  # This is L's entry two places left of the diagonal.
            near = 0.0  # This is its entry next to the diagonal.
            if knot > 2:
                far = prior_weight * prior[knot, 2] / cholesky[arm, knot - 2, 0]
                shift -= far * whitened[arm, knot - 2]
            if knot > 1:
                near = prior_weight * prior[knot, 1] + data_weight * beliefs.gram[arm, knot, 1]
                near = (near - far * cholesky[arm, knot - 1, 1]) / cholesky[arm, knot - 1, 0]
                shift -= near * whitened[arm, knot - 1]
            diagonal = prior_weight * prior[knot, 0] + data_weight * beliefs.gram[arm, knot, 0]
            # Rounding could take the pivot to 0 after very many noiseless rewards between knots.
            pivot = math.sqrt(max(diagonal - near * near - far * far, 1e-13 * diagonal))
            cholesky[arm, knot, 0] = pivot
            cholesky[arm, knot, 1] = near
            cholesky[arm, knot, 2] = far
            whitened[arm, knot] = shift / pivot


@jit(fast=True)
def _estimate_scale_and_noise(beliefs: Beliefs) -> None:
    """Set each arm's scale, and the precision of its rewards in that unit."""
    typical_reward = beliefs.largest_reward.sum() / len(beliefs.scale)
    for arm in range(len(beliefs.scale)):
        # An arm that gave little may only have been overloaded, so the others set a floor.
        scale = max(beliefs.largest_reward[arm], typical_reward / 2, beliefs.sigma)
        scale = scale if scale > 0 else 1.0
        scatter = _TOLD_WEIGHT * beliefs.sigma**2 + beliefs.scatter[arm]
        noise = math.sqrt(scatter / (_TOLD_WEIGHT + beliefs.repeats[arm]))
        beliefs.scale[arm] = scale
        beliefs.reward_precision[arm] = 1 / max(noise / scale, 1e-4) ** 2


@jit(fast=True, inline=False)
def draw(beliefs: Beliefs, rng: np.random.Generator, width: float, heights: Floats) -> None:
    """Draw all curves into `heights`, with `width` times the posterior's deviation.

    A width of 0 gives the posterior's mean. The draw solves Lᵀ·heights = whitened shift + noise.
    """
    arms = len(beliefs.scale)
    last_knot = len(beliefs.knots) - 1
    cholesky = beliefs.cholesky
    for arm in range(arms):
        for knot in range(last_knot, 0, -1):
            heights[arm, knot] = beliefs.whitened_shift[arm, knot] + width * rng.standard_normal()

    for knot in range(last_knot, 0, -1):  # The arms are in the inner loop, as in `refresh`.
        for arm in range(arms):
            height = heights[arm, knot]
            if knot < last_knot:
                height -= cholesky[arm, knot + 1, 1] * heights[arm, knot + 1]
            if knot + 1 < last_knot:
                height -= cholesky[arm, knot + 2, 2] * heights[arm, knot + 2]
            heights[arm, knot] = height / cholesky[arm, knot, 0]

    for arm in range(arms):
        for knot in range(len(beliefs.knots)):
            heights[arm, knot] *= beliefs.scale[arm]
