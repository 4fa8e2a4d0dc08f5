"""A Gaussian belief about one server's throughput against its requests in flight.

The prior is that of `curve-ts`, on slopes that are alike nearby, but over the logarithms of both.
So a change of speed only shifts the curve, and its shape need not be learned again.
"""

import math
from typing import Any

import numpy as np

from capbench import jit
from capbench_serving.arrays import Floats

KNOTS, _STEP = 34, 0.28  # in ln(requests in flight): they reach 10,000
_SLOPE, _SLOPE_SD, _ALIKE = 0.3, 0.4, 0.9
_DRIFT, _SHAPE_DRIFT = 2e-5, 1e-4  # a round: the level's variance, and the share of the prior's
_SURPRISE = 4.0  # standard deviations


def prior() -> tuple[Floats, Floats]:
    """The mean and the covariance of the curve's shape at the knots."""
    places = np.arange(KNOTS) * _STEP
    slopes = _SLOPE_SD**2 * np.exp(-np.abs(places[:, None] - places) / _ALIKE)
    slopes[0, :] = slopes[:, 0] = 0
    return _SLOPE * places, _STEP**2 * slopes.cumsum(axis=0).cumsum(axis=1)


@jit(fast=True)
def _between(load: float) -> tuple[int, float]:
    """The knot below a load, and the weight of the next."""
    place = min(math.log(load) / _STEP, KNOTS - 1.000001)
    return int(place), place % 1


@jit(fast=True)
def at(curve: Floats, load: float) -> float:
    j, upper = _between(load)
    return math.exp((1 - upper) * curve[j] + upper * curve[j + 1])


@jit(fast=True, inline=False)
def learn(
    mean: Floats,
    covariance: Floats,
    shape: Floats,
    scratch: Any,
    load: float,
    rate: float,
    noise: float,
) -> None:
    """A step of Kalman's filter, for a rate whose logarithm has the variance `noise`."""
    j, upper = _between(load)
    gap = math.log(rate / at(mean, load))
    own = (1 - upper) ** 2 * covariance[j, j] + upper**2 * covariance[j + 1, j + 1]
    own += 2 * upper * (1 - upper) * covariance[j, j + 1]
    has_changed = gap**2 > _SURPRISE**2 * (own + noise)
    level, bend = (gap**2, 0.1 * min(gap**2, 1.0)) if has_changed else (_DRIFT, _SHAPE_DRIFT)
    for a in range(KNOTS):
        for b in range(KNOTS):
            # The shape drifts about the load that was seen, so that this stays where it is.
            about = shape[a, b] - shape[a, j] - shape[j, b] + shape[j, j]
            covariance[a, b] += level + bend * about
    gain = scratch[0]
    for a in range(KNOTS):
        gain[a] = (1 - upper) * covariance[a, j] + upper * covariance[a, j + 1]
    total = (1 - upper) * gain[j] + upper * gain[j + 1] + noise
    for a in range(KNOTS):
        mean[a] += gain[a] * gap / total
        for b in range(KNOTS):
            covariance[a, b] -= gain[a] * gain[b] / total


@jit(fast=True, inline=False)
def draw(mean: Floats, covariance: Floats, factor: Floats, normals: Floats, curve: Floats) -> None:
    """A plausible curve, by Cholesky's factor. Its latency never falls as the load rises."""
    for a in range(KNOTS):
        curve[a] = mean[a]
    for b in range(KNOTS):
        for a in range(b, KNOTS):
            rest = covariance[a, b]
            for c in range(b):
                rest -= factor[a, c] * factor[b, c]
            factor[a, b] = math.sqrt(max(rest, 1e-12)) if a == b else rest / factor[b, b]
            curve[a] += factor[a, b] * normals[b]
    for a in range(1, KNOTS):
        curve[a] = min(curve[a], curve[a - 1] + _STEP)
