"""The limiters, where a proxy's report takes the place of their rewards."""

import numpy as np
import pytest

import capbench


@pytest.mark.parametrize("limiter", ["aimd", "vegas"])
def test_a_limiter_backs_off_when_the_proxy_reports_failures(limiter):
    params = {
        "servers": {"refusing": {"slots": 5, "seconds": 0.1, "backlog": 0}},
        "load": {"rate": 100},
        "latency_target": 1,
        "sizes": "fixed",
        "queue_timeout": 0.05,
    }
    world = {"name": "queues", "params": params}
    limits = capbench.simulate(limiter, world, horizon=300, trace=True).actions[:, 0]
    assert limits[0] == 20
    assert np.median(limits[100:]) <= 10


def test_gradient2_backs_off_when_the_proxy_reports_a_higher_latency():
    problem = capbench.Problem(arms=1, plays=999, horizon=9, sigma=1)
    policy = capbench.make_policy("gradient2", problem)

    def report(in_flight, latency):
        policy.observe({"in_flight": [in_flight], "latency": [latency], "failures": [0.0]})

    report(in_flight=0.0, latency=np.nan)
    for _ in range(20):
        report(in_flight=1.0, latency=0.1)
    report(in_flight=20.0, latency=1.0)
    # Ten times the latency gives its least gradient: 20 + 0.2 · (20 / 2 + 4 − 20) = 18.8.
    assert policy.select().tolist() == [18]
