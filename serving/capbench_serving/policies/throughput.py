"""A Gaussian belief about one server's throughput against its requests in flight.

A curve holds the logarithm of throughput at knots that are evenly spaced in the logarithm of load,
and is linear in between. So a change of speed only shifts it, and its shape need not be learned
again. The prior is that of `curve-ts`: slopes are alike nearby.
"""

import math
from typing import NamedTuple

import numpy as np

from capbench import jit
from capbench_serving.arrays import Floats

KNOTS = 34
_KNOT_SPACING = 0.28  # In ln(load), so that the knots reach 10,000 requests.
_LAST_POSITION = KNOTS - 1.000001  # It is just short of the last knot, so that a next one exists.

# The prior gives each slope this mean and deviation. Their correlation fades over this distance.
_SLOPE_MEAN = 0.3
_SLOPE_DEVIATION = 0.4
_SLOPE_DISTANCE = 0.9

# Each round adds this variance to the curve's level, and this share of the prior's to its shape.
_LEVEL_DRIFT = 2e-5
_SHAPE_DRIFT = 1e-4
_SURPRISE = 4.0  # A measurement this many standard deviations off means that the server changed.
_SHAPE_DRIFT_ON_SURPRISE = 0.1  # The shape then drifts by up to this share in one round.


class CurveBelief(NamedTuple):
    """One server's part of the policy's arrays. Writing to it changes those."""

    mean: Floats
    covariance: Floats
    shape_covariance: Floats
    scratch: Floats


def prior() -> tuple[Floats, Floats]:
    """Return the mean and the covariance of a curve that is 0 at the first knot."""
    log_loads = np.arange(KNOTS) * _KNOT_SPACING
    distances = np.abs(log_loads[:, None] - log_loads)
    slope_covariance = _SLOPE_DEVIATION**2 * np.exp(-distances / _SLOPE_DISTANCE)
    # No slope leads up to the first knot.
    slope_covariance[0, :] = 0
    slope_covariance[:, 0] = 0
    covariance = _KNOT_SPACING**2 * slope_covariance.cumsum(axis=0).cumsum(axis=1)
    return _SLOPE_MEAN * log_loads, covariance


@jit(fast=True)
def _knot_below(load: float) -> tuple[int, float]:
    """Return the knot below a load, and the fraction of the way from there to the next knot."""
    position = min(math.log(load) / _KNOT_SPACING, _LAST_POSITION)
    return int(position), position % 1


@jit(fast=True)
def _between(below: float, above: float, fraction: float) -> float:
    """Interpolate linearly between the values at two neighbouring knots."""
    return (1 - fraction) * below + fraction * above


@jit(fast=True)
def rate_at(curve: Floats, load: float) -> float:
    """Return a curve's answers a second at a load of 1 or more."""
    knot, fraction = _knot_below(load)
    return math.exp(_between(curve[knot], curve[knot + 1], fraction))


@jit(fast=True)
def _variance_at(covariance: Floats, knot: int, fraction: float) -> float:
    """Return the variance of the curve between a knot and the next."""
    from_below = (1 - fraction) ** 2 * covariance[knot, knot]
    from_above = fraction**2 * covariance[knot + 1, knot + 1]
    return float(
        from_below + from_above + 2 * fraction * (1 - fraction) * covariance[knot, knot + 1]
    )


@jit(fast=True)
def _drift(belief: CurveBelief, knot: int, level_variance: float, shape_share: float) -> None:
    """Make the belief less sure. The shape drifts about one knot, which only the level moves."""
    shape = belief.shape_covariance
    for row in range(KNOTS):
        for column in range(KNOTS):
            about_knot = (
                shape[row, column] - shape[row, knot] - shape[knot, column] + shape[knot, knot]
            )
            belief.covariance[row, column] += level_variance + shape_share * about_knot


@jit(fast=True, inline=False)
def learn(belief: CurveBelief, load: float, rate: float, noise: float) -> None:
    """Take a step of Kalman's filter, for a rate whose logarithm has the variance `noise`."""
    covariance = belief.covariance
    knot, fraction = _knot_below(load)
    error = math.log(rate / rate_at(belief.mean, load))
    level_variance = _LEVEL_DRIFT
    shape_share = _SHAPE_DRIFT
    if error**2 > _SURPRISE**2 * (_variance_at(covariance, knot, fraction) + noise):
        level_variance = error**2
        shape_share = _SHAPE_DRIFT_ON_SURPRISE * min(error**2, 1.0)
    _drift(belief, knot, level_variance, shape_share)

    with_measured = belief.scratch[0]  # Each knot's covariance with the curve at this load.
    for row in range(KNOTS):
        with_measured[row] = _between(covariance[row, knot], covariance[row, knot + 1], fraction)
    error_variance = _between(with_measured[knot], with_measured[knot + 1], fraction) + noise
    for row in range(KNOTS):
        belief.mean[row] += with_measured[row] * error / error_variance
        for column in range(KNOTS):
            covariance[row, column] -= with_measured[row] * with_measured[column] / error_variance


@jit(fast=True, inline=False)
def draw(belief: CurveBelief, normals: Floats, curve: Floats) -> None:
    """Write a plausible curve: the mean, plus the covariance's Cholesky factor times `normals`."""
    factor = belief.scratch
    for knot in range(KNOTS):
        curve[knot] = belief.mean[knot]
    for column in range(KNOTS):
        for row in range(column, KNOTS):
            unexplained = belief.covariance[row, column]
            for earlier in range(column):
                unexplained -= factor[row, earlier] * factor[column, earlier]
            if row == column:
                factor[row, column] = math.sqrt(max(unexplained, 1e-12))
            else:
                factor[row, column] = unexplained / factor[column, column]
            curve[row] += factor[row, column] * normals[column]
    # Throughput may not grow faster than the load, or latency would fall as the load rises.
    for knot in range(1, KNOTS):
        curve[knot] = min(curve[knot], curve[knot - 1] + _KNOT_SPACING)
