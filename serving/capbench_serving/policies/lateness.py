"""The share of a server's answers that meet the target, given their mean latency.

Latency is taken as log-normal about that mean. Its spread σ is the likeliest of a few candidates.
"""

import math

import numpy as np

from capbench import jit
from capbench_serving.arrays import Floats

USUAL_SPREAD = 0.3
SPREADS = np.geomspace(0.04, 1.6, 24)
_LOG_PRIOR = -0.5 * np.log(SPREADS / USUAL_SPREAD) ** 2
_MEMORY = 0.97  # The share of the evidence that is kept after a round.
_MOST_COUNTED = 200.0  # of the answers of one round, which are far from independent


@jit(fast=True)
def share_in_time(mean_latency: float, allowed: float, spread: float) -> float:
    """Return the probability that a log-normal latency is at most `allowed`."""
    if allowed <= 0:
        return 0.0
    deviations = math.log(allowed / mean_latency) / spread + spread / 2
    return 0.5 * math.erfc(-deviations / math.sqrt(2))


@jit(fast=True, inline=False)
def learn_spread(
    evidence: Floats, mean_latency: float, allowed: float, share: float, answers: float
) -> float:
    """Take in a round's answers, of which a share were in time. Return the likeliest spread."""
    best = 0
    for candidate in range(len(SPREADS)):
        expected = share_in_time(mean_latency, allowed, SPREADS[candidate])
        expected = min(max(expected, 1e-3), 1 - 1e-3)
        log_likelihood = share * math.log(expected) + (1 - share) * math.log(1 - expected)
        kept = _MEMORY * evidence[candidate]
        evidence[candidate] = kept + min(answers, _MOST_COUNTED) * log_likelihood
        if evidence[candidate] + _LOG_PRIOR[candidate] > evidence[best] + _LOG_PRIOR[best]:
            best = candidate
    return float(SPREADS[best])
