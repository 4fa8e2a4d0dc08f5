"""The share of a server's answers that meet the target, given their mean latency.

Latency is taken as log-normal about that mean. Each of a few spreads has a log-likelihood.
"""

import math

import numpy as np

from capbench import jit
from capbench_serving.arrays import Floats

SPREADS = np.geomspace(0.04, 1.6, 24)
PRIOR = -0.5 * np.log(SPREADS / 0.3) ** 2
_MEMORY = 0.97  # a round
_MOST_COUNTED = 200.0  # answers of one round, which are far from independent


@jit(fast=True)
def in_time(latency: float, allowed: float, spread: float) -> float:
    if allowed <= 0:
        return 0.0
    return 0.5 * math.erfc(-(math.log(allowed / latency) / spread + spread / 2) / math.sqrt(2))


@jit(fast=True, inline=False)
def learn(evidence: Floats, latency: float, allowed: float, share: float, count: float) -> float:
    """Take in a round of `count` answers, of which `share` met the target. Gives the spread."""
    best = 0
    for i in range(len(SPREADS)):
        expected = min(max(in_time(latency, allowed, SPREADS[i]), 1e-3), 1 - 1e-3)
        fit = share * math.log(expected) + (1 - share) * math.log(1 - expected)
        evidence[i] = _MEMORY * evidence[i] + min(count, _MOST_COUNTED) * fit
        best = i if evidence[i] + PRIOR[i] > evidence[best] + PRIOR[best] else best
    return float(SPREADS[best])
