"""The marginals of `curve-ts`'s posterior forecast an arm's reward at any number of plays."""

from typing import NamedTuple

import numpy as np

from capbench import jit
from capbench_policies.adaptive.watch import Forecast
from capbench_policies.arrays import Floats, Ints
from capbench_policies.curve_beliefs import Beliefs, knot_above


class Marginals(NamedTuple):
    """This describes the posterior of each height, by arm and knot, in the unit of a reward."""

    knots: Ints
    mean: Floats
    variance: Floats
    covariance: Floats  # It is with the height at the next knot.


def new_marginals(beliefs: Beliefs) -> Marginals:
    """Return marginals of the right shape, for `refresh_marginals` to fill."""
    shape = beliefs.moment.shape
    return Marginals(
        knots=beliefs.knots,
        mean=np.zeros(shape),
        variance=np.zeros(shape),
        covariance=np.zeros(shape),
    )


@jit(fast=True, inline=False)
def refresh_marginals(marginals: Marginals, beliefs: Beliefs) -> None:
    """Work out the marginals from the Cholesky factor of refreshed beliefs.

    This is Takahashi's recursion. It goes from the last knot to the first, and each knot needs only
    the two after it, which are called near and far.
    """
    last_knot = len(beliefs.knots) - 1
    for arm in range(len(beliefs.scale)):
        cholesky = beliefs.cholesky[arm]
        scale = beliefs.scale[arm]
        near_mean = 0.0
        far_mean = 0.0
        near_variance = 0.0
        far_variance = 0.0
        near_with_far = 0.0
        for knot in range(last_knot, 0, -1):
            pivot = cholesky[knot, 0]
            near = cholesky[knot + 1, 1] / pivot if knot < last_knot else 0.0
            far = cholesky[knot + 2, 2] / pivot if knot + 1 < last_knot else 0.0
            mean = beliefs.whitened_shift[arm, knot] / pivot - near * near_mean - far * far_mean
            with_near = -near * near_variance - far * near_with_far
            with_far = -near * near_with_far - far * far_variance
            variance = 1 / pivot**2 - near * with_near - far * with_far

            marginals.mean[arm, knot] = mean * scale
            marginals.variance[arm, knot] = variance * scale**2
            marginals.covariance[arm, knot] = with_near * scale**2

            far_mean = near_mean
            far_variance = near_variance
            near_mean = mean
            near_variance = variance
            near_with_far = with_near


@jit(fast=True, inline=False)
def forecast_reward(marginals: Marginals, arm: int, plays: int) -> Forecast:
    """Return the forecast of an arm's reward, from the knots on either side of `plays`."""
    if plays == 0:
        return Forecast(0.0, 0.0)
    knots = marginals.knots
    above = knot_above(knots, plays)
    below = above - 1
    weight_below = (knots[above] - plays) / (knots[above] - knots[below])
    weight_above = 1 - weight_below
    mean = weight_below * marginals.mean[arm, below] + weight_above * marginals.mean[arm, above]
    variance = (
        weight_below**2 * marginals.variance[arm, below]
        + weight_above**2 * marginals.variance[arm, above]
        + 2 * weight_below * weight_above * marginals.covariance[arm, below]
    )
    return Forecast(mean, max(variance, 0.0))
