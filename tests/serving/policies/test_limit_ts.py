"""`limit-ts` and `phases`, on fleets whose best limits can be worked out by hand."""

import pickle

import numpy as np
import pytest

import capbench


def played(policy, servers, load, **more):
    params = {"servers": dict(enumerate(servers)), "load": load, "latency_target": 1, **more}
    world = {"name": "queues", "params": {"sizes": "fixed", "queue_timeout": 0.05} | params}
    return capbench.simulate(policy, world, horizon=300, trace=True)


def test_in_overload_it_keeps_a_server_full_and_within_the_target_as_it_slows():
    changes = [{"at": 151, "server": 0, "speed": 0.25}]
    trial = played("limit-ts", [{"slots": 4, "seconds": 0.1}], {"rate": 90}, changes=changes)
    assert trial.rewards[30:150].mean() > 0.98 * 40 and trial.rewards[170:].mean() > 0.95 * 10


def test_it_finds_where_a_server_refuses_and_shuns_one_that_is_too_slow():
    servers = [{"slots": 6, "seconds": 0.2, "backlog": 0}, {"seconds": 3}, {"curve": {9: 30}}]
    trial = played("limit-ts", servers, {"rate": 50})
    assert np.median(trial.actions[50:], axis=0)[:2].tolist() == [6, 0]


def test_it_gives_a_fixed_number_of_users_their_best_split():
    # A user earns 10 a second on the first server, up to 4 of them, and 2.5 on the second.
    servers = [{"slots": 4, "seconds": 0.1}, {"seconds": 0.4}]
    trial = played("limit-ts", servers, {"users": 20})
    assert trial.rewards[100:].sum(axis=1).mean() > 0.97 * (40 + 16 * 2.5)


def test_it_drives_a_live_system_and_skips_a_world_without_queues():
    extra = {"interval": 5, "latency_target": 1}
    problem = capbench.Problem(arms=1, plays=500, horizon=99, sigma=1, extra=extra)
    policy = capbench.make_policy("limit-ts", problem)
    for _ in range(40):  # it answers 100 a second, so that 100 in flight take the target
        (limit,) = policy.select()
        policy.update([limit], [100.0 * (limit < 100)])
        own = {
            "in_flight": limit,
            "latency": limit / 100,
            "answered": 100,
            "failures": 0,
            "healthy": 1,
        }
        policy.observe(
            {k: np.array([v], float) for k, v in own.items()} | {"queue": 0.0, "rejected": 9.0}
        )
        policy = pickle.loads(pickle.dumps(policy))
    assert 1 <= policy.select()[0] < 100
    with pytest.raises(capbench.NotApplicable, match="a world with queues"):
        capbench.simulate("limit-ts", "delayed", horizon=5)


def test_phases_begin_in_their_rounds():
    trial = played("phases(allocations={1: [3], 3: [1], 4: [2]})", [{"seconds": 1}], {"users": 5})
    assert trial.actions[:6, 0].tolist() == [3, 3, 1, 2, 2, 2]


@pytest.mark.parametrize("limiter", ["aimd", "vegas"])
def test_a_limiter_backs_off_when_the_proxy_reports_failures(limiter):
    refusing = [{"slots": 5, "seconds": 0.1, "backlog": 0}]
    limits = played(limiter, refusing, {"rate": 100}).actions[:, 0]
    assert limits[0] == 20 and np.median(limits[100:]) <= 10


def test_gradient2_backs_off_when_the_proxy_reports_a_higher_latency():
    # Ten times the latency gives its least gradient: 20 + 0.2 · (20 / 2 + 4 − 20) = 18.8.
    policy = capbench.make_policy(
        "gradient2", capbench.Problem(arms=1, plays=999, horizon=9, sigma=1)
    )
    for in_flight, latency in [(0, np.nan), *[(1, 0.1)] * 20, (20, 1.0)]:
        policy.observe({"in_flight": [in_flight * 1.0], "latency": [latency], "failures": [0.0]})
    assert policy.select().tolist() == [18]
