"""What `limit-ts` knows, and what a proxy tells it."""

from typing import NamedTuple, Protocol

import numpy as np

from capbench_serving.arrays import Floats, Records


class Report(Protocol):
    """A proxy's report of a round, with a value for each server in each array."""

    in_flight: Floats
    latency: Floats  # The mean seconds of an answer.
    answered: Floats  # a second
    failures: Floats  # a second
    healthy: Floats
    queue: float  # The mean length of the router's queue.
    rejected: float  # The requests a second that the router turned away.


class ServerBelief:
    """The fields that it keeps of one server."""

    limit: float  # in the last round
    goodput: float  # In the last round. It is NaN if that was not measured.
    is_healthy: float  # 1 or 0
    last_load: float
    recent_peak_load: float  # It is 0 until the server has answered.
    latency_spread: float  # The σ of the logarithm of its latency.
    idle_rounds: float  # The rounds in a row with a limit of 0.

    # These are kept by `refusals`.
    ceiling: float  # The highest limit that it may get.
    refusing_limit: float  # The limit at which it last refused.
    clean_rounds: float  # The rounds at the ceiling since then.
    last_refused_share: float  # in the last round
    background_failures: float  # The share of requests that fail at any load.


class FleetBelief:
    """The fields that it keeps of all servers together."""

    # These three are moving averages.
    wait: float  # The seconds in the router's queue.
    rejected_share: float  # of requests
    in_time_share: float  # of answers

    requests_held: float  # In the queue or in flight, in the last round.
    steady_rounds: float  # The rounds in a row for which that number has held.
    rounds: float


class State(NamedTuple):
    """The policy's whole state. A curve has its logarithm at each of `throughput.KNOTS`."""

    rng: np.random.Generator
    servers: Records[ServerBelief]
    fleet: Records[FleetBelief]  # It has one item.
    curve_means: Floats  # by server and knot
    curve_covariances: Floats  # by server and two knots
    shape_covariance: Floats  # The prior's, by two knots.
    spread_evidence: Floats  # By server and `lateness.SPREADS`, a log-likelihood.
    normals: Floats  # By server and knot, the random numbers of its current draw.
    drawn_curves: Floats  # by server and knot
    scratch: Floats  # Knots × knots of room, because compiled code here allocates nothing.
    latency_target: float
    interval: float
    highest_limit: int
