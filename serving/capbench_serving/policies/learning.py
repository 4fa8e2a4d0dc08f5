"""What `limit-ts` learns from a round: its kernels `update` and `observe`."""

import math

from capbench import jit
from capbench_serving.arrays import Floats, Ints
from capbench_serving.policies import lateness, refusals, throughput
from capbench_serving.policies.state import Report, ServerBelief, State

# These are the weights of a new round in the fleet's moving averages.
_WAIT_WEIGHT = 0.3
_REJECTED_WEIGHT = 0.2
_IN_TIME_WEIGHT = 0.1
_STEADY_WITHIN = 0.005  # The share by which a fixed number of users may seem to vary.
_PEAK_KEPT = 0.99  # The share of a server's recent peak load that is left after a round.

# These make up the noise in the logarithm of a measured rate.
_LEAST_LATENCY_VARIANCE = 0.01  # It is added to that of one answer, so that none counts as exact.
_FULL_LOAD_ERROR = 0.015  # The deviation for a server that is always at its limit.
_VARYING_LOAD_ERROR = 0.06  # This much more is reached once a third of the limit is unused.


@jit(fast=True)
def curve_belief(state: State, index: int) -> throughput.CurveBelief:
    """Return the belief about one server's throughput."""
    return throughput.CurveBelief(
        state.curve_means[index],
        state.curve_covariances[index],
        state.shape_covariance,
        state.scratch,
    )


@jit(fast=True)
def update(state: State, action: Ints, reward: Floats) -> None:
    """Keep each server's limit and goodput until `observe` brings the rest of the report."""
    for index in range(len(action)):
        state.servers[index].limit = action[index]
        state.servers[index].goodput = reward[index]


@jit(fast=True)
def _load_that_answers_met(
    server: ServerBelief, in_flight: float, latency: float, interval: float
) -> float:
    """Return the load that this round's answers were served at, and note it for the next round."""
    # A request meets itself in flight, however idle the server is on average.
    busy_share = -math.expm1(-max(in_flight, 1e-9))
    load = max(in_flight / busy_share, 1.0)
    load = min(load, max(server.limit, in_flight, 1.0))
    # The answers spent this share of their time in the round before. A request that is in
    # flight when a round begins has a mean age of ½·(1 + spread²)·latency, as in renewal theory.
    earlier_share = min(0.5 * (1 + server.latency_spread**2) * latency / interval, 0.5)
    earlier_load = server.last_load or load
    server.last_load = load
    return load + earlier_share * (earlier_load - load)


@jit(fast=True)
def _noise_of_rate(server: ServerBelief, report: Report, index: int, answers: float) -> float:
    """Return the variance of the logarithm of the rate that a round shows."""
    in_flight = report.in_flight[index]
    sampling_variance = (server.latency_spread**2 + _LEAST_LATENCY_VARIANCE) / answers
    # Little's law fails while the load moves.
    littles_error = math.log(
        max(in_flight, 1e-9) / (report.answered[index] * report.latency[index])
    )
    # Below its limit, a server's load varies within the round.
    unused_share = max(1 - in_flight / max(server.limit, 1.0), 0.0)
    load_error = _FULL_LOAD_ERROR + _VARYING_LOAD_ERROR * min(3 * unused_share, 1.0)
    return float(sampling_variance + littles_error**2 + load_error**2)


@jit(fast=True, inline=False)
def _learn_server(state: State, report: Report, index: int, wait: float) -> None:
    """Learn from a server that has answered. `wait` is the mean time in the router's queue."""
    server = state.servers[index]
    in_flight = report.in_flight[index]
    latency = report.latency[index]
    answers = report.answered[index] * state.interval
    failures = report.failures[index] * state.interval
    refusals.learn(server, int(server.limit), in_flight, answers, failures)

    load = _load_that_answers_met(server, in_flight, latency, state.interval)
    noise = _noise_of_rate(server, report, index, answers)
    throughput.learn(curve_belief(state, index), load, load / latency, noise)
    server.recent_peak_load = max(_PEAK_KEPT * server.recent_peak_load, load)

    if not math.isnan(server.goodput):
        share_in_time = min(server.goodput / report.answered[index], 1.0)
        allowed = state.latency_target - wait
        server.latency_spread = lateness.learn_spread(
            state.spread_evidence[index], latency, allowed, share_in_time, answers
        )


@jit(fast=True, inline=False)
def observe(state: State, report: Report) -> None:
    """Learn from a proxy's report of the round, of each server and of the fleet."""
    answered = 0.0
    goodput = 0.0
    requests_held = float(report.queue)
    for index in range(len(state.servers)):
        answered += report.answered[index]
        requests_held += report.in_flight[index]
        if not math.isnan(state.servers[index].goodput):
            goodput += state.servers[index].goodput
    sent = answered + report.rejected
    wait = report.queue / sent if sent else 0.0  # By Little's law.

    for index in range(len(state.servers)):
        state.servers[index].is_healthy = report.healthy[index]
        if not report.healthy[index]:
            refusals.forget(state.servers[index])
        elif report.answered[index] > 0 and report.latency[index] > 0:
            _learn_server(state, report, index, wait)

    fleet = state.fleet[0]
    if sent:
        in_time_share = goodput / max(answered, 1e-12)
        # However long the queue is, the limits are planned with half the target left for servers.
        planned_wait = min(wait, state.latency_target / 2)
        fleet.wait += _WAIT_WEIGHT * (planned_wait - fleet.wait)
        fleet.rejected_share += _REJECTED_WEIGHT * (report.rejected / sent - fleet.rejected_share)
        fleet.in_time_share += _IN_TIME_WEIGHT * (in_time_share - fleet.in_time_share)
    is_steady = abs(requests_held - fleet.requests_held) < _STEADY_WITHIN * requests_held
    fleet.steady_rounds = fleet.steady_rounds + 1 if is_steady else 0
    fleet.requests_held = requests_held
    fleet.rounds += 1
