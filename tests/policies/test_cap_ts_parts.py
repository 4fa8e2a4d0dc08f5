"""The posterior, the auction and the probes of `cap-ts`, against direct computations."""

import itertools
import math

import numpy as np
import pytest

from capbench import Problem, make_policy
from capbench.common import limits
from capbench_policies import cap_ts_auction
from capbench_policies.cap_ts_auction import auction
from capbench_policies.cap_ts_posterior import (
    ARM,
    LEVELS,
    REACH,
    Prior,
    credible_bounds,
    fit,
    infer,
    pooled_noise,
    record,
)
from capbench_policies.cap_ts_probes import DOWN, UP, best_probe, descend


def observed(plays, rewards):
    arms = np.zeros(1, ARM)
    for a, reward in zip(plays, rewards, strict=True):
        record(arms[0], int(a), float(reward))
        fit(arms[0], False)
    return arms


def believe(arm, chances, utility, variance=0.0):
    """Give an arm the posterior {capacity: probability}, with a utility that is known."""
    p = np.array(list(chances.values()))
    arm["samples"], arm["first"], arm["last"] = 1, REACH, REACH + len(p) - 1
    arm["variance"], arm["saturation"] = variance, 1.0
    candidates = arm["candidates"][REACH : REACH + len(p)]
    candidates["capacity"], candidates["utility"] = list(chances), utility
    candidates["at_most"], candidates["at_least"] = p.cumsum(), p[::-1].cumsum()[::-1]
    candidates["worth"] = utility * candidates["at_least"]
    return arm


def in_use(arm):
    return arm["candidates"][arm["first"] : arm["last"] + 1]


def least_squares(plays, rewards, capacity):
    served = np.minimum(plays, capacity)
    utility = served @ rewards / (served @ served)
    return utility, served @ served, rewards - served * utility


@pytest.mark.parametrize("seed", range(20))
def test_the_fit_is_the_least_squares_capacity(seed):
    rng = np.random.default_rng(seed)
    plays = rng.choice(rng.integers(1, 200, 8), 30)
    rewards = np.minimum(plays, 90) * rng.uniform(-2, 2) + rng.normal(0, 20, 30)
    arm = observed(plays, rewards)[0]
    squares = [(least_squares(plays, rewards, m)[2] ** 2).sum() for m in range(1, 201)]
    assert squares[arm["fitted"] - 1] == pytest.approx(min(squares))
    assert arm["residual"] == pytest.approx(min(squares))


def test_the_posterior_follows_its_formula():
    plays = np.array([2, 3, 3, 4, 6, 6, 6, 8])
    rewards = np.array([2.3, 2.6, 3.4, 4.2, 4.4, 5.3, 4.9, 5.1])
    variance, trust = 0.49, 16.0
    arm = observed(plays, rewards)[0]
    infer(arm, Prior(4.0, 9, False), variance, trust, 0.0)
    assert arm["fitted"] == 5
    assert in_use(arm)["capacity"].tolist() == list(range(1, 10))

    def below(m):
        tail = 0.5 * (1 + abs(math.log(m / 4))) ** -3
        return tail if m < 4 else 1 - tail

    def misfit_of_each_sample(m):
        residuals = least_squares(plays, rewards, m)[2]
        return np.array([residuals[plays == a].mean() ** 2 for a in plays])

    weights, hopes = [], []
    for m in range(1, 10):
        utility, leverage, _ = least_squares(plays, rewards, m)
        error, parts = math.sqrt(variance / leverage), misfit_of_each_sample(m)
        excess = parts.sum() - misfit_of_each_sample(5).sum()
        witnesses = min(4, parts.sum() ** 2 / (parts**2).sum())  # 4 samples on either side of 5
        nu = witnesses * (4.0 if m > 5 else trust)
        likelihood = (1 + excess / (nu * variance)) ** (-nu / 2)
        prior = below(m + 0.5) - below(m - 0.5)
        weights.append(prior * likelihood / math.hypot(1, utility / error))
        hopes.append(utility + error)
    p = np.array(weights) / sum(weights)
    assert in_use(arm)["at_most"] == pytest.approx(p.cumsum())
    assert in_use(arm)["at_least"] == pytest.approx(p[::-1].cumsum()[::-1])
    assert in_use(arm)["worth"] == pytest.approx((p * hopes)[::-1].cumsum()[::-1])


