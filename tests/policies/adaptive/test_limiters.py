"""The limiters and `restart`, against rounds worked out by hand."""

import numpy as np
import pytest

from capbench import InputError, Instance, Problem, make_policy, simulate


def limits(policy, latencies, start=20):
    """Return an arm's limit after each latency."""
    live = make_policy(policy, Problem(arms=1, plays=1000, horizon=99, sigma=1))
    live.state.arms["limit"] = start
    later_limits = []
    for latency in latencies:
        action = live.select()
        live.update(action, action / latency)
        later_limits.append(live.select()[0])
    return later_limits


def test_aimd():
    # The first sample only sets R = 1. At 1 ≤ R it adds one. At 2 ≥ R + 0 it takes ⌊0.9·21⌋,
    # and then R = 1.4 and s = √(0.6·0.4·1) = 0.49. 2.5 is between R and R + 2.5s = 2.62, so it
    # holds, and R = 1.84. 1.5 ≤ R adds one. A failure takes ⌊0.9·19⌋.
    assert limits("aimd", [1, 1, 2, 2.5, 1.5, np.inf]) == [20, 21, 18, 18, 19, 17]


def test_vegas():
    # r_min = 1 and g = 1. q = 0: +6. q = ⌈26·(1 − 1/1.05)⌉ = 2: +1. q = ⌈27·(1 − 1/1.2)⌉ = 5: held.
    # q = 14: −1. A new least latency only sets r_min. Then q = 13: −1. A failure: −1.
    latencies = [1, 1, 1.05, 1.2, 2, 0.5, 1, np.inf]
    assert limits("vegas", latencies) == [20, 26, 27, 27, 26, 26, 25, 24]
    assert limits("vegas", [1, 1, 2], start=100) == [100, 112, 110]  # g = 2


def test_vegas_forgets_its_least_latency():
    slower = [1] + [2] * 60
    assert limits("vegas(forget=1000)", slower)[-1] == 12  # where q = 6
    assert limits("vegas(forget=1)", slower)[-1] > 100


def test_gradient2():
    # G = 1: 20.8, 21.6. R = (1 + 1 + 4)/3 = 2 and G = 0.75: 0.8·21.6 + 0.2·(16.2 + 4) = 21.32.
    # R = 26.5 and G = ½, its least: 0.9·21.32 + 0.8 = 19.988.
    assert limits("gradient2", [1, 1, 4, 100]) == [20, 21, 21, 19]


@pytest.mark.parametrize("policy", ["aimd", "vegas", "gradient2"])
def test_limits_are_scaled_down_to_the_demand_and_a_missing_sample_changes_nothing(policy):
    live = make_policy(policy, Problem(arms=3, plays=30, horizon=9, sigma=1))
    live.state.arms["limit"] = [21, 11, 1]
    live.observe({"plays": 18})
    assert live.select().tolist() == [11, 6, 1]
    live.update([11, 6, 1], [np.nan] * 3)
    assert live.state.arms["limit"].tolist() == [21, 11, 1]


def test_restart_is_a_new_policy_every_so_often():
    instance = Instance(capacity=[3, 2], utility=[4, 2], plays=6, sigma=0, assumed_sigma=0.5)
    once = simulate("pc-capul", instance, horizon=10, trace=True)
    again = simulate("restart(policy=pc-capul, every=10)", instance, horizon=30, trace=True)
    assert again.actions.tolist() == 3 * once.actions.tolist()
    assert again.regret == pytest.approx(3 * once.regret)


def test_restart_passes_on_parameters_and_the_demand():
    problem = Problem(arms=2, plays=20, horizon=9, sigma=1)
    live = make_policy("restart(policy='adaptive-curve-ts(max_plays=[2, 20])', every=2)", problem)
    live.observe({"plays": 8})
    for _ in range(5):
        action = live.select()
        assert action[0] <= 2 and action.sum() <= 8
        live.update(action, action * 1.0)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ("restart(every=0)", "every must be at least 1"),
        ("restart(policy=mine.py)", "there is no policy file mine.py"),
        ("aimd(decrease=2)", "decrease must be from 0 to 1"),
        ("gradient2(window=0)", "window must be from 1"),
    ],
)
def test_bad_parameters(policy, message):
    with pytest.raises(InputError, match=message):
        make_policy(policy, Problem(arms=2, plays=9, horizon=9, sigma=1))
