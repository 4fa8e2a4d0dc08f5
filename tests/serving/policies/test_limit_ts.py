"""`limit-ts`, on fleets whose best limits can be worked out by hand."""

import pickle

import numpy as np
import pytest

import capbench


def played(servers, load, changes=()):
    params = {
        "servers": dict(enumerate(servers)),
        "load": load,
        "changes": changes,
        "latency_target": 1,
        "sizes": "fixed",
        "queue_timeout": 0.05,
    }
    world = {"name": "queues", "params": params}
    return capbench.simulate("limit-ts", world, horizon=300, trace=True)


def test_in_overload_it_keeps_a_server_full_and_within_the_target_as_it_slows():
    changes = [{"at": 151, "server": 0, "speed": 0.25}]
    trial = played([{"slots": 4, "seconds": 0.1}], {"rate": 90}, changes)
    assert trial.rewards[30:150].mean() > 0.98 * 40
    assert trial.rewards[170:].mean() > 0.95 * 10


def test_it_finds_where_a_server_refuses_and_shuns_one_that_is_too_slow():
    servers = [{"slots": 6, "seconds": 0.2, "backlog": 0}, {"seconds": 3}, {"curve": {9: 30}}]
    trial = played(servers, {"rate": 50})
    assert np.median(trial.actions[50:], axis=0)[:2].tolist() == [6, 0]


def test_it_gives_a_fixed_number_of_users_their_best_split():
    # A user earns 10 a second on the first server, up to 4 of them, and 2.5 on the second.
    servers = [{"slots": 4, "seconds": 0.1}, {"seconds": 0.4}]
    trial = played(servers, {"users": 20})
    assert trial.rewards[100:].sum(axis=1).mean() > 0.97 * (40 + 16 * 2.5)


def test_it_drives_a_live_system_and_survives_pickling():
    extra = {"interval": 5, "latency_target": 1}
    problem = capbench.Problem(arms=1, plays=500, horizon=99, sigma=1, extra=extra)
    policy = capbench.make_policy("limit-ts", problem)
    # The server answers 100 a second, so 100 requests in flight take as long as the target.
    for _ in range(40):
        (limit,) = policy.select()
        policy.update([limit], [100.0 if limit < 100 else 0.0])
        report = {
            "in_flight": np.array([limit], float),
            "latency": np.array([limit / 100]),
            "answered": np.array([100.0]),
            "failures": np.array([0.0]),
            "healthy": np.array([1.0]),
            "queue": 0.0,
            "rejected": 9.0,
        }
        policy.observe(report)
        policy = pickle.loads(pickle.dumps(policy))
    assert 1 <= policy.select()[0] < 100


def test_it_skips_a_world_without_queues():
    with pytest.raises(capbench.NotApplicable, match="a world with queues"):
        capbench.simulate("limit-ts", "delayed", horizon=5)