@pytest.mark.parametrize("plays", [1, limits.PLAYS // 2, limits.PLAYS])
def test_the_grid_covers_the_most_plays_and_keeps_the_priors_mass(plays):
    arm = observed([plays], [0.0])[0]  # a reward of 0 favours no capacity
    infer(arm, Prior(1000.0, limits.PLAYS, True), 1.0, 16.0, 0.0)
    candidates = in_use(arm)
    assert 0 <= arm["first"] <= arm["last"] <= 2 * REACH
    assert candidates["capacity"][[0, -1]].tolist() == [1, limits.PLAYS]
    assert (np.diff(candidates["capacity"]) > 0).all()
    # The last candidate holds the prior's whole tail, 0.5 / (1 + ln 10⁴)³, and a little more.
    assert 4.69e-4 < candidates["at_least"][-1] < 5e-4


def test_pooling_levels_keeps_the_samples_and_the_capacity():
    plays = np.random.default_rng(0).integers(1, 5000, 400)
    arm = observed(plays, 2.0 * np.minimum(plays, 1234))[0]
    levels = arm["levels"][: arm["size"]]
    assert (arm["size"], arm["fitted"]) == (LEVELS, 1234)
    assert levels["count"].sum() == 400
    assert levels["count"] @ levels["plays"] == pytest.approx(plays.sum())


def test_bounds_leave_out_the_tails_and_round_outwards():
    arm = believe(np.zeros(1, ARM)[0], {2: 0.01, 5: 0.04, 6: 0.9, 7: 0.03, 12: 0.02}, 1.0)
    assert credible_bounds(arm, 0.001) == (2, 12)
    assert credible_bounds(arm, 0.025) == (3, 11)
    assert credible_bounds(arm, 0.06) == (6, 6)


def test_the_noise_is_estimated_whatever_the_policy_is_told():
    rng = np.random.default_rng(0)
    plays = rng.integers(1, 9, 3000)
    means = 3.0 * np.minimum(plays, 5)
    gaussian = observed(plays, means + rng.normal(0, 2, 3000))
    for told in 0.0, 0.2, 20.0:
        variance, freedom = pooled_noise(gaussian, told, False)
        assert (variance, freedom) == (pytest.approx(4, rel=0.1), 16)
    laplace = observed(plays, means + rng.laplace(0, 1, 3000))  # its excess kurtosis is 3
    assert pooled_noise(laplace, 1.0, False)[1] == pytest.approx(4 + 6 / 3, abs=1)


def test_one_wild_reward_does_not_rule_the_capacity_out():
    policy = make_policy("cap-ts", Problem(arms=1, plays=30, horizon=10**6, sigma=1, cost=0.1))
    rng = np.random.default_rng(0)
    for a in [10, 11, 12, 13] * 10:
        policy.update([a], [5 * a + rng.normal()])
    policy.update([20], [5 * 18 - 40])  # the capacity is 18
    assert policy.capacity_bounds()[1][0] >= 18


def open_bids(count, limit):
    bids = np.zeros(count, cap_ts_auction.BID)
    bids["limit"] = limit
    return bids


def run_auction(arms, bids, plays, cost):
    action = np.zeros(len(arms), np.int64)
    prices = auction(arms, bids, np.zeros(len(action), cap_ts_auction.NODE), plays, cost, action)
    return action.tolist(), prices


@pytest.mark.parametrize("seed", range(20))
def test_the_auction_finds_the_best_expected_value(seed):
    rng = np.random.default_rng(seed)
    arms, values = np.zeros(4, ARM), []
    plays, cost = int(rng.integers(1, 16)), rng.uniform(0, 1)
    for arm in arms:
        capacities = np.sort(rng.choice(np.arange(1, 6), 3, replace=False))
        chances, utility = rng.dirichlet(np.ones(3)), rng.uniform(0, 4)
        believe(arm, dict(zip(capacities, chances, strict=True)), utility)
        values.append([utility * chances @ np.minimum(a, capacities) - cost * a for a in range(6)])
    legal = [a for a in itertools.product(range(6), repeat=4) if sum(a) <= plays]
    best = max(legal, key=lambda action: sum(v[a] for v, a in zip(values, action, strict=True)))
    assert run_auction(arms, open_bids(4, plays), plays, cost)[0] == list(best)


def test_the_auction_honours_claims_and_limits_and_names_its_prices():
    arms = np.zeros(3, ARM)
    for arm, utility in zip(arms, (5.0, 3.0, 2.0), strict=True):
        believe(arm, {4: 1.0}, utility)
    bids = open_bids(3, 20)
    assert run_auction(arms, bids, 8, 0.5) == ([4, 4, 0], (2.0, 3.0, 1, 5.0))
    assert run_auction(arms, bids, 20, 0.5) == ([4, 4, 4], (0.5, 0.5, -1, 0.5))
    bids["limit"][0], bids["claim"][2], bids["urgency"][2] = 3, 2, 4.0
    assert run_auction(arms, bids, 8, 0.5)[0] == [3, 3, 2]


def test_a_probe_is_made_only_if_it_can_pay():
    arm = believe(np.zeros(1, ARM)[0], {9: 0.1, 10: 0.89, 12: 0.01}, 2.0, variance=4.0)
    # Down to 9: gains 0.1·0.5 a round; loses 0.9·2 − 0.5 in each of 4·4/2² rounds.
    assert best_probe(arm, 10, DOWN, 0.5, 1000.0) == (REACH, pytest.approx(50 / 5.2))
    assert best_probe(arm, 10, DOWN, 0.5, 100.0)[0] == -1
    assert best_probe(arm, 10, DOWN, 0.0, 1e12)[0] == -1  # spare plays are free
    # Up to 12: gains 0.01·2·1.5 a round; loses 2·(0.5 − 0.01·2) in one round.
    assert best_probe(arm, 10, UP, 0.5, 1000.0) == (REACH + 2, pytest.approx(30 / 0.96))
    assert best_probe(arm, 10, UP, 0.5, 30.0)[0] == -1


def test_a_descent_takes_longer_steps_when_plays_are_dear():
    arm = believe(np.zeros(1, ARM)[0], {100: 0.6, 200: 0.4}, 16.0)
    steps = [200 - descend(arm, 200, REACH, price) for price in (0.0, 1 / 64, 0.25, 16.0)]
    assert steps == [1, 9, 37, 100]  # 3·100·sqrt(price/16), from 1 to the whole way
